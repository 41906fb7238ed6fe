"""Scratch folders. They hold personal data, so those of a killed worker are found and removed."""

import fcntl
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rowleak.settings import Settings

# Covers the moment between making a folder and locking it.
GRACE_SECONDS = 5


@contextmanager
def scratch_folder(settings: Settings) -> Iterator[Path]:
    """A private folder for one attempt, removed at the block's end."""
    with (
        tempfile.TemporaryDirectory(dir=settings.folder("scratch")) as folder,
        _locked(Path(folder)),
    ):
        yield Path(folder)


def prune_scratch(settings: Settings) -> None:
    """Remove the folders that have no living owner, which are those whose lock is free."""
    for folder in settings.folder("scratch").iterdir():
        with suppress(BlockingIOError, FileNotFoundError):
            if folder.stat().st_mtime < time.time() - GRACE_SECONDS:
                with _locked(folder):
                    shutil.rmtree(folder)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
