"""scikit-learn's decision trees, alone, in forests and bagged."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from rowleak.core.contents.leaves.description import Ensemble, Sum, Tally, Tree
from rowleak.core.contents.leaves.plain import class_sums, class_tally, label_sums, label_tally
from rowleak.core.contents.leaves.subsets import without_impossible_rows
from rowleak.core.models.sklearn.trees.nodes import (
    SQUARED_CRITERIA,
    as_float32,
    at_leaves,
    leaf_counts,
    read_borders,
    read_contests,
    route,
    rows_per_class_weight,
)
from rowleak.core.runtime.arrays import Bools, Floats, Ints

# The most draws, over all trees, that are repeated from their seeds.
MOST_DRAWS = 10_000_000
# A mixed leaf's counts by class are estimates. Such leaves may hold this share of the rows.
MOST_MIXED = 0.05


def read_tree(model: Any, matrix: Any, labels: Any, most_trees: int) -> Ensemble:
    """A single decision tree, as an `Ensemble` of one."""
    tree = _describe(model, as_float32(matrix), labels, share=1.0, n_trees=1)
    rows, weighted = float(model.tree_.n_node_samples[0]), _is_weighted(model.tree_)
    return Ensemble([tree], 1, 1, trained_on=rows, weights_apply=True, has_weights=weighted)


def read_forest(model: Any, matrix: Any, labels: Any, most_trees: int) -> Ensemble:
    """The first trees of a random forest, extra trees or bagged trees."""
    matrix = as_float32(matrix)
    members = model.estimators_[:most_trees]
    columns = getattr(model, "estimators_features_", None)
    size = getattr(model, "_n_samples", None) or members[0].tree_.weighted_n_node_samples[0]
    drawn = float(np.mean([member.tree_.n_node_samples[0] for member in members]) / size)
    share: float | Floats = drawn
    if model.bootstrap and getattr(model, "class_weight", None) is not None:
        share = _share_by_class(members, labels, size)

    # Trees that saw the same rows have the same weights, which a very small one does not show.
    same_rows = not model.bootstrap and drawn == 1
    largest = max((member.tree_ for member in model.estimators_), key=lambda one: one.node_count)
    like = largest if same_rows else None

    def trees() -> Iterator[Tree]:
        for index, member in enumerate(members):
            seen = matrix if columns is None else as_float32(matrix[:, columns[index]])
            yield _describe(member, seen, labels, share=share, n_trees=len(members), like=like)

    total = len(model.estimators_)
    return Ensemble(
        trees(),
        len(members),
        total,
        size,
        drawn,
        drawn * (1 - drawn),
        counted=True,
        weights_apply=same_rows,
        has_weights=_is_weighted(largest),
        drawn=lambda: _positions_drawn(model, members),
    )


def _positions_drawn(model: Any, members: list[Any]) -> Bools | None:
    """What the trees' seeds say that each drew, if that agrees with the trees' exact counts."""
    size = getattr(model, "_n_samples", 0)
    if not 0 < size * len(model.estimators_) <= MOST_DRAWS:
        return None
    samples = getattr(model, "estimators_samples_", [])[: len(members)]
    drawn = np.array([np.bincount(sample, minlength=size) > 0 for sample in samples])
    trees = [member.tree_ for member in members]
    if [int(row.sum()) for row in drawn] != [nodes.n_node_samples[0] for nodes in trees]:
        return None
    mixed = trees[0].n_node_samples[(trees[0].children_left < 0) & (trees[0].impurity > 0)].sum()
    is_exact = not hasattr(model, "classes_") or mixed <= MOST_MIXED * size
    return drawn if is_exact and not drawn.all() else None


def _describe(
    model: Any, matrix: Any, labels: Any, *, share: float | Floats, n_trees: int, like: Any = None
) -> Tree:
    """One of `n_trees` trees. `share` is the chance that it sampled a given training row.

    `like` holds the nodes of another tree with the same rows and weights, if there is one.
    """
    nodes = model.tree_
    leaves = route(model, matrix)
    sums: tuple[Sum, ...] = ()
    if hasattr(model, "classes_"):
        counts = _class_counts(nodes, like, only_drawn=isinstance(share, float) and share < 1)
        tally = class_tally(leaves, labels, counts, estimated=_is_weighted(like or nodes))
        if n_trees > 1 and np.all(np.equal(share, 1)):
            sums = class_sums(leaves, labels, counts)
    else:
        tally, sums = _regression_leaves(model, leaves, labels, n_trees)
    possible = np.flatnonzero(tally.group_of_row >= 0)
    borders = read_borders(model, matrix, possible, labels)
    lone = n_trees == 1 and np.all(np.equal(share, 1))
    contests = read_contests(model, matrix, possible, labels) if lone else None
    means = None if hasattr(model, "classes_") else nodes.value[:, 0, 0]
    return Tree(
        leaves,
        sums,
        tally,
        borders,
        share,
        contests,
        (leaf_counts(nodes, leaves),),
        means,
        partial(_weighted_sums, model, leaves, labels),
    )


def _weighted_sums(model: Any, leaves: Ints, labels: Any) -> tuple[Sum, ...]:
    """Each leaf's weight by class, or the sums behind its weighted mean and variance."""
    nodes = model.tree_
    weights = at_leaves(nodes, nodes.weighted_n_node_samples)
    if hasattr(model, "classes_"):
        shares = nodes.value[:, 0] / nodes.value[:, 0].sum(axis=1, keepdims=True)
        return tuple(
            Sum("weight", (labels == at) * 1.0, weights * share)
            for at, share in enumerate(shares.T)
        )
    sums = label_sums(leaves, labels, weights, nodes.value[:, 0, 0], nodes.impurity)
    # Another criterion keeps no variance, and the absolute error keeps no mean either.
    return sums[: 3 if model.criterion in SQUARED_CRITERIA else 2 - (model.criterion != "poisson")]


def _is_weighted(nodes: Any) -> bool:
    return not np.allclose(nodes.n_node_samples, nodes.weighted_n_node_samples)


def _regression_leaves(
    model: Any, leaves: Ints, labels: Floats, n_trees: int
) -> tuple[Tally, tuple[Sum, ...]]:
    nodes = model.tree_
    counts, means, variances = nodes.n_node_samples, nodes.value[:, 0, 0], nodes.impurity
    if model.criterion not in SQUARED_CRITERIA:
        variances = np.where(nodes.impurity < 1e-12, 0, np.nan)
    tally, mixed = label_tally(leaves, labels, counts * (nodes.children_left < 0), means, variances)
    # Under the bootstrap, the sums are so noisy that they add nothing to the counts.
    if _is_weighted(nodes) or model.criterion == "absolute_error":
        return tally, ()
    tally = without_impossible_rows(tally, labels, means, variances, effort=min(2 / n_trees, 1))
    return tally, label_sums(leaves, labels, np.where(mixed, counts, np.nan), means, variances)


def _class_counts(nodes: Any, like: Any = None, *, only_drawn: bool = False) -> Floats:
    """Distinct training rows by leaf and class.

    A node records its distinct rows, and each class's weight. That is exact in a pure leaf and
    under class weights. Under the bootstrap, a mixed leaf's rows are shared out in proportion.
    `only_drawn` says that no class weight was set, so that whole weights are numbers of draws.
    """
    is_leaf = nodes.children_left < 0
    shares = nodes.value[:, 0] / nodes.value[:, 0].sum(axis=1, keepdims=True)
    weights = shares * (nodes.weighted_n_node_samples * is_leaf)[:, None]
    present = weights > 1e-9 * weights.sum(axis=1, keepdims=True)
    if not _is_weighted(like or nodes):
        return np.asarray(np.rint(weights))
    rows_per_weight = np.ones(weights.shape[1])
    # A shallow tree has too few leaves to fit a figure for each class, where none is needed.
    if not (only_drawn and np.allclose(weights, np.rint(weights))):
        rows_per_weight = rows_per_class_weight(like or nodes)
    rows = weights * np.maximum(rows_per_weight, 1e-9)
    rows *= (nodes.n_node_samples / np.maximum(rows.sum(axis=1), 1e-300))[:, None]
    return np.asarray(np.maximum(np.rint(rows), 1) * present)


def _share_by_class(members: list[Any], labels: Ints, size: int) -> Floats:
    """Each row's chance of being sampled, where class weights bias the bootstrap."""
    drawn = np.mean([_class_counts(member.tree_).sum(axis=0) for member in members], axis=0)
    expected = size * np.bincount(labels, minlength=len(drawn)) / len(labels)
    return np.asarray(np.clip(drawn / np.maximum(expected, 1), 0.01, 0.95)[labels])
