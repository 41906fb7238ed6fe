"""Adding jobs and searching them. What happens to one afterwards is in `lifecycle`."""

from __future__ import annotations

import re
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import ColumnElement, Select, and_, func, select
from sqlalchemy.orm import Session

from rowleak.errors import ConflictError, InputError, NotFoundError, QueueFullError
from rowleak.schemas.artifacts import ArtifactRead, ArtifactVersion
from rowleak.schemas.base import Page
from rowleak.schemas.jobs import (
    ACTIVE,
    KIND_OF_ROLE,
    JobQuery,
    JobRead,
    JobRequest,
    Role,
    Status,
    subject_of,
)
from rowleak.store import artifacts
from rowleak.store.artifacts import LISTED
from rowleak.store.database import shared_clock
from rowleak.store.lookup import Rare, Unindexed, get, newest_first
from rowleak.store.projects import project_of
from rowleak.store.tables import Artifact, Job, StoredResult

SUCCEEDED, AUDITS = Unindexed(Job.status) == "succeeded", Unindexed(Job.kind) == "audit"
WITH_VERSION = re.compile(r"(.+) v([0-9]{1,9})")
MOST_TITLES, RECENT_JOBS = 200, 2000


def submit(
    session: Session,
    request: JobRequest,
    *,
    max_queued: int,
    submitted_by: str | None,
    idempotency_key: str | None = None,
) -> Job:
    """Queue a job, unless the project's queue is full or the key has already made one."""
    # The lock also makes the key's look-up and the queue's count safe under a race.
    artifacts.lock_catalogue(session)
    if idempotency_key is not None:
        earlier = session.scalar(select(Job).where(Job.idempotency_key == idempotency_key))
        if earlier is not None:
            if JobRead.model_validate(earlier).request != request:
                raise ConflictError(
                    f"This Idempotency-Key made job {earlier.id} from another request.",
                    code="idempotency_key_reused",
                )
            return earlier
    check_earlier(session, request)
    return add(
        session,
        request,
        max_queued=max_queued,
        submitted_by=submitted_by,
        idempotency_key=idempotency_key,
    )


def check_earlier(session: Session, request: JobRequest) -> None:
    """Refuse `earlier_job_ids` unless each is a job of this project that has a result."""
    for id in request.earlier_job_ids:
        own = select(Job.status).filter_by(id=id, project=project_of(session)).where(LISTED)
        if (status := session.scalar(own)) is None:
            raise NotFoundError(f"earlier_job_ids: this project has no job with the id {id!r}.")
        if status != "succeeded":
            raise ConflictError(
                f"earlier_job_ids: job {id} has no result, as its status is {status}.",
                code="no_result",
            )


def add(session: Session, request: JobRequest, *, max_queued: int, **origin: Any) -> Job:
    """Queue a job on the versions that the request means now. `origin` holds further columns."""
    files = artifacts.resolve(session, request)
    stored = request.model_dump(mode="json", exclude_none=True)
    return _add(session, files, max_queued, kind=request.kind, request=stored, **origin)


def look_at_columns(session: Session, dataset_id: str, *, max_queued: int) -> Job:
    """The unfinished job that lists this table's columns, which is queued now if there is none."""
    artifacts.lock_catalogue(session)
    dataset = artifacts.get(session, "dataset", dataset_id)
    earlier = session.scalar(select(Job).filter_by(dataset_id=dataset.id, kind="columns"))
    return earlier or _add(session, {"dataset": dataset}, max_queued, kind="columns", request={})


def _add(session: Session, files: dict[Role, Artifact], max_queued: int, **columns: Any) -> Job:
    """Users' jobs all come in here, under the catalogue's lock, so none gets past the limit."""
    # Looks at columns are counted apart, so that the form still works while the queue is full.
    alike = Job.kind == "columns" if columns["kind"] == "columns" else LISTED
    waiting = select(func.count(Job.number)).filter_by(project=project_of(session), status="queued")
    if (queued := session.scalars(waiting.where(alike)).one()) >= max_queued:
        raise QueueFullError(
            f"{queued} jobs are waiting, and ROWLEAK_MAX_QUEUED_JOBS is {max_queued}. Try later."
        )
    inputs = {role: ArtifactVersion.model_validate(file) for role, file in files.items()}
    ids = {role: file.id for role, file in files.items()}
    subject, now = subject_of(inputs), shared_clock(session)
    job = Job(
        **columns,
        inputs={role: file.model_dump() for role, file in inputs.items()},
        model_id=ids.get("model"),
        model_name=subject.name if "model" in ids else None,
        preprocessor_id=ids.get("preprocessor"),
        dataset_id=ids.get("dataset") or ids["members_dataset"],
        non_members_dataset_id=ids.get("non_members_dataset"),
        subject=subject.name,
        subject_version=subject.version,
        created_at=now,
        due_at=now,
        sent_at=now,
        stored_result=None,
        decisions=[],
    )
    session.add(job)
    session.flush()
    return job


def find(session: Session, id: str) -> Job:
    """An audit or a repair, by its id."""
    return get(session, Job, id, LISTED)


def read(session: Session, id: str) -> JobRead:
    """The same, as it is sent."""
    return JobRead.model_validate(find(session, id))


def input_files(session: Session, job: Job) -> dict[Role, ArtifactRead]:
    """The files of a job of any kind."""
    return {
        role: ArtifactRead.model_validate(artifacts.get(session, kind, job.inputs[role]["id"]))
        for role, kind in KIND_OF_ROLE.items()
        if role in job.inputs
    }


def succeeded(session: Session, id: str) -> tuple[Job, StoredResult]:
    """A job and its result, or a refusal that says why it has none."""
    job = find(session, id)
    if job.status != "succeeded" or job.stored_result is None:
        raise ConflictError(f"The job has no result: its status is {job.status}.", code="no_result")
    return job, job.stored_result


def page(session: Session, query: JobQuery) -> Page[JobRead]:
    """Audits and repairs, newest first."""
    return newest_first(session, Job, matching(session, query), query, JobRead.model_validate)


def titles(session: Session) -> list[str]:
    """Names that the filter `title` would find, from the latest jobs, newest first."""
    names = select(Job.subject).where(LISTED).order_by(Job.created_at.desc()).limit(RECENT_JOBS)
    return list(dict.fromkeys(map(str, session.scalars(names))))[:MOST_TITLES]


def matching(session: Session, query: JobQuery) -> Select[Job]:
    """Selects the jobs that pass the query's filters."""
    named = query.model_dump(include={"model_id", "model_name", "schedule_id"}, exclude_none=True)
    statement = select(Job).where(LISTED).filter_by(**named)
    if query.title is not None:
        statement = statement.where(_titled(query.title))
    if query.search is not None:
        statement = statement.where(_found_by(session, query.search))
    # Only the filter that is likely to pass the fewest jobs may use its index: a name before any
    # of these, and of these the first. Nearly all jobs are audits, and nearly all succeed.
    has_index = bool(named or query.title or query.search)
    broad = [(Job.kind, query.kind), (Job.status, query.status), (Job.risk, query.risk)]
    for column, value in sorted(broad, key=lambda pair: pair[1] in ("audit", "succeeded")):
        if value is not None:
            statement = statement.where((Unindexed(column) if has_index else column) == value)
            has_index = True
    if query.since is not None:
        statement = statement.where(Job.created_at >= _in_utc(query.since))
    if query.until is not None:
        statement = statement.where(Job.created_at < _in_utc(query.until))
    return statement


def _titled(title: str) -> ColumnElement[bool]:
    if parts := WITH_VERSION.fullmatch(title):
        one_version = and_(Job.subject == parts[1], Job.subject_version == int(parts[2]))
        return and_(Rare(Job.subject.in_([parts[1], title])), one_version | (Job.subject == title))
    return Job.subject == title


def _found_by(session: Session, text: str) -> ColumnElement[bool]:
    found: ColumnElement[bool] = Job.subject.in_(artifacts.names_holding(session, text))
    if parts := WITH_VERSION.fullmatch(text):
        named = Job.subject.in_(artifacts.names_holding(session, parts[1]))
        found |= named & (Job.subject_version == int(parts[2]))
    return found


def has_its_files(session: Session, job: JobRead) -> bool:
    """Whether none of the job's files has been deleted."""
    ids = {file.id for file in job.inputs.values()}
    return ids == set(session.scalars(select(Artifact.id).where(Artifact.id.in_(ids))))


def still_stored(session: Session, ids: list[str]) -> set[str]:
    """Those of these jobs that have not been deleted."""
    return set(session.scalars(select(Job.id).where(Job.id.in_(ids))))


def unfinished_ids(session: Session) -> set[str]:
    """The jobs of every kind that are queued or running."""
    return set(session.scalars(select(Job.id).where(Job.status.in_(ACTIVE))))


def count_by_status(session: Session, *statuses: Status) -> dict[str, int]:
    """How many audits and repairs have each of these statuses. One that none has is left out."""
    counts = select(Job.status, func.count()).where(Job.status.in_(statuses), LISTED)
    return dict(session.execute(counts.group_by(Job.status)).all())


def oldest_age_seconds(session: Session, status: Status) -> float:
    """The time since the oldest audit or repair with this status was submitted."""
    oldest = session.scalar(select(func.min(Job.created_at)).where(Job.status == status, LISTED))
    return 0.0 if oldest is None else (shared_clock(session) - oldest).total_seconds()


def _in_utc(moment: datetime) -> datetime:
    try:
        return moment.astimezone(UTC) if moment.tzinfo else moment
    except OverflowError:
        raise InputError("since and until must lie between the years 1 and 9999.") from None
