"""Finding audits, following one, and what can be done with it."""

from datetime import date, datetime, time
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from rowleak.api.auth import TheBackend, TheCaller
from rowleak.api.exports import Format, export, export_exposed
from rowleak.api.job_report import report_response
from rowleak.api.queries import live_slots
from rowleak.api.web import words
from rowleak.api.web.access import signed_in
from rowleak.api.web.corrections import repair_form
from rowleak.api.web.forms import Fields, filled, validated
from rowleak.api.web.rendering import PAGE_SIZE, done, if_stored, render
from rowleak.backend import Backend
from rowleak.core.options import Request as Schema
from rowleak.errors import ConflictError, InputError
from rowleak.schemas.base import Id
from rowleak.schemas.jobs import AttackQuery, JobQuery, JobRead
from rowleak.schemas.keys import Scope
from rowleak.store import artifacts, jobs, lifecycle, removal, repairs, schedules
from rowleak.wording import REPAIRED, time_left

FILTERS = ("search", "kind", "model_name", "schedule_id", "status", "risk", "since", "until")

router = APIRouter(prefix="/audits")


class Days(Schema):
    """The first and the last day of a filter."""

    since: date | None = None
    until: date | None = None


@router.get("", dependencies=signed_in(Scope.READ))
def list_audits(request: Request, backend: TheBackend) -> Response:
    """The audits and repairs that match the filters, newest first."""
    page, error, filters = None, None, filled(request.query_params, FILTERS)
    with backend.database.read() as session:
        try:
            page = jobs.page(session, _query(request))
        except InputError as fault:
            error = fault
        titles = jobs.titles(session)
        schedule = if_stored(schedules.read, session, filters.get("schedule_id"))
    context = {"page": page, "form": filters, "titles": titles, "schedule": schedule}
    return render(request, "audits.html", error=error, **context)


def _query(request: Request) -> JobQuery:
    values = filled(request.query_params, [*FILTERS, "cursor"])
    title = values.get("search", "").strip()
    values["search"] = title.removesuffix(REPAIRED) or None
    if title.endswith(REPAIRED):
        values["kind"] = "repair"
    days = validated(Days, filled(values, Days.model_fields))
    # People mean both days to count.
    values["since"] = days.since and datetime.combine(days.since, time.min)
    values["until"] = days.until and datetime.combine(days.until, time.max)
    return validated(JobQuery, values | {"limit": PAGE_SIZE})


@router.get("/{job_id}", dependencies=signed_in(Scope.READ))
def show_audit(request: Request, job_id: Id, backend: TheBackend) -> Response:
    """A job's progress, its result, or why it failed."""
    return job_page(request, backend, job_id, Fields())


def job_page(
    request: Request, backend: Backend, job_id: str, form: Fields, error: Exception | None = None
) -> Response:
    """That page, with what was typed in one of its forms and why that was refused."""
    with backend.database.read() as session:
        job = jobs.read(session, job_id)
        schedule = if_stored(schedules.read, session, job.schedule_id)
        previous_id = job.comparison.previous_job_id if job.comparison else None
        previous = if_stored(jobs.read, session, previous_id)
        model_id = job.result.repair.model_id if job.result and job.result.repair else None
        repaired = if_stored(lambda at, id: artifacts.get(at, "model", id), session, model_id)
        related, files_stored = repairs.related(session, job), jobs.has_its_files(session, job)
    # The repair's form starts as the job was, and keeps what was typed in it since.
    if "below" not in form:
        form = Fields([*repair_form(job).multi_items(), *form.multi_items()])
    context: dict[str, Any] = {"schedule": schedule, "previous": previous, "repaired": repaired}
    context |= {"related": related, "files_stored": files_stored}
    context |= {"job": job, "progress": _progress(backend, job), "form": form}
    return render(request, "audit.html", error=error, **context)


@router.get("/{job_id}/progress", dependencies=signed_in(Scope.READ))
def follow_audit(job_id: Id, backend: TheBackend) -> dict[str, object]:
    """What the page's script asks for, so that it need not reload."""
    with backend.database.read() as session:
        job = jobs.read(session, job_id)
    return _progress(backend, job)


def _progress(backend: Backend, job: JobRead) -> dict[str, object]:
    stage = words.stage_in_words(job.stage)
    if job.status == "queued" and not live_slots(backend):
        stage = "Waiting, but no worker is running"
    percent = int(100 * job.progress)
    left = "" if job.seconds_left is None else time_left(job.seconds_left)
    return {"finished": job.finished, "percent": percent, "stage": stage, "left": left}


@router.get("/{job_id}/report", dependencies=signed_in(Scope.READ))
def open_report(job_id: Id, backend: TheBackend, caller: TheCaller, rows: bool = False) -> Response:
    """The report, as the API gives it."""
    return report_response(backend, caller, job_id, rows=rows)


@router.get("/{job_id}/scores.{format}", dependencies=signed_in(Scope.SCORES))
def download_scores(
    job_id: Id, format: Format, query: Annotated[AttackQuery, Query()], backend: TheBackend
) -> Response:
    """One attack's scores, as the API gives them."""
    return export(backend, job_id, query.attack, format)


@router.get("/{job_id}/exposed.{format}", dependencies=signed_in(Scope.SCORES))
def download_exposed(job_id: Id, format: Format, backend: TheBackend) -> Response:
    """The exposed rows, as the API gives them."""
    return export_exposed(backend, job_id, format)


@router.post("/{job_id}/cancel", dependencies=signed_in(Scope.SUBMIT))
def cancel_audit(request: Request, job_id: Id, backend: TheBackend) -> Response:
    """Stop a job, or show how it ended if it already has."""
    try:
        with backend.database.write() as session:
            lifecycle.cancel(session, job_id)
    except ConflictError:
        return done(request, f"/audits/{job_id}", "already_finished")
    return done(request, f"/audits/{job_id}", "cancelled")


@router.post("/{job_id}/delete", dependencies=signed_in(Scope.ADMIN))
def delete_audit(request: Request, job_id: Id, backend: TheBackend) -> Response:
    """Erase a job, its result and its scores."""
    removal.delete_job(backend.database, backend.blobs, job_id)
    return done(request, "/audits", "audit_deleted")
