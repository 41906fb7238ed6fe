"""Recognise a key: a column of serial numbers or codes that were dealt out to the rows."""

from typing import Any

import numpy as np
import pandas as pd

from rowleak.core.runtime.text import as_text
from rowleak.core.table.columns import comparable

# A key has a value of its own in this share of the rows, which allows for a few odd cells.
OWN_VALUES = 0.99
# Whole numbers that lie this close would repeat by chance, unless they were dealt out in turn.
WIDEST_STEP = 10
# In fewer rows than this, a measurement such as an age can look like a key.
FEWEST_ROWS = 100
# Whole numbers of this size are codes, however far apart.
LONG_NUMBER = 1e15


def is_key(column: "pd.Series[Any]", stride: int = 1) -> bool:
    """Whether the rows have serial numbers, or codes such as `R0017` and UUIDs, of their own.

    `stride` says that the column is a sample, of one row in so many.
    """
    cells = comparable(column).dropna().drop_duplicates()
    if column.dtype.kind in "mM" or not len(cells) >= OWN_VALUES * len(column) >= FEWEST_ROWS:
        return False
    if column.dtype.kind not in "iuf":
        cells = as_text(cells).str.strip()
    numbers = pd.to_numeric(cells, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    is_text = ~(np.abs(numbers) < LONG_NUMBER)
    if is_text.mean() > 1 / 2:
        texts = as_text(cells[is_text])
        is_code = texts.str.fullmatch(r"[^\s\d]*\d\S*") & ~texts.str.match(r"\d{4}-\d\d-\d\d")
        return bool(is_code.mean() > 1 / 2)
    whole = np.unique(numbers[~is_text & (numbers == np.round(numbers))])
    return len(whole) > len(column) / 2 and bool(np.median(np.diff(whole)) <= WIDEST_STEP * stride)
