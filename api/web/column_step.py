"""The second step of a new audit or schedule: choosing among the table's columns.

Every way out of this step is a button of its form, so that nothing filled in is lost.
"""

from functools import cache
from typing import Any
from urllib.parse import parse_qsl, urlencode
from zoneinfo import available_timezones

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from rowleak.api.auth import TheBackend
from rowleak.api.queries import read_in_thread
from rowleak.api.waiting import dataset_columns
from rowleak.api.web import draft, file_step
from rowleak.api.web.access import signed_in, visitor_of
from rowleak.api.web.corrections import faults_of
from rowleak.api.web.forms import FAULT_OF, FieldError, Fields, filled, validated
from rowleak.api.web.rendering import link, redirect, render
from rowleak.backend import Backend
from rowleak.core.options import OF_THE_ORIGINAL
from rowleak.core.options import Request as Schema
from rowleak.errors import InputError, NotFoundError, QueueFullError
from rowleak.schemas.artifacts import Columns
from rowleak.schemas.base import Id
from rowleak.schemas.keys import Scope
from rowleak.store import jobs, keys

WAIT_SECONDS = 10
# A wider table's columns are quicker to type than to find in a list.
MOST_LISTED = 500
# What shows the form again with all that was typed, and not an error page.
REFUSALS = (InputError, NotFoundError, QueueFullError)
# The columns are listed as if none of these were given, so with one they may be the wrong ones.
READING_OPTIONS = ("dataset_object", "members_object", "encoding")
# What belongs to one sending of the form, and is not carried to the next.
TRANSIENT = ("token", "once", "go")


class StartingAudit(Schema):
    """The audit whose files and options a form starts from."""

    like: Id | None = None
    # Whether the model is the one that this job, a repair, made.
    repaired: bool = False


def starting_fields(request: Request, backend: Backend) -> Fields:
    """The files in the address, with the options of the audit that it names as `like`."""
    files = filled(request.query_params, draft.ROLES)
    start = validated(StartingAudit, filled(request.query_params, StartingAudit.model_fields))
    if start.like is None:
        return Fields(files)
    visitor_of(request).caller.check(Scope.READ)
    with backend.database.read() as session:
        job = jobs.read(session, start.like)
    used: dict[str, str] = {role: f"id:{file.id}" for role, file in job.inputs.items()}
    options = draft.to_fields(job.request)
    if start.repaired and job.result and job.result.repair:
        tables = {role: used[role] for role in used if role != "preprocessor"}
        files = tables | {"model": f"id:{job.result.repair.model_id}"}
        options = Fields([one for one in options.multi_items() if one[0] not in OF_THE_ORIGINAL])
    form = draft.with_files(options, {"like": start.like, **(files or used)})
    # With other files, what went wrong with the last ones is no longer about this form.
    faults = [] if files and files != used else faults_of(job).as_items()
    return Fields([*form.multi_items(), *faults])


def router_with_first_step(section: str) -> APIRouter:
    """A router for "audits" or "schedules", which has the first step and leads on to this one."""
    router = APIRouter(prefix=f"/{section}")

    @router.get("/new", dependencies=signed_in(Scope.SUBMIT))
    def choose_files(request: Request, backend: TheBackend) -> Response:
        return file_step.show(request, backend, section, starting_fields(request, backend))

    @router.post("/new", dependencies=signed_in(Scope.SUBMIT, uploads=True))
    async def take_files(request: Request, backend: TheBackend) -> Response:
        form = await file_step.receive(request, backend, section)
        if isinstance(form, Response):
            return form
        files = filled(form, draft.ROLES)
        if not form.get("carried"):
            return redirect(link(f"/{section}/columns", **files, like=form.get("like")))
        # Not a redirect: what is carried can hold a webhook's address, which belongs in no log.
        before = Fields(parse_qsl(form["carried"], keep_blank_values=True))
        form = draft.with_files(before, files)
        if section == "schedules":
            changed = [role for role in files if files[role] != before.get(role)]
            form = await read_in_thread(backend, draft.following_latest, form, changed)
        return await show(request, backend, section, form)

    return router


async def detour(request: Request, backend: Backend, section: str, form: Fields) -> Response:
    """Answer a button that leaves the form unsent: `go` is "files", "type" or "list"."""
    if form["go"] == "files":
        return await run_in_threadpool(_back_to_files, request, backend, section, form)
    items = [item for item in form.multi_items() if item[0] != "typing"]
    typing = "1" if form["go"] == "type" else ""
    return await show(request, backend, section, Fields([*items, ("typing", typing)]))


def once_key(request: Request, form: Fields, wanted: Schema) -> str:
    """An idempotency key, by which the same form sent twice, as by a double click, acts once."""
    sent = form.get("once", "") + wanted.model_dump_json()
    return f"{visitor_of(request).caller.key_id}:{keys.digest(sent)}"


async def show(
    request: Request, backend: Backend, section: str, form: Fields, error: Exception | None = None
) -> Response:
    """This step's page, or the first step's if the files are not all there."""
    try:
        files = await read_in_thread(backend, draft.chosen_files, form)
        if ("dataset" in files) == ("members_dataset" in files):
            raise FieldError("Choose the files first.", [])
    except FieldError as fault:
        return await run_in_threadpool(_back_to_files, request, backend, section, form, fault)
    form, columns = draft.as_ticked(form), Columns()
    typing = bool(form.get("typing", filled(form, READING_OPTIONS)))
    if not typing:
        table = files.get("dataset") or files["members_dataset"]
        columns = await dataset_columns(backend, table.id, 0 if error else WAIT_SECONDS)
    listed = columns.names if len(columns.names or ()) <= MOST_LISTED else None
    context: dict[str, Any] = {"form": form, "files": files, "columns": columns, "listed": listed}
    context |= {
        "absent": draft.absent_columns(form, listed) if listed else [],
        "earlier": form.getlist("earlier"),
        "options": draft.FORM_OPTIONS,
        "zones": _zones,
    }
    template = "choose_columns.html" if section == "audits" else "schedule_form.html"
    return await run_in_threadpool(
        render, request, template, error=error, section=section, typing=typing, **context
    )


def _back_to_files(
    request: Request, backend: Backend, section: str, form: Fields, error: Exception | None = None
) -> Response:
    kept = [item for item in form.multi_items() if item[0] not in (*TRANSIENT, "earlier")]
    kept = [item for item in kept if not item[0].startswith(FAULT_OF)]
    fields = filled(form, draft.ROLES)
    if set(form) - set(draft.ROLES):
        fields["carried"] = urlencode(kept)
    return file_step.show(request, backend, section, Fields(fields), error)


@cache
def _zones() -> list[str]:
    return sorted(available_timezones())
