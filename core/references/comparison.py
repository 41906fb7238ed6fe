"""Compares one model's signals with the references', to give the features that score each row.

The main feature is the ratio of two Gaussian likelihoods, fitted to the references trained with and
without the row. That is LiRA, from Carlini, Chien, Nasr, Song, Terzis and Tramèr (2022),
"Membership Inference Attacks From First Principles".
"""

from dataclasses import dataclass

import numpy as np

from rowleak.core.references.encoding import Singles
from rowleak.core.references.signals import OWN
from rowleak.core.references.subsets import compared_with
from rowleak.core.runtime.arrays import Bools, Ints

# The feature that holds arcsinh of the z-score of a row's fit, among the references trained on it.
ABOVE_INSIDE = 0


@dataclass(frozen=True)
class References:
    """The references' signals, and which rows each was trained on."""

    # Shapes (n_references, n_signals, n_rows), (n_references, n_rows) and (n_rows, n_traits).
    signals: Singles
    inside: Bools
    traits: Singles

    def against_target(self, target: Singles, rows: Ints) -> Singles:
        """Shape (len(rows), n_features): the target compared with all the references."""
        counted = np.ones((len(self.inside), len(rows)), dtype=bool)
        return self._compare(target[:, rows], rows, counted)

    def against_shadow(self, shadow: int, rows: Ints) -> Singles:
        """Shape (len(rows), n_features): reference number `shadow` compared with the others."""
        counted = compared_with(shadow, self.inside[:, rows])
        return self._compare(self.signals[shadow][:, rows], rows, counted)

    def _compare(self, observed: Singles, rows: Ints, counted: Bools) -> Singles:
        signals, inside = self.signals.take(rows, axis=2), self.inside[:, rows]
        mean_in, variance_in = _moments(signals, self._side(inside, counted))
        mean_out, variance_out = _moments(signals, self._side(~inside, counted))

        # A variance from few references is noisy, so a share of the mean over all rows is added.
        floor = 0.05 * (variance_in + variance_out).mean(axis=1, keepdims=True) + 1e-10
        std_in, std_out = np.sqrt(variance_in + floor), np.sqrt(variance_out + floor)
        z_in, z_out = (observed - mean_in) / std_in, (observed - mean_out) / std_out
        lira = (z_out**2 - z_in**2) / 2 + np.log(std_out / std_in)

        middle, gap = (mean_in + mean_out) / 2, mean_in - mean_out
        pooled_std = np.sqrt((std_in**2 + std_out**2) / 2)
        excess = observed - middle
        pooled_lira = excess * gap / pooled_std**2

        own = [np.arcsinh(ratio) for ratio in (z_in, z_out, lira, pooled_lira)]
        own += [observed, mean_in, mean_out, std_in, std_out]
        columns = [values[:OWN] for values in own]
        columns += [gap[:1], excess, np.arcsinh(excess / pooled_std)[OWN:], middle[OWN:]]
        return np.hstack([np.vstack(columns).T, self.traits[rows]], dtype=np.float32)

    @staticmethod
    def _side(on_side: Bools, counted: Bools) -> Bools:
        """Which references estimate one side, inside or outside. All do, if it has too few."""
        if (on_side.sum(axis=0) < 2).mean() > 0.05:
            return counted
        chosen = on_side & counted
        return np.where(chosen.any(axis=0), chosen, counted)


def _moments(signals: Singles, chosen: Bools) -> tuple[Singles, Singles]:
    """The mean and variance over each row's chosen references, in shape (n_signals, n_rows)."""
    weights = chosen.astype(np.float32)
    count = np.maximum(weights.sum(axis=0), 1)
    mean = np.einsum("msr,mr->sr", signals, weights) / count
    squares = np.einsum("msr,mr->sr", (signals - mean) ** 2, weights)
    return mean, squares / np.maximum(count - 1, 1)
