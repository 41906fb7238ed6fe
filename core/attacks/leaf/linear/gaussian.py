"""Conditions independent Gaussian unknowns on linear equations, with their full covariance."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from rowleak.core.attack import Cores
from rowleak.core.attacks.leaf.linear import gram
from rowleak.core.model import Floats

# Variances come from this many draws, to within about a sixth. A large table gets fewer.
PROBES = 64
MOST_DRAWN = 2_000_000


@dataclass(frozen=True)
class Cavity:
    """What the equations say of each unknown, given the others' beliefs but not its own."""

    means: Floats
    variances: Floats
    # The posterior mean, which does count the unknown's own belief.
    fitted: Floats
    # For each equation, its squared weighted residual, and what its noise leads one to expect.
    misfit: Floats
    expected_misfit: Floats


def condition(
    matrix: Any,
    totals: Floats,
    noise: Floats,
    means: Floats,
    variances: Floats,
    rng: np.random.Generator,
    cores: Cores,
) -> Cavity:
    """For `matrix @ x = totals` with that noise variance, and x believed to have those moments."""
    spreads, weights = np.sqrt(variances), 1 / np.sqrt(noise)
    # In these units every unknown and every equation's noise is standard normal.
    scaled = sparse.csc_array(matrix, copy=True)
    scaled.data *= np.repeat(spreads, np.diff(scaled.indptr))
    scaled.data *= weights[scaled.indices]
    probes = int(np.clip(MOST_DRAWN // len(means), 16, PROBES))
    draws = rng.standard_normal((len(means), probes))
    targets = np.column_stack(
        [
            weights * (totals - matrix @ means),
            scaled @ draws + rng.standard_normal((len(totals), probes)),
        ]
    )
    if len(means) <= len(totals):
        shifts = gram.solver(scaled.tocsr(), cores)(scaled.T @ targets)
        residuals = targets - scaled @ shifts
    else:
        residuals = gram.solver(scaled.T, cores)(targets)
        shifts = scaled.T @ residuals
    # Of each made-up truth, the part that the equations recover and the part that they miss.
    recovered = np.maximum((shifts[:, 1:] ** 2).mean(axis=1), 1e-12)
    missed = np.maximum(((draws - shifts[:, 1:]) ** 2).mean(axis=1), 1e-12)
    return Cavity(
        means=means + spreads * shifts[:, 0] * (1 + missed / recovered),
        variances=variances * missed / recovered,
        fitted=means + spreads * shifts[:, 0],
        misfit=residuals[:, 0] ** 2,
        expected_misfit=(residuals[:, 1:] ** 2).mean(axis=1),
    )


def seconds(matrix: Any) -> float:
    """An estimate of what `condition` costs on one core."""
    rows = (matrix if matrix.shape[1] <= matrix.shape[0] else matrix.T).tocsr()
    return float(gram.seconds(rows) + 1e-7 * matrix.nnz + 3e-6 * sum(matrix.shape))
