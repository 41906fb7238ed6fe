"""Datasets and models: named, numbered versions of a file or an endpoint."""

from __future__ import annotations

from datetime import datetime
from itertools import count

from sqlalchemy import ColumnElement, or_, select
from sqlalchemy.orm import Session

from rowleak.core.runtime.names import match_columns
from rowleak.errors import ConflictError, InputError, NotFoundError
from rowleak.schemas.artifacts import ArtifactQuery, ArtifactRead, Kind
from rowleak.schemas.base import Page
from rowleak.schemas.endpoints import Endpoint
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
    name = _stored_name(session, kind, name)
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
    artifact, name = get(session, kind, id), _stored_name(session, kind, name)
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


def added_since(session: Session, name: str, sha256: str, since: datetime) -> Artifact | None:
    """The version of a model with this hash, if one was added after that time."""
    lock_catalogue(session)
    same = {"kind": "model", "name": _stored_name(session, "model", name), "sha256": sha256}
    versions = select(Artifact).filter_by(project=project_of(session), **same)
    return session.scalar(versions.where(Artifact.created_at >= since).limit(1))


def _stored_name(session: Session, kind: Kind, name: str) -> str:
    """The name without spaces around it, unless an older release stored it with them."""
    key = {"project": project_of(session), "kind": kind, "name": name}
    if name == name.strip() or session.get(VersionCounter, key) is not None:
        return name
    if not name.strip():
        raise InputError("`name`: give more than spaces.", code="invalid_request")
    return name.strip()


def names_holding(session: Session, text: str) -> list[str]:
    """The names, also of deleted files, that have this text in them, in any case."""
    names = session.scalars(select(VersionCounter.name).distinct())
    return [name for name in names if text.casefold() in name.casefold()]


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
    name = _stored_name(session, kind, name)
    followed = {
        _stored_name(session, kind, named)
        for job in session.scalars(select(Schedule.job))
        for role, (_, named) in JobRequest.model_validate(job).files().items()
        if named and KIND_OF_ROLE[role] == kind
    }
    candidates = (f"{name[:190]} ({number})" if number > 1 else name for number in count(1))
    return next(candidate for candidate in candidates if candidate not in followed)


def get(session: Session, kind: Kind, id: str) -> Artifact:
    """One version, by its id."""
    return lookup.get(session, Artifact, id, Artifact.kind == kind, noun=kind)


def latest(session: Session, kind: Kind, name: str) -> Artifact:
    """The highest version of a name."""
    name = _stored_name(session, kind, name)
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


def check_columns(session: Session, request: JobRequest) -> None:
    """Refuse files that are not there, and columns that a table is known to lack."""
    for role, file in resolve(session, request).items():
        names = (file.columns or {}).get("names")
        if names is None or not request.reads_plainly(role):
            continue
        named = list(request.named_columns())
        found = match_columns((column for _, column in named), names, rewritten=True)
        for field, column in named:
            if column not in found:
                raise InputError(
                    f"{field}: the table {file.name!r} has no column {column!r}.",
                    code="unknown_column",
                )


def check_features_named(session: Session, request: JobRequest) -> None:
    """Refuse a request that is sure to fail, since its deployed model cannot name its inputs."""
    model = resolve(session, request).get("model")
    endpoint = model and model.endpoint and Endpoint.model_validate(model.endpoint)
    if endpoint and not (request.feature_columns or endpoint.may_name_inputs):
        raise InputError(
            "This deployed model does not name its inputs. List them in feature_columns, in the "
            "order of training.",
            code="feature_columns_required",
        )


def page(session: Session, kind: Kind, query: ArtifactQuery) -> Page[ArtifactRead]:
    """Datasets or models, newest first."""
    statement = select(Artifact).where(Artifact.kind == kind)
    if query.name is not None:
        statement = statement.where(Artifact.name == _stored_name(session, kind, query.name))
    return lookup.newest_first(session, Artifact, statement, query, ArtifactRead.model_validate)


def used_by(artifact: Artifact) -> ColumnElement[bool]:
    """Selects the jobs that ran, or will run, on this artifact."""
    columns = Job.model_id, Job.preprocessor_id, Job.dataset_id, Job.non_members_dataset_id
    return or_(*(column == artifact.id for column in columns))


def check_unneeded(session: Session, artifact: Artifact) -> None:
    """Refuse if an unfinished job uses the artifact, or a schedule could not run without it.

    A schedule that follows the name falls back to another version.
    """
    lock_catalogue(session)
    unfinished = select(Job).where(used_by(artifact), LISTED, Job.status.in_(ACTIVE))
    job = session.scalar(unfinished.limit(1))
    if job is not None:
        raise ConflictError(
            f"Job {job.id} is {job.status} and needs this {artifact.kind}. Cancel it or wait.",
            code="in_use",
        )
    versions = select(Artifact).filter_by(
        project=artifact.project, kind=artifact.kind, name=artifact.name
    )
    is_only = session.scalar(versions.where(Artifact.id != artifact.id).limit(1)) is None
    for schedule in session.scalars(select(Schedule)).all():
        request = JobRequest.model_validate(schedule.job)
        is_pinned = any(id == artifact.id for id, _ in request.files().values())
        if is_pinned or (is_only and artifact in resolve(session, request).values()):
            raise ConflictError(
                f"The schedule {schedule.name!r} ({schedule.id}) needs this {artifact.kind}. "
                "Change or delete the schedule first.",
                code="in_use",
            )
