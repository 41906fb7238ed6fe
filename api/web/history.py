"""Risk over time."""

from typing import Literal

from fastapi import APIRouter, Request, Response

from rowleak.api.auth import TheBackend
from rowleak.api.web.access import signed_in
from rowleak.api.web.forms import filled, validated
from rowleak.api.web.rendering import if_stored, redirect, render
from rowleak.backend import Backend
from rowleak.errors import NotFoundError
from rowleak.schemas.base import Page
from rowleak.schemas.history import RiskPoint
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
    """The audits of one model's versions, or of one schedule."""
    subject = filled(request.query_params, SUBJECTS)
    if not subject:
        return redirect("/models")
    page, name = _points(request, backend), subject.get("model_name")
    if name is None:
        with backend.database.read() as session:
            schedule = if_stored(schedules.read, session, subject["schedule_id"])
        if schedule is None and not page.items:
            raise NotFoundError("There is no such schedule.")
        name = schedule.name if schedule else "A deleted schedule"
    return render(request, "risk.html", name=name, subject=subject, page=page)


@router.get("/risk/{chart}.svg", dependencies=signed_in(Scope.READ))
def risk_chart(
    request: Request, chart: Literal["risk", "auc", "tpr_at_1pct_fpr"], backend: TheBackend
) -> Response:
    """One of that page's pictures."""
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
