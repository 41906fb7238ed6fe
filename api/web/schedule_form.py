"""Making a schedule, in the same two steps as an audit, and changing one."""

from collections.abc import Callable

from fastapi import Request, Response
from starlette.concurrency import run_in_threadpool

from rowleak.api.auth import TheBackend
from rowleak.api.queries import read_in_thread
from rowleak.api.waiting import list_columns_of
from rowleak.api.web import column_step, draft
from rowleak.api.web.access import Posted, signed_in
from rowleak.api.web.corrections import faults_of
from rowleak.api.web.forms import Fields, filled, validated
from rowleak.api.web.rendering import done
from rowleak.api.web.words import COMMON_TIMES
from rowleak.backend import Backend
from rowleak.schemas.base import Id
from rowleak.schemas.jobs import JobQuery
from rowleak.schemas.keys import Scope
from rowleak.schemas.schedules import ScheduleChange, ScheduleCreate, ScheduleRead
from rowleak.store import jobs, schedules

OWN_FIELDS = ("name", "cron", "timezone", "alert_threshold", "webhook_url", "webhook_secret")

router = column_step.router_with_first_step("schedules")


@router.get("/columns", dependencies=signed_in(Scope.SUBMIT))
async def new_schedule(request: Request, backend: TheBackend) -> Response:
    """The second step's form."""
    form = await run_in_threadpool(column_step.starting_fields, request, backend)
    form = await read_in_thread(backend, draft.following_latest, form, draft.ROLES)
    defaults = ScheduleCreate.model_construct(name="", cron=COMMON_TIMES[1])  # type: ignore[call-arg]
    return await column_step.show(request, backend, "schedules", _with_own_fields(form, defaults))


@router.post("/columns", dependencies=signed_in(Scope.SUBMIT))
async def create(request: Request, form: Posted, backend: TheBackend) -> Response:
    """Save a new schedule."""

    def save(wanted: ScheduleCreate) -> ScheduleRead:
        key = column_step.once_key(request, form, wanted)
        return backend.create_schedule(wanted, idempotency_key=key)

    return await _receive(request, backend, form, save)


@router.get("/{schedule_id}/change", dependencies=signed_in(Scope.READ, Scope.SUBMIT))
async def change_form(request: Request, schedule_id: Id, backend: TheBackend) -> Response:
    """The second step's form, filled in. Its field `changing` says where it is sent."""
    schedule = await read_in_thread(backend, schedules.read, schedule_id)
    form = _with_own_fields(draft.to_fields(schedule.job), schedule)
    runs = await read_in_thread(backend, jobs.page, JobQuery(schedule_id=schedule_id, limit=1))
    # A fault of the last run is still this form's, unless the schedule has been changed since.
    faults = [
        item
        for run in runs.items
        if run.request == schedule.job
        for item in faults_of(run).as_items()
    ]
    form = Fields([*form.multi_items(), *faults, ("changing", schedule_id)])
    return await column_step.show(request, backend, "schedules", form)


@router.post("/{schedule_id}/change", dependencies=signed_in(Scope.SUBMIT))
async def change(request: Request, schedule_id: Id, form: Posted, backend: TheBackend) -> Response:
    """Save a changed schedule."""

    def save(wanted: ScheduleCreate) -> ScheduleRead:
        fields = ScheduleChange(**wanted.model_dump(exclude={"paused"}))
        return backend.change_schedule(schedule_id, fields)

    return await _receive(request, backend, form, save)


async def _receive(
    request: Request, backend: Backend, form: Fields, save: Callable[[ScheduleCreate], ScheduleRead]
) -> Response:
    if form.get("go"):
        return await column_step.detour(request, backend, "schedules", form)
    # `when` is one of the common times, or empty for the expression that was typed.
    values = filled(form, OWN_FIELDS) | ({"cron": form["when"]} if form.get("when") else {})
    try:
        wanted = validated(ScheduleCreate, values | {"job": draft.to_request(form)})
        await list_columns_of(backend, wanted.job)
        schedule = await run_in_threadpool(save, wanted)
    except column_step.REFUSALS as error:
        return await column_step.show(request, backend, "schedules", form, error)
    return done(request, f"/schedules/{schedule.id}", "saved")


def _with_own_fields(form: Fields, schedule: ScheduleCreate) -> Fields:
    own = {name: getattr(schedule, name) or "" for name in OWN_FIELDS}
    own["when"] = schedule.cron if schedule.cron in COMMON_TIMES else ""
    return Fields([*form.multi_items(), *own.items()])
