"""Repairing the model of a finished audit, and downloading what comes of it."""

from fastapi import APIRouter, Request, Response

from rowleak.api.auth import TheBackend, TheCaller
from rowleak.api.exports import model_file_response
from rowleak.api.web.access import Posted, signed_in
from rowleak.api.web.audits import job_page
from rowleak.api.web.column_step import REFUSALS, once_key
from rowleak.api.web.forms import filled, typed_lines, validated
from rowleak.api.web.rendering import started
from rowleak.core.contents.estimator.pickled import ModelFormat
from rowleak.core.options import AuditOptions
from rowleak.schemas.base import Id
from rowleak.schemas.jobs import RepairRequest
from rowleak.schemas.keys import Scope
from rowleak.store import artifacts, jobs

router = APIRouter()


@router.post("/audits/{job_id}/repair", dependencies=signed_in(Scope.READ, Scope.SUBMIT))
def repair(
    request: Request, job_id: Id, form: Posted, backend: TheBackend, caller: TheCaller
) -> Response:
    """Queue a repair with the job's own files and options."""
    with backend.database.read() as session:
        job = jobs.read(session, job_id)
    # Every attack is run, whichever the audit chose, or the repaired model could not be cleared.
    values = job.request.model_dump(include=AuditOptions.model_fields.keys() - {"attacks"})
    values |= {f"{role}_id": file.id for role, file in job.inputs.items()}
    for option in ("feature_columns", "collected_columns"):
        values[option] = typed_lines(form.get(option, "")) or None
    values["person_column"] = form.get("person_column", "").strip() or None
    ceiling = filled(form, ["mu"]) or filled(form, ["below"])
    try:
        wanted = validated(RepairRequest, values | ceiling)
        with backend.database.read() as session:
            artifacts.check_columns(session, wanted)
        key = once_key(request, form, wanted)
        queued = backend.submit(wanted, submitted_by=caller.name, idempotency_key=key)
    except REFUSALS as error:
        return job_page(request, backend, job_id, form, error)
    return started(request, queued.id)


@router.get("/models/{id}/file", dependencies=signed_in(Scope.READ))
def download(id: Id, backend: TheBackend, format: ModelFormat = "txt") -> Response:
    """A repaired model, under the name that its page's example loads."""
    response = model_file_response(backend, id, format)
    response.headers["Content-Disposition"] = f'attachment; filename="repaired.{format}"'
    return response
