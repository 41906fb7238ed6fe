"""Making a schedule, in the same two steps as an audit, and changing one."""

from functools import cache
from zoneinfo import available_timezones

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from rowleak.api.auth import TheBackend
from rowleak.api.web import column_step, draft, file_step
from rowleak.api.web.access import Posted, signed_in
from rowleak.api.web.forms import FieldError, Fields, filled, validated
from rowleak.api.web.rendering import done
from rowleak.api.web.words import COMMON_TIMES
from rowleak.backend import Backend
from rowleak.errors import RowleakError
from rowleak.schemas.base import Id
from rowleak.schemas.jobs import KIND_OF_ROLE
from rowleak.schemas.keys import Scope
from rowleak.schemas.schedules import ScheduleChange, ScheduleCreate
from rowleak.store import artifacts, schedules

OWN_FIELDS = ("name", "cron", "timezone", "alert_threshold", "webhook_url", "webhook_secret")
FIELD_OF_CODE = {
    "invalid_cron": "cron",
    "invalid_timezone": "timezone",
    "invalid_url": "webhook_url",
    "host_not_allowed": "webhook_url",
}

router = APIRouter(prefix="/schedules")


@router.get("/new", dependencies=signed_in(Scope.SUBMIT))
def choose_files(request: Request, backend: TheBackend) -> Response:
    form = column_step.starting_fields(request, backend)
    return file_step.show(request, backend, "schedules", form)


@router.post("/new", dependencies=signed_in(Scope.SUBMIT, uploads=True))
async def take_files(request: Request, backend: TheBackend) -> Response:
    return await file_step.receive(request, backend, "schedules")


@router.get("/columns", dependencies=signed_in(Scope.SUBMIT))
async def new_schedule(request: Request, backend: TheBackend) -> Response:
    def read() -> Fields:
        form = _follow_latest(backend, column_step.starting_fields(request, backend))
        defaults = ScheduleCreate.model_construct(name="", cron=COMMON_TIMES[1])  # type: ignore[call-arg]
        return _with_own_fields(form, defaults)

    return await _show(request, backend, await run_in_threadpool(read))


@router.post("/columns", dependencies=signed_in(Scope.SUBMIT))
async def create(request: Request, form: Posted, backend: TheBackend) -> Response:
    try:
        schedule = await run_in_threadpool(backend.create_schedule, _to_schedule(form))
    except column_step.REFUSALS as error:
        return await _show(request, backend, form, error)
    return done(request, f"/schedules/{schedule.id}", "saved")


@router.get("/{schedule_id}/change", dependencies=signed_in(Scope.READ, Scope.SUBMIT))
async def change_form(request: Request, schedule_id: Id, backend: TheBackend) -> Response:
    def read() -> Fields:
        with backend.database.read() as session:
            schedule = schedules.read(session, schedule_id)
        return _with_own_fields(draft.to_fields(schedule.job), schedule)

    return await _show(request, backend, await run_in_threadpool(read))


@router.post("/{schedule_id}/change", dependencies=signed_in(Scope.SUBMIT))
async def change(request: Request, schedule_id: Id, form: Posted, backend: TheBackend) -> Response:
    try:
        fields = ScheduleChange(**_to_schedule(form).model_dump(exclude={"paused"}))
        await run_in_threadpool(backend.change_schedule, schedule_id, fields)
    except column_step.REFUSALS as error:
        return await _show(request, backend, form, error)
    return done(request, f"/schedules/{schedule_id}", "saved")


def _follow_latest(backend: Backend, form: Fields) -> Fields:
    """Whoever schedules the latest version of a file most likely wants the next one audited too."""
    references: dict[str, str] = {}
    with backend.database.read() as session:
        try:
            files = draft.chosen_files(session, form)
        except FieldError:
            return form
        for role, file in files.items():
            is_latest = artifacts.latest(session, KIND_OF_ROLE[role], file.name).id == file.id
            references[role] = f"name:{file.name}" if is_latest else f"id:{file.id}"
    return draft.with_files(form, references)


def _with_own_fields(form: Fields, schedule: ScheduleCreate) -> Fields:
    own = {name: getattr(schedule, name) or "" for name in OWN_FIELDS}
    own["when"] = schedule.cron if schedule.cron in COMMON_TIMES else ""
    return Fields([*form.multi_items(), *own.items()])


def _to_schedule(form: Fields) -> ScheduleCreate:
    # `when` is one of the common times, or empty for the expression that was typed.
    values = filled(form, OWN_FIELDS) | ({"cron": form["when"]} if form.get("when") else {})
    return validated(ScheduleCreate, values | {"job": draft.to_request(form)})


async def _show(
    request: Request, backend: Backend, form: Fields, error: RowleakError | None = None
) -> Response:
    if error is not None and error.code in FIELD_OF_CODE:
        error = FieldError(error.message, [FIELD_OF_CODE[error.code]])
    context = {
        "schedule_id": request.path_params.get("schedule_id"),
        "zones": await run_in_threadpool(_zones),
    }
    return await column_step.show(request, backend, "schedules", form, error, **context)


@cache
def _zones() -> list[str]:
    return sorted(available_timezones())
