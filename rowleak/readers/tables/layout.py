"""Rows of a hand-made grid that are not records: blanks, repeated headers, units and totals."""

import re
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rowleak.errors import TableError, row_name
from rowleak.readers.tables.columns import FileColumn
from rowleak.readers.tables.header import NUMBER
from rowleak.readers.tables.numbers import MISSING
from rowleak.readers.tables.types import CELLS, Batch

TOTAL = re.compile(
    r"((grand|sub) ?)?(totals?|totale|totaal|sum|summe|somme|suma|gesamt\w*|mean|average):?",
    re.IGNORECASE,
)
# Among fewer values, one may be the sum of the others by chance.
FEWEST_SUMMED = 6
# So many numbers in a row show a column of numbers.
NEIGHBOURS = 5


def records_only(batch: Batch, header: Sequence[str]) -> Batch:
    """Drop blank rows, and the header where joining two files has repeated it."""
    for cell_at in (lambda _: "", lambda at: header[at].strip()):
        matching = _rows_of(batch, cell_at)
        if matching is not None:
            batch = [array.filter(pc.invert(matching)) for array in batch]
    return batch


def check_edges(
    columns: Mapping[int, FileColumn], first: Batch, last: Batch, label: str | None
) -> None:
    """Refuse a table whose first or last row is not a record."""
    rows = next(iter(columns.values())).rows
    label_at = next((at for at, column in columns.items() if column.name == label), None)
    edges = [(0, first, 0, 1, "a row of units"), (rows - 1, last, -1, -2, "a footer")]
    for row, batch, edge, beside, what in edges:
        unlabelled = label_at is not None and len(batch[0]) > 1 and not _text(batch[label_at][edge])
        # A record that only lacks its label still has its numbers.
        if unlabelled and _has_number(batch, beside) and not _has_number(batch, edge):
            raise TableError(
                f"Column {label!r} is empty in {row_name(row)}. If that is {what}, delete it."
            )
        if _words_among_numbers(batch, edge):
            raise TableError(
                f"Each column of numbers has text in {row_name(row)}. If that is {what}, delete "
                "it, or move it among the others if it is a record."
            )
    if _says_total(columns, last) or _sums_up(list(columns.values())):
        raise TableError(
            f"The last row, {row_name(rows - 1)}, looks like a total of the rows above. Delete it, "
            "or move it up if it is a record."
        )


def _rows_of(batch: Batch, cell_at: Callable[[int], str]) -> pa.Array | None:
    """The rows made of the given cells, or None. The first column nearly always settles it."""
    matching = None
    for at, array in enumerate(batch):
        cell = cell_at(at)
        if array.type == CELLS:
            same = pc.equal(pc.utf8_trim_whitespace(array), cell).fill_null(not cell)
        elif cell:
            return None
        else:
            same = array.is_null()
        matching = same if matching is None else pc.and_(matching, same)
        if not matching.true_count:
            return None
    return matching


def _text(cell: pa.Scalar) -> str:
    return str(cell.as_py()).strip() if cell.is_valid else ""


def _has_number(batch: Batch, row: int) -> bool:
    return any(NUMBER.fullmatch(_text(array[row])) for array in batch)


def _words_among_numbers(batch: Batch, edge: int) -> bool:
    """The edge row has no number, and words in several columns that otherwise hold numbers."""
    if len(batch[0]) <= NEIGHBOURS or _has_number(batch, edge):
        return False
    rows = range(1, NEIGHBOURS + 1) if edge == 0 else range(-NEIGHBOURS - 1, -1)
    worded = (array for array in batch if _text(array[edge]) not in MISSING)
    return sum(all(NUMBER.fullmatch(_text(array[row])) for row in rows) for array in worded) > 1


def _says_total(columns: Mapping[int, FileColumn], last: Batch) -> bool:
    """The last row starts with a word such as Total, which no other row has there."""
    at = next((at for at, array in enumerate(last) if _text(array[-1])), 0)
    if not TOTAL.fullmatch(_text(last[at][-1])):
        return False
    if at not in columns:
        return True
    cells = [one for one in columns[at].arrays or [last[at]] if one.type == CELLS]
    return bool(sum(pc.equal(one, last[at][-1]).true_count for one in cells) == 1)


def _sums_up(columns: Sequence[FileColumn]) -> bool:
    """In most columns of numbers, the last value is the sum of the others."""
    votes = []
    for parts in (parts for column in columns for parts in column.readings.values()):
        value = float(parts[-1][-1])
        if not np.isfinite(value) or not value:
            continue
        with np.errstate(all="ignore"):
            above = sum(np.nansum(part, dtype=np.float64) for part in parts) - value
        if not abs(above - value) <= 1e-4 * abs(value):
            votes.append(False)
        elif sum(np.count_nonzero(np.abs(part) > 0) for part in parts) > FEWEST_SUMMED:
            votes.append(True)
    return sum(votes) > len(votes) / 2
