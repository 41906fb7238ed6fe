"""Tells from a network's recorded losses whether its training rows had sample weights.

The record is then a weighted mean, which the members' plain mean misses. It also jumps from one
epoch to the next, since each batch is divided by its own total weight. The copies, which were
trained without weights, show how much of either is usual.
"""

from dataclasses import dataclass

import numpy as np

from rowleak.core import criteria
from rowleak.core.contents.network import Network
from rowleak.core.runtime.arrays import Bools, Floats

# A curve's roughness is measured on at most its later half, and needs this many epochs there.
FEWEST_EPOCHS = 6


@dataclass(frozen=True)
class LossCurve:
    """What a network recorded of its objective, and each row's objective under its weights."""

    recorded: Floats
    by_row: Floats
    # The epoch whose weights were kept.
    kept: int

    @classmethod
    def of(cls, network: Network, inputs: Floats) -> "LossCurve | None":
        """None if the network recorded no losses."""
        training = network.training
        if not training.losses or not training.steps:
            return None
        undone = round(len(training.losses) * training.steps_undone / training.steps)
        by_row = network.losses(network.forward(inputs), network.labels)[0] + network.penalty()
        return cls(np.array(training.losses), by_row, max(len(training.losses) - 1 - undone, 0))

    def departures(self, member: Bools) -> Floats:
        """How far the record is from the members' mean, and how rough it is."""
        later = self.recorded[len(self.recorded) // 2 :]
        rough = np.median(np.abs(np.diff(later, 2))) if len(later) >= FEWEST_EPOCHS else 0
        # An epoch's mean is of the weights halfway through it, so the curve is carried on by half.
        last = self.recorded[: self.kept + 1][-2:]
        gap = abs(last[-1] + (last[-1] - last[0]) / 2 - self.by_row[member].mean())
        return np.array([gap, rough])


def shows_weights(curve: LossCurve, of_copies: Floats, member: Bools) -> bool:
    """`of_copies` holds each copy's `departures` for its own members, in shape (n_copies, 2)."""
    rounding = criteria.RECORDED_LOSS_ROUNDING * curve.by_row[member].mean()
    usual = np.sqrt(np.mean(of_copies**2, axis=0))
    return bool(np.any(curve.departures(member) > criteria.LOSS_CURVE_FACTOR * usual + rounding))
