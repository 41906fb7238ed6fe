"""One tar file that holds a SQLite database, every file that it names, and the owner's key.

The service keeps running meanwhile. If a file is deleted before it has been copied, the database is
copied again, so the two always agree. Nothing here migrates: a backup comes before an upgrade.
"""

import hashlib
import shutil
import sqlite3
import tarfile
import tempfile
from contextlib import closing, suppress
from pathlib import Path
from typing import IO, BinaryIO, cast

from rowleak.errors import ConflictError, InputError, UnavailableError
from rowleak.saving import replacing
from rowleak.settings import Settings
from rowleak.store.blobs import Blobs
from rowleak.store.database import Database

DATABASE, OWNER_KEY = "rowleak.sqlite", "api-key"


def back_up(settings: Settings, target: Path) -> set[str]:
    """Write a backup that only this user can read. Returns the files that the storage has lost."""
    database, blobs = _sqlite_file(settings), Blobs(settings)
    if not database.exists():
        raise InputError(f"There is no database at {database}, so there is nothing to back up.")
    with (
        tempfile.TemporaryDirectory(prefix=".rowleak-", dir=target.parent) as folder,
        replacing(target) as file,
        tarfile.open(fileobj=file, mode="w") as archive,
    ):
        snapshot = Path(folder, DATABASE)
        lost = _add_files(archive, database, blobs, snapshot)
        _add(archive, snapshot, DATABASE)
        if settings.owner_key_path.exists():
            _add(archive, settings.owner_key_path, OWNER_KEY)
    return lost


def restore(settings: Settings, source: Path) -> None:
    """Fill a home that has no database. That comes last, so a failure can simply be repeated."""
    database, blobs = _sqlite_file(settings), Blobs(settings)
    if database.exists():
        raise ConflictError(
            f"{database} exists, and a restore overwrites nothing. Stop the service and move "
            f"{settings.home} aside, or set ROWLEAK_HOME to a new folder."
        )
    try:
        with (
            tarfile.open(source) as archive,
            tempfile.TemporaryDirectory(dir=database.parent) as folder,
        ):
            snapshot = _extract(archive, DATABASE, Path(folder))
            needed, held = _named_files(snapshot), set(archive.getnames())
            if (stored := set(blobs.names())) and not stored & needed:
                raise ConflictError("The file storage holds files that are not of this backup.")
            for sha256 in needed & held:
                _restore_file(archive, blobs, sha256)
            if OWNER_KEY in held:
                settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
                shutil.move(_extract(archive, OWNER_KEY, Path(folder)), settings.owner_key_path)
            if not stored:
                blobs.remove_mark()
            # A journal that outlived its database would be replayed into this one.
            Path(f"{database}-wal").unlink(missing_ok=True)
            snapshot.replace(database)
    except (tarfile.TarError, sqlite3.DatabaseError, KeyError, EOFError) as error:
        raise InputError(f"{source} is damaged, or was not made by rowleak backup.") from error


def _sqlite_file(settings: Settings) -> Path:
    path = Database(settings).path
    if path is None:
        raise InputError(
            "This command is for SQLite. For PostgreSQL, follow the recipe with pg_dump in "
            "docs/operations.md."
        )
    return path


def _add_files(archive: tarfile.TarFile, database: Path, blobs: Blobs, snapshot: Path) -> set[str]:
    """Take snapshots until every file of the last one is in the archive, or is lost for good."""
    lost: set[str] = set()
    while True:
        snapshot.unlink(missing_ok=True)
        try:
            with closing(sqlite3.connect(database, timeout=30)) as connection:
                connection.execute("VACUUM INTO ?", [str(snapshot)])
        except sqlite3.Error as error:
            raise UnavailableError(f"The database could not be copied ({error}).") from error
        wanted = _named_files(snapshot) - set(archive.getnames())
        absent = {
            one for one in sorted(wanted) if not _add_file(archive, blobs, one, snapshot.parent)
        }
        if absent <= lost:
            return absent
        lost = absent


def _add_file(archive: tarfile.TarFile, blobs: Blobs, sha256: str, folder: Path) -> bool:
    with tempfile.TemporaryDirectory(dir=folder) as scratch, suppress(FileNotFoundError):
        try:
            _add(archive, blobs.fetch(sha256, Path(scratch)), sha256)
            return True
        except UnavailableError as error:
            if error.code != "file_damaged" and blobs.exists(sha256):
                raise
    return False


def _add(archive: tarfile.TarFile, path: Path, name: str) -> None:
    with path.open("rb") as file:
        entry = archive.gettarinfo(arcname=name, fileobj=file)
        entry.mode = 0o600
        archive.addfile(entry, file)


def _named_files(snapshot: Path) -> set[str]:
    with closing(sqlite3.connect(snapshot)) as connection:
        rows = connection.execute("SELECT sha256 FROM artifacts WHERE endpoint IS NULL")
        return {sha256 for (sha256,) in rows}


def _restore_file(archive: tarfile.TarFile, blobs: Blobs, sha256: str) -> None:
    file = cast(BinaryIO, _open(archive, sha256))
    if hashlib.file_digest(file, "sha256").hexdigest() != sha256:  # type: ignore[call-overload]
        raise tarfile.ReadError(sha256)
    blobs.put(file, sha256)


def _extract(archive: tarfile.TarFile, name: str, folder: Path) -> Path:
    path = folder / name
    path.touch(mode=0o600)
    with path.open("wb") as file:
        shutil.copyfileobj(_open(archive, name), file)
    return path


def _open(archive: tarfile.TarFile, name: str) -> IO[bytes]:
    file = archive.extractfile(name)
    if file is None:
        raise tarfile.ReadError(name)
    return file
