"""Typed values from any format, as the few kinds of array that an OpenTable hands over."""

import json
from collections.abc import Sequence
from datetime import date, time, timedelta
from typing import Any

import pyarrow as pa

from rowleak.errors import TableError
from rowleak.readers.tables.types import CELLS, TEXT, ReadOptions

# Batches hold about this many values, whatever the table's width.
BATCH_CELLS = 1 << 19
NUMBER_BYTES = 8


def batch_rows(columns: int) -> int:
    """The length of a batch for a table of this width."""
    return max(256, BATCH_CELLS // max(columns, 1))


def plain_array(array: pa.Array, name: str, options: ReadOptions) -> pa.Array:
    """Any Arrow array as floats, integers, booleans or text."""
    if pa.types.is_dictionary(array.type):
        return plain_array(array.dictionary, name, options).take(array.indices)
    if pa.types.is_floating(array.type) or pa.types.is_null(array.type):
        return array.cast(pa.float64())
    if pa.types.is_boolean(array.type):
        return array
    if pa.types.is_integer(array.type) and array.type != pa.uint64():
        return array.cast(pa.int64())
    if pa.types.is_integer(array.type) or pa.types.is_decimal(array.type):
        # Through text, a decimal becomes its nearest float and a long id keeps its digits.
        return array.cast(CELLS)
    try:
        return array.cast(TEXT)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        if options.hints.may_use(name):
            raise TableError(
                f"Column {name!r} holds lists, records or bytes, not numbers or text. Remove it."
            ) from None
        return pa.nulls(len(array), TEXT)


def from_python(values: Sequence[Any], *, strings: pa.DataType) -> pa.Array:
    """Values of one type keep it, with `strings` as the type of text. A mixture becomes cells."""
    types = set(map(type, values)) - {type(None)}
    try:
        if types == {str}:
            return pa.array(values, strings)
        if types in ({bool}, {int}):
            return pa.array(values)
        if types <= {int, float}:
            return pa.array(values, pa.float64())
    except (OverflowError, pa.ArrowInvalid):
        pass  # An integer that no column of numbers holds exactly.
    return pa.array([None if value is None else cell_text(value) for value in values], CELLS)


def cell_text(value: Any) -> str:
    """A value as a CSV file would hold it."""
    if isinstance(value, list | dict):
        return json.dumps(value)
    if isinstance(value, str | int | float | date | time | timedelta):
        return str(value)
    # An empty cell, or a spreadsheet's error such as #N/A.
    return "" if value is None else str(value.value)
