"""Looking back: risk over time, and one record in every audit."""

from typing import Literal

from fastapi import APIRouter, Request, Response

from rowleak.api.auth import TheBackend
from rowleak.api.web.access import Posted, signed_in
from rowleak.api.web.forms import Fields, filled, validated
from rowleak.api.web.rendering import PAGE_SIZE, redirect, render
from rowleak.backend import Backend
from rowleak.errors import InputError, NotFoundError
from rowleak.schemas.base import Page
from rowleak.schemas.history import RecordQuery, RiskPoint
from rowleak.schemas.jobs import JobQuery
from rowleak.schemas.keys import Scope
from rowleak.store import history, schedules

SUBJECTS = ("model_name", "schedule_id")
MOST_POINTS = 100
# matplotlib styles each element in place. As pictures, the charts leave the pages' policy strict.
CHART_POLICY = "default-src 'none'; style-src 'unsafe-inline'; sandbox"

router = APIRouter()


@router.get("/risk", dependencies=signed_in(Scope.READ))
def risk_over_time(request: Request, backend: TheBackend) -> Response:
    subject = filled(request.query_params, SUBJECTS)
    if not subject:
        return redirect("/models")
    page, name = _points(request, backend), subject.get("model_name")
    if name is None:
        with backend.database.read() as session:
            name = schedules.read(session, subject["schedule_id"]).name
    return render(request, "risk.html", name=name, subject=subject, page=page)


@router.get("/risk/{chart}.svg", dependencies=signed_in(Scope.READ))
def risk_chart(
    request: Request, chart: Literal["risk", "auc", "tpr_at_1pct_fpr"], backend: TheBackend
) -> Response:
    # matplotlib takes a second to import, which only a chart should have to wait for.
    from rowleak.api.web.charts import draw

    points = [point for point in _points(request, backend).items if point.risk]
    if not points:
        raise NotFoundError("No audit has a verdict to draw.")
    headers = {"Content-Security-Policy": CHART_POLICY}
    return Response(draw(chart, points), headers=headers, media_type="image/svg+xml")


def _points(request: Request, backend: Backend) -> Page[RiskPoint]:
    values = filled(request.query_params, [*SUBJECTS, "cursor"])
    with backend.database.read() as session:
        return history.risk_over_time(session, validated(JobQuery, values | {"limit": MOST_POINTS}))


@router.get("/records", dependencies=signed_in(Scope.SCORES))
def record_form(request: Request) -> Response:
    return render(request, "record.html", form=Fields(), page=None)


@router.post("/records", dependencies=signed_in(Scope.SCORES))
def look_up_record(request: Request, form: Posted, backend: TheBackend) -> Response:
    """A POST, so that a person's id stays out of the browser's history and of proxies' logs."""
    try:
        query = validated(RecordQuery, filled(form, ["row_id", "cursor"]) | {"limit": PAGE_SIZE})
        with backend.database.read() as session:
            page = history.record_audits(session, query)
    except InputError as error:
        return render(request, "record.html", error=error, form=form, page=None)
    return render(request, "record.html", form=form, page=page)
