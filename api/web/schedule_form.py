"""Making a schedule, in the same two steps as an audit, and changing one."""

from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from rowleak.api.auth import TheBackend
from rowleak.api.waiting import list_columns_of
from rowleak.api.web import column_step, draft, file_step
from rowleak.api.web.access import Posted, signed_in
from rowleak.api.web.forms import FieldError, Fields, filled, validated
from rowleak.api.web.rendering import done
from rowleak.api.web.words import COMMON_TIMES
from rowleak.backend import Backend
from rowleak.errors import RowleakError
from rowleak.schemas.base import Id
from rowleak.schemas.keys import Scope
from rowleak.schemas.schedules import ScheduleChange, ScheduleCreate
from rowleak.store import schedules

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
    """The first step's form."""
    form = column_step.starting_fields(request, backend)
    return file_step.show(request, backend, "schedules", form)


@router.post("/new", dependencies=signed_in(Scope.SUBMIT, uploads=True))
async def take_files(request: Request, backend: TheBackend) -> Response:
    """Store the uploads."""
    return await column_step.take_files(request, backend, "schedules")


@router.get("/columns", dependencies=signed_in(Scope.SUBMIT))
async def new_schedule(request: Request, backend: TheBackend) -> Response:
    """The second step's form."""

    def read() -> Fields:
        form = column_step.follow_latest(backend, column_step.starting_fields(request, backend))
        defaults = ScheduleCreate.model_construct(name="", cron=COMMON_TIMES[1])  # type: ignore[call-arg]
        return _with_own_fields(form, defaults)

    return await _show(request, backend, await run_in_threadpool(read))


@router.post("/columns", dependencies=signed_in(Scope.SUBMIT))
async def create(request: Request, form: Posted, backend: TheBackend) -> Response:
    """Save a new schedule."""
    if form.get("go"):
        return await column_step.detour(request, backend, "schedules", form)
    try:
        wanted = _to_schedule(form)
        await list_columns_of(backend, wanted.job)
        key = column_step.once_key(request, form, wanted)
        schedule = await run_in_threadpool(backend.create_schedule, wanted, idempotency_key=key)
    except column_step.REFUSALS as error:
        return await _show(request, backend, form, error)
    return done(request, f"/schedules/{schedule.id}", "saved")


@router.get("/{schedule_id}/change", dependencies=signed_in(Scope.READ, Scope.SUBMIT))
async def change_form(request: Request, schedule_id: Id, backend: TheBackend) -> Response:
    """The second step's form, filled in. Its field `changing` says where it is sent."""

    def read() -> Fields:
        with backend.database.read() as session:
            schedule = schedules.read(session, schedule_id)
        form = _with_own_fields(draft.to_fields(schedule.job), schedule)
        return Fields([*form.multi_items(), ("changing", schedule_id)])

    return await _show(request, backend, await run_in_threadpool(read))


@router.post("/{schedule_id}/change", dependencies=signed_in(Scope.SUBMIT))
async def change(request: Request, schedule_id: Id, form: Posted, backend: TheBackend) -> Response:
    """Save a changed schedule."""
    if form.get("go"):
        return await column_step.detour(request, backend, "schedules", form)
    try:
        wanted = _to_schedule(form)
        await list_columns_of(backend, wanted.job)
        fields = ScheduleChange(**wanted.model_dump(exclude={"paused"}))
        await run_in_threadpool(backend.change_schedule, schedule_id, fields)
    except column_step.REFUSALS as error:
        return await _show(request, backend, form, error)
    return done(request, f"/schedules/{schedule_id}", "saved")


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
    return await column_step.show(request, backend, "schedules", form, error)
