"""Routes a table through one scikit-learn tree, and finds the rows beside its thresholds."""

from typing import Any

import numpy as np
from scipy import sparse

from rowleak.core.leaf.description import Margins
from rowleak.core.model import Bools, Ints

SQUARED_CRITERIA = ("squared_error", "friedman_mse")
MOST_MARGINS = 3_000_000
ROWS_AT_ONCE = 50_000


def as_float32(matrix: Any) -> Any:
    """The table as scikit-learn's trees see it."""
    if sparse.issparse(matrix):
        return sparse.csr_matrix(matrix, dtype=np.float32)
    return np.ascontiguousarray(matrix, dtype=np.float32)


def route(model: Any, matrix: Any) -> Ints:
    return np.asarray(model.tree_.apply(as_float32(matrix)), dtype=np.intp)


def read_margins(
    model: Any,
    matrix: Any,
    rows: Ints,
    labels: Any = None,
    *,
    already_read: set[tuple[int, float]] | None = None,
) -> Margins | None:
    """Where each of `rows` lies beside each threshold on its path.

    Trees grown on the same rows repeat their thresholds, and a repeat is no new evidence. For such
    trees, `already_read` collects the features and thresholds to pass over.
    """
    if model.splitter != "best" or not len(rows):
        return None
    nodes = model.tree_
    # A threshold of one half nearly always parts 0 from 1, and then tells nothing.
    telling = (nodes.children_left >= 0) & np.isfinite(nodes.threshold) & (nodes.threshold != 0.5)
    if already_read is not None:
        for split in np.flatnonzero(telling):
            key = (nodes.feature[split], nodes.threshold[split])
            telling[split] = key not in already_read
            already_read.add(key)
    # The largest nodes hold most of the entries and few of the thresholds.
    sizes = telling * nodes.n_node_samples * (len(rows) / nodes.n_node_samples[0])
    order = np.argsort(sizes, kind="stable")
    telling[order[np.cumsum(sizes[order]) > MOST_MARGINS]] = False
    if not telling.any():
        return None
    found = []
    for chunk in np.array_split(rows, len(rows) // ROWS_AT_ONCE + 1):
        paths = nodes.decision_path(as_float32(matrix[chunk]))
        steps = np.flatnonzero(telling[paths.indices])
        owners = np.repeat(chunk, np.diff(paths.indptr))[steps]
        # A path is listed from the root down, so the entry after a split is the child taken.
        found.append(np.array([owners, paths.indices[steps], paths.indices[steps + 1]]))
    rows, splits, children = np.hstack(found)
    if not len(rows):
        return None
    offsets = np.asarray(matrix[rows, nodes.feature[splits]]).ravel() - nodes.threshold[splits]
    may_border = _may_border(model, children, None if labels is None else labels[rows])
    known = np.isfinite(offsets)
    return Margins(rows[known], splits[known], offsets[known], may_border[known])


def _may_border(model: Any, children: Ints, labels: Any) -> Bools:
    """Whether each row fits the child that it went to at least as well as that child's sibling.

    A split's gain is convex in what each side holds. So if every row on the border fitted the other
    side better, moving the threshold past them would have gained more.
    """
    nodes = model.tree_
    if labels is None or model.monotonic_cst is not None or model.min_weight_fraction_leaf:
        return np.ones(len(children), dtype=bool)
    inner = nodes.children_left >= 0
    sibling = np.zeros(nodes.node_count, dtype=np.intp)
    sibling[nodes.children_left[inner]] = nodes.children_right[inner]
    sibling[nodes.children_right[inner]] = nodes.children_left[inner]
    values = nodes.value[:, 0]
    if hasattr(model, "classes_"):
        fit = values
        if model.criterion == "gini":
            fit = 2 * values - (values**2).sum(axis=1, keepdims=True)
        fits = (fit >= fit[sibling] - 1e-9)[children, labels]
    elif model.criterion in SQUARED_CRITERIA:
        own, other = values[children, 0], values[sibling[children], 0]
        fits = np.abs(labels - own) <= np.abs(labels - other) * (1 + 1e-9)
    else:
        return np.ones(len(children), dtype=bool)
    least = model.min_samples_leaf
    if least < 1:
        least *= nodes.n_node_samples[0] / 0.6
    # The move may have been barred because it left the child too small.
    return np.asarray(fits | (nodes.n_node_samples[children] < 2 * least - 1))
