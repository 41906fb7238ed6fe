"""The `control` check: would the attacks have seen a leak?

The references (shadow models) share the audited model's recipe, and their members are known, so
they are a positive control. If they leak clearly more than the audited model seems to, or predict
better, the inputs are wrong.
"""

import warnings
from collections.abc import Iterator, Mapping

import numpy as np
from scipy.special import softmax
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_predict

from rowleak.core import criteria
from rowleak.core.attacks.interface import Finding
from rowleak.core.checks import conclude
from rowleak.core.references.control import Control
from rowleak.core.references.encoding import Singles, encode
from rowleak.core.result import Check
from rowleak.core.runtime.arrays import Floats
from rowleak.core.statistics import bounds
from rowleak.core.statistics.performance import skill, skill_error
from rowleak.core.statistics.truth import Truth
from rowleak.core.table.evidence import Evidence

MOST_ROWS_DISTILLED = 5000

WRONG_FORM = (
    "Check that the table has every column of the model, in the order, units and scaling used in "
    "training, with missing values written as they were then. Give any step that was applied "
    "outside the model as preprocessor."
)


def check_control(
    control: Control | None, evidence: Evidence, truth: Truth, *, verified: bool, why_none: str
) -> Check:
    """The `control` check. `why_none` explains a missing `control`.

    `verified` means that the file confirms its members, so a leak smaller than the references' is
    believed.
    """
    if control is None:
        detail = f"No reference models showed that a leak would have been seen. {why_none}"
        return Check(name="control", passed=False, detail=detail)
    member = truth.member[control.rows][truth.is_counted(control.rows)]
    if member.all() or not member.any():
        detail = "One side is too small a part of the table. Give more of its rows."
        return Check(name="control", passed=False, detail=detail)
    seen = bounds.auc(truth.curve(control.scores, control.rows))
    expected = float(control.aucs.mean())
    figures = f"AUC {expected:.2f} against its {seen.value:.2f}, on one plain score"

    def faults() -> Iterator[str]:
        least = min(0.5 + criteria.CONTROL_MIN_LEAK_SHARE * (expected - 0.5), control.aucs.min())
        less = seen.value < least and seen.upper(criteria.CONTROL_ALPHA) < expected and not verified
        # A stand-in is often leakier than the model, so that alone is no sign of a mistake.
        if less and (control.own_recipe or _knows_non_members(evidence, truth)):
            yield (
                f"Models like this one, trained on known rows, leak clearly more than it seems to "
                f"({figures}). It may have been refitted on all rows, or trained on another split. "
                f"If so, give all its training rows as the members. {WRONG_FORM}"
            )
        if control.own_recipe and not verified and _predicts_worse(control, evidence, truth):
            yield (
                "The model predicts its supposed training rows worse than models of the same "
                f"recipe predict rows that they never saw. {WRONG_FORM}"
            )
        # Where the file confirms the inputs, an unlike stand-in says only that it is a stand-in.
        unlike = control.likeness < criteria.CONTROL_MIN_LIKENESS
        if unlike and (control.own_recipe or not verified):
            yield f"The model's answers are unlike those of any model trained here. {WRONG_FORM}"

    return conclude(
        "control",
        faults(),
        otherwise=f"Models like this one, trained on known rows, bear out its figures ({figures}).",
    )


def check_file_control(findings: Mapping[str, Finding], truth: Truth) -> Check | None:
    """A failed `control` check, if a file attack finds far less than on copies of the model."""
    for name, finding in findings.items():
        if (expected := finding.expected_auc) <= 0.5:
            continue
        seen = bounds.auc(truth.curve(finding.scores))
        least = 0.5 + criteria.CONTROL_MIN_LEAK_SHARE * (expected - 0.5)
        if seen.value < least and seen.upper(criteria.CONTROL_ALPHA) < expected:
            detail = (
                f"The {name} attack finds clearly more in copies of this model, trained on known "
                f"rows (AUC {expected:.2f} against its {seen.value:.2f}). It may have been "
                "refitted on all rows, or trained on another split. If so, give all its training "
                "rows as the members. Give any class or sample weights in weight_column."
            )
            return Check(name="control", passed=False, detail=detail)
    return None


def _knows_non_members(evidence: Evidence, truth: Truth) -> bool:
    """Whether the predictions for the supposed non-members show that their labels were seen.

    A random forest is distilled from the model. Its out-of-bag predictions show what the model does
    near each row. The remainder is specific to the row, and correlates with the row's label only if
    the model was trained on it. A forest imitates a sum of many columns badly, so a second one is
    also given a linear imitation to start from.
    """
    rows = slice(MOST_ROWS_DISTILLED)
    outputs, labels = evidence.predictions.values[rows], evidence.labels[rows]
    truths = labels if outputs.ndim == 1 else labels[:, None] == np.arange(outputs.shape[1])
    features, outside = encode(evidence.features[rows]), ~truth.member[rows]

    def remainder_follows_labels(inputs: Floats | Singles) -> bool:
        forest = RandomForestRegressor(40, max_features=0.5, oob_score=True, random_state=0)
        imitated = forest.fit(inputs, outputs).oob_prediction_
        own, of_labels = ((each - imitated)[outside].ravel() for each in (outputs, truths))
        norms = np.sqrt((own @ own) * (of_labels @ of_labels))
        return bool(own @ of_labels > criteria.CONTROL_MAX_RESIDUAL_COSINE * norms)

    with warnings.catch_warnings(action="ignore"):
        return remainder_follows_labels(features) and remainder_follows_labels(
            np.column_stack([features, _linear_imitation(features, outputs)])
        )


def _linear_imitation(features: Singles, outputs: Floats) -> Floats:
    """Out-of-fold predictions of the outputs, which are linear in a classifier's log odds."""
    if outputs.ndim == 1:
        return np.asarray(cross_val_predict(Ridge(), features, outputs))
    return np.asarray(softmax(cross_val_predict(Ridge(), features, np.log(outputs + 1e-6)), axis=1))


def _predicts_worse(control: Control, evidence: Evidence, truth: Truth) -> bool:
    """Whether the model's skill on its members is clearly below the references' held-out skill."""
    rows = control.rows[truth.member[control.rows]]
    own = skill(evidence.predictions.values[rows], evidence.labels[rows])
    units = len(rows) if truth.people is None else len(np.unique(truth.people[rows]))
    upper_bound = own + criteria.SKILL_MIN_Z * skill_error(own, units)
    return upper_bound < criteria.CONTROL_MIN_SKILL_SHARE * control.skill_outside
