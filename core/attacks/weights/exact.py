"""Solves a network's equations with each membership held to 0 or 1.

This is stronger than ridge regression where the equations are nearly exact. L-BFGS leaves them so,
and so does an optimiser's state if there are few weights. It needs the matrix of gradients itself,
so it is used only where that is small enough.
"""

import numpy as np
from scipy.special import logit

from rowleak.core.attacks.weights.equations import TINY, System
from rowleak.core.contents.network import Network
from rowleak.core.runtime.arrays import Floats
from rowleak.core.runtime.resources import Resources
from rowleak.core.solvers.linear import Equations, solve

# The equations' least variance, as a share of the mean eigenvalue. The solver estimates any more.
NOISE = 1e-3
MOST_ENTRIES = 20_000_000
SUREST = 15.0
# An optimiser's state is too noisy for this, unless there are this many rows for each weight.
ROWS_A_WEIGHT = 4
# On noisy equations, later sweeps gain about 0.001 of AUC.
NOISY_SWEEPS = 2


def is_nearly_exact(network: Network, rows: int) -> bool:
    """Whether this solver is likely to beat ridge regression."""
    is_small = ROWS_A_WEIGHT * network.size <= rows
    return network.training.optimiser == "lbfgs" or (network.has_state and is_small)


def exact_seconds(rows: int, weights: int) -> float:
    """The time that one solution takes."""
    side = min(rows, weights)
    return (
        1.5e-10 * side**3 + 2e-10 * side**2 * max(rows, weights)
        if rows * weights <= MOST_ENTRIES
        else np.inf
    )


def exact_log_ratios(system: System) -> Floats:
    """Each row's log likelihood ratio, by expectation propagation on the principal directions."""
    chances, matrix = system.chances, system.matrix()
    unknown = system.unknown.astype(np.float32)
    matrix -= (matrix @ unknown.T) @ unknown
    rows, weights = matrix.shape
    spreads, directions = np.linalg.eigh(
        matrix.T @ matrix if weights <= rows else matrix @ matrix.T
    )
    kept = spreads > NOISE * spreads.mean() + TINY
    if not kept.any():
        return np.zeros(rows)
    directions = directions[:, kept]
    if weights > rows:
        directions = matrix.T @ directions / np.sqrt(spreads[kept])
    terms = (matrix @ directions).astype(np.float64)
    error = float(np.sqrt(NOISE * spreads.mean() * np.mean(chances * (1 - chances))))
    totals = system.residual @ directions + chances @ terms
    equations = Equations.of(terms, totals, errors=error, family="weights")
    budget = Resources(budget_seconds=max(1.0, 2 * exact_seconds(rows, weights)))
    solution = solve(equations, logit(chances), budget, noisy_sweeps=NOISY_SWEEPS)
    ratios = solution.log_odds - logit(chances)
    return np.asarray(ratios.clip(-SUREST, SUREST))
