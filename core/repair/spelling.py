"""Read each cell's value on its own, without regard to its column's dtype.

Readers infer a dtype from all of a column's cells: one `5+` makes every number text, and one blank
makes every 1 a 1.0. A model that kept such spellings would reveal that one cell, whatever the
noise.
"""

import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rowleak.core.models.model import Label
from rowleak.core.runtime.arrays import Floats, Ints

# The kinds of cell. MISSING is last, as it has no vote on its column's type.
NUMBER, TEXT, DATE, MISSING = range(4)
# Integers of this size or more are identifiers, such as account numbers, which floats would round.
LEAST_CODE = 10**15
_WHOLE = re.compile(r"[-+]?[0-9]{1,100}")
_NUMBER = re.compile(r"[-+]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?|inf|infinity|nan)")
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}([T ][0-9][-+0-9:.Z ]*)?")
_FLAGS = {"true": 1, "false": 0}


def coded(column: "pd.Series[Any]") -> tuple[Ints, list[Label]]:
    """An integer code for each cell, and each code's value. Missing or unlistable cells get -1."""
    codes, cells = _distinct(column)
    spelt = [_listable(_value(cell)) for cell in cells]
    values = [value for value in dict.fromkeys(spelt) if value is not None]
    code_of: dict[Label | None, int] = {value: code for code, value in enumerate(values)}
    return np.array([*(code_of.get(value, -1) for value in spelt), -1])[codes], values


def numbered(column: "pd.Series[Any]") -> Ints:
    """A non-negative integer code for each cell. Equal values share a code."""
    if column.dtype.kind in "biufmM":
        return np.asarray(pd.factorize(column)[0] + 1)
    codes, cells = _distinct(column)
    # Unlike in `coded`, a value that cannot be listed, such as infinity, differs from a blank.
    values = [_value(cell) for cell in cells]
    keys = [one if isinstance(one, int | float | str | None) else (repr(one),) for one in values]
    code_of = {key: code for code, key in enumerate(dict.fromkeys([None, *keys]))}
    return np.array([*(code_of[key] for key in keys), 0])[codes]


def combinations(columns: list[Ints], rows: int) -> Ints:
    """A code from 0 for each row's combination of values in these `numbered` columns."""
    numbers = np.zeros(rows, np.intp)
    for codes in columns:
        numbers = pd.factorize(numbers * (codes.max(initial=0) + 1) + codes)[0]
    return numbers


def information(codes: Ints) -> Floats:
    """How much each `numbered` cell says of whose row it is, in nats.

    Blanks say nothing, since cells often go missing together.
    """
    return np.asarray(np.log(len(codes) / np.bincount(codes)[codes]) * (codes > 0))


def as_floats(column: "pd.Series[Any]") -> Floats:
    """Each cell's number, or NaN where it has none."""
    if column.dtype.kind in "biuf":
        return column.to_numpy(dtype=np.float64, na_value=np.nan)
    return _each(column, lambda value: float(value) if _is_number(value) else np.nan, np.nan)


def kinds(column: "pd.Series[Any]") -> Ints:
    """Whether each cell is a NUMBER, TEXT, a DATE or MISSING. A code is text."""
    if column.dtype.kind in "mM":
        return np.where(column.isna(), MISSING, DATE)
    if column.dtype.kind in "biuf":
        sizes = np.abs(as_floats(column))
        is_code = (sizes >= LEAST_CODE) & np.isfinite(sizes)
        return np.where(np.isnan(sizes), MISSING, np.where(is_code, TEXT, NUMBER))
    return _each(column, _kind, MISSING)


def _each(column: "pd.Series[Any]", read: Callable[[Any], Any], missing: Any) -> NDArray[Any]:
    codes, cells = _distinct(column)
    return np.array([*(read(_value(cell)) for cell in cells), missing])[codes]


def _distinct(column: "pd.Series[Any]") -> tuple[Ints, list[Any]]:
    if column.dtype == object:
        # These may be lists, which pandas cannot compare.
        return np.where(column.isna(), -1, np.arange(len(column))), column.tolist()
    codes, distinct = pd.factorize(column)
    return codes, distinct.tolist()


def _value(cell: Any) -> Any:
    """One value for 1, 1.0, True, "1" and "TRUE". A missing cell is None."""
    if isinstance(cell, np.integer | np.floating | np.bool_ | np.str_):
        cell = cell.item()
    if isinstance(cell, str):
        text = cell.strip().lower()
        if _WHOLE.fullmatch(text):
            return int(text)
        cell = float(text) if _NUMBER.fullmatch(text) else _FLAGS.get(text, cell)
    if isinstance(cell, float):
        return None if math.isnan(cell) else int(cell) if cell.is_integer() else cell
    return int(cell) if isinstance(cell, bool) else cell


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float)


def _kind(value: Any) -> int:
    if _is_number(value):
        return TEXT if LEAST_CODE <= abs(value) < math.inf else NUMBER
    return MISSING if value is None else DATE if _DATE.fullmatch(str(value)) else TEXT


def _listable(value: Any) -> Label | None:
    """The value if it can be stored in LightGBM's JSON list of categories, or else None."""
    is_finite = _is_number(value) and abs(value) < math.inf
    return value if is_finite or isinstance(value, str) else None
