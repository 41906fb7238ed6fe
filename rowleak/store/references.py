"""Reference models' outputs, kept so that none is trained twice.

They hold a model's answer for each row of a table, so they are personal data. Each belongs to the
last job that used it. Losing one loses only time: it is trained again.
"""

from collections.abc import Collection
from datetime import datetime
from pathlib import Path

from sqlalchemy import ColumnElement, delete, select, update
from sqlalchemy.orm import Session

from rowleak.schemas.jobs import ACTIVE
from rowleak.store import files
from rowleak.store.artifacts import lock_catalogue
from rowleak.store.blobs import Blobs
from rowleak.store.database import Database
from rowleak.store.rows import utc_now
from rowleak.store.tables import Job, LooseFile, StoredReference
from rowleak.store.usage import Quota, check_room

# References are stored only while the project has used less than this share of its storage, so
# that they never take the room of an upload or of the audit's own scores.
MOST_OF_QUOTA = 0.5


def keep(
    database: Database, blobs: Blobs, quota: Quota, job: Job, key: str, path: Path
) -> str | None:
    """Store a file for an audit or a repair, and return its hash. None if that job has ended."""
    with (
        path.open("rb") as source,
        files.storing(database, blobs, source, project=job.project, quota=quota) as (session, file),
    ):
        # Once the job has ended, its table may be deleted, and nothing of that may come back.
        if not session.scalar(select(Job.id).where(Job.id == job.id, Job.status.in_(ACTIVE))):
            return None
        replaced = drop(session, _named(job, [key]))
        room = int(MOST_OF_QUOTA * quota.limit(session, job.project))
        check_room(session, job.project, file.size_bytes, limit=room)
        session.add(
            StoredReference(
                project=job.project,
                key=key,
                sha256=file.sha256,
                size_bytes=file.size_bytes,
                job_number=job.number,
            )
        )
    files.erase_each(database, blobs, replaced)
    return file.sha256


def find(session: Session, job: Job, keys: Collection[str]) -> dict[str, str]:
    """The file's hash for each of these keys that the job's project has stored."""
    found = select(StoredReference.key, StoredReference.sha256).where(_named(job, keys))
    return dict(session.execute(found).all())


def adopt(session: Session, job: Job, keys: Collection[str]) -> None:
    """Make the job the last to have used these references."""
    # Two audits that update the same rows in different orders would wait for each other.
    lock_catalogue(session)
    session.execute(update(StoredReference).where(_named(job, keys)).values(job_number=job.number))


def erase(database: Database, blobs: Blobs, job: Job, key: str) -> None:
    """Erase one file that `keep` stored."""
    with database.write() as session:
        loose = drop(session, _named(job, [key]))
    files.erase_each(database, blobs, loose)


def of_jobs(*conditions: ColumnElement[bool]) -> ColumnElement[bool]:
    """Selects the references that belong to such jobs."""
    return StoredReference.job_number.in_(select(Job.number).where(*conditions))


def drop(
    session: Session, which: ColumnElement[bool], *, at: datetime | None = None
) -> list[LooseFile]:
    """Forget these references, and record that their files are to be erased from that time on."""
    lock_catalogue(session)
    hashes = session.scalars(delete(StoredReference).where(which).returning(StoredReference.sha256))
    return [files.let_go(session, sha256, at=at or utc_now()) for sha256 in set(hashes)]


def _named(job: Job, keys: Collection[str]) -> ColumnElement[bool]:
    return (StoredReference.project == job.project) & StoredReference.key.in_(keys)
