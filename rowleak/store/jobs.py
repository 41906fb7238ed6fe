"""Adding jobs and searching them. What happens to one afterwards is in `lifecycle`."""

from datetime import UTC, datetime
from typing import get_args

from sqlalchemy import Select, func, select
from sqlalchemy.orm import Session

from rowleak.errors import ConflictError, InputError, QueueFullError
from rowleak.schemas.artifacts import ArtifactVersion
from rowleak.schemas.base import Page
from rowleak.schemas.jobs import JobQuery, JobRead, JobRequest, Status
from rowleak.store import artifacts
from rowleak.store.database import shared_clock
from rowleak.store.lookup import get, newest_first
from rowleak.store.tables import Job, Outcome

# Nearly all jobs have. Put this way, SQLite cannot prefer the status index to another filter's.
SUCCEEDED = Job.status.not_in([status for status in get_args(Status) if status != "succeeded"])


def submit(
    session: Session, request: JobRequest, *, max_queued: int, idempotency_key: str | None = None
) -> Job:
    # The lock also makes the key's look-up and the queue's count safe under a race.
    artifacts.lock_catalogue(session)
    if idempotency_key is not None:
        earlier = session.scalar(select(Job).where(Job.idempotency_key == idempotency_key))
        if earlier is not None:
            if JobRequest.model_validate(earlier.request) != request:
                raise ConflictError(
                    f"This Idempotency-Key made job {earlier.id} from another request.",
                    code="idempotency_key_reused",
                )
            return earlier
    queued = session.scalars(select(func.count()).where(Job.status == "queued")).one()
    if queued >= max_queued:
        raise QueueFullError(
            f"{queued} jobs are waiting, and ROWLEAK_MAX_QUEUED_JOBS is {max_queued}. Try later."
        )
    return add(session, request, idempotency_key=idempotency_key)


def add(
    session: Session,
    request: JobRequest,
    *,
    idempotency_key: str | None = None,
    schedule_id: str | None = None,
    tick_at: datetime | None = None,
) -> Job:
    files = artifacts.resolve(session, request)
    model, non_members = files.get("model"), files.get("non_members_dataset")
    now = shared_clock(session)
    job = Job(
        request=request.model_dump(mode="json", exclude_none=True),
        inputs={
            role: ArtifactVersion.model_validate(file).model_dump() for role, file in files.items()
        },
        model_id=model and model.id,
        model_name=model and model.name,
        dataset_id=(files.get("dataset") or files["members_dataset"]).id,
        non_members_dataset_id=non_members and non_members.id,
        idempotency_key=idempotency_key,
        schedule_id=schedule_id,
        tick_at=tick_at,
        created_at=now,
        due_at=now,
        sent_at=now,
        outcome=None,
    )
    session.add(job)
    session.flush()
    return job


def read(session: Session, id: str) -> JobRead:
    return JobRead.model_validate(get(session, Job, id))


def succeeded(session: Session, id: str) -> tuple[Job, Outcome]:
    job = get(session, Job, id)
    if job.status != "succeeded" or job.outcome is None:
        raise ConflictError(f"The job has no result: its status is {job.status}.", code="no_result")
    return job, job.outcome


def page(session: Session, query: JobQuery) -> Page[JobRead]:
    return newest_first(session, Job, matching(query), query, JobRead.model_validate)


def matching(query: JobQuery) -> Select[Job]:
    equal = query.model_dump(
        include={"model_id", "model_name", "schedule_id", "status", "risk"}, exclude_none=True
    )
    statement = select(Job)
    if query.status == "succeeded" and len(equal) > 1:
        statement = statement.where(SUCCEEDED)
        del equal["status"]
    statement = statement.filter_by(**equal)
    if query.since is not None:
        statement = statement.where(Job.created_at >= _in_utc(query.since))
    if query.until is not None:
        statement = statement.where(Job.created_at < _in_utc(query.until))
    return statement


def count_by_status(session: Session) -> dict[str, int]:
    return dict(session.execute(select(Job.status, func.count()).group_by(Job.status)).all())


def oldest_age_seconds(session: Session, status: str) -> float:
    oldest = session.scalar(select(func.min(Job.created_at)).where(Job.status == status))
    return 0.0 if oldest is None else (shared_clock(session) - oldest).total_seconds()


def _in_utc(moment: datetime) -> datetime:
    try:
        return moment.astimezone(UTC) if moment.tzinfo else moment
    except OverflowError:
        raise InputError("since and until must lie between the years 1 and 9999.") from None
