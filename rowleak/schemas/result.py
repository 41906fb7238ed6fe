"""The summary of a finished audit. It holds nothing about any single row."""

from typing import Any, Literal

from pydantic import BaseModel, Field

Risk = Literal["none_found", "inconclusive", "low", "medium", "high"]
Access = Literal["query", "file"]


class RankingFigures(BaseModel):
    """Rates are fractions. One that cannot be measured is null, and `unresolved` says why."""

    auc: float | None = None
    tpr_at_1pct_fpr: float | None = None
    intervals: dict[str, tuple[float, float]] = Field(default={}, description="95% intervals.")
    unresolved: dict[str, str] = {}


class Named(BaseModel):
    members: int
    non_members: int


class Figures(RankingFigures):
    """Accuracy, precision and advantage call the top k rows members, k being their number."""

    accuracy: float | None = Field(default=None, description="Averaged over all orders of ties.")
    chance_accuracy: float | None = None
    precision: float | None = None
    advantage: float | None = None
    tpr_at_0_1pct_fpr: float | None = None
    named_at_1pct_fpr: Named | None = Field(
        default=None, description="The rows that the attack names, rightly and wrongly."
    )


class AttackResult(Figures):
    access: Access
    row_order_accuracy: float | None = Field(
        default=None,
        description="What a stable sort gives. It reads the row order, and is in no verdict.",
    )
    parameters: dict[str, Any] = {}
    notes: list[str] = []


class GroupName(BaseModel):
    column: str
    name: str


class Verdict(BaseModel):
    risk: Risk
    attack: str | None = Field(description="Null when no attack with this access ran.")
    confounded: bool = Field(description="The blind baseline could explain the finding.")
    summary: str
    lower_bounds: dict[str, float] = Field(
        default={}, description="Those above chance, corrected for every figure looked at."
    )
    group: GroupName | None = Field(
        default=None, description="The class or group that the risk rests on, if not the table."
    )


class OverallVerdict(Verdict):
    attack: str
    by_access: dict[Access, Verdict] = {}


class BlindBaseline(RankingFigures):
    """The best of a few cross-validated guesses at membership, made without the model."""

    method: str
    rows: int = Field(description="A large table is sampled.")
    sides_differ: bool
    columns: list[str] = Field(description="The features in which the sides differ most clearly.")


class Duplicates(BaseModel):
    rows: int = Field(description="Rows whose features and label equal another row's.")
    members_on_both_sides: int | None = Field(
        default=None, description="Members that are identical to a non-member."
    )
    non_members_on_both_sides: int | None = None


class GroupResult(BaseModel):
    name: str
    rows: int
    members: int
    risk: Risk
    attack: str
    attacks: dict[str, RankingFigures]


class Breakdown(BaseModel):
    groups: list[GroupResult]
    not_shown: int = Field(description="Less exposed groups. They still count in the verdict.")


class Result(BaseModel):
    rows: int
    members: int
    attacks: dict[str, AttackResult]
    skipped: dict[str, str] = Field(description="Why each other attack did not run.")
    strongest_attack: str = Field(description="The attack whose scores are served by default.")
    verdict: OverallVerdict | None = Field(description="Null when membership is unknown.")
    blind_baseline: BlindBaseline | None = None
    duplicates: Duplicates | None = Field(
        default=None, description="Null when the table lacks the model's features."
    )
    by_class: Breakdown | None = None
    by_group: dict[str, Breakdown] = {}
    notes: list[str] = []
    seed: int
    parameters: dict[str, Any] = {}
    model: dict[str, Any] = Field(default={}, description="Its format, type and task.")
    table: dict[str, Any] = Field(default={}, description="How the table was read.")
    hashes: dict[str, str] = Field(default={}, description="SHA-256 of each input file.")
    versions: dict[str, str] = Field(default={}, description="The libraries that ran the audit.")
