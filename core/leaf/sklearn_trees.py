"""scikit-learn's decision trees, alone, in forests and bagged."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import nnls

from rowleak.core.leaf.description import Ensemble, Margins, Sum, Tally, Tree
from rowleak.core.leaf.plain_leaves import class_tally, label_sums, label_tally
from rowleak.core.model import Bools, Floats, Ints

MEAN_CRITERIA = ("squared_error", "friedman_mse", "poisson")


def read_tree(model: Any, matrix: Any, labels: Any, most_trees: int) -> Ensemble:
    nodes = model.tree_
    tree = _describe(model, as_float32(matrix), labels, share=1.0)
    weighted = not np.allclose(nodes.n_node_samples, nodes.weighted_n_node_samples)
    return Ensemble([tree], 1, 1, float(nodes.n_node_samples[0]), weighted=weighted)


def read_forest(model: Any, matrix: Any, labels: Any, most_trees: int) -> Ensemble:
    """Random forests, extra trees and bagging."""
    matrix = as_float32(matrix)
    members = model.estimators_[:most_trees]
    columns = getattr(model, "estimators_features_", None)
    size = model._n_samples
    share: float | Floats = float(np.mean([m.tree_.n_node_samples[0] for m in members]) / size)
    draws = float(np.mean([m.tree_.weighted_n_node_samples[0] for m in members]) / size)
    variance = draws if model.bootstrap else float(share * (1 - share))
    if model.bootstrap and getattr(model, "class_weight", None) is not None:
        share = _share_by_class(members, labels, size)
    trees = (
        _describe(member, matrix if columns is None else matrix[:, columns[i]], labels, share)
        for i, member in enumerate(members)
    )
    return Ensemble(trees, len(members), len(model.estimators_), size, draws, variance)


def as_float32(matrix: Any) -> Any:
    """The table as scikit-learn's trees see it."""
    if sparse.issparse(matrix):
        return sparse.csr_matrix(matrix, dtype=np.float32)
    return np.ascontiguousarray(matrix, dtype=np.float32)


def route(model: Any, matrix: Any) -> Ints:
    return np.asarray(model.tree_.apply(as_float32(matrix)), dtype=np.intp)


def _describe(model: Any, matrix: Any, labels: Any, share: float | Floats) -> Tree:
    nodes = model.tree_
    leaves = route(model, matrix)
    sums: tuple[Sum, ...] = ()
    if hasattr(model, "classes_"):
        tally = class_tally(leaves, labels, _class_counts(nodes))
    else:
        tally, sums = _regression_leaves(model, leaves, labels)
    margins = read_margins(model, matrix, np.flatnonzero(tally.group_of_row >= 0), labels)
    return Tree(leaves, sums, tally, margins, share)


def _regression_leaves(model: Any, leaves: Ints, labels: Floats) -> tuple[Tally, tuple[Sum, ...]]:
    nodes = model.tree_
    means, weights = nodes.value[:, 0, 0], nodes.weighted_n_node_samples
    variances = nodes.impurity
    if model.criterion not in MEAN_CRITERIA[:2]:
        variances = np.where(nodes.impurity < 1e-12, 0, np.nan)
    tally, mixed = label_tally(leaves, labels, nodes.n_node_samples, means, variances)
    if model.criterion not in MEAN_CRITERIA:
        return tally, ()
    return tally, label_sums(leaves, labels, np.where(mixed, weights, np.nan), means, variances)


def _class_counts(nodes: Any) -> Floats:
    """Distinct training rows by leaf and class.

    A node records its distinct rows, and each class's weight. That is exact in a pure leaf and under
    class weights. Under the bootstrap, a mixed leaf's rows are shared out in proportion.
    """
    is_leaf = nodes.children_left < 0
    shares = nodes.value[:, 0] / nodes.value[:, 0].sum(axis=1, keepdims=True)
    weights = shares * (nodes.weighted_n_node_samples * is_leaf)[:, None]
    present = weights > 1e-9 * weights.sum(axis=1, keepdims=True)
    if np.allclose(nodes.n_node_samples, nodes.weighted_n_node_samples):
        return np.asarray(np.rint(weights))
    scale = np.sqrt(nodes.n_node_samples)
    rows_per_weight = nnls(weights / scale[:, None], scale * is_leaf)[0]
    rows = weights * np.maximum(rows_per_weight, 1e-9)
    rows *= (nodes.n_node_samples / np.maximum(rows.sum(axis=1), 1e-300))[:, None]
    return np.asarray(np.maximum(np.rint(rows), 1) * present)


def _share_by_class(members: list[Any], labels: Ints, size: int) -> Floats:
    """Class weights make the bootstrap draw some classes more often than others."""
    drawn = np.mean([_class_counts(member.tree_).sum(axis=0) for member in members], axis=0)
    expected = size * np.bincount(labels, minlength=len(drawn)) / len(labels)
    return np.asarray(np.clip(drawn / np.maximum(expected, 1), 0.01, 0.95)[labels])


def read_margins(model: Any, matrix: Any, rows: Ints, labels: Any = None) -> Margins | None:
    """Where each of `rows` lies beside each threshold on its path."""
    if model.splitter != "best" or not len(rows):
        return None
    nodes = model.tree_
    paths = nodes.decision_path(as_float32(matrix[rows]))
    # A path is listed from the root down, so the entry after a split is the child that was taken.
    # A threshold of one half nearly always parts 0 from 1, and then tells nothing.
    telling = (nodes.children_left >= 0) & np.isfinite(nodes.threshold) & (nodes.threshold != 0.5)
    steps = np.flatnonzero(telling[paths.indices])
    if not len(steps):
        return None
    splits, children = paths.indices[steps].astype(np.intp), paths.indices[steps + 1]
    rows = np.repeat(rows, np.diff(paths.indptr))[steps]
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
    elif model.criterion in MEAN_CRITERIA[:2]:
        own, other = values[children, 0], values[sibling[children], 0]
        fits = np.abs(labels - own) <= np.abs(labels - other) * (1 + 1e-9)
    else:
        return np.ones(len(children), dtype=bool)
    least = model.min_samples_leaf
    if least < 1:
        least *= nodes.n_node_samples[0] / 0.6
    # The move may have been barred because it left the child too small.
    return np.asarray(fits | (nodes.n_node_samples[children] < 2 * least - 1))
