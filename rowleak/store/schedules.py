"""Schedules, and the jobs that their ticks make."""

from __future__ import annotations

from datetime import UTC, datetime
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError
from sqlalchemy import select
from sqlalchemy.orm import Session

from rowleak.errors import ConflictError, InputError
from rowleak.schemas.base import Page, PageQuery
from rowleak.schemas.jobs import ACTIVE, JobRequest
from rowleak.schemas.schedules import ScheduleChange, ScheduleCreate, ScheduleRead
from rowleak.store import alerts, artifacts, deliveries, jobs
from rowleak.store.lookup import get, newest_first
from rowleak.store.projects import confined
from rowleak.store.tables import Alert, Job, Schedule


def next_tick(cron: str, timezone: str, *, after: datetime) -> datetime:
    """The first time after `after` that the cron expression names."""
    try:
        zone = ZoneInfo(timezone)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError(
            f"The timezone {timezone!r} is unknown. Use a name such as Europe/Amsterdam.",
            code="invalid_timezone",
        ) from None
    try:
        if len(cron.split()) != 5:
            raise CronSimError("it needs five fields: minute, hour, day, month and weekday")
        # In the hour that repeats when clocks go back, the first match can lie in the past.
        ticks = (tick.astimezone(UTC) for tick in CronSim(cron, after.astimezone(zone)))
        return next(tick for tick in ticks if tick > after)
    except (CronSimError, StopIteration, ValueError) as error:
        raise InputError(
            f"The cron expression {cron!r} is not valid: {str(error) or 'it never comes due'}.",
            code="invalid_cron",
        ) from None


def create(
    session: Session, fields: ScheduleCreate, *, now: datetime, idempotency_key: str | None = None
) -> Schedule:
    """Add a schedule, unless the key has already made one."""
    artifacts.lock_catalogue(session)
    same_key = select(Schedule).filter_by(idempotency_key=idempotency_key)
    if idempotency_key is not None and (earlier := session.scalar(same_key)):
        return earlier
    schedule = Schedule(**fields.model_dump(mode="json"), idempotency_key=idempotency_key)
    _plan(schedule, now)
    _check_job(session, fields.job)
    session.add(schedule)
    session.flush()
    return schedule


def change(session: Session, id: str, fields: ScheduleChange, *, now: datetime) -> Schedule:
    """Set the fields that were given."""
    schedule = _locked(session, id)
    if fields.job is not None:
        _check_job(session, fields.job)
    changed = set()
    for name, value in fields.model_dump(mode="json", include=fields.model_fields_set).items():
        if value is None and name != "webhook_url":
            raise InputError(f"{name} cannot be null. Leave it out to keep its value.")
        if value != getattr(schedule, name):
            setattr(schedule, name, value)
            changed.add(name)
    if changed & {"cron", "timezone", "paused"}:
        _plan(schedule, now)
    if schedule.webhook_url is None:
        deliveries.end_retries(session, schedule, "no_webhook", "The webhook was removed.")
    if schedule.webhook_gone and "webhook_url" in fields.model_fields_set:
        schedule.webhook_gone = False
        changed.add("webhook_url")
    # Whoever is told now, or about another model, has not heard of the leak yet.
    if changed & {"job", "alert_threshold", "webhook_url"}:
        schedule.standing_reason = None
    return schedule


def _check_job(session: Session, request: JobRequest) -> None:
    """Refuse a request whose every run would fail."""
    jobs.check_earlier(session, request)
    artifacts.check_columns(session, request)
    artifacts.check_features_named(session, request)


def delete(session: Session, id: str) -> None:
    """Remove a schedule and its alerts. Its past jobs stay."""
    session.delete(_locked(session, id))


def read(session: Session, id: str) -> ScheduleRead:
    """One schedule."""
    return ScheduleRead.model_validate(get(session, Schedule, id))


def page(session: Session, query: PageQuery) -> Page[ScheduleRead]:
    """Schedules, newest first."""
    return newest_first(session, Schedule, select(Schedule), query, ScheduleRead.model_validate)


def test_webhook(session: Session, id: str) -> Alert:
    """Have the scheduler send a test to the schedule's webhook, once."""
    return alerts.add_test(session, _locked(session, id))


def run_now(session: Session, id: str, *, max_queued: int) -> Job:
    """Make a run outside the schedule's ticks."""
    schedule = _locked(session, id)
    if active := _active_job(session, schedule):
        raise ConflictError(
            f"The schedule's job {active.id} is still {active.status}.", code="already_running"
        )
    return _add_run(session, schedule, max_queued, tick_at=None)


def due(session: Session, now: datetime) -> list[str]:
    """The ids of the schedules whose next run has come."""
    return list(session.scalars(select(Schedule.id).where(Schedule.next_run_at <= now)))


def tick(session: Session, id: str, now: datetime, *, max_queued: int) -> Job | None:
    """Make a due schedule's job and plan its next run, both or neither.

    The next run is planned from now, so any number of missed ticks make one job. A tick that finds
    the last run unfinished makes none. One that finds the queue full raises, and so stays due.
    """
    artifacts.lock_catalogue(session)
    schedule = session.scalar(
        select(Schedule).where(Schedule.id == id, Schedule.next_run_at <= now)
    )
    if schedule is None:
        return None
    tick_at = schedule.next_run_at
    _plan(schedule, now)
    if _active_job(session, schedule):
        return None
    return _add_run(session, schedule, max_queued, tick_at=tick_at)


def _add_run(
    session: Session, schedule: Schedule, max_queued: int, *, tick_at: datetime | None
) -> Job:
    request = JobRequest.model_validate(schedule.job)
    with confined(session, schedule.project):
        return jobs.add(
            session,
            request,
            max_queued=max_queued,
            submitted_by=schedule.name,
            schedule_id=schedule.id,
            tick_at=tick_at,
        )


def _plan(schedule: Schedule, now: datetime) -> None:
    upcoming = next_tick(schedule.cron, schedule.timezone, after=now)
    schedule.next_run_at = None if schedule.paused else upcoming


def _locked(session: Session, id: str) -> Schedule:
    artifacts.lock_catalogue(session)
    return get(session, Schedule, id)


def _active_job(session: Session, schedule: Schedule) -> Job | None:
    runs = select(Job).where(Job.schedule_id == schedule.id, Job.status.in_(ACTIVE))
    return session.scalar(runs.limit(1))
