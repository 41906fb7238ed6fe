import itertools

import pytest

from rowleak.readers.tables import Hints, read_table
from tests.readers.tables.samples import LIMITS


@pytest.fixture
def save(tmp_path):
    """Write text or bytes to a file with no extension."""
    numbers = itertools.count()

    def save(content):
        path = tmp_path / f"upload{next(numbers)}"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def read(save, tmp_path):
    def read(*contents, hints=None, limits=LIMITS, **options):
        return read_table(
            [save(content) for content in contents],
            hints=hints or Hints(required=("y",), label="y"),
            scratch=tmp_path,
            limits=limits,
            **options,
        )

    return read
