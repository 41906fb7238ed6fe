"""The second step of a new audit or schedule: choosing among the table's columns."""

from collections.abc import Collection
from typing import Any

from fastapi import Request, Response
from starlette.concurrency import run_in_threadpool

from rowleak.api.waiting import dataset_columns
from rowleak.api.web import draft, file_step
from rowleak.api.web.access import visitor_of
from rowleak.api.web.forms import FieldError, Fields, filled, validated
from rowleak.api.web.rendering import link, render
from rowleak.backend import Backend
from rowleak.core.options import AuditOptions
from rowleak.core.options import Request as Schema
from rowleak.errors import InputError, NotFoundError, QueueFullError
from rowleak.schemas.artifacts import ArtifactRead, Columns
from rowleak.schemas.base import Id
from rowleak.schemas.jobs import Role
from rowleak.schemas.keys import Scope
from rowleak.store import jobs

WAIT_SECONDS = 10
# A wider table's columns are quicker to type than to find in a list.
MOST_LISTED = 500
# What shows the form again with all that was typed, and not an error page.
REFUSALS = (InputError, NotFoundError, QueueFullError)


class Start(Schema):
    like: Id | None = None


def starting_fields(request: Request, backend: Backend) -> Fields:
    """The files in the address, with the options of the audit that it names as `like`."""
    files = filled(request.query_params, draft.ROLES)
    like = validated(Start, filled(request.query_params, ["like"])).like
    if like is None:
        return Fields(files)
    visitor_of(request).caller.check(Scope.READ)
    with backend.database.read() as session:
        job = jobs.read(session, like)
    used: dict[str, str] = {role: f"id:{file.id}" for role, file in job.inputs.items()}
    return draft.with_files(draft.to_fields(job.request), {"like": like, **(files or used)})


async def show(
    request: Request,
    backend: Backend,
    section: str,
    form: Fields,
    error: Exception | None = None,
    **context: Any,
) -> Response:
    """Goes back to the first step if the files are not all there."""

    context["stored"] = {}

    def look_up() -> dict[Role, ArtifactRead]:
        with backend.database.read() as session:
            if section == "schedules" and visitor_of(request).may("read"):
                context["stored"] = draft.stored_files(session)
            return draft.chosen_files(session, form)

    try:
        files = await run_in_threadpool(look_up)
        _check_tables(files)
    except FieldError as fault:
        return await run_in_threadpool(file_step.show, request, backend, section, form, fault)
    columns, typing = Columns(), bool(request.query_params.get("typed"))
    if not typing:
        table = files.get("dataset") or files["members_dataset"]
        columns = await dataset_columns(backend, table.id, 0 if error else WAIT_SECONDS)
    listed = columns.names if len(columns.names or ()) <= MOST_LISTED else None
    context |= {"form": form, "files": files, "columns": columns, "listed": listed}
    context |= {
        "defaults": {name: field.default for name, field in AuditOptions.model_fields.items()},
        "other_files": link(f"/{section}/new", **filled(form, [*draft.ROLES, "like"])),
    }
    template = "choose_columns.html" if section == "audits" else "schedule_form.html"
    return await run_in_threadpool(
        render, request, template, error=error, section=section, typing=typing, **context
    )


def _check_tables(roles: Collection[Role]) -> None:
    if set(roles) - {"model"} not in ({"dataset"}, {"members_dataset", "non_members_dataset"}):
        raise FieldError("Choose the files first.", [])
