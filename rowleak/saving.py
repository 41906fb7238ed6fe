"""Saving reports, scores, models and backups, which can name people, for their owner alone."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, Literal

Format = Literal["csv", "parquet"]


def format_of(path: str | os.PathLike[str]) -> Format:
    """The format in which scores are saved under this name."""
    return "parquet" if Path(path).suffix.lower() == ".parquet" else "csv"


@contextmanager
def replacing(destination: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file to write. A download that breaks off leaves no short file, and spoils no other."""
    path = Path(destination).expanduser()
    if path.exists() and not path.is_file():
        # Such as /dev/stdout, which must be written to and not replaced.
        with path.open("wb") as stream:
            yield stream
        return
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        draft = Path(folder) / "draft"
        draft.touch(mode=0o600)
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
