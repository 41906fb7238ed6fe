"""One file's columns, typed batch by batch so that the text of numbers is never all in memory."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from rowleak.core.models.cells import ENCODE_FIRST, ISO_DATE
from rowleak.errors import TableError, row_name
from rowleak.readers.tables import numbers
from rowleak.readers.tables.numbers import MARKS, Values
from rowleak.readers.tables.types import CELLS, TEXT, Hints

DATES_NEED_PARQUET = (
    "If the model took timestamps there, save the table as Parquet, which records their unit."
)


@dataclass
class FileColumn:
    """One column of one file, as far as it has been read."""

    name: str
    # "text" or "number" where the hints say which it must be.
    kind: str | None
    # The values so far, under each decimal mark that has read every cell. Empty for text.
    readings: dict[str, list[Values]] = field(default_factory=lambda: {m: [] for m in MARKS})
    # The arrays as they came, kept only for a column that was text from its first batch on.
    arrays: list[pa.Array] | None = None
    # The first row whose value depends on the decimal mark.
    ambiguous_row: int | None = None
    rows: int = 0

    def add(self, array: pa.Array) -> None:
        """Take in the next batch."""
        if self.readings:
            parsed = self._parse(array)
            self.readings = {mark: self.readings[mark] for mark in parsed}
            for mark, values in parsed.items():
                self.readings[mark].append(values)
            if not parsed and not self.rows:
                self.arrays = []
        if self.arrays is not None:
            self.arrays.append(array)
        self.rows += len(array)

    def _parse(self, array: pa.Array) -> dict[str, Values]:
        if self.kind == "text" or (array.type == TEXT and self.kind != "number"):
            return {}
        if array.type not in (CELLS, TEXT):
            return dict.fromkeys(self.readings, numbers.as_values(array))
        parsed = numbers.parse(array, self.readings)
        if not parsed and self.kind == "number":
            at = numbers.first_refused(array, self.readings)
            advice = DATES_NEED_PARQUET if re.match(ISO_DATE, str(array[at])) else ENCODE_FIRST
            raise TableError(
                f"The model takes column {self.name!r} as a number, but "
                f"{row_name(self.rows + at)} holds something else, or a number written unlike "
                f"those above it. {advice}"
            )
        if len(parsed) == len(MARKS) and self.ambiguous_row is None:
            point, comma = parsed.values()
            differ = np.flatnonzero((point != comma) & ~np.isnan(point))
            self.ambiguous_row = self.rows + int(differ[0]) if len(differ) else None
        return parsed


def settle_decimal_mark(columns: Collection[FileColumn], mark: str | None, hints: Hints) -> None:
    """Leave each column with one reading or none, given the file's mark if that is known."""
    for column in columns:
        if len(column.readings) > 1:
            if mark is None and column.ambiguous_row is not None:
                _refuse_ambiguous(column, hints)
            else:
                column.readings = {mark or ".": column.readings[mark or "."]}
        elif mark == "." and "," in column.readings and column.kind != "number":
            # Among decimal points, "1,2" is a list of codes.
            column.readings = {}


def shown_mark(columns: Collection[FileColumn], *, by_fractions: bool = True) -> str | None:
    """Columns that read in only one way tell how to read the rest."""
    marks = {
        mark
        for column in columns
        for mark, parts in column.readings.items()
        if len(column.readings) == 1 and (not by_fractions or any(map(_has_fractions, parts)))
    }
    return marks.pop() if len(marks) == 1 else None


def _has_fractions(values: Values) -> bool:
    return bool((np.abs(np.modf(values)[0]) > 0).any())


def _refuse_ambiguous(column: FileColumn, hints: Hints) -> None:
    if hints.may_use(column.name):
        raise TableError(
            f"Column {column.name!r} is ambiguous from {row_name(column.ambiguous_row or 0)}: its "
            "numbers have the form 1.234 or 1,234, and nothing in the file shows whether that "
            "mark parts decimals or thousands. Save it as a comma-separated file with decimal "
            "points, or as xlsx or Parquet."
        )
    column.readings = {}
