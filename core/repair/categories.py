"""The categories or classes that many people share, found from noisy counts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from rowleak.core.model import Floats, Ints, Label
from rowleak.core.repair.budget import Budget


@dataclass(frozen=True)
class Categories:
    """Bin i holds `values[i]`. One more holds every other value, and the missing."""

    values: tuple[Label, ...]
    # The noisy weight with which each value was listed.
    counts: Floats

    def bins(self, column: "pd.Series[Any]") -> Ints:
        """The bin of each cell."""
        codes, values = _coded(column)
        known = {repr(value): position for position, value in enumerate(self.values)}
        other = len(self.values)
        return np.array([*(known.get(repr(value), other) for value in values), other])[codes]


class Search:
    """Lists the common values of some columns, in passes.

    A later pass counts only the cells that are not listed yet. A person has few of those, so each
    weighs more, and rarer values come clear of the noise.
    """

    def __init__(self, columns: Sequence["pd.Series[Any]"]) -> None:
        self._coded = [_coded(column) for column in columns]
        self._listed: list[dict[int, float]] = [{} for _ in columns]

    def run(self, budget: Budget, share: float) -> list[Categories]:
        """One more pass. Returns all that is listed so far, in an order that the values decide."""
        unlisted = [
            np.where(np.isin(codes, list(listed)), -1, codes)
            for (codes, _), listed in zip(self._coded, self._listed, strict=True)
        ]
        found = []
        for (_, values), listed, new in zip(
            self._coded, self._listed, budget.listing(share, unlisted), strict=True
        ):
            listed |= new
            counts = dict(sorted(((values[c], n) for c, n in listed.items()), key=_ascending))
            found.append(Categories(tuple(counts), np.array(list(counts.values()))))
        return found


def _ascending(pair: tuple[Label, float]) -> tuple[bool, Label, str]:
    return isinstance(pair[0], str), pair[0], repr(pair[0])


def _coded(column: "pd.Series[Any]") -> tuple[Ints, list[Label]]:
    """A code for each cell, or -1, and the value of each code.

    pandas names equal cells, such as 1, 1.0 and True, after the first that it meets, which would
    show that row. Here a cell alone decides its spelling.
    """
    codes: Ints
    if column.dtype == object:
        codes, cells = np.arange(len(column)), column.tolist()
    elif isinstance(column.dtype, pd.CategoricalDtype):
        codes, cells = np.asarray(column.cat.codes, np.intp), column.cat.categories.tolist()
    else:
        codes, distinct = pd.factorize(column)
        cells = distinct.tolist()
    spelt = [_spelt(cell) for cell in cells]
    values = {repr(value): value for value in spelt if value is not None}
    code_of = {text: code for code, text in enumerate(values)}
    recoded = np.array([*(code_of.get(repr(value), -1) for value in spelt), -1])
    return recoded[codes], list(values.values())


def _spelt(cell: Any) -> Label | None:
    """The cell as LightGBM's list of categories can hold it, or None if that cannot."""
    if isinstance(cell, np.integer | np.floating | np.bool_ | np.str_):
        cell = cell.item()
    if isinstance(cell, float) and math.isfinite(cell):
        # One missing cell makes pandas turn a column's 1 into 1.0.
        return int(cell) if cell.is_integer() else float(cell)
    return cell if type(cell) in (str, int, bool) else None
