"""The original model and the repaired one side by side, in figures and in words."""

import math

import numpy as np
import pandas as pd

from rowleak.core.auditing import Audit
from rowleak.core.names import listing
from rowleak.core.prepare.labels import read_classes, read_numbers
from rowleak.core.prepare.table import AuditColumns
from rowleak.core.repair.budget import FEWEST_PEOPLE
from rowleak.core.result import Repair, RepairSide
from rowleak.core.statistics.curve import Curve

# Standard errors by which a model must beat a constant: one-sided, 95%.
CLEARLY = 1.645


def side(done: Audit, columns: AuditColumns) -> RepairSide:
    """An audit in a few figures."""
    result, curve = done.result, _class_curve(done, columns)
    strongest = result.attacks[result.strongest_attack]
    return RepairSide(
        risk=result.verdict.risk if result.verdict else None,
        attack=result.strongest_attack,
        auc=strongest.auc,
        tpr_at_1pct_fpr=strongest.tpr_at_1pct_fpr,
        performance=result.performance,
        test_auc=curve.auc if curve else None,
    )


def beats_constant(done: Audit, columns: AuditColumns) -> bool:
    """Whether the model clearly does better on the non-members than one answer for all would.

    Two classes are judged by AUC, since with a rare class the best model may never name it.
    """
    held, performance = _held_out(done), done.result.performance
    assert columns.label is not None and performance is not None
    if curve := _class_curve(done, columns):
        ones, others = curve.member_count, curve.other_count
        return curve.auc > 0.5 + CLEARLY * math.sqrt((len(held) + 1) / (12 * ones * others))
    if performance.metric == "accuracy":
        chance = performance.chance or 0.0
        margin = CLEARLY * math.sqrt(chance * (1 - chance) / len(held))
        return (performance.non_members or 0.0) > chance + margin
    labels = read_numbers(columns.label, "label")[held["row"]]
    gains = (labels - labels.mean()) ** 2 - held["error"].to_numpy() ** 2
    return bool(gains.mean() > CLEARLY * gains.std() / math.sqrt(len(held)))


def summarise(
    repair: Repair, before: Audit, after: Audit, columns: AuditColumns, *, rare_flags: int
) -> str:
    """What a user must know first comes first: that the model is of no use, if it is not."""
    ceiling, who = repair.guarantee, "person" if repair.person_column else "row"
    # A ceiling is rounded up.
    auc, tpr = (math.ceil(1000 * rate) / 1000 for rate in (ceiling.auc, ceiling.tpr_at_1pct_fpr))
    sentences = []
    if not repair.useful:
        sentences.append(
            f"This table is too small for a useful model at μ = {ceiling.mu:g}: on "
            f"{len(_held_out(after)):,} held-out rows, the repaired one does not clearly beat a "
            "constant. "
            + (
                "More rows, fewer columns or a larger mu would help."
                if beats_constant(before, columns)
                else "Nor does the original."
            )
        )
    sentences.append(
        f"No attack on the repaired model can tell whether a {who} trained it with an AUC above "
        f"{auc:.3f}, or name more than {tpr:.1%} of the members at 1% mistakes "
        f"(μ = {ceiling.mu:g}, ε = {ceiling.epsilon:g})."
    )
    sentences.append(
        f"That is below {repair.below} risk."
        if repair.below
        else "That does not rule out a high risk, so only the audit speaks."
    )
    if rare_flags:
        sentences.append(
            f"The ceiling does not cover the columns' names, which the file holds. Check those of "
            f"the flags that fewer than {FEWEST_PEOPLE} people have ({rare_flags:,} here): the "
            "name of a dummy column shows that somebody had its value."
        )
    sentences.append(_cost(repair.before, repair.after))
    if "twin" in (before.result.basis, after.result.basis):
        sentences.append("With no fair hold-out, the measured figures are those of twins.")
    if unlisted := after.result.model.get("unseen_label_rows"):
        sentences.append(f"It never predicts the rarest classes, those of {unlisted:,} rows.")
    if repair.unused_columns:
        sentences.append(f"It could not use {listing(repair.unused_columns)}.")
    return " ".join(filter(None, sentences))


def _cost(before: RepairSide, after: RepairSide) -> str:
    was, now = before.performance, after.performance
    if was is None or now is None or was.non_members is None or now.non_members is None:
        return ""
    name, form = ("accuracy", ".1%") if now.metric == "accuracy" else ("R²", ".2f")
    words = (
        f"On held-out rows, {name} goes from {was.non_members:{form}} to {now.non_members:{form}}, "
        f"where a constant gets {now.chance or 0:{form}}"
    )
    if before.test_auc is None or after.test_auc is None:
        return f"{words}."
    return f"{words}, and the model's own AUC from {before.test_auc:.3f} to {after.test_auc:.3f}."


def _held_out(done: Audit) -> pd.DataFrame:
    """The non-members' places in the table, and the model's error on each."""
    scores = next(iter(done.scores.values()))
    return scores.loc[~scores["member"].to_numpy(bool), ["row", "error"]]


def _class_curve(done: Audit, columns: AuditColumns) -> Curve | None:
    """The model's own ROC curve on the non-members, if they have the model's two classes."""
    if columns.label is None or done.result.model.get("class_count") != 2:
        return None
    held = _held_out(done)
    classes = read_classes(columns.label.take(held["row"].to_numpy()))
    if len(classes.names) != 2 or done.result.model.get("unseen_label_rows"):
        return None
    # The error is one less the probability of the row's own class.
    second = classes.codes == 1
    return Curve.of(np.where(second, 1 - held["error"], held["error"]).round(12), second)
