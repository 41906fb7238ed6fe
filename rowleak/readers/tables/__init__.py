"""Tables as people really save them, recognised by content."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from rowleak.errors import InputError
from rowleak.readers.limits import Limits
from rowleak.readers.tables.columns import Column
from rowleak.readers.tables.files import File
from rowleak.readers.tables.numbers import Values
from rowleak.readers.tables.texts import count_unknown, join_texts
from rowleak.readers.tables.types import Hints, Options, Table

__all__ = ["Hints", "Table", "preview_columns", "read_table"]


def read_table(
    sources: Sequence[Path],
    *,
    hints: Hints,
    scratch: Path,
    limits: Limits,
    object_name: str | None = None,
) -> Table:
    """Read one table, or the members' and then the non-members', typed together."""
    options = Options(hints, scratch, limits, object_name)
    files: list[File] = []
    for at, path in enumerate(sources):
        with _naming_file(at, len(sources)):
            file = File(path, options, earlier=files[0].names if files else ())
            file.check_required()
            file.read(rows_before=sum(earlier.rows for earlier in files))
        files.append(file)
    for at, file in enumerate(files):
        with _naming_file(at, len(files)):
            file.finish(files)
    columns = _shared_columns(files, hints)
    texts = {name for name, parts in columns.items() if not all(one.readings for one in parts)}
    for file in files:
        file.read_as_text(texts)

    data: dict[str, Any] = {}
    unknown = {}
    for name, parts in columns.items():
        if name not in texts:
            data[name] = _join_numbers(parts)
            continue
        text = join_texts(name, [array for one in parts for array in one.arrays or ()], hints)
        data[name] = pd.array(text, dtype="str")
        if hints.categories(name) and (count := count_unknown(text, hints.categories(name))):
            unknown[name] = count
    # Arrow would keep the memory of the parsed batches, which is as much again as the table.
    pa.default_memory_pool().release_unused()
    reading = {
        "files": [file.reading() for file in files],
        "text_columns": [name for name in columns if name in texts],
        "unknown_categories": unknown,
    }
    return Table(pd.DataFrame(data, copy=False), tuple(file.rows for file in files), reading)


def preview_columns(
    path: Path, *, scratch: Path, limits: Limits, object_name: str | None = None
) -> list[str]:
    """The table's column names, from no more of the file than its format demands."""
    file = File(path, Options(Hints(), scratch, limits, object_name, names_only=True))
    return [column.name for at, column in file.columns.items() if file.source.header[at].strip()]


def _shared_columns(files: list[File], hints: Hints) -> dict[str, list[Column]]:
    """Drop any column that a file lacks: its gaps would give membership away."""
    named = [file.by_name() for file in files]
    shared = set(named[0]).intersection(*named)
    needed = [name for name in hints.features or () if any(name in one for one in named)]
    for at, file in enumerate(files):
        if missing := [name for name in needed if name not in named[at]]:
            with _naming_file(at, len(files)):
                raise file.lacking(missing)
        file.columns = {key: one for key, one in file.columns.items() if one.name in shared}
    return {name: [one[name] for one in named] for name in named[0] if name in shared}


def _join_numbers(parts: list[Column]) -> Values:
    """Join a column's batches, and let go of them."""
    return np.concatenate([batch for one in parts for batch in one.readings.popitem()[1]])


@contextmanager
def _naming_file(at: int, count: int) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if count == 1:
            raise
        file = (
            ("the members' file", "the non-members' file")[at] if count == 2 else f"file {at + 1}"
        )
        raise type(error)(f"In {file}: {error.message}", code=error.code) from None
