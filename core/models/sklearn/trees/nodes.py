"""Routes a table through one scikit-learn tree, and finds the rows beside its thresholds."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import nnls

from rowleak.core.contents.leaves.description import MOST_BORDERS, Borders, Contests, Sum, cheapest
from rowleak.core.runtime.arrays import Bools, Floats, Ints

SQUARED_CRITERIA = ("squared_error", "friedman_mse")
# The (row, split) pairs read in one tree: this many for each row, and at least this many in all.
# The largest nodes hold most pairs but few splits, so they are the ones left out.
BORDERS_A_ROW, LEAST_BORDERS = 5, 20_000
ROWS_AT_ONCE = 50_000
# The budget for `Contests`: rows times features times classes, summed over the splits.
MOST_CONTEST_CELLS = 10_000_000
CELLS_FOR_A_SPLIT = 2000


def as_float32(matrix: Any) -> Any:
    """The table as scikit-learn's trees see it."""
    if sparse.issparse(matrix):
        return sparse.csr_matrix(matrix, dtype=np.float32)
    return np.ascontiguousarray(matrix, dtype=np.float32)


def leaf_counts(nodes: Any, leaves: Ints) -> Sum:
    """The distinct rows that each leaf was grown on."""
    return Sum("count", np.ones(len(leaves)), at_leaves(nodes, nodes.n_node_samples))


def at_leaves(nodes: Any, values: Any) -> Floats:
    """The nodes' values, with NaN at the splits."""
    return np.where(nodes.children_left < 0, values, np.nan)


def route(model: Any, matrix: Any) -> Ints:
    """The leaf that each row reaches."""
    return np.asarray(model.tree_.apply(as_float32(matrix)), dtype=np.intp)


def read_borders(
    model: Any,
    matrix: Any,
    rows: Ints,
    labels: Any = None,
    *,
    already_read: set[tuple[int, float]] | None = None,
) -> Borders | None:
    """Where each of `rows` lies beside each threshold on its path.

    Trees grown on the same rows repeat their thresholds, and a repeat is no new evidence. For such
    trees, `already_read` collects the features and thresholds to pass over.
    """
    if model.splitter != "best" or not len(rows):
        return None
    nodes = model.tree_
    # A threshold of 0.5 nearly always splits a binary feature, which reveals nothing.
    wanted = (nodes.children_left >= 0) & np.isfinite(nodes.threshold) & (nodes.threshold != 0.5)
    if already_read is not None:
        for split in np.flatnonzero(wanted):
            key = (nodes.feature[split], nodes.threshold[split])
            wanted[split] = key not in already_read
            already_read.add(key)
    most = np.clip(BORDERS_A_ROW * len(rows), LEAST_BORDERS, MOST_BORDERS)
    rows, splits, children = _visits(nodes, matrix, rows, wanted, most)
    if not len(rows):
        return None
    offsets = np.asarray(matrix[rows, nodes.feature[splits]]).ravel() - nodes.threshold[splits]
    may_border = _may_border(model, children, None if labels is None else labels[rows])
    known = np.isfinite(offsets)
    return Borders(rows[known], splits[known], offsets[known], may_border[known])


def read_contests(model: Any, matrix: Any, rows: Ints, labels: Any) -> Contests | None:
    """The tree's `Contests`, or None unless each split was the unweighted best of all features."""
    nodes = model.tree_
    counts = nodes.n_node_samples
    if (
        model.splitter != "best"
        or model.max_features_ < matrix.shape[1]
        or model.monotonic_cst is not None
        or model.criterion not in (*SQUARED_CRITERIA, "gini", "entropy", "log_loss")
        or not np.array_equal(counts, nodes.weighted_n_node_samples)
        or (sparse.issparse(matrix) and np.prod(matrix.shape) > MOST_CONTEST_CELLS)
    ):
        return None
    means, left, right = nodes.value[:, 0], nodes.children_left, nodes.children_right
    # Entropy nearly always prefers the same splits as squared error, which is what Gini is.
    gains = counts[left] * counts[right] / counts * ((means[left] - means[right]) ** 2).sum(axis=1)
    # A perfect split cannot be beaten.
    beatable = (left >= 0) & (gains > 0) & (nodes.impurity[left] + nodes.impurity[right] > 1e-12)
    width = matrix.shape[1] * means.shape[1]
    rows, splits, _ = _visits(
        nodes, matrix, rows, beatable, MOST_CONTEST_CELLS / width, each=CELLS_FOR_A_SPLIT / width
    )
    if not len(rows):
        return None
    order = np.argsort(splits, kind="stable")
    splits, starts = np.unique(splits[order], return_index=True)
    responses = labels[None]
    if hasattr(model, "classes_"):
        responses = labels == np.arange(means.shape[1])[:, None]
    # Of two classes' flags, each has half of the squared error.
    return Contests(
        ranks=_ranks(matrix.toarray() if sparse.issparse(matrix) else matrix),
        responses=responses[1:] * 2**0.5 if len(responses) == 2 else responses,
        rows=np.split(rows[order], starts[1:]),
        gains=gains[splits],
        smallest_child=_smallest_child(model),
    )


def _ranks(matrix: Floats) -> Ints:
    """Each value's rank, of shape (n_features, n_rows), in a small dtype that sorts quickly."""
    ranks = [np.where(np.isnan(column), 0, np.unique_inverse(column)[1] + 1) for column in matrix.T]
    return np.array(ranks, dtype=np.min_scalar_type(len(matrix)))


def _visits(
    nodes: Any, matrix: Any, rows: Ints, wanted: Bools, most: float, *, each: float = 0
) -> Ints:
    """Shape (3, n_visits): a row, a wanted split on its path, and the child that it went to.

    Beyond `most` visits, the largest nodes are dropped. Each split costs `each` extra visits.
    """
    sizes = wanted * (nodes.n_node_samples * (len(rows) / nodes.n_node_samples[0]) + each)
    wanted = wanted & cheapest(sizes, most)
    found = [np.zeros((3, 0), dtype=np.intp)]
    for start in range(0, len(rows) if wanted.any() else 0, ROWS_AT_ONCE):
        chunk = rows[start : start + ROWS_AT_ONCE]
        paths = nodes.decision_path(as_float32(matrix[chunk]))
        steps = np.flatnonzero(wanted[paths.indices])
        owners = np.repeat(chunk, np.diff(paths.indptr))[steps]
        # A path is listed from the root down, so the entry after a split is the child taken.
        found.append(np.array([owners, paths.indices[steps], paths.indices[steps + 1]]))
    return np.hstack(found)


def _smallest_child(model: Any) -> int:
    least = model.min_samples_leaf
    if least < 1:
        least *= model.tree_.weighted_n_node_samples[0]
    return int(np.ceil(max(least, model.min_weight_fraction_leaf * model.tree_.n_node_samples[0])))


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
    # The move may have been barred because it left the child too small.
    return np.asarray(fits | (nodes.n_node_samples[children] < 2 * _smallest_child(model) - 1))


def rows_per_class_weight(nodes: Any) -> Floats:
    """For each class, how many rows make a unit of weight, as fitted to the leaves' counts."""
    is_leaf, scale = nodes.children_left < 0, np.sqrt(nodes.n_node_samples)
    shares = nodes.value[:, 0] / nodes.value[:, 0].sum(axis=1, keepdims=True)
    weights = shares * (nodes.weighted_n_node_samples * is_leaf)[:, None]
    return np.asarray(nnls(weights / scale[:, None], scale * is_leaf)[0])
