"""Schedules and their alerts."""

from typing import Annotated

from fastapi import APIRouter, Query
from starlette.concurrency import run_in_threadpool

from rowleak.api.auth import TheBackend, TheCaller, needs
from rowleak.api.waiting import list_columns_of
from rowleak.schemas.base import Id, Page, PageQuery
from rowleak.schemas.jobs import JobRead
from rowleak.schemas.keys import Scope
from rowleak.schemas.schedules import (
    AlertQuery,
    AlertRead,
    ScheduleChange,
    ScheduleCreate,
    ScheduleRead,
)
from rowleak.store import alerts, schedules

router = APIRouter(prefix="/v1", tags=["schedules"])


@router.post("/schedules", status_code=201, dependencies=needs(Scope.SUBMIT))
async def create_schedule(fields: ScheduleCreate, backend: TheBackend) -> ScheduleRead:
    """Refused if a file, a column or the webhook's signing secret is not there."""
    await list_columns_of(backend, fields.job)
    return await run_in_threadpool(backend.create_schedule, fields)


@router.get("/schedules", dependencies=needs(Scope.READ))
def list_schedules(query: Annotated[PageQuery, Query()], backend: TheBackend) -> Page[ScheduleRead]:
    """Newest first."""
    with backend.database.read() as session:
        return schedules.page(session, query)


@router.get("/schedules/{schedule_id}", dependencies=needs(Scope.READ))
def get_schedule(schedule_id: Id, backend: TheBackend) -> ScheduleRead:
    """One schedule, with its next run and its counts of alerts."""
    with backend.database.read() as session:
        return schedules.read(session, schedule_id)


@router.patch("/schedules/{schedule_id}", dependencies=needs(Scope.SUBMIT))
async def change_schedule(
    schedule_id: Id, fields: ScheduleChange, backend: TheBackend
) -> ScheduleRead:
    """`{"paused": true}` pauses it. Ticks that pass meanwhile are not made up for."""
    if fields.job is not None:
        await list_columns_of(backend, fields.job)
    return await run_in_threadpool(backend.change_schedule, schedule_id, fields)


@router.post("/schedules/{schedule_id}/run", status_code=202, dependencies=needs(Scope.SUBMIT))
def run_schedule_now(schedule_id: Id, backend: TheBackend) -> JobRead:
    """Refused while one of the schedule's jobs is unfinished."""
    return backend.run_schedule_now(schedule_id)


@router.post("/schedules/{schedule_id}/test", status_code=202, dependencies=needs(Scope.SUBMIT))
def test_webhook(schedule_id: Id, backend: TheBackend) -> AlertRead:
    """Sends a signed test to the webhook, once. The alert's `delivery` shows how it went."""
    return backend.test_webhook(schedule_id)


@router.delete("/schedules/{schedule_id}", status_code=204, dependencies=needs(Scope.ADMIN))
def delete_schedule(schedule_id: Id, backend: TheBackend) -> None:
    """Its past jobs stay."""
    with backend.database.write() as session:
        schedules.delete(session, schedule_id)


@router.get("/alerts", dependencies=needs(Scope.READ))
def list_alerts(query: Annotated[AlertQuery, Query()], backend: TheBackend) -> Page[AlertRead]:
    """Newest first."""
    with backend.database.read() as session:
        return alerts.page(session, query)


@router.get("/alerts/{alert_id}", dependencies=needs(Scope.READ))
def get_alert(alert_id: Id, backend: TheBackend) -> AlertRead:
    """One alert, and how its delivery stands."""
    with backend.database.read() as session:
        return alerts.read(session, alert_id)


@router.post("/alerts/{alert_id}/resend", status_code=202, dependencies=needs(Scope.SUBMIT))
def resend_alert(alert_id: Id, backend: TheBackend, caller: TheCaller) -> AlertRead:
    """Sends it again, to the schedule's present webhook and under the same `webhook-id`."""
    alert = backend.resend_alert(alert_id)
    # The body holds a verdict.
    return alert if Scope.READ in caller.scopes else alert.model_copy(update={"payload": {}})
