"""Looking back over audits."""

from datetime import datetime

from pydantic import BaseModel, Field

from rowleak.core.options import Column
from rowleak.core.thresholds import Risk
from rowleak.schemas.artifacts import ArtifactVersion
from rowleak.schemas.jobs import JobQuery, Role, Score


class AuditPoint(BaseModel):
    """A succeeded job, as a point in a history."""

    job_id: str
    created_at: datetime
    inputs: dict[Role, ArtifactVersion]
    risk: Risk | None


class RiskPoint(AuditPoint):
    attack: str = Field(description="The strongest attack, whose figures follow.")
    auc: float | None
    tpr_at_1pct_fpr: float | None
    intervals: dict[str, tuple[float, float]]


class RecordAudit(AuditPoint):
    rows: int
    scores: dict[str, list[Score]] = Field(description="By attack, the rows that have this id.")


class RecordQuery(JobQuery):
    row_id: Column = Field(description="A value of the audits' `id_column`.")
