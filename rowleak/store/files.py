"""Keeping the file storage and the database in step.

Two rules protect uploads. The storage carries a mark that says which database it belongs to, and
no other database may use it. And a file is erased only when the database holds a record that says
so (`LooseFile`), never because the database does not know it: a database that was restored from an
older backup does not know the newer files.
"""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import BinaryIO

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from rowleak.errors import UnavailableError
from rowleak.store.artifacts import lock_catalogue
from rowleak.store.blobs import CLAIM_NAME, Blobs
from rowleak.store.copies import CLAIM_SEPARATOR, UNADOPTED
from rowleak.store.database import Database
from rowleak.store.rows import new_id, utc_now
from rowleak.store.tables import Artifact, LooseFile, StorageMark, StoredReference
from rowleak.store.usage import Quota, check_room

# Longer than any upload takes to get from the storage into the database.
UPLOAD_GRACE = timedelta(hours=6)
# The tables whose rows keep a file in the storage.
HOLDERS: tuple[type[Artifact | StoredReference], ...] = (Artifact, StoredReference)


@dataclass(frozen=True)
class StoredFile:
    """Bytes that are in the storage."""

    sha256: str
    size_bytes: int


@contextmanager
def storing(
    database: Database, blobs: Blobs, source: BinaryIO, *, project: str, quota: Quota
) -> Iterator[tuple[Session, StoredFile]]:
    """Store a seekable stream, then yield the transaction in which to add a row that holds it.

    If none is added, the bytes are erased again.
    """
    check_paired(database, blobs)
    source.seek(0)
    sha256 = hashlib.file_digest(source, "sha256").hexdigest()  # type: ignore[call-overload]
    stored = StoredFile(sha256, source.seek(0, 2))
    with database.write() as session:
        # Worked out once, before the file takes any of the disk's room.
        limit = quota.limit(session, project)
        _check_room(session, project, stored, limit)
        loose = let_go(session, sha256, at=utc_now() + UPLOAD_GRACE)
    try:
        while True:
            blobs.put(source, sha256)
            with database.write() as session:
                lock_catalogue(session)
                # Deleting another artifact with the same bytes may just have removed them.
                if blobs.exists(sha256):
                    _check_room(session, project, stored, limit)
                    yield session, stored
                    return
    finally:
        # Pruning tries again.
        with suppress(UnavailableError):
            erase_unless_used(database, blobs, loose)


def _check_room(session: Session, project: str, file: StoredFile, limit: int) -> None:
    held = select(Artifact.id).filter_by(project=project, sha256=file.sha256).limit(1)
    check_room(session, project, 0 if session.scalar(held) else file.size_bytes, limit=limit)


def let_go(session: Session, sha256: str, *, at: datetime) -> LooseFile:
    """Record that these bytes are to be erased from that time on, unless an artifact has them."""
    loose = LooseFile(sha256=sha256, erase_at=at)
    session.add(loose)
    return loose


def erase_unless_used(database: Database, blobs: Blobs, loose: LooseFile) -> None:
    """Act on a record of `let_go`. The artifacts and references of every project count."""
    with database.within(None).write() as session:
        # Under the lock, so that an upload of the same bytes cannot slip in between.
        lock_catalogue(session)
        users = (select(one.project).filter_by(sha256=loose.sha256) for one in HOLDERS)
        if not any(session.scalar(one.limit(1)) for one in users):
            blobs.remove(loose.sha256)
        session.execute(delete(LooseFile).filter_by(id=loose.id))


def erase_each(database: Database, blobs: Blobs, records: Iterable[LooseFile]) -> None:
    """Act on several records of `let_go`."""
    for loose in records:
        erase_unless_used(database, blobs, loose)


def erase(database: Database, blobs: Blobs, hashes: Iterable[str]) -> None:
    """Erase these files, except any that an artifact has."""
    for sha256 in hashes:
        with database.write() as session:
            loose = let_go(session, sha256, at=utc_now())
        erase_unless_used(database, blobs, loose)


def prune(database: Database, blobs: Blobs, *, now: datetime) -> None:
    """Erase what interrupted uploads and deletions have left in the storage."""
    check_paired(database, blobs)
    blobs.remove_drafts(before=now - UPLOAD_GRACE)
    with database.read() as session:
        due = session.scalars(select(LooseFile).where(LooseFile.erase_at <= now)).all()
    erase_each(database, blobs, due)


def check_paired(database: Database, blobs: Blobs) -> None:
    """Refuse a storage and a database that do not belong together, and mark those that do."""
    with database.read() as session:
        ours = session.scalar(select(StorageMark.id))
    if ours is not None and ours == blobs.read_mark():
        return
    with database.within(None).write() as session:
        lock_catalogue(session)
        ours, theirs = session.scalar(select(StorageMark.id)), blobs.read_mark()
        if ours is not None and ours == theirs:
            return
        ours, _, claim = (ours or "").partition(CLAIM_SEPARATOR)
        if ours == UNADOPTED or (claim and blobs.read_mark(CLAIM_NAME) not in (None, claim)):
            raise UnavailableError(
                "This database is a restored copy, and the file storage may still be its "
                "original's, so it is not touched. Once the storage is this copy's alone, run: "
                "rowleak storage adopt",
                code="storage_mismatch",
            )
        known, stored = _known_hashes(session), set(blobs.names())
        # A side has no mark if it is from before there were marks, or was copied without it.
        if ours == theirs or (known & stored and not (ours and theirs)):
            _pair(session, blobs, ours or theirs or new_id())
        elif not known and not stored:
            _pair(session, blobs, ours or new_id())
        else:
            raise UnavailableError(
                "The file storage and the database do not belong together, so neither is touched. "
                "Check ROWLEAK_DATABASE_URL, ROWLEAK_STORAGE_URL and ROWLEAK_HOME. To start "
                "afresh, give the new database an empty storage. To join these two all the same, "
                "run: rowleak storage adopt",
                code="storage_mismatch",
            )
        if claim:
            blobs.write_mark(claim, CLAIM_NAME)


def adopt(database: Database, blobs: Blobs) -> None:
    """Make the storage this database's, whichever it belonged to."""
    with database.write() as session:
        lock_catalogue(session)
        _pair(session, blobs, new_id())


def differences(database: Database, blobs: Blobs) -> tuple[list[Artifact], list[str]]:
    """The artifacts whose file is missing, and the stored files that the database does not know."""
    with database.within(None).write() as session:
        lock_catalogue(session)
        stored = set(blobs.names())
        uploads = session.scalars(select(Artifact).where(Artifact.endpoint.is_(None))).all()
        known = {file.sha256 for file in uploads} | set(session.scalars(select(LooseFile.sha256)))
        known |= set(session.scalars(select(StoredReference.sha256)))
    return [file for file in uploads if file.sha256 not in stored], sorted(stored - known)


def _known_hashes(session: Session) -> set[str]:
    """The files that the database needs."""
    return set(session.scalars(select(Artifact.sha256).where(Artifact.endpoint.is_(None))))


def _pair(session: Session, blobs: Blobs, mark: str) -> None:
    session.execute(delete(StorageMark))
    session.add(StorageMark(id=mark))
    blobs.write_mark(mark)
