"""Guesses the loss and the penalty that a linear model was trained with.

Training ends where the loss's gradient cancels the penalty's:

    sum over the members of residual * row = strength * the penalty's gradient

The answers give the left side's terms and the coefficients. They do not give the strength, or how
the columns were scaled. The guess is the one whose right side is nearest to what members drawn at
random would add up to.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from rowleak.core.attacks.answers.coefficients import Fit, gram
from rowleak.core.attacks.answers.design import Design
from rowleak.core.attacks.prior import member_share
from rowleak.core.runtime.arrays import Bools, Floats
from rowleak.core.table.evidence import Evidence

# The fall in squared Mahalanobis distance that a fitted strength needs, to be preferred to 0 or 1.
COST_OF_A_STRENGTH = 6.0
# The same for each coefficient. Overfitting pulls the non-members' totals along the same line.
COST_OF_OVERFITTING = 0.2
# Strengths agree if they differ by less than this share. Each that does lowers the misfit this
# much.
AGREEMENT, WORTH_OF_AGREEING = 0.02, 8.0
# A unit this large forces a coefficient to zero, as when an encoder drops its first category.
DROPPED = 300.0
# The largest class over the smallest, from which balanced class weights are tried.
UNEQUAL_CLASSES = 1.3
# Takes the place of the memberships' variance where they are given, to allow for the optimiser.
KNOWN_MEMBERS_VARIANCE = 1e-3


@dataclass(frozen=True)
class Objective:
    """One guess. Over the members, `residuals[:, output] * row` adds up to `totals[:, output]`."""

    loss: str
    penalty: str
    # Shape (rows, outputs).
    residuals: Floats
    # Shape (columns in use, outputs): the totals, and their standard errors.
    totals: Floats
    errors: Floats
    # The squared Mahalanobis distance of the totals from those of random members, plus any penalty.
    misfit: float


def likeliest_objective(
    fit: Fit, used: Bools, evidence: Evidence, member: Bools | None
) -> tuple[Objective, Floats]:
    """The best guess, for the columns of the design that are `used`.

    Also the gradient of every penalty that was tried, in shape (columns, outputs, penalties). Only
    a check gives `member`, and the guess is then the one nearest to what those rows add up to.
    """
    share, matrix = member_share(evidence), fit.design.matrix[:, used]
    chances = share if member is None else member[:, None]
    variance = share * (1 - share) if member is None else KNOWN_MEMBERS_VARIANCE
    gradients = [
        (name, gradient[used], units[used, None] != 1)
        for name, gradient, units in _penalty_gradients(fit)
    ]
    directions = np.stack([gradient for _, gradient, _ in gradients], axis=-1)
    alone = (matrix.count_nonzero(axis=0) == 1) & (fit.design.category[used] >= 0)
    guesses = []
    for loss, unweighted in _residuals(fit, evidence):
        residuals = unweighted * evidence.weights[:, None]
        # The outputs of a softmax are taken to be independent and to share one covariance.
        covariance = variance * gram(matrix, np.mean(residuals**2, axis=1))
        ridge = np.diag(1e-6 * covariance.diagonal() + 1e-300)
        factor = linalg.cholesky(covariance + ridge, lower=True)
        expected = linalg.solve_triangular(factor, matrix.T @ (chances * residuals), lower=True)
        zeros = np.zeros_like(expected)
        guesses.append(Objective(loss, "none", residuals, zeros, zeros, np.sum(expected**2)))
        for penalty, gradient, is_scaled in gradients:
            direction = linalg.solve_triangular(factor, gradient, lower=True)
            length = np.sum(direction**2) + 1e-300
            fitted = max(np.sum(direction * expected) / length, 0)
            # A scaler's units come from the members, so the table's are a little off.
            off = is_scaled * np.sqrt(2 * (1 - share) / evidence.member_count)
            fitting_cost = COST_OF_A_STRENGTH + COST_OF_OVERFITTING * gradient.size
            shown, agreeing = _shown_strength((matrix.T @ residuals)[alone], gradient[alone])
            for strength, standard_error, cost in (
                (1, 0, 0),
                (fitted, length**-0.5, fitting_cost),
                (shown, 0, fitting_cost - WORTH_OF_AGREEING * agreeing),
            ):
                misfit = np.sum((expected - strength * direction) ** 2) + cost
                errors = np.hypot(standard_error, off * strength) * np.abs(gradient)
                guesses.append(
                    Objective(loss, penalty, residuals, strength * gradient, errors, misfit)
                )
    return min(guesses, key=lambda guess: guess.misfit), directions


def _shown_strength(residuals: Floats, gradients: Floats) -> tuple[float, int]:
    """The penalty strength implied by single-row categories, and how many more than one agree.

    If such a row is a member, its residual alone cancels the penalty on the category's coefficient.
    """
    ratios = (residuals / gradients).ravel()
    ratios = ratios[np.isfinite(ratios) & (ratios > 0)]
    if not len(ratios):
        return 0.0, 0
    rounded = np.round(np.log(ratios) / AGREEMENT)
    values, counts = np.unique_counts(rounded)
    # Any two might agree by chance among many.
    agreeing = counts.max() - 1 if counts.max() > len(ratios) / 5 else 0
    return float(np.median(ratios[rounded == values[counts.argmax()]])), int(agreeing)


def _residuals(fit: Fit, evidence: Evidence) -> Iterator[tuple[str, Floats]]:
    """Yields each plausible loss's name and negative gradient, of shape (n_rows, n_outputs)."""
    answers, labels = evidence.predictions.values, evidence.labels
    if answers.ndim == 2:
        residuals = (labels[:, None] == np.arange(answers.shape[1])) - answers
        residuals = residuals[:, -fit.link.scores.shape[1] :]
        yield "log_loss", residuals
        sizes = np.bincount(classes := labels.astype(np.intp))
        # Only where the classes' sizes differ clearly are balanced weights another guess.
        if sizes.max() > UNEQUAL_CLASSES * sizes.min():
            yield "log_loss, balanced", residuals * (sizes.mean() / sizes[classes])[:, None]
        return
    errors = (labels - answers)[:, None]
    yield "squared_error" if fit.link.name == "identity" else "poisson", errors
    if fit.link.name == "log" and answers.min() > 0:
        if labels.min() == 0 and (labels % 1).any():
            yield "tweedie", errors / np.sqrt(answers)[:, None]
        if labels.min() > 0:
            yield "gamma", errors / answers[:, None]
            yield "squared_error", np.log(labels / answers)[:, None]


def _penalty_gradients(fit: Fit) -> Iterator[tuple[str, Floats, Floats]]:
    """Yields each plausible penalty's name, its gradient, and the column scales that it assumes."""
    for scaling, units in _units(fit.design):
        coefficients = fit.coefficients(units)
        yield f"l2, {scaling}", coefficients * units[:, None] ** 2, units
        if (fit.design.category < 0).all():
            yield f"l1, {scaling}", np.sign(coefficients) * units[:, None], units


def _units(design: Design) -> Iterator[tuple[str, Floats]]:
    """What the model may have divided each column by."""
    standard_deviations, is_flag = design.standard_deviations(), design.category >= 0
    ranges = (design.matrix.max(axis=0) - design.matrix.min(axis=0)).toarray().ravel()
    scalings = {
        "unscaled": np.ones(len(standard_deviations)),
        "standardised": standard_deviations,
        "min-max": ranges,
    }
    if is_flag.any():
        scalings["numbers standardised"] = np.where(is_flag, 1, standard_deviations)
    for name, units in scalings.items():
        yield name, units
        if is_flag.any():
            yield f"{name}, first category dropped", units * DROPPED ** (design.category == 0)
