import pytest

from rowleak.core.repair import boosting


@pytest.fixture(scope="module")
def few_rounds():
    """For tests of anything but accuracy."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(boosting, "ROUNDS", 40)
        yield
