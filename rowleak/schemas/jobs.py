"""Job requests, jobs and their scores."""

import re
from datetime import datetime
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from rowleak.core.options import AuditOptions, Name, Request
from rowleak.core.registry import AttackName
from rowleak.core.result import Result
from rowleak.core.thresholds import Risk
from rowleak.errors import AuditFailedError, InputError
from rowleak.schemas.artifacts import ArtifactVersion, Kind
from rowleak.schemas.base import Failure, Id, PageQuery

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]
ACTIVE: tuple[Status, ...] = ("queued", "running")

# The part that a file plays in a job. A request names it by `<role>_id` or `<role>_name`.
Role = Literal["dataset", "members_dataset", "non_members_dataset", "model"]
KIND_OF_ROLE: dict[Role, Kind] = {
    "dataset": "dataset",
    "members_dataset": "dataset",
    "non_members_dataset": "dataset",
    "model": "model",
}


class JobRequest(AuditOptions):
    """Each file is named by its id, or by its name for the latest version."""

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

    dataset_id: Id | None = None
    dataset_name: Name | None = None
    members_dataset_id: Id | None = None
    members_dataset_name: Name | None = None
    non_members_dataset_id: Id | None = None
    non_members_dataset_name: Name | None = None
    model_id: Id | None = None
    model_name: Name | None = None

    def files(self) -> dict[Role, tuple[str | None, str | None]]:
        """The id and the name given for each role that the request fills."""
        given = {
            role: (getattr(self, f"{role}_id"), getattr(self, f"{role}_name"))
            for role in KIND_OF_ROLE
        }
        return {role: pair for role, pair in given.items() if any(pair)}

    @model_validator(mode="after")
    def _names_each_file_once(self) -> Self:
        files = self.files()
        for role, pair in files.items():
            if all(pair):
                raise InputError(f"Give {role}_id or {role}_name, not both.")
        tables = set(files) - {"model"}
        if tables not in ({"dataset"}, {"members_dataset", "non_members_dataset"}):
            raise InputError(
                "Give dataset_id, or both members_dataset_id and non_members_dataset_id."
            )
        self.check_against(has_model="model" in files, two_tables=len(tables) == 2)
        return self


class Growth(BaseModel):
    attack: str
    metric: str
    before: float
    after: float


class Comparison(BaseModel):
    """A scheduled run against the last one that succeeded."""

    previous_job_id: str
    previous_risk: Risk | None
    grew: list[Growth] = Field(description="The figures that rose by more than sampling noise.")


class JobRead(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    id: str
    status: Status
    progress: float = Field(description="From 0 to 1.")
    stage: str | None
    result: Result | None
    error: Failure | None
    risk: Risk | None
    request: JobRequest
    inputs: dict[Role, ArtifactVersion] = Field(description="The versions that the job used.")
    schedule_id: str | None
    comparison: Comparison | None
    attempt: int
    scores_available: bool
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None

    @property
    def finished(self) -> bool:
        return self.status not in ACTIVE

    def require_result(self) -> Result:
        if self.error is not None:
            raise AuditFailedError(self.error.message, code=self.error.code)
        if self.result is None:
            raise AuditFailedError(f"The job is {self.status}.", code=self.status)
        return self.result

    @property
    def title(self) -> str:
        """The model's name, or the table's where that holds the predictions."""
        subject = self.inputs.get("model") or next(iter(self.inputs.values()))
        return f"{subject.name} v{subject.version}"


class JobQuery(PageQuery):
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


class Score(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    row: int = Field(description="Counts data rows from 0; members first, given two tables.")
    row_id: str | None
    rank: int = Field(description="1 is the likeliest member.")
    score: float = Field(description="Higher means more likely a member.")
    error: float = Field(description="The model's error on this row.")
    predicted_member: bool
    member: bool | None


class AttackQuery(Request):
    attack: AttackName | None = Field(default=None, description="By default, the strongest.")


class ScoreQuery(AttackQuery, PageQuery):
    pass
