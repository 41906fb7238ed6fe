"""The summary of a finished audit. It holds nothing about any single row."""

from typing import Any, Literal

from pydantic import BaseModel, Field

Risk = Literal["none_found", "inconclusive", "low", "medium", "high"]
Access = Literal["query", "file"]


class Figures(BaseModel):
    """Rates are fractions. One that cannot be measured is null, and `unresolved` says why."""

    accuracy: float | None = None
    chance_accuracy: float | None = None
    precision: float | None = None
    advantage: float | None = None
    auc: float | None = None
    tpr_at_1pct_fpr: float | None = None
    tpr_at_0_1pct_fpr: float | None = None
    intervals: dict[str, tuple[float, float]] = Field(default={}, description="95% intervals.")
    unresolved: dict[str, str] = {}


class AttackResult(Figures):
    access: Access
    row_order_accuracy: float | None = None
    parameters: dict[str, Any] = {}
    notes: list[str] = []


class Verdict(BaseModel):
    risk: Risk
    attack: str
    confounded: bool
    summary: str


class OverallVerdict(Verdict):
    by_access: dict[Access, Verdict] = {}


class Result(BaseModel):
    rows: int
    members: int
    attacks: dict[str, AttackResult]
    skipped: dict[str, str] = Field(description="Why each other attack did not run.")
    strongest_attack: str = Field(description="The attack whose scores are served by default.")
    verdict: OverallVerdict | None = Field(description="Null when membership is unknown.")
    notes: list[str] = []
    seed: int
    parameters: dict[str, Any] = {}
    model: dict[str, Any] = Field(default={}, description="Its format, type and task.")
    table: dict[str, Any] = Field(default={}, description="How the table was read.")
    hashes: dict[str, str] = Field(default={}, description="SHA-256 of each input file.")
    versions: dict[str, str] = Field(default={}, description="The libraries that ran the audit.")
