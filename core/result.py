"""The summary of a finished audit, as it is stored and sent. It holds nothing about any one row."""

import json
import math
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, computed_field

from rowleak.core.registry import ASSESSMENTS, Access, AssessmentName
from rowleak.core.thresholds import SEVERITY, Risk, Threshold

CheckName = Literal["sides", "trained_on_members", "control", "attacks", "whole_file"]
DisclosureKind = Literal["rows", "identifiers", "values", "small_cells", "summaries"]
NO_SCORES = "No attack ran, so no row has a score: the model's file was only searched."
# What a low or clear verdict rests on. `pass_rests_on` chooses.
ON_TESTS = "This pass rests on tests, not on a proof: a better attack may find more."
ON_TWIN = (
    "This pass rests on tests of a twin, not on a proof: the model itself, or a better attack, may "
    "give away more."
)
ON_PROOF = (
    "This pass rests on a proof that no attack on this model alone can exceed its ceiling, which "
    "is below high risk. That the risk is lower still rests on tests."
)


def pass_rests_on(*, proven: bool, basis: str) -> str:
    """The sentence that goes with a pass. `proven` is whether a guarantee rules out high."""
    return ON_PROOF if proven else ON_TWIN if basis == "twin" else ON_TESTS


def strict_json(record: Mapping[str, Any]) -> dict[str, Any]:
    """The record as plain JSON values, with null for NaN and infinity."""
    text = json.dumps(
        dict(record), default=lambda v: v.tolist() if hasattr(v, "tolist") else str(v)
    )
    plain: dict[str, Any] = json.loads(text, parse_constant=lambda name: None)
    return plain


class Record(BaseModel):
    """A part of a result."""

    model_config = ConfigDict(use_attribute_docstrings=True)


class RankingFigures(Record):
    """How well a ranking tells members from the rest. Rates are fractions."""

    auc: float | None = None
    """How often a member outscores a non-member."""
    tpr_at_1pct_fpr: float | None = None
    """The share of members named while naming at most 1% of the others."""
    intervals: dict[str, tuple[float, float]] = {}
    """A 95% interval for each rate."""
    unresolved: dict[str, str] = {}
    """Why a rate is null."""


class Named(Record):
    """The rows that an attack names, or the people if there is a `person_column`."""

    members: int
    """Named rightly."""
    non_members: int
    """Named wrongly."""


class AttackResult(RankingFigures):
    """What one attack showed. Accuracy, precision and advantage call the top k rows members."""

    access: Access
    """What the attacker needs: the model's answers, or its file."""
    accuracy: float | None = None
    """The share of rows called correctly, averaged over all orders of ties."""
    chance_accuracy: float | None = None
    """The accuracy of a guess."""
    precision: float | None = None
    """The share of the top k that are members."""
    advantage: float | None = None
    """TPR less FPR for the top k."""
    tpr_at_0_1pct_fpr: float | None = None
    """The share of members named while naming at most 0.1% of the others."""
    named_at_1pct_fpr: Named | None = None
    """The counts behind `tpr_at_1pct_fpr`."""
    row_order_accuracy: float | None = None
    """What a stable sort gives. It reads the row order, and is in no verdict."""
    parameters: dict[str, Any] = {}
    """How the attack ran."""
    notes: list[str] = []
    """The same in words."""


class GroupName(Record):
    """One class, or one value of a group column."""

    column: str
    """The label column or the group column."""
    name: str
    """Its value."""


class Verdict(Record):
    """The risk of one decision: serving the model, or publishing its file."""

    risk: Risk
    """Below `medium` only if the checks passed."""
    assessment: AssessmentName = "membership"
    """The assessment that decided it. That is `membership` unless another sets a higher risk."""
    attack: str | None = None
    """The attack that the rates' risk rests on. Null when none with this access ran."""
    confounded: bool = False
    """The blind baseline could explain the finding."""
    summary: str
    """Any disclosure and any failed check, then what was found and what was tried."""
    lower_bounds: dict[str, float] = {}
    """Those above chance, corrected for every figure looked at."""
    group: GroupName | None = None
    """The class or group that the risk rests on, if not the table."""
    rules_out_high: bool = False
    """The checks passed, and the sample leaves no room for `high`. A `medium` may lack this."""
    finding: str = ""
    """The summary's sentences on how many people are given away. Empty in an older result."""
    bound: str = ""
    """The bound or the count that decided the risk, in words. Empty if none did."""
    gaps: list[str] = []
    """The summary's sentences on groups that are too small to clear, and on work that was cut."""

    def reaches(self, threshold: Threshold) -> bool | None:
        """Whether the risk is at the threshold or above. None if the audit cannot tell."""
        if self.risk not in SEVERITY:
            return None
        if SEVERITY[self.risk] >= SEVERITY[threshold]:
            return True
        # A medium finding stands where a worse one could have been missed.
        return None if self.risk == "medium" and not self.rules_out_high else False


class OverallVerdict(Verdict):
    """The worse of the two decisions. With no file, that on serving."""

    by_access: dict[Access, Verdict] = {}
    """`query` is about serving the model, and `file` about publishing it."""
    by_assessment: dict[AssessmentName, dict[Access, Verdict]] = {}
    """The own verdicts of each assessment that gave any. Empty in an older result."""
    risk_alone: Risk | None = None
    """The risk without the earlier releases. Null if none was counted."""


class Check(Record):
    """Evidence that the audit could have found a leak. One that was not made is not listed."""

    name: CheckName
    """`whole_file` is about publishing only, and is left out where there is no file."""
    passed: bool
    """A verdict below `medium` needs every check that concerns it."""
    detail: str
    """What was seen, and for a failure its likely cause and the next step."""


class Disclosure(Record):
    """People's data that the file, or an answer, shows outright. It gives counts, never values."""

    kind: DisclosureKind
    """`values` are people's own numbers, and `summaries` a column's extremes and quartiles."""
    part: str
    """Where it is in the file, or `answers`."""
    access: Access
    """`query` counts against serving and publishing, and `file` against publishing alone."""
    people: int
    """How many of the table's people it is about."""
    risk: Threshold | None
    """The least risk that it sets, whatever the checks say. Null if it is only listed."""
    detail: str
    """What is shown, and the attribute to remove or the setting to change."""


class Accuracies(Record):
    """How often a guess at a secret is right. Each is null where there is nobody to count."""

    members: float | None = None
    """The attack, on the members."""
    non_members: float | None = None
    """The same attack on the others. Its gain over `baseline` is what the model teaches about
    everyone, which is no leak."""
    baseline: float | None = None
    """An imputer that never saw the person or the model, on the members."""


class Recovery(Record):
    """How often the attack finds a value that the imputer gets wrong, on each side."""

    members: int
    """Members whose value the imputer gets wrong."""
    members_found: int
    """How many of those values the attack finds."""
    non_members: int
    """Non-members whose value the imputer gets wrong."""
    non_members_found: int
    """How many of those values the attack finds."""
    rarest_value_only: bool = False
    """Only the people with the rarest value are counted."""
    with_confidence: bool = False
    """Only guesses with a probability of at least 0.9 are counted."""
    mu_at_least: float
    """A lower bound on how far the two rates lie apart, as μ. It decides the risk."""


class SecretResult(Accuracies):
    """What one kind of access gives away of one secret column. It never holds a value."""

    people: int | None = None
    """Members whose value is found with confidence where the imputer is wrong. It is 0 unless a
    leak was shown, and null if the attack did not run."""
    risk: Risk
    """Judged by `recovery`, against the μ at which membership reaches each risk."""
    rules_out_high: bool = False
    """The attack ran in full, the checks passed, and the sample or a guarantee excludes `high`."""
    rarest_value: Accuracies | None = None
    """The accuracies among people with the rarest value that at least 20 people have."""
    recovery: Recovery | None = None
    """The comparison that the risk rests on."""
    values: int | None = None
    """How many values, or ranges of them, the guesses chose from."""
    summary: str
    """All this in words."""
    notes: list[str] = []
    """How the values were cut into ranges or pooled."""


class Cohort(RankingFigures):
    """How well the releases together tell one group of people from those who trained none of them.

    The rates are null for a group that is too small to measure.
    """

    people: int
    """How many people the group has."""
    risk: Risk | None = None
    """Null if there is nobody in it."""
    lower_bounds: dict[str, float] = {}
    """Those above chance, corrected for every figure looked at."""


class VersionsTogether(Record):
    """The audited model, judged together with its earlier releases."""

    job_ids: list[str]
    """The audits of the releases that were counted, the oldest first."""
    not_counted: dict[str, str] = {}
    """Why each other release was not."""
    kept: Cohort
    """The people who trained every version. The evidence on them adds up."""
    added: Cohort
    """Those who trained this version, and not the release before it."""
    removed: Cohort
    """Those who trained the release before it, and not this version."""
    forgotten: bool | None = None
    """False if this version alone still shows the removed people as members, as after continued
    training. Null if nobody was removed, or if the audit cannot tell."""
    risk: Risk
    """The worst of the three groups, to someone who holds all that was released."""
    by_access: dict[Access, Risk] = {}
    """The same if this version is served, and if it is published."""
    summary: str
    """All this in words."""
    next_step: str | None = None
    """What would lower the risk."""


class Performance(Record):
    """How well the model predicts on each side."""

    metric: str
    """`accuracy` for a classifier, and `r2` for a regressor."""
    members: float | None
    """On the training rows."""
    non_members: float | None
    """On the others. Null when there are none."""
    chance: float | None = None
    """That of the best single answer on the others, or on the training rows if there are none."""
    members_chance: float | None = None
    """The same on the training rows. Null in an older result, whose `chance` is of all rows."""


class FilePart(Record):
    """One fitted part of the model's file. It gives counts, never values."""

    name: str
    """Where it sits in the file."""
    type: str
    """Its class, or its kind of node."""
    keeps: dict[str, int] = {}
    """How many `rows`, `values`, `sums`, `leaves` and so on it holds of the training data."""
    read_by: list[str] = []
    """The attacks that read it."""
    accounted_for: bool
    """False if it may hold something of the training rows that no attack read."""
    reason: str | None = None
    """Why it is not accounted for."""


class BlindBaseline(RankingFigures):
    """The best of a few cross-validated guesses at membership, made without the model."""

    method: str
    """The guesser that did best."""
    rows: int
    """The rows used. A large table is sampled."""
    sides_differ: bool
    """A guesser beat chance."""
    columns: list[str]
    """The features in which the sides differ most clearly."""


class Duplicates(Record):
    """Rows whose features and label equal another row's."""

    rows: int
    """On either side."""
    members_on_both_sides: int | None = None
    """Members that are identical to a non-member."""
    non_members_on_both_sides: int | None = None
    """Non-members that are identical to a member."""


class GroupResult(Record):
    """The figures within one class or group."""

    name: str
    """The class, or the group column's value."""
    rows: int
    """Its size."""
    members: int
    """How many of those trained the model."""
    risk: Risk
    """Judged as the whole table is."""
    attack: str
    """The attack that the risk rests on."""
    attacks: dict[str, RankingFigures]
    """Each attack's figures."""


class Breakdown(Record):
    """The figures by class, or by one group column."""

    groups: list[GroupResult]
    """The most exposed."""
    not_shown: int
    """Less exposed groups. They still count in the verdict."""
    note: str | None = None
    """Why there are no groups, or why they are not named."""


class PrivacyBound(Record):
    """What the attacks prove of the model's differential privacy: it is no better than this.

    It assumes that chance alone decided which rows trained the model, and takes off what the blind
    baseline could explain.
    """

    mu: float
    """A 95% lower bound on μ of Gaussian differential privacy, valid for one training run."""
    epsilon: float
    """A lower bound on ε at `delta`, with no assumption of Gaussian noise."""
    delta: float
    """The δ that `epsilon` is given for."""
    attack: str | None
    """The attack that `mu` rests on. Null when it is 0."""


class Guarantee(Record):
    """A proven ceiling on every attack, for adding or removing one row or person."""

    mu: float
    """Of Gaussian differential privacy."""
    epsilon: float
    """The same as ε, at `delta`."""
    delta: float
    """The δ that `epsilon` is given for."""
    auc: float
    """No attack's AUC is above this."""
    tpr_at_1pct_fpr: float
    """No attack's TPR at 1% FPR is above this."""

    def ceilings(self) -> tuple[str, str]:
        """The AUC and the TPR as text, rounded up so that neither promises more than was proven."""
        auc, tpr = (math.ceil(1000 * rate) / 1000 for rate in (self.auc, self.tpr_at_1pct_fpr))
        return f"{auc:.3f}", f"{tpr:.1%}"

    def promise(self) -> str:
        """The promise with its premise, in the one wording that is used wherever it is made."""
        auc, tpr = self.ceilings()
        return (
            "No attack on the repaired model, present or future, can tell whether a person trained "
            f"it with an AUC above {auc}, or identify more than {tpr} of those who did at 1% "
            f"mistakes (μ = {self.mu:g}; ε = {self.epsilon:g} at δ = {self.delta:g}). This holds "
            "if the rows are as collected, with none made from others as by SMOTE, and the list of "
            "columns was not chosen by looking at them. Rows with the same value in "
            "person_column or id_column count as one person. If neither was given, each distinct "
            "row does, and someone with several rows is protected less."
        )


class TrainingRecord(Record):
    """What the service keeps of a repair, tied to the file's hash. It is never sent."""

    guarantee: Guarantee
    """What was proven."""
    fingerprint: str
    """Identifies the rows that it was proven for."""
    person_column: str | None = None
    """The column that said whose rows are whose, if there was one."""


class EarlierRepair(Record):
    """An earlier repair in the project, which some of this repair's people may have trained."""

    job_id: str
    """Its job, which may since have been deleted."""
    model_id: str
    """The model that it released."""
    mu: float
    """What it spent."""
    recognised: int
    """How many of this repair's people have an id, or all the compared cells, of one of its own."""
    possible: int
    """How many cannot be ruled out of it, those included."""


class Total(Record):
    """The ceiling for a repair's most exposed person, against someone who holds every model."""

    mu: float
    """Of this repair, and of each earlier one that the person cannot be ruled out of."""
    auc: float
    """No attack's AUC is above this."""
    tpr_at_1pct_fpr: float
    """No attack's TPR at 1% FPR is above this."""
    recognised_mu: float
    """The same as `mu`, if only those who were recognised trained the earlier repairs."""
    earlier: list[EarlierRepair]
    """The repairs that were counted for anyone."""


class RepairSide(Record):
    """The original model, or the repaired one, in a few figures."""

    risk: Risk | None
    """Its overall verdict."""
    attack: str
    """The strongest attack, whose figures follow."""
    auc: float | None
    """That attack's AUC."""
    tpr_at_1pct_fpr: float | None
    """That attack's TPR at 1% FPR."""
    performance: Performance | None
    """How well the model itself predicts, even where the attack's figures are a twin's."""
    test_auc: float | None
    """The model's own ROC AUC on the compared rows, if it has two classes."""
    recall: float | None = None
    """On the compared rows: of the rarer of two classes, or the mean over more."""
    precision: float | None = None
    """Likewise. Null if the model never predicts the class."""
    calibration_error: float | None = None
    """The mean gap between its probabilities and the true rates, in ten bins of equal width."""


class GroupLoss(Record):
    """A group that the repaired model predicts worse than the original did, over all its rows."""

    column: str
    """An input or a group column."""
    name: str
    """Its value, or its band of values."""
    rows: int
    """Members and non-members together."""
    of_class: str | None
    """The class whose rate follows. Null for a regressor, or if the labels may name people."""
    actual: float
    """The group's true rate, or its mean label."""
    before: float
    """The original's mean prediction, with any class weights undone."""
    after: float
    """The repaired model's, likewise."""


class Repair(Record):
    """A replacement model, with what it promises and what it costs."""

    model_id: str | None = None
    """Where a server stored it."""
    guarantee: Guarantee
    """The ceiling on every attack."""
    below: Literal["high", "medium"] | None
    """The lowest risk that the ceiling stays under. Null if μ is too large for either."""
    total_mu: float | None = None
    """μ of all of a server's repairs of these people together, this one included."""
    total: Total | None = None
    """The same as a ceiling, with the repairs that spent it. Null in an older or a local result."""
    person_column: str | None
    """The guarantee is for a whole person, if this is set."""
    before: RepairSide
    """The original model."""
    after: RepairSide
    """The repaired one."""
    compared_on: Literal["non_members", "members"] | None = None
    """The rows on which both models' predictions were measured. Null in an older result."""
    rarer_class: str | None = None
    """Of two classes, the one that recall, precision and calibration are about."""
    losing_groups: list[GroupLoss] = []
    """The groups that lose most, the worst first."""
    useful: bool | None
    """Whether it clearly beats a constant. Null if it does, but there are no non-members."""
    summary: str
    """All this in words."""
    columns: list[str]
    """The repaired model's inputs, in order."""
    category_columns: list[str]
    """Those that it takes with pandas' category type."""
    classes: list[str | int | float | bool]
    """In the order of its outputs. Empty for a regressor."""
    class_weights: list[float] = []
    """One for each class, if its probabilities are weighted as the original's were."""
    threshold: float | None = None
    """The probability from which it predicts the second class. Null for the likeliest class."""
    unused_columns: dict[str, str]
    """Why each other input of the original could not be used."""

    def about(self, figure: str) -> str:
        """The name of recall or precision, with the class that it is of."""
        if len(self.classes) > 2:
            return f"Mean {figure.lower()} of the classes"
        which = "the rarer class" if self.rarer_class is None else f"class {self.rarer_class!r}"
        return f"{figure} of {which}"


class Result(Record):
    """A finished audit."""

    rows: int
    """The rows audited."""
    members: int
    """How many of them trained the model."""
    people: int | None = None
    """How many people the rows belong to, if there is a `person_column`."""
    basis: Literal["model", "twin"] = "model"
    """`twin` when the figures are those of a model trained by the same recipe."""
    twin_notice: str | None = None
    """Why a twin was audited, in the words that the verdict's summary has too."""
    search_notice: str | None = None
    """Why the model could not be run, so that its file was only searched."""
    attacks: dict[str, AttackResult]
    """Each attack that ran."""
    skipped: dict[str, str]
    """Why each other attack did not."""
    strongest_attack: str | None
    """The attack whose scores are served by default. Null if a file was only searched."""
    verdict: OverallVerdict | None
    """Null when membership is unknown and no disclosure sets a risk."""
    disclosures: list[Disclosure] | None = None
    """The gravest first. Null in a result that was made without this assessment."""
    secrets: dict[str, dict[Access, SecretResult]] = {}
    """By each of `secret_columns`, and then by access. There is no `file` without a file."""
    versions_together: VersionsTogether | None = None
    """Null if the model has no earlier release."""
    checks: list[Check] | None = None
    """Null when there is no verdict, or when it was made without the checks."""
    performance: Performance | None = None
    """Null when membership or the labels are unknown."""
    file_parts: list[FilePart] | None = None
    """What the model's file holds. Null when there is no file."""
    privacy: PrivacyBound | None = None
    """Null when membership is unknown."""
    guarantee: Guarantee | None = None
    """For a model that this service repaired, audited with the rows that it was trained on."""
    covered_by_guarantee: list[CheckName] = []
    """The checks that were not made, since the guarantee's ceiling is below `high`."""
    repair: Repair | None = None
    """For a repair, whose result is otherwise the audit of the repaired model."""
    blind_baseline: BlindBaseline | None = None
    """How far the sides differ. Null when there are too few rows to tell."""
    duplicates: Duplicates | None = None
    """Null when the table lacks the model's features."""
    by_class: Breakdown | None = None
    """Null for a regressor."""
    by_group: dict[str, Breakdown] = {}
    """By each of `group_columns`."""
    notes: list[str] = []
    """How the inputs were read."""
    seed: int
    """The request's."""
    parameters: dict[str, Any] = {}
    """The options and thresholds in force."""
    model: dict[str, Any] = {}
    """Its format, type and task."""
    table: dict[str, Any] = {}
    """How the table was read."""
    hashes: dict[str, str] = {}
    """SHA-256 of each input file."""
    versions: dict[str, str] = {}
    """The libraries that ran the audit."""
    made_with: list[str] = []
    """The assessments that its version of rowleak made, wherever they applied."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def lacks(self) -> list[str]:
        """The assessments that were added after it was made."""
        return [name for name in ("checks", *ASSESSMENTS) if name not in self.made_with]

    def is_outdated(self) -> bool:
        """Whether it lacks something that every audit makes today. It is then no pass."""
        return any(name == "checks" or ASSESSMENTS[name].always for name in self.lacks)
