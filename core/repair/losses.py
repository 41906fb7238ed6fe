"""The loss functions of private boosting, and the private estimates of the labels that they need.

Scores have shape (n_outputs, n_rows). Each row's gradients and Hessians are scaled to an L2 norm of
at most 1, whatever its label. So the budget's own clipping is seldom active, and adds no bias.
"""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd

from rowleak.core.models.model import Label
from rowleak.core.repair.budget import Budget
from rowleak.core.repair.categories import Search
from rowleak.core.repair.numbers import find_histogram
from rowleak.core.runtime.arrays import Floats, Ints
from rowleak.errors import InputError

# These constants were tuned together with those in grids.py. Hessians only set the step size, so
# they get the smaller part of a row's norm.
HESSIAN_WEIGHT = 0.8
SQUARED_HESSIAN_WEIGHT = 0.6
# L2 regularisation: a leaf's Hessian is increased by this many standard deviations of its noise.
PADDING = 2.0
# The share of μ² for a second look at the classes, when the first missed some.
RARE_CLASSES_SHARE = 0.1
# A regressor clips the residuals of this many people, over μ: the bias is then about the noise.
CLIPPED_PEOPLE = 80
# How many times that bound is adjusted in training, and the share of the budget for each time.
CORRECTIONS, CORRECTION_SHARE = 6, 0.01
# Keeps the steps finite when nearly all labels are equal.
LEAST_INFORMATION = 0.04


class Loss(Protocol):
    """A loss function, together with the labels that it is computed on."""

    # Empty for a regressor.
    classes: tuple[Label, ...]
    # The scores of a constant model.
    start: Floats
    # The information in one row about each output. It is 1 for two balanced classes.
    information: float
    # What is added to each sum of hessians, in deviations of its noise.
    padding: float

    def derivatives(self, scores: Floats) -> Floats:
        """The negative gradients stacked on the Hessians, of shape (2 * n_outputs, n_rows)."""

    def step(self) -> float:
        """The factor that turns a ratio of summed gradients to Hessians into a Newton step."""

    def adapt(self, scores: Floats, done: float, budget: Budget) -> None:
        """Called before each round, with the share of the rounds that is done."""


class CrossEntropy:
    """Log loss, with one output for two classes and otherwise one for each class.

    Each row is divided by the largest norm that any label would give it. That weight ignores the
    label, so probabilities stay calibrated, whereas clipping would bias them. A row of an unlisted
    class contributes nothing.
    """

    padding = PADDING

    def __init__(self, classes: tuple[Label, ...], counts: Floats, codes: Ints) -> None:
        self.classes, shares = classes, counts / counts.sum()
        binary = len(classes) == 2
        self.start = np.log(shares[1:] / shares[0] if binary else shares)
        self.information = float(np.sqrt(2 * (1 - shares @ shares) / (len(classes) - 1)))
        # Where the one-hot labels are 1: the flat position in the scores, and its row.
        self._hot = np.flatnonzero(codes == np.arange(int(binary), len(classes))[:, None])
        self._hot_rows = self._hot % len(codes)
        self._listed = codes < len(classes)

    def derivatives(self, scores: Floats) -> Floats:
        """Each row's negative gradients and Hessians, weighted to a norm of at most 1."""
        # With many classes these arrays are large, so each step writes into one that exists.
        probs = probabilities(scores)
        gradients, hessians = both = np.empty((2, *scores.shape), scores.dtype)
        squares = np.square(probs, out=gradients)
        if len(scores) == 1:
            norm_squared = np.maximum(probs[0], 1 - probs[0]) ** 2
        else:
            norm_squared = 1 - 2 * probs.min(axis=0) + squares.sum(axis=0)
        np.subtract(probs, squares, out=hessians)
        norm_squared += HESSIAN_WEIGHT**2 * np.square(hessians, out=squares).sum(axis=0)
        weights = self._listed / np.sqrt(norm_squared)
        hessians *= HESSIAN_WEIGHT * weights
        np.multiply(probs, -weights, out=gradients)
        gradients.reshape(-1)[self._hot] += weights[self._hot_rows]
        return both.reshape(2 * len(scores), -1)

    def step(self) -> float:
        """Undoes the hessians' weight, with Friedman's factor for several classes."""
        outputs = len(self.start)
        return HESSIAN_WEIGHT * (1 if outputs == 1 else (outputs - 1) / outputs)

    def adapt(self, scores: Floats, done: float, budget: Budget) -> None:
        """The weights need no correction."""


def probabilities(scores: Floats) -> Floats:
    """The logistic function of one output, or the softmax of several, in the shape of `scores`."""
    if len(scores) == 1:
        return np.asarray(1 / (1 + np.exp(-scores.clip(-50, 50))))
    powers: Floats = scores - scores.max(axis=0)
    np.exp(powers, out=powers)
    powers *= 1 / powers.sum(axis=0)
    return powers


@dataclass
class SquaredError:
    """Squared error, with residuals clipped to a bound that few people exceed (Huber loss)."""

    labels: Floats
    start: Floats
    bound: float
    clipped_people: float
    information: float
    padding: float
    # The bound never grows past this, or noise that widens it would feed on itself.
    widest: float
    classes: tuple[Label, ...] = ()
    corrections: int = 0

    def derivatives(self, scores: Floats) -> Floats:
        """Each row's clipped residual and a constant Hessian, with a joint norm of at most 1."""
        gradients = (self.labels - scores).clip(-self.bound, self.bound) / self.bound
        hessians = np.full_like(gradients, SQUARED_HESSIAN_WEIGHT)
        derivatives: Floats = np.concatenate([gradients, hessians])
        return derivatives / float(np.hypot(1, SQUARED_HESSIAN_WEIGHT))

    def step(self) -> float:
        """Undoes the hessians' weight and the residuals' scaling."""
        return SQUARED_HESSIAN_WEIGHT * self.bound

    def adapt(self, scores: Floats, done: float, budget: Budget) -> None:
        """A few times in training, adjust the bound by a noisy count of the clipped residuals."""
        # Closer together at first, when the residuals shrink fastest.
        if done < ((self.corrections + 1) / (CORRECTIONS + 1)) ** 2:
            return
        self.corrections += 1
        beyond = (np.abs(self.labels - scores[0]) > self.bound).astype(np.intp)
        clipped = budget.counts(CORRECTION_SHARE * budget.left / (1 - done), beyond, 2).sums[1]
        excess = float(np.clip(clipped / self.clipped_people, 1 / 8, 8))
        self.bound = min(self.bound * excess**0.25, self.widest)


def find_classes(label: "pd.Series[Any]", people: float, budget: Budget, share: float) -> Loss:
    """The loss for the classes that enough people have."""
    search = Search([label])
    (listed,) = search.run(budget, share)
    unlisted = people - listed.counts.sum()
    if len(listed.values) < 2 or unlisted > 4 * budget.deviation(share):
        (listed,) = search.run(budget, RARE_CLASSES_SHARE)
    if len(listed.values) < 2:
        raise _too_small("fewer than two classes have enough people to show through the noise")
    return CrossEntropy(listed.values, listed.counts, listed.bins(label))


def find_range(labels: Floats, people: float, budget: Budget, share: float) -> Loss:
    """The regression loss, with its start and clipping bound from a noisy histogram of labels."""
    histogram = find_histogram(labels, people, budget, share, recounts=7)
    if not histogram.counts[1:-2].any():
        raise _too_small("the range of its labels does not show through the noise")
    clipped = min(CLIPPED_PEOPLE / budget.mu, people / 5)
    tail = clipped / people / 2
    spread = histogram.quantiles(np.linspace(0, 1, 1001).clip(tail, 1 - tail))
    bound = float(max(np.abs(spread - spread.mean()).max(), np.diff(histogram.edges).min()))
    # A gradient's usual size beside its bound is a half for two equal classes, and with a long
    # tail far less.
    information = max(2 * float(spread.std()) / bound, LEAST_INFORMATION)
    start = spread.mean(keepdims=True)
    return SquaredError(labels, start, bound, clipped, information, PADDING / information, bound)


def _too_small(reason: str) -> InputError:
    return InputError(
        f"This table is too small for a useful model: {reason}. Give more training rows, or a "
        "larger `mu`.",
        code="too_small_to_repair",
    )
