"""Replays gradient boosting on the table, to turn each leaf into equations in the memberships.

Let g and h be a row's gradient and Hessian of the loss, and G and H their sums over a leaf's
training rows. The leaf's Newton step is v = -G / (H + l2), so the sum of g + h v over those rows is
-l2 v. That needs only the leaf's value, so a model stripped of its counts still has an equation for
each leaf.

The notation follows Chen and Guestrin (2016), "XGBoost: A Scalable Tree Boosting System".
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, softmax

from rowleak.core.contents.leaves.description import Sum, Tree
from rowleak.core.runtime.arrays import Floats, Ints

# Rows times trees that a library may route in one call, which it answers in one array.
MOST_ROUTES = 100_000_000

# Maps raw scores of shape (n_rows, n_outputs) to gradients and Hessians of the same shape.
Derivatives = Callable[[Floats], tuple[Floats, Floats]]


@dataclass(frozen=True)
class Stage:
    """One boosted tree.

    `leaf_of_row` has shape (n_rows,). The other arrays have shape (n_leaves,), with NaN where a
    value is unknown. `output` is the column of the raw scores that the tree adds to.
    """

    leaf_of_row: Ints
    output: int
    # What each leaf adds to the raw score, and its Newton step before shrinkage.
    values: Floats
    steps: Floats
    counts: Floats | None = None
    hessians: Floats | None = None
    unweighted: tuple[Sum, ...] = ()

    def gradients(self, l1: float, l2: float) -> Floats:
        """The sum of the gradients in each leaf. Requires `hessians`."""
        assert self.hessians is not None
        signs = np.where((self.steps == 0) & (l1 > 0), np.nan, np.sign(self.steps))
        return np.asarray(-self.steps * (self.hessians + l2) - l1 * signs)

    def under_weights(self) -> "Stage":
        """This stage with its counts moved to `unweighted`, since counts ignore sample weights."""
        assert self.counts is not None
        counts = Sum("count", np.ones(len(self.leaf_of_row)), self.counts)
        return replace(self, counts=None, unweighted=(counts,))

    def under_offset(self, labels: Floats, hessian_factor: float, l1: float, l2: float) -> "Stage":
        """This stage for a Poisson model trained with per-row offsets that the file omits.

        An offset scales a row's Hessian as a weight would. Since g = h / hessian_factor - label,
        the offset cancels from h / hessian_factor - g. That leaves each leaf's sum of labels.
        """
        assert self.hessians is not None
        totals = self.hessians / hessian_factor - self.gradients(l1, l2)
        of_labels = Sum("label", labels, totals, np.full(len(labels), labels.mean()))
        return replace(self, steps=np.nan * totals, unweighted=(*self.unweighted, of_labels))


def replay(
    rounds: Iterable[Iterable[Stage]],
    start: Floats,
    derivatives: Derivatives | None,
    *,
    l1: float = 0.0,
    l2: float = 0.0,
) -> Iterator[Tree]:
    """Yield each tree's equations, updating the raw scores as training did.

    `start` holds the initial raw scores, of shape (n_rows, n_outputs). Without `derivatives`, only
    the counts are used.
    """
    # Scores add up in the precision of `start`, and so round as the library's did.
    raw = start.copy()
    ones = np.ones(len(raw))
    for stages in rounds:
        slopes = None if derivatives is None else derivatives(raw.astype(np.float64))
        for stage in stages:
            sums = [] if stage.counts is None else [Sum("count", ones, stage.counts)]
            if slopes is not None:
                g, h = slopes[0][:, stage.output], slopes[1][:, stage.output]
                if stage.hessians is not None:
                    sums.append(Sum("hessian", h, stage.hessians))
                # L1 sets a step to zero for a whole range of gradients.
                steps = np.where((stage.steps == 0) & (l1 > 0), np.nan, stage.steps)
                terms = g + h * np.nan_to_num(steps)[stage.leaf_of_row]
                sums.append(Sum("value", terms, -l2 * steps - l1 * np.sign(steps), np.abs(g)))
            yield Tree(stage.leaf_of_row, tuple(sums), unweighted=stage.unweighted)
            raw[:, stage.output] += stage.values.astype(raw.dtype)[stage.leaf_of_row]


def squared(labels: Floats) -> Derivatives:
    """The derivatives of half the squared error."""
    return lambda raw: (raw - labels[:, None], np.ones_like(raw))


def logistic(labels: Floats, *, slope: float = 1.0) -> Derivatives:
    """The derivatives of the logistic loss, for two classes or for one-vs-rest outputs."""

    def derivatives(raw: Floats) -> tuple[Floats, Floats]:
        truth = labels[:, None] if raw.shape[1] == 1 else _one_hot(labels, raw)
        p = expit(slope * raw)
        return slope * (p - truth), slope**2 * p * (1 - p)

    return derivatives


def multinomial(labels: Floats, *, hessian_factor: float) -> Derivatives:
    """The derivatives of the softmax cross-entropy. Libraries scale its Hessian differently."""

    def derivatives(raw: Floats) -> tuple[Floats, Floats]:
        p = softmax(raw, axis=1)
        return p - _one_hot(labels, raw), hessian_factor * p * (1 - p)

    return derivatives


def tweedie(labels: Floats, *, power: float, hessian_factor: float = 1.0) -> Derivatives:
    """The derivatives of the Tweedie loss with a log link. Power 1 is Poisson and 2 is gamma."""

    def derivatives(raw: Floats) -> tuple[Floats, Floats]:
        seen, fitted = labels[:, None] * np.exp((1 - power) * raw), np.exp((2 - power) * raw)
        return fitted - seen, hessian_factor * ((power - 1) * seen + (2 - power) * fitted)

    return derivatives


def _one_hot(labels: Floats, raw: Floats) -> Floats:
    return np.asarray(labels[:, None] == np.arange(raw.shape[1]), dtype=np.float64)
