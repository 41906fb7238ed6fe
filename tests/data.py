"""Public data sets, which live beside the checkout and are never copied into it."""

from pathlib import Path

import pytest

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def data_file(name):
    """The path of a file such as `churn/churn.csv`. Skips the test where the folder is absent."""
    if not DATA.is_dir():
        pytest.skip("the public data folder ../shared/data is absent")
    return DATA / name
