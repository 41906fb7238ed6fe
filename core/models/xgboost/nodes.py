"""An XGBoost tree's nodes, and the learning rate and penalties that they imply.

A saved model records neither, and a loaded one reports the defaults in their place. They are solved
for from each split's gain: the sum of step² (H + l2) over the children, less that of the parent.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import least_squares

from rowleak.core.model import Floats, Ints

# Enough splits to fix three unknowns.
TREES_SOLVED = 30


@dataclass(frozen=True)
class Nodes:
    """One tree. `splits`, `left`, `right` and `gains` have an entry for each split."""

    splits: Ints
    left: Ints
    right: Ints
    gains: Floats
    hessians: Floats
    # Each is zero at the other kind of node.
    leaf_values: Floats
    split_steps: Floats

    @classmethod
    def of(cls, tree: dict[str, Any]) -> "Nodes":
        def floats(name: str) -> Floats:
            return np.array(tree[name], dtype=np.float32).astype(np.float64)

        left, right = np.array(tree["left_children"]), np.array(tree["right_children"])
        splits = np.flatnonzero(left >= 0)
        return cls(
            splits,
            left[splits],
            right[splits],
            floats("loss_changes")[splits],
            floats("sum_hessian"),
            floats("split_conditions") * (left < 0),
            floats("base_weights") * (left >= 0),
        )

    def across_splits(self, values: Floats) -> Floats:
        return values[self.left] + values[self.right] - values[self.splits]

    def rate(self, l2: float) -> float:
        """The learning rate that shrank the leaves' steps, which the gains' total fixes, or NaN."""
        shrunk = self.across_splits(self.leaf_values**2 * (self.hessians + l2)).sum()
        unshrunk = self.gains.sum()
        unshrunk -= self.across_splits(self.split_steps**2 * (self.hessians + l2)).sum()
        return float(np.sqrt(shrunk / unshrunk)) if min(shrunk, unshrunk) > 0 else np.nan

    def steps(self, l2: float) -> Floats:
        """Every node's Newton step."""
        return self.split_steps + self.leaf_values / self.rate(l2)

    def errors(self, l1: float, l2: float) -> Floats:
        """How far the gains, and the children's gradients adding up to the parent's, are off."""
        steps = self.steps(l2)
        scores = steps**2 * (self.hessians + l2)
        gradients = steps * (self.hessians + l2) + l1 * np.sign(steps)
        # A step of zero hides its gradient.
        gradients[steps == 0] = np.nan
        sizes = np.abs(gradients[self.left]) + np.abs(gradients[self.right])
        errors = [
            (self.across_splits(scores) - self.gains) / (np.abs(self.gains) + scores[self.splits]),
            self.across_splits(gradients) / sizes,
        ]
        return np.asarray(np.nan_to_num(np.concatenate(errors), posinf=0, neginf=0))


def penalties(trees: list[Nodes]) -> tuple[float, float]:
    """L1 and L2: XGBoost's defaults if they fit, or else the pair that fits best."""

    def errors(pair: Any) -> Floats:
        # In millionths, which is a little over the rounding of the recorded figures.
        return 1e6 * np.concatenate([nodes.errors(*pair) for nodes in trees[:TREES_SOLVED]])

    defaults = (0.0, 1.0)
    off = np.abs(errors(defaults))
    if not len(off) or np.quantile(off, 0.9) < 1:
        return defaults
    l1, l2 = least_squares(errors, (0.1, 1.0), bounds=(0, np.inf), loss="soft_l1").x
    return (float(l1) if l1 > 1e-4 else 0.0), float(l2)
