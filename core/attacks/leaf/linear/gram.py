"""Solves with `rows.T @ rows + I` for a sparse `rows`, holding half of one square array.

Forming the product is most of the work. A few large leaves hold most of the entries, so the
fullest rows and columns are multiplied as dense blocks and only the rest as sparse ones.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from rowleak.core.attack import Cores
from rowleak.core.attacks.leaf.linear.dense import Lower
from rowleak.core.model import Bools, Floats, Ints

BLOCK, NARROW = 512, 64
DENSE_CELLS = 6_000_000
# For the worst case of rounding in single precision. Measured errors are then under 0.2%.
MOST_ROUNDING = 0.5
# Seconds on one core for each multiplication and addition.
DENSE_BY_DENSE = 4e-11
SPARSE_BY_DENSE = 3e-10
SPARSE_BY_SPARSE = 8e-9


def solver(rows: Any, cores: Cores) -> Callable[[Floats], Floats]:
    """Factorises the product once, and returns the function that solves with it.

    Exact equations take double precision: much of their evidence is in leaves that differ by only a
    few rows. Noisy ones give a small product, for which single precision is enough.
    """
    full_rows, order, full_columns, _ = _plan(rows)
    # In an empty column the product is the identity. One is kept, so that there is a factor.
    filled = np.bincount(rows.indices, minlength=len(order))[order] > 0
    order = order[filled] if filled.any() else order[:1]
    rows = rows[:, order]
    if _fits_single_precision(rows):
        rows = rows.astype(np.float32)
    gram = Lower(len(order), rows.dtype, cores)
    if full_rows.any():
        _add_dense(gram, rows[full_rows])
        rows = rows[~full_rows]
    rest = rows[:, full_columns:]
    if full_columns:
        _add_full_columns(gram, rows[:, :full_columns], rest)
    _add_sparse(gram, rest, after=full_columns)
    gram.factorise()

    def solve(targets: Floats) -> Floats:
        found = targets.copy()
        found[order] = gram.solve(targets[order])
        return found

    return solve


def seconds(rows: Any) -> float:
    """An estimate of what `solver` costs."""
    return float(_plan(rows)[3] + DENSE_BY_DENSE * rows.shape[1] ** 3 / 6)


def are_full(sizes: Any, side: int) -> Bools:
    """Whether rows with so many entries are multiplied sooner as dense ones."""
    return np.asarray(sizes > side * (DENSE_BY_DENSE / SPARSE_BY_SPARSE) ** 0.5)


def _fits_single_precision(rows: Any) -> bool:
    """Whether rounding stays well under the identity that is added."""
    most = MOST_ROUNDING / np.finfo(np.float32).eps
    if rows.data.max(initial=0) ** 2 > most:
        return False
    sizes = type(rows)((np.abs(rows.data), rows.indices, rows.indptr), shape=rows.shape)
    # Gershgorin's bound on the product's norm. Equal terms all round one way, so the error of a
    # sum grows with its length.
    norm, longest = (
        (sizes.T @ sizes.sum(axis=1)).max(),
        np.bincount(rows.indices, minlength=1).max(),
    )
    return bool(norm * longest < most)


def _plan(rows: Any) -> tuple[Bools, Ints, int, float]:
    """Which rows to make dense, the columns from the fullest, how many of those, and the cost."""
    side = rows.shape[1]
    sizes = np.diff(rows.indptr).astype(np.float64)
    full_rows = are_full(sizes, side)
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


def _add_dense(gram: Lower, rows: Any) -> None:
    step = DENSE_CELLS // rows.shape[1]
    for start in range(0, rows.shape[0], step):
        gram.add_square(rows[start : start + step].toarray())


def _add_full_columns(gram: Lower, full: Any, rest: Any) -> None:
    _add_dense(gram, full)
    full = full.tocsc()

    def add(start: int) -> None:
        # The table is read once, in order, and the narrow result stays in the cache.
        block = full[:, start : start + NARROW].toarray(order="C")
        gram.add(rest.T @ block, top=full.shape[1], left=start)

    gram.share(add, range(0, full.shape[1], NARROW))


def _add_sparse(gram: Lower, rows: Any, *, after: int) -> None:
    columns = rows.T.tocsr()

    def add(start: int) -> None:
        product = columns[start : start + BLOCK] @ rows[:, : start + BLOCK]
        gram.add(product.toarray(), top=after + start, left=after)

    gram.share(add, range(0, rows.shape[1], BLOCK))
