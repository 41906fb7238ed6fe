"""Expectation propagation over the leaves' sums.

Each unknown is stood in for by a Gaussian. A sweep conditions them all on the equations, learns
what that says of each one apart from its own Gaussian, weighs this against its being a whole
number of members, and fits the Gaussian anew. Unknowns that become certain leave the system.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rowleak.core.leaf import gaussian
from rowleak.core.leaf.equations import Equations
from rowleak.core.leaf.gaussian import Cavity
from rowleak.core.leaf.unknowns import Unknowns, Weighting
from rowleak.core.leaf.weighting import best_weighting
from rowleak.core.model import Floats

MOST_SWEEPS = 12
# Noise variances, for equations of length one, where a member's own variance is at most 0.25.
LEAST_NOISE = 1e-9
# A sweep whose equations fit this much worse than their noise allows is not believed.
MISFIT = 5.0
CERTAIN_VARIANCE = 1e-7
STEP = 0.8


@dataclass(frozen=True)
class Solution:
    log_odds: Floats
    weighting: Weighting
    noise: dict[str, float]
    sweeps: int


def solve(
    equations: Equations,
    unknowns: Unknowns,
    plain: Weighting,
    *,
    noise: float,
    seconds: float,
    rng: np.random.Generator,
    progress: Callable[[float], None],
) -> Solution:
    """`noise` is a first guess of the equations' variance, and `seconds` an allowance of work."""
    names, family = np.unique(equations.families, return_inverse=True)
    noises = np.full(len(names), max(noise, LEAST_NOISE))
    weighting = plain
    start = unknowns.prior(weighting)
    means, variances, log_odds = start.means, start.variances, start.log_odds
    seen_means, seen_variances = np.zeros(len(means)), np.full(len(means), 1e30)
    fitted = means.copy()
    active = np.ones(len(means), dtype=bool)
    spent, sweeps = 0.0, 0
    for attempt in range(2 * MOST_SWEEPS):
        matrix = equations.matrix if active.all() else equations.matrix[:, active]
        spent += gaussian.seconds(matrix)
        if sweeps and spent > seconds:
            break
        totals = equations.totals - equations.matrix @ np.where(active, 0, means)
        cavity = gaussian.condition(
            matrix, totals, noises[family] + equations.rounding, means[active], variances[active], rng
        )
        misfit = np.bincount(family, cavity.misfit) / np.bincount(family, cavity.expected_misfit)
        noises = np.maximum(noises * misfit, LEAST_NOISE)
        if misfit.max() > MISFIT and attempt < MOST_SWEEPS:
            continue
        sweeps += 1
        seen_means[active], seen_variances[active] = cavity.means, cavity.variances
        fitted[active] = (means[active] * cavity.variances + cavity.means * variances[active]) / (
            cavity.variances + variances[active]
        )
        if sweeps <= 3:
            weighting = best_weighting(plain, unknowns, fitted, seen_means, seen_variances)
        posterior = unknowns.posterior(weighting, seen_means, seen_variances)
        change = np.abs(np.tanh(posterior.log_odds / 2) - np.tanh(log_odds / 2))
        log_odds = posterior.log_odds
        widest = 4 * unknowns.prior(weighting).variances
        gain = np.maximum(1 / np.maximum(posterior.variances, 1e-12) - 1 / seen_variances, 1 / widest)
        new_variances = 1 / gain
        if sweeps > 1:
            new_variances = (STEP * np.sqrt(new_variances) + (1 - STEP) * np.sqrt(variances)) ** 2
        new_means = posterior.means + new_variances * (posterior.means - seen_means) / seen_variances
        means = new_means if sweeps == 1 else STEP * new_means + (1 - STEP) * means
        variances = new_variances
        active = posterior.variances > CERTAIN_VARIANCE * widest
        means[~active] = fitted[~active] = posterior.means[~active]
        progress(min(max(spent / seconds, sweeps / MOST_SWEEPS), 1.0))
        if not active.any() or change.mean() < 0.01 or sweeps == MOST_SWEEPS:
            break
    return Solution(log_odds, weighting, dict(zip(names.tolist(), noises.tolist())), sweeps)

