"""Test whether a model's predictions on its supposed training rows fit those rows' labels.

A wrong label column or wrong scaling leaves predictions that are uncorrelated with the labels, or
worse than a constant. Quantile regression and class weights can also lose to a constant, so both
are recognised and excused.
"""

import math

import numpy as np
import pandas as pd
from sklearn.isotonic import isotonic_regression

from rowleak.core import criteria
from rowleak.core.runtime.arrays import Bools, Floats, Ints
from rowleak.core.statistics.performance import skill
from rowleak.core.table.evidence import Evidence

# The evidence is in a random order, so its first members are a fair sample.
MOST_ROWS = 100_000


def misfits(evidence: Evidence, member: Bools) -> bool:
    """Whether the predictions are unrelated to the members' labels, or worse than a constant."""
    rows = np.flatnonzero(member)[:MOST_ROWS]
    labels, outputs = evidence.labels[rows], evidence.predictions.values[rows]
    varies = np.ptp(outputs, axis=0).max() > 1e-9 and np.ptp(labels) > 0
    testable = varies and len(rows) / 50 > criteria.MISFIT_MIN_SKILL_Z
    if testable and skill(outputs, labels) * math.sqrt(len(rows)) < criteria.MISFIT_MIN_SKILL_Z:
        return True
    weights = evidence.weights[rows] / (evidence.weights[rows].mean() or 1)
    if evidence.predictions.kind == "values":
        mean = np.mean(weights * labels)
        worse = _clearly_worse(weights * (labels - outputs) ** 2, weights * (labels - mean) ** 2)
        return worse and not is_a_quantile(outputs, labels)
    classes = labels.astype(np.intp)
    shares = np.bincount(classes[classes >= 0], weights[classes >= 0], outputs.shape[1]) / len(rows)
    constant = np.broadcast_to(shares, outputs.shape)
    errors, constant_errors = (
        weights * _brier_scores(each, classes) for each in (outputs, constant)
    )
    if errors.mean() <= constant_errors.mean():
        return False
    # Class weights and overconfidence also spoil the probabilities, but leave their order and the
    # choices sound.
    return not _is_monotone(outputs, classes) or (
        _clearly_worse(errors, constant_errors)
        and not _has_balanced_accuracy(outputs.argmax(axis=1), classes)
    )


def is_a_quantile(outputs: Floats, labels: Ints | Floats) -> bool:
    """Whether the predictions beat a constant on pinball loss, at their own empirical quantile."""
    level = float(np.mean(labels < outputs))
    if not criteria.MISFIT_MIN_QUANTILE < level < 1 - criteria.MISFIT_MIN_QUANTILE:
        return False

    def pinball_loss(estimates: Floats | float) -> Floats:
        return np.asarray((labels - estimates) * (level - (labels < estimates)))

    constant_loss = pinball_loss(float(np.quantile(labels, level))).mean()
    return bool(pinball_loss(outputs).mean() < (1 - criteria.MISFIT_MARGIN) * constant_loss)


def _is_monotone(probabilities: Floats, classes: Ints) -> bool:
    """Whether each class's frequency rises with its predicted probability.

    Rows are binned by probability, and an isotonic fit must explain most of the variance between
    the bins. `probabilities` has shape (n_rows, n_classes).
    """
    rising = between = noise = 0.0
    for position, column in enumerate(probabilities.T):
        in_class = classes == position
        places = pd.Series(column).rank(pct=True).to_numpy()
        bands = np.unique_inverse(np.ceil(places * criteria.MISFIT_BANDS))[1]
        sizes = np.bincount(bands)
        rates = np.bincount(bands, in_class) / sizes - in_class.mean()
        rising += sizes @ isotonic_regression(rates, sample_weight=sizes) ** 2
        between += sizes @ rates**2
        noise += len(sizes) * in_class.var()
    beyond_noise = between - criteria.MISFIT_MIN_Z * noise
    return bool(rising >= criteria.MISFIT_MIN_RISING_SHARE * beyond_noise)


def _brier_scores(probabilities: Floats, classes: Ints) -> Floats:
    """Each row's Brier score. A class of -1 is a label that the model never saw."""
    of_true_class = np.where(classes < 0, 0, probabilities[np.arange(len(classes)), classes])
    return np.asarray(np.einsum("ij,ij->i", probabilities, probabilities) - 2 * of_true_class + 1)


def _clearly_worse(errors: Floats, constant_errors: Floats) -> bool:
    """Whether the mean error exceeds the constant's, both significantly and by a margin."""
    gap = errors - constant_errors
    noise = float(gap.std()) / math.sqrt(len(gap))
    allowed = max(criteria.MISFIT_MIN_Z * noise, criteria.MISFIT_MARGIN * constant_errors.mean())
    return bool(gap.mean() > allowed > 0)


def _has_balanced_accuracy(chosen: Ints, classes: Ints) -> bool:
    """Whether the balanced accuracy is well above that of any constant prediction."""
    recalls = [np.mean(chosen[classes == each] == each) for each in np.unique(classes)]
    return bool(np.mean(recalls) > 1 / len(recalls) + criteria.MISFIT_MARGIN)
