"""Choosing the earlier releases that a job's model is judged together with.

Every session here is confined to the job's project.
"""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from rowleak.core.options import OF_THE_ORIGINAL
from rowleak.core.registry import ATTACKS, MOST_RELEASES, TOO_MANY_RELEASES, Access
from rowleak.schemas.decisions import ACCESS_OF_CHOICE, DecisionRead
from rowleak.schemas.jobs import ANSWERS
from rowleak.store import decisions
from rowleak.store.rows import Json
from rowleak.store.scores import readable
from rowleak.store.tables import Artifact, Job, Repair, ScoreSet, StoredResult

# A schedule may have run thousands of times. Older runs than these are not listed one by one.
MOST_RUNS_LISTED = 100


@dataclass(frozen=True)
class StoredRelease:
    """A release whose audit, files and scores are all there."""

    job: Job
    access: Access
    # The request, as far as it describes the released model.
    request: Json
    # The SHA-256 of each file, by role. An endpoint has none.
    files: dict[str, str]
    # By attack, for those that its access allows.
    scores: dict[str, ScoreSet]
    # Releases are in the order in which their models were stored.
    stored_at: datetime


def earlier_than(session: Session, job: Job) -> tuple[list[StoredRelease], dict[str, str]]:
    """The releases to count, the oldest first, and by job id why each other one is not."""
    decided = _decided(session, job)
    runs, older_runs = _runs(session, job)
    named = job.request.get("earlier_job_ids", [])
    ids = list(dict.fromkeys([*(one.job_id for one in decided), *runs, *named]))
    audits = session.scalars(select(Job).where(Job.id.in_(ids)).order_by(Job.number.desc())).all()

    widest: dict[str, Access] = {}
    for one in decided:
        if widest.get(one.model_sha256) != "file":
            widest[one.model_sha256] = ACCESS_OF_CHOICE[one.decision]

    # A version may have been audited many times. Its newest audit that is whole stands for it.
    own = _identity(job) if job.kind == "audit" else None
    counted: dict[object, StoredRelease] = {}
    not_counted: dict[str, str] = {}
    broken: dict[object, tuple[str, str]] = {}
    for audit in audits:
        identity = _identity(audit)
        if identity == own and audit.id in named:
            not_counted[audit.id] = "It is an audit of this very model."
        elif identity != own and identity not in counted:
            found = _open(session, audit, widest)
            if isinstance(found, str):
                broken.setdefault(identity, (audit.id, found))
            else:
                counted[identity] = found
    not_counted |= dict(gap for identity, gap in broken.items() if identity not in counted)

    held = {release.files.get("model") for release in counted.values()}
    if own and "model" in job.inputs:
        held.add(job.inputs["model"]["sha256"])
    known = {audit.id for audit in audits} | {
        one.job_id for one in decided if one.model_sha256 in held
    }
    not_counted |= {id: "Its audit was deleted." for id in ids if id not in known}

    releases = sorted(counted.values(), key=lambda one: (one.stored_at, one.job.number))
    not_counted |= {one.job.id: TOO_MANY_RELEASES for one in releases[:-MOST_RELEASES]}
    if older_runs:
        not_counted[f"{older_runs:,} older runs"] = TOO_MANY_RELEASES
    return releases[-MOST_RELEASES:], not_counted


def _decided(session: Session, job: Job) -> list[DecisionRead]:
    """The decisions that released an earlier version of the job's model, or a repair of one."""
    if job.model_name is None:
        return []
    # A repaired model is stored under a name of its own, but takes its original's place.
    made_it = select(Job).join(Repair, Repair.job_id == Job.id)
    repair = session.scalar(made_it.where(Repair.model_id == job.model_id))
    latest = {one.subject: one for one in (job, repair) if one is not None}
    found = []
    for name, one in latest.items():
        version = one.subject_version or 0
        for decision in decisions.released(session, project=job.project, model_name=str(name)):
            # An original and its repair share a version, and yet are two models.
            repaired = "repair" in (decision.job_kind, one.kind)
            if decision.model_version < version + repaired:
                found.append(decision)
        repairs = made_it.where(Job.model_name == name, Job.subject_version <= version)
        models = select(Artifact.name).where(
            Artifact.id.in_(repairs.with_only_columns(Repair.model_id)),
            Artifact.name != job.model_name,
        )
        for model_name in session.scalars(models).all():
            found += decisions.released(session, project=job.project, model_name=model_name)
    return found


def _runs(session: Session, job: Job) -> tuple[list[str], int]:
    """For a deployed model's scheduled audit, the latest run that got each set of answers.

    Also returns how many older ones are left out. Only the child can tell which of them got the
    same answers as this run.
    """
    deployed = select(Artifact.id).filter_by(id=job.model_id).where(Artifact.endpoint.is_not(None))
    if job.schedule_id is None or session.scalar(deployed) is None:
        return [], 0
    runs = (
        select(Job.id, func.coalesce(StoredResult.result["parameters"][ANSWERS].as_string(), ""))
        .join(StoredResult)
        .where(Job.model_name == job.model_name, Job.schedule_id.is_not(None))
        .where(StoredResult.result["model"]["type"].as_string() == "deployed model")
        .order_by(Job.number.desc())
    )
    latest: dict[str, str] = {}
    for id, answers in session.execute(runs):
        latest.setdefault(answers, id)
    ids = list(latest.values())
    return ids[:MOST_RUNS_LISTED], len(ids[MOST_RUNS_LISTED:])


def _identity(job: Job) -> object:
    """Equal for two finished audits of one model, even if its file was uploaded twice."""
    if job.kind == "repair":
        return (job.result or {}).get("hashes", {}).get("repaired_model", job.id), None, None
    if "model" not in job.inputs:
        tables = sorted(file["sha256"] for file in job.inputs.values())
        return (*tables, *job.request["prediction_columns"])
    if job.result and job.result["model"].get("type") == "deployed model":
        return job.result["parameters"].get(ANSWERS, job.model_id)
    preprocessor = job.inputs.get("preprocessor", {}).get("sha256")
    return job.inputs["model"]["sha256"], preprocessor, job.request.get("model_object")


def _open(session: Session, audit: Job, widest: dict[str, Access]) -> StoredRelease | str:
    """The release that an audit stands for, or what it lacks."""
    assert audit.result is not None
    ids, request = {role: file["id"] for role, file in audit.inputs.items()}, audit.request
    if audit.kind == "repair":
        ids.pop("preprocessor", None)
        ids["model"] = audit.result["repair"]["model_id"]
        request = {name: value for name, value in request.items() if name not in OF_THE_ORIGINAL}
    files: dict[str, Artifact] = {}
    for role, id in ids.items():
        if (file := session.scalar(select(Artifact).filter_by(id=id))) is None:
            return f"Its {'table' if role.endswith('dataset') else role} was deleted."
        files[role] = file
    if not audit.scores_available:
        return "Its scores were erased at the end of their retention period."
    subject = files.get("model") or next(iter(files.values()))
    has_file = "model" in files and subject.endpoint is None
    # An audit that was named directly may have no decision, so the worst is assumed.
    access: Access = widest.get(subject.sha256, "file") if has_file else "query"
    allowed = [name for name, attack in ATTACKS.items() if access in ("file", attack.access)]
    sets = select(ScoreSet).join(Job, readable()).where(Job.id == audit.id)
    # A twin's scores are about another model than the one that was released.
    sets = sets.where(ScoreSet.attack.in_(allowed), Job.basis == "model")
    return StoredRelease(
        job=audit,
        access=access,
        request=request,
        files={role: file.sha256 for role, file in files.items() if file.endpoint is None},
        scores={one.attack: one for one in session.scalars(sets)},
        stored_at=subject.created_at,
    )
