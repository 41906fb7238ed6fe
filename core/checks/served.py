"""Check the given members against a model's predictions, when there is no file.

A single tree predicts the mean label of each leaf, and a linear model's predictions reveal its
coefficients. So the same sums can be checked as in a file. Other models' predictions confirm
nothing.
"""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import partial

import numpy as np

from rowleak.core import criteria
from rowleak.core.attacks.answers.coefficients import Fit
from rowleak.core.attacks.answers.groups import Leaves
from rowleak.core.attacks.answers.linear import linear_equations, linear_fit
from rowleak.core.attacks.answers.precision import label_step, rounding_errors
from rowleak.core.checks.records import RecordsCheck, check_equations
from rowleak.core.runtime.arrays import Bools, Floats
from rowleak.core.table.evidence import Evidence
from rowleak.core.table.matched.gather import quietly
from rowleak.errors import NotApplicableError

MOST_LEAVES_TESTED = 200

ALL_ROWS = (
    "The answers fit all the rows together, as after a refit on all of them. Audit the model from "
    "before that refit, or give its file and all the rows as members to audit a twin."
)
SWAPPED = "The answers fit the supposed non-members exactly. The two sides are swapped."
OTHER_ROWS = (
    "The answers are those of {model}, but the members and their labels do not add up to them. "
    "Check the label column. Give the very rows that trained it, and its answers to them with the "
    "column order, units and scaling used in training. If it was fitted with sample weights, give "
    "the very same in weight_column. An optimiser that stopped early has the same effect, and so "
    "have discriminant analysis and monotone constraints: give the model's file then."
)


def check_served(evidence: Evidence, member: Bools) -> RecordsCheck:
    """The result of checking the predictions against the members.

    If the members are not confirmed, two common mistakes are tried: a refit on all rows, and
    swapped sides.
    """
    kind = evidence.predictions.kind
    if kind == "labels" or (kind != "values" and (evidence.labels < 0).any()):
        return RecordsCheck()
    with quietly():
        check = _checker(evidence, rounding_errors(evidence.predictions))
        if (result := check(member)).verified or member.all():
            return result
        for others, fault in ((np.ones_like(member), ALL_ROWS), (~member, SWAPPED)):
            if check(others).verified:
                return RecordsCheck(fault=fault)
    return result


def _checker(evidence: Evidence, rounding: Floats) -> Callable[[Bools], RecordsCheck]:
    """A function that checks any membership mask, treating the model as one tree or as linear."""
    leaves = Leaves.of(evidence.predictions.values, rounding)
    try:
        fit = linear_fit(evidence, rounding, faintest=0)
    except NotApplicableError:
        fit = None
    # A look-up of a few categories is linear too, but was most likely grown as a tree.
    if fit is None or len(leaves.sizes) <= fit.in_use().sum() * fit.link.scores.shape[1] + 1:
        return partial(_check_leaves, leaves, evidence)
    return partial(_check_linear, fit, evidence)


def _check_linear(fit: Fit, evidence: Evidence, member: Bools) -> RecordsCheck:
    part, _ = linear_equations(fit, evidence, member)
    return check_equations(part, evidence, member, doubt=OTHER_ROWS.format(model="a linear model"))


def _check_leaves(leaves: Leaves, evidence: Evidence, member: Bools) -> RecordsCheck:
    """The result for a single tree, whose leaves are the groups of rows with equal predictions."""
    is_regressor = evidence.predictions.kind == "values"
    # A pure leaf's answer fits any of its rows.
    mixed = leaves.sizes > 1 if is_regressor else leaves.answers.max(axis=1) < 1
    # One leaf would add up under some class weights, whatever its rows.
    if mixed.sum() < 2 or 2 * len(mixed) > len(member):
        return RecordsCheck()
    weights = member * evidence.weights
    if is_regressor:
        means = leaves.total(weights * evidence.labels) / leaves.total(weights)
        adds_up = np.abs(means - leaves.answers) <= leaves.rounding + 1e-9 * np.abs(means)
    else:
        adds_up = _are_shares(leaves, evidence, member)
    # Predictions rounded to two decimals would match any large group's mean, and confirm nothing.
    scale = evidence.labels.std() if is_regressor else 1
    rounding = np.median(leaves.rounding[mixed] * np.sqrt(leaves.sizes[mixed]))
    is_precise = bool(rounding < criteria.SERVED_MAX_ROUNDING * scale)
    if mixed.sum() < criteria.SERVED_MIN_LEAVES:
        return RecordsCheck(nearly_balanced=is_precise and bool(adds_up[mixed].all()))
    if adds_up[mixed].mean() >= criteria.SERVED_MIN_LEAF_SHARE:
        # No other model adds up so often, and one tree adds up in every leaf.
        if is_precise and not adds_up[mixed].all():
            return RecordsCheck(doubt=OTHER_ROWS.format(model="one tree"))
        return RecordsCheck(verified=is_precise)
    step = label_step(np.asarray(evidence.labels, dtype=np.float64)) if is_regressor else 1.0
    fractions = leaves.answers if is_regressor else leaves.answers.max(axis=1)
    if step and _are_counts(fractions[mixed] / step, leaves.rounding[mixed] / step, len(member)):
        return RecordsCheck(doubt=OTHER_ROWS.format(model="one tree"))
    return RecordsCheck()


def _are_shares(leaves: Leaves, evidence: Evidence, member: Bools) -> Bools:
    """Whether each leaf predicts its members' class shares, with or without class weights."""
    classes = range(leaves.answers.shape[1])
    counts = np.column_stack(
        [leaves.total(member * (evidence.labels == at) * evidence.weights) for at in classes]
    )
    ratios = np.where(leaves.answers * counts > 0, leaves.answers / counts, np.nan)
    against_commonest = ratios / ratios[:, [counts.sum(axis=0).argmax()]]
    weights = np.nan_to_num(np.nanmedian(against_commonest, axis=0), nan=1.0)
    fits = []
    # The class weights are estimated from rounded answers, which adds to their error.
    for weighted, roundings in ((counts, 1), (counts * weights, 3)):
        gaps = np.abs(weighted / weighted.sum(axis=1, keepdims=True) - leaves.answers).max(axis=1)
        fits.append(gaps <= roundings * leaves.rounding + 1e-9)
    return np.asarray(max(fits, key=np.count_nonzero))


def _are_counts(answers: Floats, rounding: Floats, rows: int) -> bool:
    """Whether the predictions are fractions with small, differing denominators, as one tree gives.

    The votes of a forest or of nearest neighbours, and rounded predictions, share one denominator.
    """
    tested = list(zip(answers, rounding, strict=True))[:MOST_LEAVES_TESTED]
    denominators = []
    for answer, error in tested:
        # With a larger denominator, some fraction would fit any number to within its rounding.
        largest = int(min(4 * rows, 0.1 / math.sqrt(error + 1e-300))) or 1
        if abs((fraction := Fraction(answer).limit_denominator(largest)) - answer) <= error:
            denominators.append(fraction.denominator)
    enough = len(denominators) >= criteria.SERVED_MIN_LEAF_SHARE * len(tested)
    return enough and math.lcm(*denominators) > 4 * rows
