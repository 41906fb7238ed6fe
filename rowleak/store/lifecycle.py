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
from rowleak.schemas.base import Failure
from rowleak.schemas.jobs import ACTIVE
from rowleak.store import alerts
from rowleak.store.database import shared_clock
from rowleak.store.lookup import get
from rowleak.store.tables import Job, Json, Outcome

WORKER_LOST = Failure(code="worker_lost", message="The worker died or froze while running the job.")


@dataclass(frozen=True)
class Claim:
    """The right to run a job, until it is cancelled or handed to another worker."""

    job_id: str
    job_number: int
    attempt: int

    @classmethod
    def of(cls, job: Job) -> "Claim":
        return cls(job.id, job.number, job.attempt)

    def holds(self) -> ColumnElement[bool]:
        return and_(
            Job.number == self.job_number, Job.status == "running", Job.attempt == self.attempt
        )


def claim(session: Session, job_id: str) -> Job | None:
    now = shared_clock(session)
    return _change(
        session,
        and_(Job.id == job_id, _claimable(now)),
        status="running",
        attempt=Job.attempt + 1,
        stage="starting",
        started_at=now,
        heartbeat_at=now,
    )


def heartbeat(session: Session, claim: Claim, *, stage: str, progress: float) -> bool:
    """False once the claim no longer holds."""
    now = shared_clock(session)
    job = _change(session, claim.holds(), heartbeat_at=now, stage=stage, progress=progress)
    return job is not None


def succeed(session: Session, claim: Claim, *, result: Result, charts: Json) -> bool:
    """Make the result, and the scores written under this claim, visible together."""
    risk = result.verdict and result.verdict.risk
    job = _end(session, claim.holds(), "succeeded", progress=1.0, risk=risk, scores_available=True)
    if job is None:
        return False
    job.outcome = Outcome(result=result.model_dump(mode="json"), charts=charts)
    alerts.review(session, job)
    return True


def fail(session: Session, claim: Claim, failure: Failure) -> None:
    if job := _end(session, claim.holds(), "failed", error=failure.model_dump()):
        alerts.review(session, job)


def hand_back(session: Session, claim: Claim, *, delay_seconds: float = 0) -> None:
    """Requeue a job. By itself, this does not count towards the cap."""
    due_at = shared_clock(session) + timedelta(seconds=delay_seconds)
    _change(
        session, claim.holds(), status="queued", progress=0, stage=None, due_at=due_at, sent_at=None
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
        hand_back(session, claim, delay_seconds=pause_seconds if job.lost_attempts > 1 else 0)
        return
    message = f"{cause.message} Gave up after {max_attempts} attempts (ROWLEAK_MAX_ATTEMPTS)."
    fail(session, claim, Failure(code=cause.code, message=message))


def cancel(session: Session, job_id: str) -> Job:
    _end(session, and_(Job.id == job_id, Job.status.in_(ACTIVE)), "cancelled")
    job = get(session, Job, job_id)
    if job.status != "cancelled":
        raise ConflictError(f"The job has already {job.status}.", code="already_finished")
    return job


def requeue_abandoned(session: Session, *, timeout_seconds: float, max_attempts: int) -> list[str]:
    """Retry the running jobs whose heartbeat has stopped."""
    cutoff = shared_clock(session) - timedelta(seconds=timeout_seconds)
    silent = select(Job).where(Job.status == "running", Job.heartbeat_at < cutoff)
    jobs = session.scalars(silent.with_for_update(skip_locked=True)).all()
    for job in jobs:
        retry(session, Claim.of(job), WORKER_LOST, max_attempts=max_attempts)
    return [job.id for job in jobs]


def mark_for_resending(session: Session, *, after_seconds: float, limit: int) -> list[str]:
    """The queued jobs whose message was never sent, or has had time enough to arrive."""
    now = shared_clock(session)
    overdue = Job.sent_at.is_(None) | (Job.sent_at < now - timedelta(seconds=after_seconds))
    waiting = select(Job).where(_claimable(now), overdue).order_by(Job.created_at)
    jobs = session.scalars(waiting.limit(limit).with_for_update(skip_locked=True)).all()
    for job in jobs:
        job.sent_at = now
    return [job.id for job in jobs]


def longest_waiting(session: Session, *, at_least_seconds: float) -> str | None:
    cutoff = shared_clock(session) - timedelta(seconds=at_least_seconds)
    waiting = select(Job.id).where(_claimable(cutoff))
    return session.scalar(waiting.order_by(Job.created_at).limit(1))


def _claimable(since: datetime) -> ColumnElement[bool]:
    return and_(Job.status == "queued", Job.due_at <= since)


def _end(session: Session, guard: ColumnElement[bool], status: str, **values: Any) -> Job | None:
    now = shared_clock(session)
    return _change(session, guard, status=status, stage=None, finished_at=now, **values)


def _change(session: Session, guard: ColumnElement[bool], **values: Any) -> Job | None:
    statement = update(Job).where(guard).values(**values).returning(Job)
    return session.scalar(statement, execution_options={"populate_existing": True})
