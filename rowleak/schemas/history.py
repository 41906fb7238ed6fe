"""Looking back over audits."""

from datetime import datetime

from pydantic import Field

from rowleak.core.options import Column
from rowleak.core.result import VersionsTogether
from rowleak.core.thresholds import Risk
from rowleak.schemas.artifacts import ArtifactVersion
from rowleak.schemas.base import Page, Reply
from rowleak.schemas.decisions import DecisionRead
from rowleak.schemas.jobs import Exposure, JobQuery, Role, Score


class AuditPoint(Reply):
    """A succeeded audit, as a point in a history."""

    job_id: str
    created_at: datetime
    inputs: dict[Role, ArtifactVersion]
    """The versions that it used."""
    risk: Risk | None
    """Its overall risk."""
    decisions: list[DecisionRead] = Field(default_factory=list)
    """Oldest first."""


class RiskPoint(AuditPoint):
    """An audit with its main figures."""

    attack: str | None
    """The strongest attack, whose figures follow. Null if the file was only searched."""
    auc: float | None
    tpr_at_1pct_fpr: float | None
    intervals: dict[str, tuple[float, float]]
    """A 95% interval for each."""
    risk_alone: Risk | None = None
    """Its risk without the earlier releases. Null if none was counted."""
    versions_together: VersionsTogether | None = None
    """What it gives away together with them."""


class Removal(Reply):
    """A later audit, whose model the record no longer trained."""

    job_id: str
    inputs: dict[Role, ArtifactVersion]
    """The versions that it used."""
    forgotten: bool | None
    """False if that model alone still shows the removed people as members. It is measured on all of
    them together. Null if the audit cannot tell."""


class RecordAudit(AuditPoint):
    """An audit that scored the record."""

    rows: int
    """How many rows it ranked."""
    scores: dict[str, list[Score]]
    """By attack, the rows that have this id."""
    named_by: list[str]
    """The attacks that call the record a member while wrongly naming at most 1% of the others."""
    not_measured: list[str]
    """The attacks of which that cannot be said either way, as there were too few non-members or
    membership was unknown. An empty `named_by` says nothing of these."""
    exposed: list[Exposure] = Field(default_factory=list)
    """What else the model gives away of the rows that have this id."""
    removals: list[Removal] = Field(default_factory=list)
    """The audits of the next version, if the record trained this one and was then removed."""


class UnsearchedAudit(AuditPoint):
    """An audit that cannot say whether it had the record."""

    reason: str


class RecordPage(Page[RecordAudit]):
    """The audits that scored a record, and how far the search reached."""

    searched: list[ArtifactVersion]
    """The newest 200 tables whose ids were searched."""
    not_searched: list[ArtifactVersion]
    """The newest 200 others: no audit of theirs that passes the filters has scores with ids."""
    audits_not_searched: list[UnsearchedAudit] = Field(default_factory=list)
    """The newest 200 audits that pass the filters and have no such scores."""
    audits_not_searched_count: int = 0
    """How many of those there are in all."""


class RecordQuery(JobQuery):
    """A record to look for, in the audits that pass the filters."""

    row_id: Column
    """A value of the audits' `id_column`. Spaces around it, and a number's `.0`, do not matter."""
