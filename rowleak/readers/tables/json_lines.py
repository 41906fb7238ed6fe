"""JSON Lines, by Python's parser: Arrow's rewrites text that looks like a date."""

import json
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from rowleak.errors import TableError
from rowleak.readers.archives import check_unpacked_size
from rowleak.readers.tables.arrays import BATCH_CELLS, NUMBER_BYTES, from_python
from rowleak.readers.tables.decoding import read_lines
from rowleak.readers.tables.header import HEAD_ROWS
from rowleak.readers.tables.types import TEXT, Batch, OpenTable, ReadOptions

Record = dict[str, Any]


def open_json_lines(path: Path, encoding: str, options: ReadOptions) -> OpenTable:
    """A table with a row for each line, and a column for each key."""
    # Any line may bring a new key, so the header is known only at the end.
    names: dict[str, None] = {}
    parts: list[tuple[int, dict[str, pa.Array]]] = []
    rows = 0
    lines = islice(read_lines(path, encoding), HEAD_ROWS if options.names_only else None)
    for records in _grouped(_records(lines)):
        keys = dict.fromkeys(chain.from_iterable(records))
        names |= keys
        rows += len(records)
        options.check_size(rows=rows, columns=len(names))
        check_unpacked_size(rows * len(names) * NUMBER_BYTES, options.limits)
        parts.append((len(records), {key: _column(records, key) for key in keys}))

    def batches() -> Iterator[Batch]:
        for length, arrays in parts:
            absent = pa.nulls(length, pa.float64())
            yield [arrays.get(name, absent) for name in names]

    reading = {"format": "jsonl", "encoding": encoding}
    return OpenTable(list(names), batches, reading, decimal_mark=".")


def _column(records: list[Record], key: str) -> pa.Array:
    try:
        return from_python([record.get(key) for record in records], strings=TEXT)
    except UnicodeError:
        raise TableError(f"Column {key!r} holds half of a Unicode character.") from None


def _records(lines: Iterator[str]) -> Iterator[Record]:
    decoder = json.JSONDecoder(object_pairs_hook=_without_repeats)
    for number, line in enumerate(lines, 1):
        if not (text := line.removeprefix("\ufeff").strip()):
            continue
        try:
            record = decoder.decode(text)
        except KeyError:
            raise TableError(f"Line {number:,} has the same key twice.") from None
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise TableError(
                f"Line {number:,} is not a whole JSON object. JSON Lines has one object on each "
                "line, as pandas writes with orient='records', lines=True."
            )
        yield record


def _without_repeats(pairs: list[tuple[str, Any]]) -> Record:
    record = dict(pairs)
    if len(record) < len(pairs):
        raise KeyError
    return record


def _grouped(records: Iterator[Record]) -> Iterator[list[Record]]:
    group: list[Record] = []
    cells = 0
    for record in records:
        group.append(record)
        cells += len(record) + 1
        if cells >= BATCH_CELLS // 4:
            yield group
            group, cells = [], 0
    if group:
        yield group
