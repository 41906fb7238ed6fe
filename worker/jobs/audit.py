"""Auditing a model: its file, its endpoint, or the predictions in a table."""

import hashlib
from typing import TYPE_CHECKING, Any, Literal

import pyarrow as pa
from pydantic import BaseModel

from rowleak.core.contents.estimator.pickled import unpack_file
from rowleak.core.options import AuditAndRepairOptions, AuditOptions
from rowleak.core.registry import AttackName
from rowleak.core.result import Result, TrainingRecord
from rowleak.errors import InputError
from rowleak.schemas.jobs import EXPOSED
from rowleak.worker.jobs.history import Handover, audit_deployed, open_history
from rowleak.worker.sandbox.child import Child
from rowleak.worker.sandbox.references import ChildStore

if TYPE_CHECKING:
    from rowleak.core.auditing import Audit
    from rowleak.worker.runtime.attempt import Attempt


class AuditTask(BaseModel):
    """What the child needs beside the files."""

    options: AuditOptions | AuditAndRepairOptions
    hashes: dict[str, str]
    thresholds: dict[str, float]
    extra_model_types: tuple[str, ...]


class AuditAnswer(BaseModel):
    """The child's answer. Each name in `scored` travels as a table: an attack's, or `EXPOSED`."""

    result: Result
    charts: dict[str, Any]
    scored: list[AttackName | Literal["exposed"]]
    # The earlier releases, by job id, whose tables some of the exposed rows are from.
    named_releases: list[str] = []


def run(attempt: "Attempt") -> bool:
    """Store the scores, and then make them and the result visible together."""
    from rowleak.store import lifecycle, repairs

    # A saved estimator is made from the text alone, so what was proven of that holds for it.
    text = unpack_file(attempt.paths["model"]) if "model" in attempt.paths else None
    inner = None if text is None else hashlib.sha256(text.encode()).hexdigest()
    with attempt.backend.database.read() as session:
        record = repairs.record_of(session, attempt.job, inner)
    # A preprocessor would be published too, and nothing is proven of it.
    if record and "preprocessor" not in attempt.files:
        attempt.exchange.post(record)
    found = collect_audit(attempt)
    with attempt.backend.database.write() as session:
        return lifecycle.succeed(session, attempt.claim, result=found.result, charts=found.charts)


def work(child: Child) -> None:
    """Audit the files, with the service's own record of the model if it made it."""
    from rowleak.core.auditing import audit
    from rowleak.worker.sandbox.remote import Deployment

    auditor = audit_deployed if child.exchange.peek(Deployment) else audit
    guarantee = child.exchange.peek(TrainingRecord)
    post_audit(child, examine_files(child, work=auditor, guarantee=guarantee))


def collect_audit(attempt: "Attempt", schema: type[AuditOptions] = AuditOptions) -> AuditAnswer:
    """The worker's side of any job that ends in an audit: run the child, and store its scores."""
    from rowleak.worker.jobs.sharing import Sharing

    settings, model = attempt.backend.settings, attempt.files.get("model")
    options = schema.model_validate(attempt.job.request, extra="ignore")
    attempt.exchange.post(
        AuditTask(
            options=options,
            hashes={role: file.sha256 for role, file in attempt.files.items()},
            thresholds=settings.thresholds,
            extra_model_types=settings.extra_model_types,
        )
    )
    earlier, sharing = Handover(attempt), Sharing(attempt)
    servers = [sharing.serve, earlier.serve]
    if model is not None and model.endpoint is not None:
        if "preprocessor" in attempt.files:
            raise InputError(
                "A preprocessor needs a model's file. An endpoint is sent rows as they are."
            )
        # This brings in pandas, which a worker that audits only files never needs.
        from rowleak.worker.endpoints.relay import Relay

        servers.append(Relay(attempt, model.endpoint, options).serve)

    def serve() -> None:
        for server in servers:
            server()

    try:
        found = attempt.run_child(AuditAnswer, meanwhile=serve, readable=earlier.paths)
    finally:
        sharing.close()
    attempt.store_scores(found.scored)
    earlier.link(found.result, found.named_releases)
    return found


def examine_files(child: Child, **arguments: Any) -> Any:
    """The child's side of any job that ends in an audit. `arguments` go to `examine`."""
    from rowleak.core.models.model import Model
    from rowleak.examine import TABLE_ROLES, examine
    from rowleak.readers.models import load_model
    from rowleak.worker.sandbox.remote import Deployment, RemoteModel

    task = child.exchange.read(AuditTask)
    child.progress("reading the model", 0)
    model: Model | None = None
    if deployment := child.exchange.peek(Deployment):
        model = RemoteModel(child.exchange, deployment)
    elif "model" in child.files:
        model = load_model(
            child.files["model"],
            scratch=child.scratch,
            limits=child.limits,
            object_name=task.options.model_object,
            extra_types=task.extra_model_types,
            preprocessor=child.files.get("preprocessor"),
        )
    return examine(
        model,
        [child.files[role] for role in TABLE_ROLES if role in child.files],
        task.options,
        scratch=child.scratch,
        limits=child.limits,
        hashes=task.hashes,
        history=open_history(child, task.extra_model_types),
        confinement=child.protections,
        thresholds=task.thresholds,
        parallel_map=child.parallel_map,
        cores=child.cores,
        store=ChildStore(child.exchange),
        progress=child.progress,
        **arguments,
    )


def post_audit(child: Child, found: "Audit") -> None:
    """Hand a finished audit to the worker."""
    tables = dict(found.scores)
    if found.exposed is not None and len(found.exposed):
        tables[EXPOSED] = found.exposed
    for attack, scores in tables.items():
        table = pa.Table.from_pandas(scores, preserve_index=False, nthreads=1)
        child.exchange.write_table(attack, table)
    fields = {"result": found.result, "charts": found.charts, "scored": list(tables)}
    if found.exposed is not None and "release" in found.exposed:
        fields["named_releases"] = list(found.exposed["release"].dropna().unique())
    child.exchange.post(AuditAnswer.model_validate(fields))
