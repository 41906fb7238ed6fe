"""Schedules: their runs and alerts, and pausing, running and deleting them."""

from fastapi import APIRouter, Request, Response
from sqlalchemy.orm import Session

from rowleak.api.auth import TheBackend
from rowleak.api.web import draft
from rowleak.api.web.access import signed_in
from rowleak.api.web.rendering import PAGE_SIZE, done, render, started
from rowleak.errors import ConflictError
from rowleak.schemas.artifacts import ArtifactRead
from rowleak.schemas.base import Id, PageQuery
from rowleak.schemas.jobs import JobQuery
from rowleak.schemas.keys import Scope
from rowleak.schemas.schedules import AlertQuery, ScheduleChange, ScheduleRead
from rowleak.store import alerts, jobs, schedules

RECENT_RUNS = 5

router = APIRouter(prefix="/schedules")


@router.get("", dependencies=signed_in(Scope.READ))
def list_schedules(request: Request, backend: TheBackend, cursor: Id | None = None) -> Response:
    """Each schedule, with its last run and its alerts."""
    with backend.database.read() as session:
        page = schedules.page(session, PageQuery(limit=PAGE_SIZE, cursor=cursor))
        last_runs = {
            schedule.id: jobs.page(session, JobQuery(schedule_id=schedule.id, limit=1)).items
            for schedule in page.items
        }
        waiting = {schedule.id: _not_yet_audited(session, schedule) for schedule in page.items}
    return render(request, "schedules.html", page=page, last_runs=last_runs, waiting=waiting)


@router.get("/{schedule_id}", dependencies=signed_in(Scope.READ))
def show_schedule(
    request: Request, schedule_id: Id, backend: TheBackend, cursor: Id | None = None
) -> Response:
    """One schedule's settings, alerts and recent runs."""
    with backend.database.read() as session:
        schedule = schedules.read(session, schedule_id)
        files = draft.chosen_files(session, draft.to_fields(schedule.job))
        runs = jobs.page(session, JobQuery(schedule_id=schedule_id, limit=RECENT_RUNS))
        query = AlertQuery(schedule_id=schedule_id, limit=PAGE_SIZE, cursor=cursor)
        raised = alerts.page(session, query)
        waiting = _not_yet_audited(session, schedule)
    context = {"schedule": schedule, "files": files, "runs": runs.items, "waiting": waiting}
    return render(request, "schedule.html", error=None, alerts=raised, **context)


def _not_yet_audited(session: Session, schedule: ScheduleRead) -> list[ArtifactRead]:
    """The files of its next run that its latest result is not about."""
    query = JobQuery(schedule_id=schedule.id, status="succeeded", limit=1)
    files = draft.chosen_files(session, draft.to_fields(schedule.job))
    return [
        file
        for last in jobs.page(session, query).items
        for role, file in files.items()
        if role not in last.inputs or last.inputs[role].id != file.id
    ]


@router.post("/{schedule_id}/pause", dependencies=signed_in(Scope.SUBMIT))
def pause(request: Request, schedule_id: Id, backend: TheBackend) -> Response:
    """Stop its runs for now."""
    backend.change_schedule(schedule_id, ScheduleChange(paused=True))
    return done(request, f"/schedules/{schedule_id}", "paused")


@router.post("/{schedule_id}/resume", dependencies=signed_in(Scope.SUBMIT))
def resume(request: Request, schedule_id: Id, backend: TheBackend) -> Response:
    """Run it again, from its next tick."""
    backend.change_schedule(schedule_id, ScheduleChange(paused=False))
    return done(request, f"/schedules/{schedule_id}", "resumed")


@router.post("/{schedule_id}/run", dependencies=signed_in(Scope.SUBMIT))
def run_now(request: Request, schedule_id: Id, backend: TheBackend) -> Response:
    """Start a run, or show the one that is under way."""
    try:
        return started(request, backend.run_schedule_now(schedule_id).id)
    except ConflictError:
        with backend.database.read() as session:
            runs = jobs.page(session, JobQuery(schedule_id=schedule_id, limit=1)).items
        if not runs:
            raise
        return done(request, f"/audits/{runs[0].id}", "already_running")


@router.post("/{schedule_id}/test", dependencies=signed_in(Scope.SUBMIT))
def send_test(request: Request, schedule_id: Id, backend: TheBackend) -> Response:
    """Send the webhook an alert that is marked as a test."""
    backend.test_webhook(schedule_id)
    return done(request, f"/schedules/{schedule_id}", "tested")


@router.post("/alerts/{id}/resend", dependencies=signed_in(Scope.SUBMIT))
def resend(request: Request, id: Id, backend: TheBackend) -> Response:
    """Send an alert to its schedule's webhook again."""
    return done(request, f"/schedules/{backend.resend_alert(id).schedule_id}", "resent")


@router.post("/{schedule_id}/delete", dependencies=signed_in(Scope.ADMIN))
def delete(request: Request, schedule_id: Id, backend: TheBackend) -> Response:
    """Remove a schedule and its alerts."""
    with backend.database.write() as session:
        schedules.delete(session, schedule_id)
    return done(request, "/schedules", "schedule_deleted")
