"""Conditions independent Gaussian unknowns on linear equations, with their full covariance."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg, sparse

from rowleak.core.model import Floats

# Variances come from this many draws, to within about a sixth.
PROBES = 64
MOST_DRAWN = 10_000_000
BLOCK = 256
# Above this density a row is cheaper to multiply as a dense one.
DENSE = 0.08


@dataclass(frozen=True)
class Cavity:
    """What the equations say of each unknown, given the others' beliefs but not its own."""

    means: Floats
    variances: Floats
    # The posterior mean, which does count the unknown's own belief.
    fitted: Floats
    # For each equation, its squared weighted residual, and what that would be if its noise were right.
    misfit: Floats
    expected_misfit: Floats


def condition(
    matrix: Any,
    totals: Floats,
    noise: Floats,
    means: Floats,
    variances: Floats,
    rng: np.random.Generator,
) -> Cavity:
    """For `matrix @ x = totals` with that noise variance, and x believed to have those moments."""
    spreads, weights = np.sqrt(variances), 1 / np.sqrt(noise)
    # In these units every unknown and every equation's noise is standard normal.
    scaled = sparse.csr_array(matrix, copy=True)
    scaled.data *= np.repeat(weights, np.diff(scaled.indptr))
    scaled.data *= spreads[scaled.indices]
    probes = int(np.clip(MOST_DRAWN // len(means), 8, PROBES))
    draws = rng.standard_normal((len(means), probes))
    targets = np.column_stack(
        [
            weights * (totals - matrix @ means),
            scaled @ draws + rng.standard_normal((len(totals), probes)),
        ]
    )
    if len(means) <= len(totals):
        shifts = _solver(scaled)(scaled.T @ targets)
        residuals = targets - scaled @ shifts
    else:
        residuals = _solver(scaled.T.tocsr())(targets)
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
    side = min(matrix.shape)
    primal = matrix.shape[1] <= matrix.shape[0]
    sizes = np.diff(matrix.indptr) if primal else np.bincount(matrix.indices)
    gram = np.minimum(3.5e-9 * sizes.astype(np.float64) ** 2, 2e-11 * side**2).sum()
    return float(gram + 7e-12 * side**3 + 7e-8 * matrix.nnz + 3e-6 * sum(matrix.shape))


def _solver(rows: Any) -> Callable[[Floats], Floats]:
    """Solves with `rows.T @ rows + I`, holding one square array."""
    side = rows.shape[1]
    gram = np.zeros((side, side), order="F")
    is_dense = np.diff(rows.indptr) > DENSE * side
    dense = np.flatnonzero(is_dense)
    for start in range(0, len(dense), BLOCK):
        block = rows[dense[start : start + BLOCK]].toarray()
        linalg.blas.dsyrk(1.0, block.T, beta=1.0, c=gram, lower=True, overwrite_c=True)
    rest = rows[~is_dense] if len(dense) else rows
    columns = rest.T.tocsr()
    for start in range(0, side, BLOCK):
        # Only the lower triangle is read, so columns that are done with can go.
        if start % (4 * BLOCK) == 0:
            rest, first = rest[:, rest.shape[1] - (side - start) :], start
        block = (columns[start : start + BLOCK] @ rest).toarray()
        gram[first:, start : start + BLOCK] += block.T
    # The relative part keeps rounding from making the matrix indefinite.
    np.fill_diagonal(gram, gram.diagonal() * (1 + 1e-12) + 1)
    factor = linalg.cho_factor(gram, lower=True, overwrite_a=True, check_finite=False)
    return lambda targets: linalg.cho_solve(factor, targets, check_finite=False)
