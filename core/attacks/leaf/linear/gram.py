"""Solves with `rows.T @ rows + I` for a sparse `rows`, holding one square array.

Forming the product is most of the work. A few large leaves hold most of the entries, so the
fullest rows and columns are multiplied as dense blocks and only the rest as sparse ones.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import linalg

from rowleak.core.attack import Cores
from rowleak.core.attacks.leaf.linear import dense
from rowleak.core.model import Bools, Floats, Ints

BLOCK = 512
DENSE_CELLS = 6_000_000
# Seconds on one core for each multiplication and addition.
DENSE_BY_DENSE = 4e-11
SPARSE_BY_DENSE = 3e-10
SPARSE_BY_SPARSE = 8e-9


def solver(rows: Any, cores: Cores) -> Callable[[Floats], Floats]:
    """Factorises the product once, and returns the function that solves with it."""
    full_rows, order, full_columns, _ = _plan(rows)
    rows = rows[:, order]
    side = len(order)
    # Only the lower triangle is filled in, and only it is read.
    gram = np.zeros((side, side), order="F")
    if full_rows.any():
        _add_dense(gram, rows[full_rows], cores)
        rows = rows[~full_rows]
    if full_columns:
        _add_full_columns(gram, rows[:, :full_columns], rows[:, full_columns:])
    _add_sparse(gram[full_columns:, full_columns:], rows[:, full_columns:])
    # The relative part keeps rounding from making the matrix indefinite.
    np.fill_diagonal(gram, gram.diagonal() * (1 + 1e-12) + 1)
    dense.factorise(gram, cores)
    factor, restore = (gram, True), np.argsort(order)
    return lambda targets: linalg.cho_solve(factor, targets[order], check_finite=False)[restore]


def seconds(rows: Any) -> float:
    """An estimate of what `solver` costs."""
    return float(_plan(rows)[3] + DENSE_BY_DENSE * rows.shape[1] ** 3 / 6)


def _plan(rows: Any) -> tuple[Bools, Ints, int, float]:
    """Which rows to make dense, the columns from the fullest, how many of those, and the cost."""
    side = rows.shape[1]
    sizes = np.diff(rows.indptr).astype(np.float64)
    full_rows = SPARSE_BY_SPARSE * sizes**2 > DENSE_BY_DENSE * side**2
    if np.median(sizes) * 2 > sizes.max():
        # Rows that are all alike are unknowns, and it is their columns that differ.
        full_rows[:] = False
    counts = np.bincount((rows[~full_rows] if full_rows.any() else rows).indices, minlength=side)
    order = np.argsort(-counts, kind="stable")
    full = np.arange(side + 1.0)
    left = counts.sum() - np.append(0, np.cumsum(counts[order]))
    costs = (
        DENSE_BY_DENSE * (~full_rows).sum() * full * (full / 2 + 50)
        + SPARSE_BY_DENSE * left * full
        + SPARSE_BY_SPARSE * (sizes[~full_rows] ** 2).sum() / 2 * (left / max(left[0], 1)) ** 2
    )
    cost = costs.min() + DENSE_BY_DENSE * full_rows.sum() * side**2 / 2
    return full_rows, order, int(costs.argmin()), float(cost)


def _add_dense(gram: Floats, rows: Any, cores: Cores) -> None:
    step = DENSE_CELLS // len(gram)
    for start in range(0, rows.shape[0], step):
        dense.add_square(gram, rows[start : start + step].toarray(), cores)


def _add_full_columns(gram: Floats, full: Any, rest: Any) -> None:
    width = full.shape[1]
    step = DENSE_CELLS // width
    for start in range(0, full.shape[0], step):
        block = full[start : start + step].toarray()
        gram[:width, :width] += block.T @ block
        gram[width:, :width] += rest[start : start + step].T.tocsr() @ block


def _add_sparse(gram: Floats, rows: Any) -> None:
    columns = rows.T.tocsr()
    for start in range(0, len(gram), BLOCK):
        gram[start:, start : start + BLOCK] += (columns[start : start + BLOCK] @ rows).toarray().T
        rows = rows[:, BLOCK:]
