"""Starting an audit: its files, then its columns."""

from fastapi import Request, Response
from starlette.concurrency import run_in_threadpool

from rowleak.api.auth import TheBackend
from rowleak.api.queries import read_in_thread
from rowleak.api.web import column_step, draft
from rowleak.api.web.access import Posted, signed_in, visitor_of
from rowleak.api.web.rendering import started
from rowleak.schemas.keys import Scope
from rowleak.store import artifacts

router = column_step.router_with_first_step("audits")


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
        await read_in_thread(backend, artifacts.check_features_named, wanted)
        key = column_step.once_key(request, form, wanted)
        name = visitor_of(request).caller.name
        job = await run_in_threadpool(
            backend.submit, wanted, submitted_by=name, idempotency_key=key
        )
    except column_step.REFUSALS as error:
        return await column_step.show(request, backend, "audits", form, error)
    return started(request, job.id)
