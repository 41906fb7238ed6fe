"""Deleting for real: what a user asks to delete, and what nothing points to any more.

Each removal first hides its subject in one transaction and then erases it. If the erasing is cut
short, the next pruning finishes it.
"""

import time
from datetime import datetime, timedelta

from sqlalchemy import ColumnElement, and_, delete, or_, select, tuple_, update

from rowleak.errors import ConflictError
from rowleak.schemas.artifacts import Kind
from rowleak.schemas.jobs import ACTIVE
from rowleak.store import artifacts
from rowleak.store.blobs import Blobs
from rowleak.store.database import Database
from rowleak.store.lookup import get
from rowleak.store.tables import Artifact, Job, RecordRank, ScoreRow, ScoreSet

BATCH_ROWS = 50_000
# A file this young may belong to an upload that has yet to reach the database.
UPLOAD_GRACE = timedelta(hours=6)


def delete_job(database: Database, id: str) -> None:
    with database.write() as session:
        job = get(session, Job, id)
        if job.status in ACTIVE:
            raise ConflictError(f"The job is {job.status}. Cancel it first.", code="in_use")
        session.delete(job)
    prune_scores(database, ScoreSet.job_number == job.number)
    database.erase_journal()


def delete_artifact(database: Database, blobs: Blobs, kind: Kind, id: str) -> None:
    """Remove the file and the per-row scores made from it. The jobs' summaries stay."""
    with database.write() as session:
        artifact = artifacts.get(session, kind, id)
        artifacts.check_unneeded(session, artifact)
        session.execute(
            update(Job).where(artifacts.used_by(artifact)).values(scores_available=False)
        )
        session.delete(artifact)
    _remove_if_unused(database, blobs, artifact.sha256)
    prune_scores(database, artifacts.used_by(artifact))
    database.erase_journal()


def expire_scores(database: Database, *, finished_before: datetime) -> None:
    with database.write() as session:
        old = update(Job).where(Job.scores_available, Job.finished_at < finished_before)
        session.execute(old.values(scores_available=False))


def prune_scores(database: Database, *among: ColumnElement[bool]) -> int:
    """Erase the score sets that are neither readable nor being written. Returns how many."""
    owner = Job.number == ScoreSet.job_number
    wanted = and_(
        Job.attempt == ScoreSet.attempt, or_(Job.scores_available, Job.status == "running")
    )
    sets = select(ScoreSet.number).outerjoin(Job, owner)
    with database.read() as session:
        numbers = session.scalars(sets.where(or_(Job.number.is_(None), ~wanted), *among)).all()
    for number in numbers:
        while not _erase_some(database, number):
            # SQLite has no queue for writers: they poll, and need a gap to land in.
            time.sleep(0.03)
    return len(numbers)


def prune_files(database: Database, blobs: Blobs, *, now: datetime) -> None:
    with database.read() as session:
        known = set(session.scalars(select(Artifact.sha256)))
    for name in blobs.names():
        if name not in known and blobs.modified(name) < now - UPLOAD_GRACE:
            _remove_if_unused(database, blobs, name)


def _remove_if_unused(database: Database, blobs: Blobs, name: str) -> None:
    # Under the lock, so that an upload of the same bytes cannot slip in between.
    with database.write() as session:
        artifacts.lock_catalogue(session)
        if not artifacts.is_stored(session, name):
            blobs.remove(name)


def _erase_some(database: Database, number: int) -> bool:
    """Erase one batch of a score set. True once nothing of it is left."""
    with database.write() as session:
        session.execute(select(ScoreSet.number).where(ScoreSet.number == number).with_for_update())
        for table, key in (
            (ScoreRow, [ScoreRow.rank]),
            (RecordRank, [RecordRank.row_id, RecordRank.rank]),
        ):
            in_set = table.set_number == number
            first = select(*key).where(in_set).order_by(*key).offset(BATCH_ROWS).limit(1)
            if kept := session.execute(first).first():
                session.execute(delete(table).where(in_set, tuple_(*key) < tuple_(*kept)))
                return False
            session.execute(delete(table).where(in_set))
        session.execute(delete(ScoreSet).where(ScoreSet.number == number))
    return True
