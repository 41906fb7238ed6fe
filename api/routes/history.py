"""Looking back over audits."""

from typing import Annotated

from fastapi import APIRouter, Query

from rowleak.api.auth import TheBackend, needs
from rowleak.schemas.base import Page
from rowleak.schemas.history import RecordPage, RecordQuery, RiskPoint
from rowleak.schemas.jobs import JobQuery
from rowleak.schemas.keys import Scope
from rowleak.store import history

router = APIRouter(prefix="/v1/history", tags=["history"])


@router.get("/risk", dependencies=needs(Scope.READ))
def risk_over_time(query: Annotated[JobQuery, Query()], backend: TheBackend) -> Page[RiskPoint]:
    """One point for each succeeded audit, newest first. `model_name` spans a model's versions."""
    with backend.database.read() as session:
        return history.risk_over_time(session, query)


@router.get("/record", dependencies=needs(Scope.SCORES))
def record_audits(query: Annotated[RecordQuery, Query()], backend: TheBackend) -> RecordPage:
    """One record's scores in every audit that had an `id_column`, newest first."""
    with backend.database.read() as session:
        return history.record_audits(session, query)
