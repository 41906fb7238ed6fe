"""A stored job's report, as its caller may see it."""

from fastapi.responses import HTMLResponse

from rowleak.api.auth import Caller
from rowleak.api.report import render_report
from rowleak.backend import Backend
from rowleak.schemas.base import PageQuery
from rowleak.schemas.jobs import JobRead
from rowleak.schemas.keys import Scope
from rowleak.store import jobs, scores
from rowleak.wording import ROLES

EXPOSED_ROWS = 10
POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'"


def report_response(backend: Backend, caller: Caller, job_id: str) -> HTMLResponse:
    with backend.database.read() as session:
        stored, outcome = jobs.succeeded(session, job_id)
        job, charts, exposed = JobRead.model_validate(stored), outcome.charts, None
        if Scope.SCORES in caller.scopes and job.scores_available:
            strongest = scores.find_set(session, job_id, attack=None)
            top = scores.page(session, strongest, PageQuery(limit=EXPOSED_ROWS))
            exposed = [score.model_dump() for score in top.items]
    assert job.result is not None
    facts = {
        **{ROLES[role]: f"{file.name} v{file.version}" for role, file in job.inputs.items()},
        "Audited": f"{job.finished_at:%Y-%m-%d %H:%M} UTC",
        "Job": job.id,
    }
    page = render_report(
        result=job.result, charts=charts, title=job.title, facts=facts, exposed=exposed
    )
    return HTMLResponse(page, headers={"Content-Security-Policy": POLICY})
