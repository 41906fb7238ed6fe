"""Submitting, following and finding jobs."""

from typing import Annotated

from fastapi import APIRouter, Header, Query, Request, Response
from fastapi.responses import HTMLResponse

from rowleak.api.auth import TheBackend, TheCaller, needs
from rowleak.api.waiting import WaitQuery, job_when_ended
from rowleak.core.options import Name
from rowleak.schemas.base import Id, Page
from rowleak.schemas.jobs import JobQuery, JobRead, JobRequest, RepairRequest, ReportQuery
from rowleak.schemas.keys import Scope
from rowleak.store import jobs, lifecycle, removal

router = APIRouter(prefix="/v1/jobs", tags=["jobs"])
repairs = APIRouter(prefix="/v1/repairs", tags=["jobs"])
UNREAD: dict[str, object] = {"result": None, "risk": None, "error": None, "decisions": []}


@router.post("", status_code=202, dependencies=needs(Scope.SUBMIT))
def submit_job(
    request: JobRequest,
    backend: TheBackend,
    caller: TheCaller,
    response: Response,
    idempotency_key: Annotated[Name | None, Header()] = None,
) -> JobRead:
    """Starts an audit. The same `Idempotency-Key` from the same API key returns the same job."""
    key = idempotency_key and f"{caller.key_id}:{idempotency_key}"
    job = backend.submit(request, submitted_by=caller.name, idempotency_key=key)
    response.headers["Location"] = f"{router.prefix}/{job.id}"
    # A repeated request must not show a result to a key that may not read one.
    return job if Scope.READ in caller.scopes else job.model_copy(update=UNREAD)


@repairs.post("", status_code=202, dependencies=needs(Scope.SUBMIT))
def submit_repair(
    request: RepairRequest,
    backend: TheBackend,
    caller: TheCaller,
    response: Response,
    idempotency_key: Annotated[Name | None, Header()] = None,
) -> JobRead:
    """Starts a job that trains a private replacement and audits it. Follow it under /v1/jobs."""
    return submit_job(request, backend, caller, response, idempotency_key)


@router.get("", dependencies=needs(Scope.READ))
def list_jobs(query: Annotated[JobQuery, Query()], backend: TheBackend) -> Page[JobRead]:
    """Newest first."""
    with backend.database.read() as session:
        return jobs.page(session, query)


@router.get("/{job_id}", dependencies=needs(Scope.READ))
async def get_job(
    job_id: Id, query: Annotated[WaitQuery, Query()], request: Request, backend: TheBackend
) -> JobRead:
    """With `wait`, the reply is held until the job ends."""
    return await job_when_ended(request, backend, job_id, query.wait)


@router.get("/{job_id}/report", response_class=HTMLResponse, dependencies=needs(Scope.READ))
def get_report(
    job_id: Id, query: Annotated[ReportQuery, Query()], backend: TheBackend, caller: TheCaller
) -> HTMLResponse:
    """One self-contained page. It names no row unless `rows` asks for that."""
    # This brings in Jinja and Arrow, which a command that lists jobs should not wait for.
    from rowleak.api.job_report import report_response

    return report_response(backend, caller, job_id, rows=query.rows)


@router.post("/{job_id}/cancel", dependencies=needs(Scope.SUBMIT))
def cancel_job(job_id: Id, backend: TheBackend) -> JobRead:
    """Ends a queued or running job."""
    with backend.database.write() as session:
        return JobRead.model_validate(lifecycle.cancel(session, job_id))


@router.delete("/{job_id}", status_code=204, dependencies=needs(Scope.ADMIN))
def delete_job(job_id: Id, backend: TheBackend) -> None:
    """Erases the job, its result and its scores. Its decisions stay."""
    removal.delete_job(backend.database, backend.blobs, job_id)
