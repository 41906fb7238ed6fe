"""Deleting for real: what a user asks to delete, and what nothing points to any more.

Each removal first hides its subject in one transaction and then erases it. If the erasing is cut
short, the next pruning finishes it.
"""

import time
from datetime import datetime

from sqlalchemy import ColumnElement, Executable, and_, delete, func, or_, select, tuple_, update
from sqlalchemy.orm import Session

from rowleak.errors import ConflictError, NotFoundError
from rowleak.schemas.artifacts import Kind
from rowleak.schemas.jobs import ACTIVE
from rowleak.store import artifacts, files, jobs, references, removed_people
from rowleak.store.blobs import Blobs
from rowleak.store.database import Database, lock
from rowleak.store.key_tables import ApiKey
from rowleak.store.redaction import redact
from rowleak.store.rows import utc_now
from rowleak.store.tables import (
    Artifact,
    Base,
    ExposedRow,
    Job,
    PreviousRelease,
    RecordRank,
    Repair,
    RepairPeople,
    ScoreRow,
    ScoreSet,
    StoredReference,
)
from rowleak.store.vacuum import erase_remains, note_deletion

BATCH_ROWS = 50_000
# On a full disk, a transaction's journal has to fit in the reserve, even with the longest ids.
BATCH_ROWS_WHEN_FULL = 1000
BATCH_JOBS = 50


def delete_job(database: Database, blobs: Blobs, id: str) -> None:
    """Remove an ended job with its result, scores and references. Its alert and decisions stay."""
    with database.reserve.released():
        with database.write() as session:
            job = jobs.find(session, id)
            if job.status in ACTIVE:
                raise ConflictError(f"The job is {job.status}. Cancel it first.", code="in_use")
            loose = references.drop(session, StoredReference.job_number == job.number)
            session.delete(job)
            note_deletion(session)
        files.erase_each(database, blobs, loose)
        prune_scores(database, ScoreSet.job_number == job.number)
        erase_remains(database)


def delete_artifact(database: Database, blobs: Blobs, kind: Kind, id: str) -> None:
    """Remove the file and the scores, references and hashes made from it. Jobs' figures stay."""
    with database.reserve.released():
        files.check_paired(database, blobs)
        with database.write() as session:
            artifact = artifacts.get(session, kind, id)
            artifacts.check_unneeded(session, artifact)
            # A repair's scores are those of the model that it made.
            made_it = Job.id.in_(select(Repair.job_id).filter_by(model_id=id))
            its_jobs = or_(artifacts.used_by(artifact), made_it)
            loose = references.drop(session, references.of_jobs(its_jobs))
            session.execute(delete(Job).where(its_jobs, ~artifacts.LISTED))
            marks = {"redact_since": utc_now()} if kind == "dataset" else {}
            session.execute(update(Job).where(its_jobs).values(scores_available=False, **marks))
            session.execute(delete(RepairPeople).filter_by(dataset_id=id))
            removed_people.erase(session, PreviousRelease.dataset_id == id)
            session.delete(artifact)
            note_deletion(session)
            loose.append(files.let_go(session, artifact.sha256, at=utc_now()))
        files.erase_each(database, blobs, loose)
        redact_jobs(database)
        prune_scores(database, its_jobs)
        erase_remains(database, urgent=kind == "dataset")


def erase_project(database: Database, blobs: Blobs, project: str) -> None:
    """Remove all that a project holds. Its running jobs stop at their next heartbeat."""
    with database.reserve.released():
        files.check_paired(database, blobs)
        with database.write() as session:
            artifacts.lock_catalogue(session)
            # A slot that is choosing a job would give the project a new turn.
            lock(session, "turns")
            hashes = set(session.scalars(select(Artifact.sha256).filter_by(project=project)))
            loose = [files.let_go(session, sha256, at=utc_now()) for sha256 in hashes]
            loose += references.drop(session, StoredReference.project == project)
            if not _delete_rows(session, project):
                raise NotFoundError(
                    f"No project named {project!r} holds anything. See: rowleak projects list"
                )
            note_deletion(session)
        files.erase_each(database, blobs, loose)
        prune_scores(database, ScoreSet.project == project)
        erase_remains(database, urgent=True)


def _delete_rows(session: Session, project: str) -> bool:
    """Empty every table of the project's rows, apart from its scores. False if it had none."""
    repairs = select(Repair.job_id).filter_by(project=project)
    session.execute(delete(RepairPeople).where(RepairPeople.job_id.in_(repairs)))
    # Keys stay, revoked. A command would take one that the database did not know for the owner's.
    keys = update(ApiKey).filter_by(project=project)
    statements: list[Executable] = [
        keys.values(name="erased", revoked_at=func.coalesce(ApiKey.revoked_at, utc_now())),
        # First, as a job that is ending holds its own row and then waits for its schedule's.
        delete(Job).filter_by(project=project),
    ]
    statements += [
        delete(table).filter_by(project=project)
        for table in reversed(Base.metadata.sorted_tables)
        if "project" in table.columns
        and table.name not in (ApiKey.__tablename__, ScoreSet.__tablename__)
    ]
    return sum(session.connection().execute(one).rowcount for one in statements) > 0


def prepare_to_serve(database: Database, blobs: Blobs) -> None:
    """Refuse a storage that is another's, and clear what no reply may show of deleted tables."""
    with database.reserve.released():
        files.check_paired(database, blobs)
        redact_jobs(database)
    database.reserve.fill()


def prune(database: Database, *, scores_before: datetime | None) -> None:
    """Expire old scores and references, if a time is given, and finish any erasing cut short.

    The references' files are left for `files.prune`.
    """
    if scores_before is not None:
        with database.write() as session:
            expired = Job.finished_at < scores_before
            references.drop(session, references.of_jobs(expired), at=scores_before)
            old = update(Job).where(Job.scores_available, expired)
            session.execute(old.values(scores_available=False))
    redact_jobs(database)
    prune_scores(database)
    erase_remains(database)
    database.reserve.fill()


def redact_jobs(database: Database) -> None:
    """Clear the cells of deleted tables from their jobs' errors and results."""
    waiting = select(Job).where(Job.redact_since <= utc_now()).limit(BATCH_JOBS).with_for_update()
    while True:
        with database.write() as session:
            batch = session.scalars(waiting).all()
            for job in batch:
                redact(job)
                job.redact_since = None
            if batch:
                note_deletion(session)
        if len(batch) < BATCH_JOBS:
            return


def prune_scores(database: Database, *among: ColumnElement[bool]) -> int:
    """Erase the score sets that are neither readable nor being written. Returns how many."""
    # Seen from one project, the sets of all others would look as if they had no job.
    database = database.within(None)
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


def _erase_some(database: Database, number: int) -> bool:
    """Erase one batch of a score set. True once nothing of it is left."""
    rows = BATCH_ROWS_WHEN_FULL if database.reserve.is_needed() else BATCH_ROWS
    with database.write() as session:
        session.execute(select(ScoreSet.number).where(ScoreSet.number == number).with_for_update())
        for table, key in (
            (ScoreRow, [ScoreRow.rank]),
            (ExposedRow, [ExposedRow.rank]),
            (RecordRank, [RecordRank.row_id, RecordRank.rank]),
        ):
            in_set = table.set_number == number
            first = select(*key).where(in_set).order_by(*key).offset(rows).limit(1)
            if kept := session.execute(first).first():
                session.execute(delete(table).where(in_set, tuple_(*key) < tuple_(*kept)))
                return False
            session.execute(delete(table).where(in_set))
        session.execute(delete(ScoreSet).where(ScoreSet.number == number))
        note_deletion(session)
    return True
