"""Test whether predictions are calibrated on the members, as a model's are on its training rows.

Training pulls the mean prediction to the mean label, much closer than chance would. It also leaves
a model no more confident than its training rows allow, on the whole and about each column. And
no learner ignores its most predictive column. Predictions made from columns in a wrong form usually
break one of these rules, and with no file nothing else shows that mistake.
"""

import math

import numpy as np
import pandas as pd

from rowleak.core import criteria
from rowleak.core.checks.answers import is_a_quantile
from rowleak.core.checks.by_column import binned, ignored_column, main_effects
from rowleak.core.runtime.arrays import Bools, Floats, Ints
from rowleak.core.table.evidence import Evidence

ROUNDS_OF_FITTING_WEIGHTS = 50
# The evidence is in a random order, so its first members are a fair sample.
MOST_ROWS_BY_COLUMN = 20_000

ADVICE = (
    "Check that the answers were made from columns with the order, units, scaling and precision "
    "used in training, and that exactly these rows trained the model. Give any sample or class "
    "weights in weight_column. Some models, such as networks, SVMs, naive Bayes and repaired "
    "models, can answer like this with the right inputs: audit the model's file then."
)
OVERCONFIDENT = (
    "The answers are more confident than the members' labels allow, which training rules out. "
    f"{ADVICE}"
)
OVERSTATED = (
    "The answers lean on the column {name!r} more than the members' labels allow, which training "
    f"rules out. The fault may be in that column or in one that acts with it. {ADVICE}"
)
IGNORED = (
    "The column {name!r} predicts the members' labels best, and the answers hardly follow it. If "
    f"the model does not use it, leave it out of feature_columns. {ADVICE}"
)
BIASED = f"The members' mean answer is not their mean label, as it is after training. {ADVICE}"


def miscalibration(evidence: Evidence, member: Bools) -> str | None:
    """The cause and the next step, if the members do not look like the model's training rows."""
    kind, labels = evidence.predictions.kind, evidence.labels[member]
    outputs, weights = evidence.predictions.values[member], evidence.weights[member]
    if kind == "labels" or not np.ptp(labels) or (kind != "values" and labels.min() < 0):
        return None
    features = evidence.features.iloc[np.flatnonzero(member)[:MOST_ROWS_BY_COLUMN]]
    if kind == "values":
        return _of_regressor(features, outputs, labels.astype(np.float64), weights)
    return _of_classifier(features, outputs, labels.astype(np.intp), weights)


def _of_classifier(
    features: pd.DataFrame, probabilities: Floats, classes: Ints, weights: Floats
) -> str | None:
    truths = (classes[:, None] == np.arange(probabilities.shape[1])).astype(np.float64)
    by_class, sizes = _class_weights(probabilities, classes, weights), np.bincount(classes)
    weighted = probabilities, truths, weights * by_class[classes]
    if fault := _wrong_form(features, *weighted):
        return fault
    balanced = weights / sizes[classes]
    if any(_has_the_mean(probabilities, truths, each) for each in (weights, balanced)):
        return None
    # Any shift of the mean could be put down to other class weights. That is believed only if they
    # favour a rare class, and the model is clearly cautious on these rows, as ensembles are.
    favours_rare = by_class.max() > criteria.CALIBRATION_MIN_WEIGHT * by_class[sizes.argmax()]
    if favours_rare and _slope(probabilities, *weighted)[0] > criteria.CALIBRATION_CAUTIOUS_SLOPE:
        return None
    return BIASED


def _of_regressor(
    features: pd.DataFrame, outputs: Floats, labels: Floats, weights: Floats
) -> str | None:
    # A model of a high or low quantile leaves few labels on one side. A model of the median, or of
    # the label's logarithm, leaves about half.
    distance = abs(float(np.mean(labels < outputs)) - 0.5)
    if distance > criteria.CALIBRATION_TAIL_DISTANCE and is_a_quantile(outputs, labels):
        return None
    columns = outputs[:, None], labels[:, None]
    if fault := _wrong_form(features, *columns, weights):
        return fault
    is_median = distance < criteria.CALIBRATION_MEDIAN_DISTANCE
    return None if is_median or _has_the_mean(*columns, weights) else BIASED


def _wrong_form(
    features: pd.DataFrame, outputs: Floats, truths: Floats, weights: Floats
) -> str | None:
    """The fault, if the labels do not bear out the predictions or one column's part in them.

    A leaky model fits its members so well that a wrong column can leave the whole calibrated.
    `features` may hold only the first rows.
    """
    whole, error = _slope(outputs, outputs, truths, weights)
    if whole < 1 - max(criteria.MISFIT_MIN_Z * error, criteria.MISFIT_MARGIN):
        return OVERCONFIDENT
    # Training fits the members as a whole, so a sample of them has chance errors again.
    unsampled = 1 - len(features) / len(outputs)
    z = criteria.CALIBRATION_MAX_COLUMN_Z + criteria.MISFIT_MIN_Z * math.sqrt(unsampled)
    outputs, truths, weights = (each[: len(features)] for each in (outputs, truths, weights))
    bins = binned(features)
    for name, effect in main_effects(bins, outputs).items():
        slope, error = _slope(effect, outputs, truths, weights)
        if slope < min(whole, 1) - max(z * error, criteria.MISFIT_MARGIN):
            return OVERSTATED.format(name=name)
    ignored = ignored_column(bins, outputs, truths)
    return None if ignored is None else IGNORED.format(name=ignored)


def _has_the_mean(outputs: Floats, truths: Floats, weights: Floats) -> bool:
    """Whether the mean prediction is the mean label. Both have shape (n_members, n_outputs)."""
    shares = weights / weights.sum()
    spread = np.sqrt(shares @ (truths - shares @ truths) ** 2)
    gaps = (shares @ (truths - outputs))[spread > 0] / spread[spread > 0]
    by_chance = criteria.CALIBRATION_MAX_Z * math.sqrt(shares @ shares)
    return bool(np.linalg.norm(gaps) <= max(by_chance, criteria.CALIBRATION_GAP) * len(gaps) ** 0.5)


def _slope(part: Floats, outputs: Floats, truths: Floats, weights: Floats) -> tuple[float, float]:
    """The slope of the labels on this part of the predictions, and its standard error."""
    centred = part - np.average(part, axis=0, weights=weights)
    squares = weights @ (centred**2).sum(axis=1)
    if squares < 1e-12 * weights @ (outputs**2).sum(axis=1):
        return 1.0, 0.0
    terms = weights * ((truths - outputs) * centred).sum(axis=1) / squares
    return 1 + float(terms.sum()), float(np.linalg.norm(terms))


def _class_weights(probabilities: Floats, classes: Ints, weights: Floats) -> Floats:
    """The class weights under which each class's mean probability is its share of the rows."""
    totals = np.bincount(classes, weights, probabilities.shape[1])
    # Shape (n_classes, n_classes): the probability that each class's rows give to each class.
    given = np.array([np.bincount(classes, weights * one, len(totals)) for one in probabilities.T])
    by_class = np.ones(len(totals))
    for _ in range(ROUNDS_OF_FITTING_WEIGHTS):
        by_class = (given @ by_class + 1e-9) / (totals + 1e-9) * (totals > 0)
        by_class /= by_class.max()
    return by_class
