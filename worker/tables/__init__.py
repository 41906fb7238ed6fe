"""Tables as people really save them, recognised by content."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from rowleak.errors import TableError
from rowleak.worker.limits import Limits
from rowleak.worker.tables.types import Hints, Table
from rowleak.worker.unpack import gunzip

__all__ = ["Hints", "Table", "preview_columns", "read_table"]


def read_table(
    sources: Sequence[Path],
    *,
    hints: Hints,
    scratch: Path,
    limits: Limits,
    object_name: str | None = None,
) -> Table:
    frames = [_read(gunzip(path, scratch=scratch, limits=limits), hints) for path in sources]
    frame = pd.concat(frames, ignore_index=True)
    if missing := [name for name in hints.required if name not in frame]:
        raise TableError(f"The table has no column {missing[0]!r}.")
    return Table(frame, tuple(map(len, frames)), {})


def preview_columns(
    path: Path, *, scratch: Path, limits: Limits, object_name: str | None = None
) -> list[str]:
    return list(read_table([path], hints=Hints(), scratch=scratch, limits=limits).frame)


def _read(path: Path, hints: Hints) -> pd.DataFrame:
    with path.open("rb") as file:
        if file.read(4) == b"PAR1":
            return pd.read_parquet(path)
    return pd.read_csv(path, dtype=dict.fromkeys(hints.text, "str"), float_precision="round_trip")
