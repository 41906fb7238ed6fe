"""Starting an audit: its files, then its columns."""

import secrets

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from rowleak.api.auth import TheBackend, TheCaller
from rowleak.api.web import column_step, draft, file_step
from rowleak.api.web.access import Posted, signed_in
from rowleak.api.web.forms import Fields
from rowleak.api.web.rendering import started
from rowleak.backend import Backend
from rowleak.schemas.keys import Scope
from rowleak.store import keys

router = APIRouter(prefix="/audits")


@router.get("/new", dependencies=signed_in(Scope.SUBMIT))
def choose_files(request: Request, backend: TheBackend) -> Response:
    return file_step.show(request, backend, "audits", column_step.starting_fields(request, backend))


@router.post("/new", dependencies=signed_in(Scope.SUBMIT, uploads=True))
async def take_files(request: Request, backend: TheBackend) -> Response:
    return await file_step.receive(request, backend, "audits")


@router.get("/columns", dependencies=signed_in(Scope.SUBMIT))
async def choose_columns(request: Request, backend: TheBackend) -> Response:
    form = await run_in_threadpool(column_step.starting_fields, request, backend)
    return await _show(request, backend, form)


@router.post("/columns", dependencies=signed_in(Scope.SUBMIT))
async def start(request: Request, form: Posted, backend: TheBackend, caller: TheCaller) -> Response:
    try:
        wanted = draft.to_request(form)
        # The same form sent twice, as by a double click, starts one audit.
        key = f"{caller.key_id}:{keys.digest(form.get('once', '') + wanted.model_dump_json())}"
        job = await run_in_threadpool(backend.submit, wanted, idempotency_key=key)
    except column_step.REFUSALS as error:
        return await _show(request, backend, form, error)
    return started(request, job.id)


async def _show(
    request: Request, backend: Backend, form: Fields, error: Exception | None = None
) -> Response:
    once = secrets.token_urlsafe(16)
    return await column_step.show(request, backend, "audits", form, error, once=once)
