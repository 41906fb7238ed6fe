"""Job requests, jobs and their scores."""

import re
from collections.abc import Mapping
from datetime import datetime
from typing import ClassVar, Literal, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from rowleak.core.options import AuditOptions, Column, Name, RepairOptions, Request
from rowleak.core.registry import Access, AttackName
from rowleak.core.result import Result
from rowleak.core.thresholds import Risk
from rowleak.errors import AuditFailedError, InputError
from rowleak.schemas.artifacts import ArtifactVersion, Kind
from rowleak.schemas.base import Failure, Id, PageQuery, Reply
from rowleak.schemas.decisions import DecisionRead

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]
ACTIVE: tuple[Status, ...] = ("queued", "running")

# The part that a file plays in a job. A request names it by `<role>_id` or `<role>_name`.
Role = Literal["dataset", "members_dataset", "non_members_dataset", "model", "preprocessor"]
KIND_OF_ROLE: dict[Role, Kind] = {
    "dataset": "dataset",
    "members_dataset": "dataset",
    "non_members_dataset": "dataset",
    "model": "model",
    "preprocessor": "model",
}
JobKind = Literal["audit", "repair"]
# The name of a job's list of exposed rows. Its other per-row tables are named after their attacks.
EXPOSED = "exposed"
# In the `parameters` of a deployed model's result: a hash of all that it answered.
ANSWERS = "answers_sha256"


def subject_of(inputs: Mapping[Role, ArtifactVersion]) -> ArtifactVersion:
    """What a job is about: its model, or the table where that holds the predictions."""
    return inputs.get("model") or next(iter(inputs.values()))


class JobRequest(AuditOptions):
    """An audit. Each file is named by its id, or by its name for the latest version."""

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {
                    "dataset_name": "customers",
                    "model_name": "churn",
                    "label_column": "Churn",
                    "member_column": "member",
                }
            ]
        }
    )

    kind: ClassVar[JobKind] = "audit"

    dataset_id: Id | None = None
    """One table that holds both sides."""
    dataset_name: Name | None = None
    members_dataset_id: Id | None = None
    """The training rows. Given alone, a twin of the model is trained and audited."""
    members_dataset_name: Name | None = None
    non_members_dataset_id: Id | None = None
    """Rows that the model never saw."""
    non_members_dataset_name: Name | None = None
    model_id: Id | None = None
    """A file, or a deployed model."""
    model_name: Name | None = None
    preprocessor_id: Id | None = None
    """A transformer, or a dict of encoders by column, uploaded as a model and applied first."""
    preprocessor_name: Name | None = None

    def files(self) -> dict[Role, tuple[str | None, str | None]]:
        """The id and the name given for each role that the request fills."""
        given = {
            role: (getattr(self, f"{role}_id"), getattr(self, f"{role}_name"))
            for role in KIND_OF_ROLE
        }
        return {role: pair for role, pair in given.items() if any(pair)}

    def reads_plainly(self, role: Role) -> bool:
        """Whether this table is read as it is for a list of its columns, which takes no options."""
        sheet = self.non_members_object if role == "non_members_dataset" else self.members_object
        return not (sheet or self.dataset_object or self.encoding)

    @model_validator(mode="after")
    def _names_each_file_once(self) -> Self:
        files = self.files()
        for role, pair in files.items():
            if all(pair):
                raise InputError(f"Give {role}_id or {role}_name, not both.")
        tables = {role for role in files if KIND_OF_ROLE[role] == "dataset"}
        alone, both = {"members_dataset"}, {"members_dataset", "non_members_dataset"}
        if tables not in ({"dataset"}, alone, both):
            raise InputError(
                "Give dataset_id, or both members_dataset_id and non_members_dataset_id, or "
                "members_dataset_id alone."
            )
        if "preprocessor" in files and "model" not in files:
            raise InputError("A preprocessor needs a model to feed. Give model_id too.")
        self.check_against(
            has_model="model" in files, two_tables=tables == both, members_alone=tables == alone
        )
        return self


class RepairRequest(JobRequest, RepairOptions):
    """A repair: an audit's inputs, and how much the replacement may give away."""

    kind: ClassVar[JobKind] = "repair"

    @model_validator(mode="after")
    def _below_high_by_default(self) -> Self:
        if self.mu is None and self.below is None:
            self.below = "high"
        return self


class Growth(Reply):
    """A figure of one attack that rose between two runs."""

    attack: str
    metric: str
    before: float
    after: float


class Comparison(Reply):
    """A scheduled run against the last one that succeeded, if that was of the same model."""

    previous_job_id: str
    previous_risk: Risk | None
    grew: list[Growth]
    """The figures that rose by more than sampling noise."""


class JobRead(Reply):
    """An audit or a repair, however far it has come."""

    id: str
    kind: JobKind
    status: Status
    progress: float
    """From 0 to 1."""
    stage: str | None
    """What it is doing, in words."""
    seconds_left: float | None = None
    """An estimate from its pace so far, once it has run for long enough to have one."""
    result: Result | None
    """Once it has succeeded. That of a repair is the audit of the repaired model."""
    error: Failure | None
    """Once it has failed."""
    risk: Risk | None
    """The result's overall risk."""
    request: JobRequest | RepairRequest
    """As it was submitted."""
    inputs: dict[Role, ArtifactVersion]
    """The versions that the job used."""
    schedule_id: str | None
    """The schedule that made it, which may since have been deleted."""
    submitted_by: str | None = None
    """The name of the key, or of the schedule. Null for a job from before this was kept."""
    decisions: list[DecisionRead] = Field(default_factory=list)
    """Oldest first."""
    comparison: Comparison | None
    """For a schedule's run."""
    attempt: int
    """How often a worker has started it."""
    scores_available: bool
    """False until it succeeds, and once its per-row scores are erased."""
    created_at: datetime
    started_at: datetime | None
    """Of the latest attempt."""
    finished_at: datetime | None

    @property
    def finished(self) -> bool:
        """Whether it has succeeded, failed or been cancelled."""
        return self.status not in ACTIVE

    def require_result(self) -> Result:
        """The result, or an AuditFailedError that says why there is none."""
        if self.error is not None:
            raise AuditFailedError(self.error.message, code=self.error.code)
        if self.result is None:
            raise AuditFailedError(f"The job is {self.status}.", code=self.status)
        return self.result

    @property
    def title(self) -> str:
        """The model's name, or the table's where that holds the predictions."""
        subject = subject_of(self.inputs)
        return f"{subject.name} v{subject.version}"


class JobQuery(PageQuery):
    """Filters on jobs, which all have to match."""

    kind: JobKind | None = None
    title: Column | None = None
    """The name of the model, or of a table of predictions, alone or as in `churn v3`."""
    search: Column | None = None
    """Any part of that name, in any case."""
    model_id: Id | None = None
    model_name: Name | None = None
    schedule_id: Id | None = None
    status: Status | None = None
    risk: Risk | None = None
    since: datetime | None = Field(default=None, description="Created at or after. UTC by default.")
    until: datetime | None = Field(default=None, description="Created before. UTC by default.")

    @field_validator("since", "until", mode="before")
    @classmethod
    def _not_a_number(cls, value: object) -> object:
        """Pydantic would take 2028 or 20270131 for seconds since 1970."""
        if isinstance(value, str) and re.fullmatch(r"[-+]?[\d.]+", value.strip()):
            raise ValueError("give a date or a time, such as 2027-01-31 or 2027-01-31T09:30:00Z")
        return value


class Score(Reply):
    """What one attack made of one row."""

    row: int
    """Counts data rows from 0; members first, given two tables."""
    row_id: str | None
    """Its value in `id_column`."""
    rank: int
    """1 is the likeliest member."""
    score: float
    """Higher means more likely a member."""
    error: float
    """The model's error on this row."""
    predicted_member: bool
    """True for as many top rows as there are members."""
    member: bool | None
    """The truth, where it is known."""


class Exposure(Reply):
    """One thing that a model gives away of one row. It never holds the value."""

    row: int
    """Counts data rows from 0; members first, given two tables."""
    row_id: str | None
    """Its value in `id_column`."""
    assessment: str
    """The assessment that found it."""
    about: str
    """What is given away. For `secrets`, the column's name."""
    access: Access
    """What the attack needed."""


class AttackQuery(Request):
    """Which attack's scores to give."""

    attack: AttackName | None = Field(default=None, description="By default, the strongest.")


class ScoreQuery(AttackQuery, PageQuery):
    """A page of one attack's scores."""


class ReportQuery(Request):
    """What to put in a report."""

    rows: bool = False
    """Adds the most exposed rows, with their ids. It needs the scope `scores`."""
