"""Did these rows, in this form, train this model, and did the others not?"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rowleak.core.attack import Evidence
from rowleak.core.checks import conclude
from rowleak.core.checks.balance import imbalance
from rowleak.core.model import Bools, Floats, Ints
from rowleak.core.models.cells import unknown_cells
from rowleak.core.result import Check
from rowleak.core.statistics.performance import skill
from rowleak.core.testimony import testimony

# A model is worse than a constant when it is so by this many standard errors, and by this share.
CONVINCING = 3.0
MARGIN = 0.05
# In standard errors. Unrelated labels get this far once in 40 audits, and a fit to three columns of
# pure noise about as far.
LEAST_SKILL = 2.0
# An encoder lists every category that it was fitted on, but a validation split hides a few.
MOST_UNKNOWN = 0.05
# A quantile regressor leaves at least this share of its labels on each side of its answers.
LEAST_QUANTILE = 0.005
# The evidence is in a random order, so its first members are a fair sample.
MOST_ROWS = 100_000

SWAPPED = (
    "The supposed non-members look more like training rows than the members do. Check that the two "
    "sides are not swapped, and that they come from the same population."
)
MISFIT = (
    "On its supposed training rows, the model does no better than one answer for all of them. "
    "Check label_column, and that the features and the label have the order, units and scaling "
    "used in training."
)


@dataclass(frozen=True)
class Training:
    """The check, and whether the model's file positively confirms who trained it."""

    check: Check
    verified: bool


def check_training(evidence: Evidence, member: Bools, *, swapped: bool = False) -> Training:
    """`swapped` says that an attack did clearly worse than chance."""
    if not evidence.labelled:
        detail = "Without labels, nothing shows that the members trained it. Give label_column."
        return Training(Check(name="trained_on_members", passed=False, detail=detail), False)
    leaves, other_parts = imbalance(evidence, member), testimony(evidence, member)
    verified = leaves.verified or other_parts.verified

    def faults() -> Iterator[str | None]:
        yield SWAPPED if swapped and not verified else None
        yield from _unknown_categories(evidence, member)
        yield leaves.fault
        yield other_parts.fault
        if not verified:
            yield other_parts.doubt
            yield _unknown_labels(evidence, member)
            yield MISFIT if _misfits(evidence, member) else None

    reason = (
        "What the file records of its training rows adds up with exactly these members."
        if verified
        else "The model fits its supposed training rows, and nothing in it contradicts them."
    )
    check = conclude("trained_on_members", faults(), otherwise=reason)
    return Training(check, verified and check.passed)


def _unknown_categories(evidence: Evidence, member: Bools) -> Iterator[str]:
    if evidence.model is None:
        return
    for name, rows in unknown_cells(evidence.features, evidence.model.inputs).items():
        unknown = rows[member].mean()
        if unknown > MOST_UNKNOWN:
            yield (
                f"In {unknown:.0%} of the supposed training rows, column {name!r} has a value that "
                "the model never saw. Spell its values as they were spelt in training, and check "
                "that these rows trained it."
            )


def _unknown_labels(evidence: Evidence, member: Bools) -> str | None:
    unknown = 0 if evidence.predictions.kind == "values" else np.mean(evidence.labels[member] < 0)
    if unknown <= MOST_UNKNOWN:
        return None
    return (
        f"{unknown:.0%} of the supposed training rows have a label that the model never saw. "
        "Check label_column, and that these rows trained it."
    )


def _misfits(evidence: Evidence, member: Bools) -> bool:
    """Whether the model's answers have nothing to do with its members' labels."""
    rows = np.flatnonzero(member)[:MOST_ROWS]
    labels, outputs = evidence.labels[rows], evidence.predictions.values[rows]
    varies = np.ptp(outputs, axis=0).max() > 1e-9 and np.ptp(labels) > 0
    if varies and skill(outputs, labels) * math.sqrt(len(rows)) < LEAST_SKILL < len(rows) / 50:
        return True
    if evidence.predictions.kind == "values":
        worse = _clearly_worse((labels - outputs) ** 2, (labels - labels.mean()) ** 2)
        return worse and not _is_a_quantile(outputs, labels)
    classes = labels.astype(np.intp)
    shares = np.bincount(classes[classes >= 0], minlength=outputs.shape[1]) / len(rows)
    constant = np.broadcast_to(shares, outputs.shape)
    # Class weights and overconfidence also spoil the probabilities, but leave the choices sound.
    return _clearly_worse(
        _squared_errors(outputs, classes), _squared_errors(constant, classes)
    ) and not _chooses_well(outputs.argmax(axis=1), classes)


def _is_a_quantile(outputs: Floats, labels: Ints | Floats) -> bool:
    """Whether the answers are a good estimate of whichever quantile they turn out to be."""
    level = float(np.mean(labels < outputs))

    def loss(estimates: Floats | float) -> Floats:
        return np.asarray((labels - estimates) * (level - (labels < estimates)))

    inside = LEAST_QUANTILE < level < 1 - LEAST_QUANTILE
    return inside and bool(loss(outputs).mean() < loss(float(np.quantile(labels, level))).mean())


def _squared_errors(probabilities: Floats, classes: Ints) -> Floats:
    of_true_class = np.where(classes < 0, 0, probabilities[np.arange(len(classes)), classes])
    errors: Floats = np.einsum("ij,ij->i", probabilities, probabilities) - 2 * of_true_class + 1
    return errors


def _clearly_worse(errors: Floats, of_constant: Floats) -> bool:
    gap = errors - of_constant
    noise = float(gap.std()) / math.sqrt(len(gap))
    return bool(gap.mean() > max(CONVINCING * noise, MARGIN * of_constant.mean()) > 0)


def _chooses_well(chosen: Ints, classes: Ints) -> bool:
    """Whether the mean recall of the classes is well above that of any constant choice."""
    recalls = [np.mean(chosen[classes == each] == each) for each in np.unique(classes)]
    return bool(np.mean(recalls) > 1 / len(recalls) + MARGIN)
