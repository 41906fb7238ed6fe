"""Starting an audit: its files, then its columns."""

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from rowleak.api.auth import TheBackend
from rowleak.api.web import column_step, draft, file_step
from rowleak.api.web.access import Posted, signed_in
from rowleak.api.web.rendering import started
from rowleak.schemas.keys import Scope

router = APIRouter(prefix="/audits")


@router.get("/new", dependencies=signed_in(Scope.SUBMIT))
def choose_files(request: Request, backend: TheBackend) -> Response:
    """The first step's form."""
    return file_step.show(request, backend, "audits", column_step.starting_fields(request, backend))


@router.post("/new", dependencies=signed_in(Scope.SUBMIT, uploads=True))
async def take_files(request: Request, backend: TheBackend) -> Response:
    """Store the uploads."""
    return await column_step.take_files(request, backend, "audits")


@router.get("/columns", dependencies=signed_in(Scope.SUBMIT))
async def choose_columns(request: Request, backend: TheBackend) -> Response:
    """The second step's form."""
    form = await run_in_threadpool(column_step.starting_fields, request, backend)
    return await column_step.show(request, backend, "audits", form)


@router.post("/columns", dependencies=signed_in(Scope.SUBMIT))
async def start(request: Request, form: Posted, backend: TheBackend) -> Response:
    """Queue the audit."""
    if form.get("go"):
        return await column_step.detour(request, backend, "audits", form)
    try:
        wanted = draft.to_request(form)
        key = column_step.once_key(request, form, wanted)
        job = await run_in_threadpool(backend.submit, wanted, idempotency_key=key)
    except column_step.REFUSALS as error:
        return await column_step.show(request, backend, "audits", form, error)
    return started(request, job.id)
