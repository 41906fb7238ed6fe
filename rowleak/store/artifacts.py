"""Datasets and models: named, numbered versions of a file or an endpoint."""

from itertools import count

from sqlalchemy import ColumnElement, or_, select
from sqlalchemy.orm import Session

from rowleak.errors import ConflictError, NotFoundError
from rowleak.schemas.artifacts import ArtifactQuery, ArtifactRead, Kind
from rowleak.schemas.base import Page
from rowleak.schemas.jobs import ACTIVE, KIND_OF_ROLE, JobRequest, Role
from rowleak.store.database import lock
from rowleak.store.lookup import newest_first
from rowleak.store.tables import Artifact, Job, Json, Schedule, VersionCounter


def lock_catalogue(session: Session) -> None:
    """Taken by whatever adds, removes or comes to depend on an artifact, so none interleave."""
    lock(session, "catalogue")


def add(
    session: Session,
    kind: Kind,
    *,
    name: str,
    sha256: str,
    size_bytes: int = 0,
    endpoint: Json | None = None,
) -> Artifact:
    lock_catalogue(session)
    counter = session.get(VersionCounter, (kind, name)) or VersionCounter(
        kind=kind, name=name, last=0
    )
    counter.last += 1
    artifact = Artifact(
        kind=kind,
        name=name,
        version=counter.last,
        sha256=sha256,
        size_bytes=size_bytes,
        endpoint=endpoint,
    )
    session.add_all([counter, artifact])
    session.flush()
    return artifact


def unfollowed_name(session: Session, kind: Kind, name: str) -> str:
    """`name`, or one like it if a schedule would take an upload under it for its own next input."""
    lock_catalogue(session)
    followed = {
        named
        for job in session.scalars(select(Schedule.job))
        for role, (_, named) in JobRequest.model_validate(job).files().items()
        if KIND_OF_ROLE[role] == kind
    }
    candidates = (f"{name[:190]} ({number})" if number > 1 else name for number in count(1))
    return next(candidate for candidate in candidates if candidate not in followed)


def get(session: Session, kind: Kind, id: str) -> Artifact:
    artifact = session.scalar(select(Artifact).where(Artifact.kind == kind, Artifact.id == id))
    if artifact is None:
        raise NotFoundError(f"There is no {kind} with the id {id!r}.")
    return artifact


def latest(session: Session, kind: Kind, name: str) -> Artifact:
    versions = select(Artifact).where(Artifact.kind == kind, Artifact.name == name)
    artifact = session.scalar(versions.order_by(Artifact.version.desc()).limit(1))
    if artifact is None:
        raise NotFoundError(f"There is no {kind} named {name!r}.")
    return artifact


def resolve(session: Session, request: JobRequest) -> dict[Role, Artifact]:
    """The version of each file that the request means now."""
    lock_catalogue(session)
    return {
        role: get(session, KIND_OF_ROLE[role], id)
        if id
        else latest(session, KIND_OF_ROLE[role], str(name))
        for role, (id, name) in request.files().items()
    }


def page(session: Session, kind: Kind, query: ArtifactQuery) -> Page[ArtifactRead]:
    statement = select(Artifact).where(Artifact.kind == kind)
    if query.name is not None:
        statement = statement.where(Artifact.name == query.name)
    return newest_first(session, Artifact, statement, query, ArtifactRead.model_validate)


def is_stored(session: Session, sha256: str) -> bool:
    """Whether any artifact has these bytes."""
    return session.scalar(select(Artifact.id).where(Artifact.sha256 == sha256).limit(1)) is not None


def used_by(artifact: Artifact) -> ColumnElement[bool]:
    """Selects the jobs that ran, or will run, on this artifact."""
    columns = Job.model_id, Job.dataset_id, Job.non_members_dataset_id
    return or_(*(column == artifact.id for column in columns))


def check_unneeded(session: Session, artifact: Artifact) -> None:
    lock_catalogue(session)
    job = session.scalar(select(Job).where(used_by(artifact), Job.status.in_(ACTIVE)).limit(1))
    if job is not None:
        raise ConflictError(
            f"Job {job.id} is {job.status} and needs this {artifact.kind}. Cancel it or wait.",
            code="in_use",
        )
    for schedule in session.scalars(select(Schedule)).all():
        if artifact in resolve(session, JobRequest.model_validate(schedule.job)).values():
            raise ConflictError(
                f"The schedule {schedule.name!r} ({schedule.id}) needs this {artifact.kind}. "
                "Change or delete the schedule first.",
                code="in_use",
            )
