"""Datasets and models: named, numbered versions of a file or an endpoint."""

from __future__ import annotations

from itertools import count

from sqlalchemy import ColumnElement, or_, select
from sqlalchemy.orm import Session

from rowleak.errors import ConflictError, NotFoundError
from rowleak.schemas.artifacts import ArtifactQuery, ArtifactRead, Kind
from rowleak.schemas.base import Page
from rowleak.schemas.jobs import ACTIVE, KIND_OF_ROLE, JobRequest, Role
from rowleak.store import lookup
from rowleak.store.database import lock
from rowleak.store.projects import project_of
from rowleak.store.rows import Json
from rowleak.store.tables import Artifact, Job, Repair, Schedule, VersionCounter

# A look at a table's columns, or one reference of an audit, is a job to workers and nobody else.
LISTED = Job.kind.not_in(("columns", "reference"))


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
    """The next version of `name`. A repaired model keeps its guarantee under any name."""
    proven = select(Repair.guarantee).filter_by(project=project_of(session), sha256=sha256)
    artifact = Artifact(
        kind=kind,
        name=name,
        version=_next_version(session, kind, name),
        sha256=sha256,
        size_bytes=size_bytes,
        endpoint=endpoint,
        guarantee=session.scalar(proven.limit(1)) if kind == "model" else None,
    )
    session.add(artifact)
    session.flush()
    return artifact


def make_version_of(session: Session, kind: Kind, id: str, name: str) -> Artifact:
    """Turn an upload that nothing has used yet into the next version of `name`."""
    lock_catalogue(session)
    artifact = get(session, kind, id)
    if artifact.name != name:
        check_unneeded(session, artifact)
        if session.scalar(select(Job.id).where(used_by(artifact), LISTED).limit(1)):
            raise ConflictError(
                f"This {kind} has been audited as {artifact.name!r}, so it keeps that name. "
                "Upload it again under the other.",
                code="in_use",
            )
        artifact.name, artifact.version = name, _next_version(session, kind, name)
    return artifact


def _next_version(session: Session, kind: Kind, name: str) -> int:
    lock_catalogue(session)
    key = {"project": project_of(session), "kind": kind, "name": name}
    counter = session.get(VersionCounter, key) or VersionCounter(**key, last=0)
    counter.last += 1
    session.add(counter)
    return counter.last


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
    """One version, by its id."""
    return lookup.get(session, Artifact, id, Artifact.kind == kind, noun=kind)


def latest(session: Session, kind: Kind, name: str) -> Artifact:
    """The highest version of a name."""
    versions = select(Artifact).filter_by(project=project_of(session), kind=kind, name=name)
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
    """Datasets or models, newest first."""
    statement = select(Artifact).where(Artifact.kind == kind)
    if query.name is not None:
        statement = statement.where(Artifact.name == query.name)
    return lookup.newest_first(session, Artifact, statement, query, ArtifactRead.model_validate)


def used_by(artifact: Artifact) -> ColumnElement[bool]:
    """Selects the jobs that ran, or will run, on this artifact."""
    columns = Job.model_id, Job.preprocessor_id, Job.dataset_id, Job.non_members_dataset_id
    return or_(*(column == artifact.id for column in columns))


def check_unneeded(session: Session, artifact: Artifact) -> None:
    """Refuse if an unfinished job, or a schedule's next run, uses the artifact."""
    lock_catalogue(session)
    unfinished = select(Job).where(used_by(artifact), LISTED, Job.status.in_(ACTIVE))
    job = session.scalar(unfinished.limit(1))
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
