"""Works out what a part's arrays and strings are, by matching the table against them.

This needs no knowledge of the class that holds them. What matches becomes stored rows, stored
values or sums. What does not is counted, so that it cannot pass unnoticed.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from rowleak.core.attack import Evidence
from rowleak.core.contents.flatten import Matrix, Opaque, Vector, flatten
from rowleak.core.contents.matching import Cells, Points, numbers
from rowleak.core.parts import Part, StoredRows, StoredValues, Totals

# A shorter list of words is taken for settings, and a shorter list is no column of stored rows.
SHORTEST_LIST = 10
# The most pairs of a list and a column that are compared for one part: a few seconds' work.
MOST_COMPARISONS = 20_000
# A statistic of the training rows is within this many standard errors of the table's, but for
# one time in a million.
STANDARD_ERRORS = 5


def recognised(part: Part, evidence: Evidence) -> Part:
    """The part, with its `content` turned into what the attacks read and a count of the rest."""
    if not part.content:
        return part
    search = _Search(part, evidence)
    by_length: dict[int, list[pd.Series[Any]]] = defaultdict(list)
    for piece in flatten(part.content):
        for values in search.unexplained(piece):
            by_length[len(values)].append(values)
    for length, lists in by_length.items():
        for group in [lists] if length >= SHORTEST_LIST else [[one] for one in lists]:
            search.look_up(group)
    sums = part.sums
    return replace(
        part,
        content={},
        rows=(*part.rows, *search.rows),
        values=(*part.values, *search.values),
        sums=(lambda n: [*(sums(n) if sums else ()), *search.sums]) if search.sums else sums,
        unread_numbers=part.unread_numbers + search.unread,
        guessed=part.guessed or bool(search.sums),
    )


class _Search:
    """What has been found so far in one part."""

    def __init__(self, part: Part, evidence: Evidence) -> None:
        self.rows: list[StoredRows] = []
        self.values: list[StoredValues] = []
        self.sums: list[Totals] = []
        self.unread = 0
        self._part, self._evidence = part, evidence
        self._comparisons = 0

    @cached_property
    def _tables(self) -> list[Any]:
        """The forms of the table that the part may have seen."""
        features = self._evidence.features
        received = [self._part.received()] if self._part.received else []
        tables = [pd.DataFrame(x) if isinstance(x, np.ndarray | pd.Series) else x for x in received]
        return [*tables, features, features.select_dtypes(["number", "bool"])]

    @cached_property
    def _columns(self) -> list["pd.Series[Any]"]:
        """Each column that a list may come from. Text counts both whole and as words."""
        frames = [table for table in self._tables[:-1] if isinstance(table, pd.DataFrame)]
        columns = [column for frame in frames for _, column in frame.items()]
        texts = [column for column in columns if pd.api.types.is_string_dtype(column.dropna())]
        words = [
            text.str.lower().str.findall(r"\w+").map(set, na_action="ignore") for text in texts
        ]
        is_regressor = self._evidence.predictions.kind == "values"
        return columns + words + [pd.Series(self._evidence.labels)] * is_regressor

    @cached_property
    def _cells(self) -> list[Cells]:
        return [Cells(column) for column in self._columns]

    def unexplained(self, piece: Any) -> Iterator["pd.Series[Any]"]:
        """Takes the piece as rows or statistics if it is, and otherwise yields its lists."""
        if isinstance(piece, Opaque):
            self.unread += piece.size
        elif isinstance(piece, Matrix) and not self._take_rows(piece.values):
            grid = piece.values
            if sparse.issparse(grid) or grid.shape[1] > MOST_COMPARISONS // len(self._columns):
                self.unread += int(grid.size)
            else:
                yield from (column for _, column in pd.DataFrame(grid).items())
        elif isinstance(piece, Vector) and piece.values.notna().any():
            values = self._without_column_names(piece.values)
            if piece.wording:
                if len(values) > 1:
                    self._take_values(values)
            elif len(values) and not self._take_statistics(values):
                yield values

    def look_up(self, lists: list["pd.Series[Any]"]) -> None:
        """Lists of one length may be the columns of stored rows, or each stand alone."""
        lists = [one.reset_index(drop=True).map(_hashable).infer_objects() for one in lists]
        sources = [self._source(one) for one in lists]
        paired = {at: one for at, one in zip(sources, lists, strict=True) if at is not None}
        if len(paired) > 1:
            table = pd.concat([self._columns[at].map(_hashable) for at in paired], axis=1)
            if self._take_if_found(table, pd.concat(paired.values(), axis=1)):
                return
        for one, source in zip(lists, sources, strict=True):
            distinct = one.nunique()
            missed = distinct - (0 if source is None else self._keep(one, source))
            is_data = pd.api.types.is_numeric_dtype(one) or len(one) >= SHORTEST_LIST
            # A list with repeats also holds how often each value comes.
            self.unread += is_data * (missed if distinct == one.count() else distinct)
        together = len(pd.concat(lists, axis=1, ignore_index=True).drop_duplicates())
        self.unread += together - max(one.nunique(dropna=False) for one in lists)

    def _without_column_names(self, values: "pd.Series[Any]") -> "pd.Series[Any]":
        """Names of columns are no data, but one such as "town_Leeds" ends in a value."""
        if not pd.api.types.is_string_dtype(values):
            return values
        words = values.astype(str).str.replace(r"^\w+?__", "", regex=True)
        names = {str(column.name) for column in self._columns}
        is_name = words.isin(names).to_numpy(copy=True)
        for column in self._columns:
            ends = words.str.startswith(f"{column.name}_").to_numpy() & ~is_name
            if ends.any():
                self._take_values(words[ends].str.removeprefix(f"{column.name}_"))
                is_name |= ends
        return values[~is_name]

    def _take_rows(self, grid: Any) -> bool:
        for table in self._tables:
            if isinstance(grid, pd.DataFrame) and isinstance(table, pd.DataFrame):
                shared = table.columns.intersection(grid.columns)
                if len(shared) > 1 and self._take_if_found(table[shared], grid[shared]):
                    return True
            if grid.shape[1] == table.shape[1] and self._take_if_found(table, grid):
                return True
        return False

    def _take_if_found(self, table: Any, stored: Any) -> bool:
        try:
            found = Points.of(table, stored).match()[2]
        except (TypeError, ValueError):
            # The columns are of different kinds, so these are not the table's rows.
            return False
        if 2 * found < min(stored.shape[0], self._evidence.member_count):
            return False
        self.rows.append(StoredRows(stored, table=lambda: table))
        return True

    def _take_values(self, values: "pd.Series[Any]") -> None:
        if (source := self._source(values)) is not None:
            self._keep(values, source)

    def _source(self, values: "pd.Series[Any]") -> int | None:
        """The column that holds most of the values: that of the same name, or else the likest."""
        distinct = values.dropna().drop_duplicates()
        self._comparisons += len(self._columns)
        if len(distinct) < 2 or self._comparisons > MOST_COMPARISONS:
            return None
        ranks = [
            (int((cells.find(distinct) >= 0).sum()), column.name == values.name, -len(cells.sizes))
            for column, cells in zip(self._columns, self._cells, strict=True)
        ]
        best = max(range(len(ranks)), key=ranks.__getitem__)
        return (
            best if 2 * ranks[best][0] >= min(len(distinct), len(self._cells[best].sizes)) else None
        )

    def _keep(self, values: "pd.Series[Any]", source: int) -> int:
        """Records the values as that column's, and counts those that it has."""
        distinct = values.dropna().drop_duplicates()
        self.values.append(StoredValues(distinct, partial(self._columns.__getitem__, source)))
        return int((self._cells[source].find(distinct) >= 0).sum())

    def _take_statistics(self, values: "pd.Series[Any]") -> bool:
        """One number for each column may be a value of it, its mean or its standard deviation."""
        if not 2 <= len(values) <= len(self._columns) or not pd.api.types.is_numeric_dtype(values):
            return False
        by_name = not isinstance(values.index, pd.RangeIndex)
        for frame in (table for table in self._tables if isinstance(table, pd.DataFrame)):
            table = frame.reindex(columns=values.index) if by_name else frame
            is_numbers = all(map(pd.api.types.is_numeric_dtype, table.dtypes))
            fits = is_numbers and table.shape[1] == len(values) and table.notna().any().all()
            if fits and self._take_statistic(numbers(table), numbers(values)):
                return True
        return False

    def _take_statistic(self, table: Any, kept: Any) -> bool:
        if (np.abs(table - kept) <= 1e-6 * np.abs(kept)).any(axis=0).all():
            for cells, value in zip(table.T, kept, strict=True):
                self.values.append(StoredValues([value], partial(np.asarray, cells)))
            return True
        squares = (table - np.nanmean(table, axis=0)) ** 2
        for terms in (table - kept, squares - kept**2, squares - kept):
            # Each equation is good to about one row's term, since the divisor may be n or n - 1.
            spread = np.nanstd(terms, axis=0)
            allowed = STANDARD_ERRORS * spread / np.sqrt(self._evidence.member_count)
            if (np.abs(np.nanmean(terms, axis=0)) <= allowed).all():
                self.sums.append(Totals(np.nan_to_num(terms), np.zeros(len(kept)), errors=spread))
                return True
        return False


def _hashable(cell: Any) -> Any:
    return cell if isinstance(cell, Hashable) else str(cell)
