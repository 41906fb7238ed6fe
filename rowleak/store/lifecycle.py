"""Every change to a job's status.

Each is one UPDATE, guarded by the status and the attempt number that the caller believes in. A
message delivered twice, or a worker that was given up for dead, therefore changes nothing.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import ColumnElement, and_, select, update
from sqlalchemy.orm import Session

from rowleak.core.result import Result
from rowleak.errors import ConflictError
from rowleak.schemas.artifacts import Columns
from rowleak.schemas.base import Failure
from rowleak.schemas.jobs import ACTIVE
from rowleak.store import alerts, jobs
from rowleak.store.artifacts import LISTED
from rowleak.store.database import shared_clock
from rowleak.store.disk import DISK_FULL
from rowleak.store.rows import Json
from rowleak.store.tables import Artifact, Job, StoredResult

WORKER_LOST = Failure(code="worker_lost", message="The worker died or froze while running the job.")
WAITING_FOR_ROOM = "waiting to try again, as a disk was full"


@dataclass(frozen=True)
class Claim:
    """The right to run a job, until it is cancelled or handed to another worker."""

    job_id: str
    job_number: int
    attempt: int
    project: str

    @classmethod
    def of(cls, job: Job) -> "Claim":
        """The claim on a job that is running."""
        return cls(job.id, job.number, job.attempt, job.project)

    def holds(self) -> ColumnElement[bool]:
        """Selects the job, as long as this is still the claim on it."""
        return and_(
            Job.number == self.job_number, Job.status == "running", Job.attempt == self.attempt
        )


def claim(session: Session, job_id: str) -> Job | None:
    """Start an attempt at a queued job. None if it is not due, or another worker was first."""
    now = shared_clock(session)
    return _change(
        session,
        and_(Job.id == job_id, claimable(now)),
        status="running",
        attempt=Job.attempt + 1,
        stage="starting",
        started_at=now,
        heartbeat_at=now,
    )


def heartbeat(session: Session, claim: Claim, *, stage: str, progress: float) -> bool:
    """Show that the attempt is alive. False once the claim no longer holds."""
    now = shared_clock(session)
    job = _change(session, claim.holds(), heartbeat_at=now, stage=stage, progress=progress)
    return job is not None


def succeed(session: Session, claim: Claim, *, result: Result, charts: Json) -> bool:
    """Make the result, and the scores written under this claim, visible together."""
    risk = result.verdict and result.verdict.risk
    copies = {"risk": risk, "basis": result.basis}
    job = _end(session, claim.holds(), "succeeded", progress=1.0, scores_available=True, **copies)
    if job is None:
        return False
    job.stored_result = StoredResult(result=result.model_dump(mode="json"), charts=charts)
    alerts.review(session, job)
    return True


def succeed_with_columns(session: Session, claim: Claim, names: list[str]) -> bool:
    """End a look at a table's columns. False if the claim no longer holds."""
    return _keep_columns(session, discard(session, claim), Columns(names=names))


def fail(session: Session, claim: Claim, failure: Failure) -> None:
    """End a job of any kind with an error."""
    if job := _end(session, claim.holds() & LISTED, "failed", error=failure.model_dump()):
        alerts.review(session, job)
    else:
        _keep_columns(session, discard(session, claim), Columns(error=failure))


def discard(session: Session, claim: Claim) -> Job | None:
    """End a job that is not listed, and so not kept. None if the claim no longer holds."""
    job = session.scalar(select(Job).where(claim.holds(), ~LISTED).with_for_update())
    if job is not None:
        session.delete(job)
    return job


def _keep_columns(session: Session, job: Job | None, found: Columns) -> bool:
    """What a look at columns found is kept on the table, and goes when it does."""
    if job is None or job.kind != "columns":
        return False
    session.flush()
    table = update(Artifact).filter_by(id=job.dataset_id)
    session.execute(table.values(columns=found.model_dump()))
    return True


def hand_back(
    session: Session, claim: Claim, *, delay_seconds: float = 0, stage: str | None = None
) -> None:
    """Requeue a job. By itself, this does not count towards the cap."""
    due_at = shared_clock(session) + timedelta(seconds=delay_seconds)
    _change(
        session,
        claim.holds(),
        status="queued",
        progress=0,
        stage=stage,
        due_at=due_at,
        sent_at=None,
    )


def retry(
    session: Session, claim: Claim, cause: Failure, *, max_attempts: int, pause_seconds: float = 0
) -> None:
    """Requeue a job whose attempt was lost, or fail it at the cap.

    The first retry comes at once. Later ones pause, so that a short outage cannot use them all up.
    """
    job = _change(session, claim.holds(), lost_attempts=Job.lost_attempts + 1)
    if job is None:
        return
    if job.lost_attempts < max_attempts:
        delay = pause_seconds if job.lost_attempts > 1 else 0
        stage = WAITING_FOR_ROOM if cause.code == DISK_FULL else None
        hand_back(session, claim, delay_seconds=delay, stage=stage)
        return
    message = f"{cause.message} Gave up after {max_attempts} attempts (ROWLEAK_MAX_ATTEMPTS)."
    fail(session, claim, Failure(code=cause.code, message=message))


def cancel(session: Session, job_id: str) -> Job:
    """End a queued or running job. Its worker stops at the next heartbeat."""
    _end(session, and_(Job.id == job_id, Job.status.in_(ACTIVE), LISTED), "cancelled")
    job = jobs.find(session, job_id)
    if job.status != "cancelled":
        raise ConflictError(f"The job has already {job.status}.", code="already_finished")
    return job


def requeue_abandoned(session: Session, *, timeout_seconds: float, max_attempts: int) -> list[str]:
    """Retry the running jobs whose heartbeat has stopped."""
    cutoff = shared_clock(session) - timedelta(seconds=timeout_seconds)
    silent = select(Job).where(Job.status == "running", Job.heartbeat_at < cutoff)
    claims = [Claim.of(job) for job in session.scalars(silent.with_for_update(skip_locked=True))]
    for lost in claims:
        retry(session, lost, WORKER_LOST, max_attempts=max_attempts)
    return [lost.job_id for lost in claims]


def mark_for_resending(session: Session, *, after_seconds: float, limit: int) -> list[str]:
    """The queued jobs whose message was never sent, or has had time enough to arrive."""
    now = shared_clock(session)
    overdue = Job.sent_at.is_(None) | (Job.sent_at < now - timedelta(seconds=after_seconds))
    waiting = select(Job).where(claimable(now), overdue).order_by(Job.created_at)
    unsent = session.scalars(waiting.limit(limit).with_for_update(skip_locked=True)).all()
    for job in unsent:
        job.sent_at = now
    return [job.id for job in unsent]


def has_waited(session: Session, *, at_least_seconds: float) -> bool:
    """Whether some job has been due for this long."""
    cutoff = shared_clock(session) - timedelta(seconds=at_least_seconds)
    return session.scalar(select(Job.id).where(claimable(cutoff)).limit(1)) is not None


def waits_for_room(session: Session) -> bool:
    """Whether some job's last attempt ended on a full disk, on whichever machine."""
    waiting = select(Job.id).filter_by(status="queued", stage=WAITING_FOR_ROOM)
    return session.scalar(waiting.limit(1)) is not None


def claimable(since: datetime) -> ColumnElement[bool]:
    """Selects the queued jobs that were due by then."""
    return and_(Job.status == "queued", Job.due_at <= since)


def _end(session: Session, guard: ColumnElement[bool], status: str, **values: Any) -> Job | None:
    now = shared_clock(session)
    return _change(session, guard, status=status, stage=None, finished_at=now, **values)


def _change(session: Session, guard: ColumnElement[bool], **values: Any) -> Job | None:
    statement = update(Job).where(guard).values(**values).returning(Job)
    return session.scalar(statement, execution_options={"populate_existing": True})
