"""Noticing a full disk, and keeping room on it for the deletions that will free it."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from rowleak.errors import UnavailableError

DISK_FULL = "disk_full"
FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT)
# Twice the 4 MiB at which SQLite starts to reuse its journal. With less free, a disk is "full".
RESERVE_BYTES = 8 * 2**20
# The reserve leaves this much, as even reading a database makes a small file beside it.
SLACK_BYTES = 2**18


def disk_full(place: str) -> UnavailableError:
    """The error for a full disk, where `place` is what it holds."""
    return UnavailableError(
        f"The disk that holds {place} is full (no space left). Delete tables or models, or make "
        "room on it.",
        code=DISK_FULL,
    )


def is_full(folder: Path) -> bool:
    """Whether the folder's disk has too little room to work in."""
    return folder.is_dir() and shutil.disk_usage(folder).free < RESERVE_BYTES


@dataclass(frozen=True)
class Reserve:
    """A file of padding beside a SQLite database, which has to write even in order to delete."""

    # None for a database whose disk is not ours.
    path: Path | None

    def is_needed(self) -> bool:
        """Whether the database's disk is full, or would be if the reserve were taken."""
        # Where there is no such folder, opening the database says so.
        if self.path is None or not self.path.parent.is_dir():
            return False
        return shutil.disk_usage(self.path.parent).free < 2 * RESERVE_BYTES

    def fill(self) -> None:
        """Grow to the full size, or as far as there is room."""
        if self.path is None:
            return
        with suppress(OSError), self.path.open("ab") as file:
            room = shutil.disk_usage(self.path.parent).free - SLACK_BYTES
            # Random, since a file system that compresses stores zeros in no space.
            file.write(os.urandom(max(0, min(RESERVE_BYTES - file.tell(), room))))

    @contextmanager
    def released(self) -> Iterator[None]:
        """On a full disk, give up the room for the length of the block."""
        if self.path is None or not self.is_needed():
            yield
            return
        self.path.unlink(missing_ok=True)
        try:
            yield
        finally:
            self.fill()
