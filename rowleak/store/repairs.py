"""Releasing a repaired model, and the service's own record of what was proven of it.

The record is tied to the file's hash. Nothing that a file says of itself is believed.
"""

from contextlib import nullcontext

from sqlalchemy import select
from sqlalchemy.orm import Session

from rowleak.core.result import Result, TrainingRecord
from rowleak.schemas.jobs import JobRead, subject_of
from rowleak.store import artifacts, jobs, lifecycle
from rowleak.store.files import StoredFile
from rowleak.store.lifecycle import Claim
from rowleak.store.lookup import Unindexed
from rowleak.store.projects import confined
from rowleak.store.rows import Json
from rowleak.store.spending import Tally
from rowleak.store.tables import Job, Repair, RepairPeople

# In its name, this shows wherever a model that does not predict is listed or chosen.
DO_NOT_USE = " (do not use)"
MOST_RELATED, RECENT_JOBS = 10, 200
# Jobs on the same files are about the same model and people if these options agree too.
SAME_QUESTION = ("label_column", "member_column", "prediction_columns", "model_object")


def release(
    session: Session,
    claim: Claim,
    file: StoredFile,
    *,
    tally: Tally,
    result: Result,
    charts: Json,
) -> bool:
    """Make the model, its record and the job's result visible together, if the claim holds.

    However often a job is tried, only one attempt gets here, so only one model is released.
    Releases take turns, under the lock that storing a file holds, so each total has all before it.
    """
    assert result.repair is not None
    job = session.scalar(select(Job).where(claim.holds()).with_for_update())
    if job is None:
        return False
    tally.catch_up(lambda: nullcontext(session))
    total = tally.total(result.repair.guarantee.mu)
    with confined(session, job.project):
        # A name of its own, so that it is never a schedule's next input.
        name = f"{str(job.subject)[:160]} repaired {job.id[:8]}"
        name += DO_NOT_USE * (result.repair.useful is False)
        name = artifacts.unfollowed_name(session, "model", name)
        model = artifacts.add(
            session, "model", name=name, sha256=file.sha256, size_bytes=file.size_bytes
        )
        model.guarantee = result.repair.guarantee.model_dump()
        record = Repair(
            job_id=job.id,
            model_id=model.id,
            sha256=file.sha256,
            table_sha256=tally.table_sha256,
            fingerprint=tally.fingerprint,
            guarantee=model.guarantee,
            person_column=result.repair.person_column,
        )
        session.add(record)
    session.add(RepairPeople(job_id=job.id, dataset_id=job.dataset_id, hashes=tally.packed))
    known = {"model_id": model.id, "total_mu": total.mu, "total": total}
    result = result.model_copy(update={"repair": result.repair.model_copy(update=known)})
    return lifecycle.succeed(session, claim, result=result, charts=charts)


def record_of(session: Session, job: Job, text_sha256: str | None = None) -> TrainingRecord | None:
    """What was proven of the job's model, if its project's own repair made that very file.

    `text_sha256` is that of the text inside it, if the file is a saved estimator.
    """
    if "model" not in job.inputs:
        return None
    sha256 = text_sha256 or job.inputs["model"]["sha256"]
    same_file = select(Repair).filter_by(project=job.project, sha256=sha256)
    record = session.scalar(same_file.limit(1))
    return TrainingRecord.model_validate(record, from_attributes=True) if record else None


def related(session: Session, job: JobRead) -> list[JobRead]:
    """An audit's repairs, or a repair's audit: jobs of the other kind on the very same files.

    Files are compared by their hashes, since the command line uploads them again for each job.
    """

    def about(inputs: Json, request: Json) -> object:
        hashes = {role: file["sha256"] for role, file in inputs.items()}
        return hashes, [request.get(option) for option in SAME_QUESTION]

    sent = job.model_dump(mode="json", include={"inputs", "request"})
    other = Unindexed(Job.kind) == ("repair" if job.kind == "audit" else "audit")
    alike = select(Job.id, Job.inputs, Job.request).filter_by(subject=subject_of(job.inputs).name)
    if job.kind == "repair":
        alike = alike.where(jobs.SUCCEEDED, Job.created_at <= job.created_at)
    recent = session.execute(alike.where(other).order_by(Job.created_at.desc()).limit(RECENT_JOBS))
    ids = [id for id, *given in recent if about(*given) == about(**sent)]
    return [jobs.read(session, id) for id in ids[: MOST_RELATED if job.kind == "audit" else 1]]


def useless(session: Session, hashes: list[str]) -> set[str]:
    """Those of these files that are repaired models, and that their repairs said not to use."""
    made = select(Repair.sha256, Job).join(Job, Job.id == Repair.job_id)
    return {
        sha256
        for sha256, job in session.execute(made.where(Repair.sha256.in_(hashes)))
        if job.result and job.result["repair"]["useful"] is False
    }
