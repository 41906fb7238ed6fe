"""Reads the leaves of scikit-learn's histogram boosting, gradient boosting and AdaBoost.

Each reader replays training on the table, so that what a leaf records becomes a sum over its
training rows. See `core/contents/leaves/boosting.py`.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from rowleak.core.contents.leaves import boosting
from rowleak.core.contents.leaves.boosting import Derivatives, Stage
from rowleak.core.contents.leaves.description import Ensemble, Sum, Tree
from rowleak.core.models.sklearn.trees.nodes import (
    as_float32,
    at_leaves,
    leaf_counts,
    read_borders,
    route,
    rows_per_class_weight,
)
from rowleak.core.runtime.arrays import Floats, Ints


def read_histogram_boosting(model: Any, matrix: Any, labels: Any, most_trees: int) -> Ensemble:
    """The first trees of a `HistGradientBoostingClassifier` or regressor."""
    matrix = model._preprocess_X(matrix, reset=False)
    categories = model._bin_mapper.make_known_categories_bitsets()
    outputs = model.n_trees_per_iteration_
    rounds = model._predictors[: max(most_trees // outputs, 1)]
    weighted = hasattr(model, "_fitted_with_sw") or getattr(model, "class_weight", None) is not None
    # The other losses refit each leaf to a quantile, which is no sum.
    derivatives = _derivatives(model, labels) if model._loss.differentiable else None
    weighted = weighted and derivatives is not None

    def stage(predictor: Any, output: int) -> Stage:
        nodes = predictor.nodes
        leaves = histogram_leaves(predictor, matrix, categories)
        steps = np.where(nodes["is_leaf"], nodes["value"] / model.learning_rate, nodes["value"])
        if len(nodes) == 1:
            steps[:] = np.nan
        counts = np.where(nodes["is_leaf"], nodes["count"], np.nan)
        hessians = _hessians_from_gains(nodes, steps, model.l2_regularization + 1e-15)
        plain = Stage(leaves, output, nodes["value"], steps, counts, hessians)
        return plain.under_weights() if weighted else plain

    stages = ((stage(p, output) for output, p in enumerate(round_)) for round_ in rounds)
    start = np.tile(model._baseline_prediction, (len(labels), 1))
    return Ensemble(
        boosting.replay(stages, start, derivatives, l2=model.l2_regularization),
        trees_read=len(rounds) * outputs,
        trees_in_model=len(model._predictors) * outputs,
        trained_on=float(rounds[0][0].nodes["count"][0]),
        weighted=weighted,
        doubtful=("hessian", "value") * (model.monotonic_cst is not None),
    )


def histogram_leaves(predictor: Any, matrix: Any, categories: Any) -> Ints:
    """Each row's leaf in one tree, from a copy of the tree that predicts its node numbers."""
    numbered = predictor.nodes.copy()
    numbered["value"] = np.arange(len(numbered))
    router = type(predictor)(
        numbered, predictor.binned_left_cat_bitsets, predictor.raw_left_cat_bitsets
    )
    return np.asarray(router.predict(matrix, *categories, n_threads=1), dtype=np.intp)


def _hessians_from_gains(nodes: Any, steps: Floats, l2: float) -> Floats:
    """Each node's Hessian sum, which is not recorded but follows from its parent's split.

    With P = H + l2 and a node's gradient -step P, the children's gradients add up to the parent's,
    and the gain is their step² P less the parent's. The root's step is not recorded.
    """
    splits = np.flatnonzero(nodes["is_leaf"] == 0)[1:]
    parent = steps[splits]
    spread = nodes["gain"][splits] + l2 * parent**2
    hessians = np.full(len(nodes), np.nan)
    for side, other_side in (("left", "right"), ("right", "left")):
        own = steps[nodes[side][splits]] - parent
        other = steps[nodes[other_side][splits]] - parent
        divisor = own * (own - other)
        # Where the steps barely differ, the gain is mostly rounding.
        divisor[divisor <= 1e-7 * parent**2] = np.nan
        hessians[nodes[side][splits]] = (spread + l2 * parent * other) / divisor - l2
    return hessians


def read_gradient_boosting(model: Any, matrix: Any, labels: Any, most_trees: int) -> Ensemble:
    """The first trees of a `GradientBoostingClassifier` or regressor.

    Each tree is fitted to the negative gradients, and a line search then replaces its leaves'
    values. See Friedman (2001), "Greedy Function Approximation: A Gradient Boosting Machine".
    """
    matrix = as_float32(matrix)
    outputs = model.estimators_.shape[1]
    rounds = model.estimators_[: max(most_trees // outputs, 1)]
    first = rounds[0, 0].tree_
    newton = model.loss in ("log_loss", "exponential", "squared_error")
    # Huber's gradient depends on a quantile of the training rows' errors.
    derivatives = None if model.loss == "huber" else _derivatives(model, labels)
    hessian_factor = outputs / (outputs - 1) if outputs > 1 else 1.0
    rows = np.arange(len(labels))

    def trees() -> Iterator[Tree]:
        raw = model._raw_predict_init(matrix)
        thresholds: set[tuple[int, float]] = set()
        for round_ in rounds:
            slopes = None if derivatives is None else derivatives(raw)
            for output, member in enumerate(round_):
                nodes, leaves = member.tree_, route(member, matrix)
                values = nodes.value[:, 0, 0]
                weights = at_leaves(nodes, nodes.weighted_n_node_samples)
                sums = [Sum("count", np.ones(len(rows)), weights)]
                if slopes is not None:
                    g, h = slopes[0][:, output], hessian_factor * slopes[1][:, output]
                    if newton:
                        sums.append(Sum("value", g + h * values[leaves], np.zeros(len(values))))
                    means = _mean_residuals(nodes, overwritten=model.loss != "squared_error")
                    deviations = np.nan_to_num(-g - means[leaves])
                    sums.append(Sum("gradient", deviations, 0 * means))
                    sums.append(
                        Sum("impurity", deviations**2, nodes.impurity * weights + 0 * means)
                    )
                borders = read_borders(member, matrix, rows, already_read=thresholds)
                counts = (leaf_counts(nodes, leaves),)
                yield Tree(leaves, tuple(sums), None, borders, model.subsample, unweighted=counts)
                raw[:, output] += model.learning_rate * values[leaves]

    return Ensemble(
        trees(),
        trees_read=rounds.size,
        trees_in_model=model.estimators_.size,
        trained_on=first.n_node_samples[0] / model.subsample,
        draws=model.subsample,
        draw_variance=model.subsample * (1 - model.subsample),
        weighted=not np.allclose(first.n_node_samples, first.weighted_n_node_samples),
    )


def _mean_residuals(nodes: Any, *, overwritten: bool) -> Floats:
    """The mean that each leaf held before the line search replaced it, or NaN.

    It follows from the parent's mean and a sibling that is no leaf. For two leaves, the drop in
    impurity gives the distance between their means, and their values say which is the greater
    wherever they differ in sign.
    """
    means, weights = nodes.value[:, 0, 0].copy(), nodes.weighted_n_node_samples
    if not overwritten:
        return np.asarray(means)
    values, is_leaf = means.copy(), nodes.children_left < 0
    means[is_leaf] = np.nan
    splits = np.flatnonzero(~is_leaf)
    left, right = nodes.children_left[splits], nodes.children_right[splits]
    squares = nodes.impurity * weights
    drop = np.maximum(squares[splits] - squares[left] - squares[right], 0)
    for own, other in ((left, right), (right, left)):
        shift = np.sqrt(drop * weights[other] / (weights[own] * weights[splits]))
        by_sign = np.where(values[own] * values[other] < 0, np.sign(values[own]), np.nan)
        direction = np.where(is_leaf[other], by_sign, np.sign(values[splits] - values[other]))
        means[own] = np.where(is_leaf[own], values[splits] + direction * shift, values[own])
    return np.asarray(means)


def read_adaboost(model: Any, matrix: Any, labels: Any, most_trees: int) -> Ensemble:
    """The first trees of an `AdaBoostClassifier`.

    A row's weight in each round follows from which earlier trees misclassified it. Under SAMME.R,
    the default before scikit-learn 1.6, it follows from their probabilities for the row's class.
    See Zhu, Zou, Rosset and Hastie (2009), "Multi-class AdaBoost", and its 2006 preprint.
    """
    matrix = as_float32(matrix)
    members = model.estimators_[:most_trees]
    rows = np.arange(len(labels))

    def trees() -> Iterator[Tree]:
        log_weights = np.log(_class_weights(members[0]).clip(1e-300))[labels]
        thresholds: set[tuple[int, float]] = set()
        for member, tree_weight in zip(members, model.estimator_weights_, strict=False):
            nodes, leaves = member.tree_, route(member, matrix)
            shares, weights = nodes.value[:, 0], np.exp(log_weights - log_weights.max())
            sums = [leaf_counts(nodes, leaves)]
            for label in range(1, shares.shape[1]):
                terms = weights * ((labels == label) - shares[leaves, label])
                sums.append(Sum("value", terms, np.zeros(len(shares))))
            borders = read_borders(member, matrix, rows, labels, already_read=thresholds)
            # The counts come first, and ignore sample weights.
            yield Tree(
                leaves,
                tuple(sums),
                borders=borders,
                unweighted=(sums[0],),
                sums_if_weighted=partial(tuple, sums[1:]),
            )
            if getattr(model, "algorithm", None) == "SAMME.R":
                logs = np.log(shares.clip(np.finfo(np.float64).eps))
                centred = logs - logs.mean(axis=1, keepdims=True)
                log_weights -= model.learning_rate * centred[leaves, labels]
            else:
                log_weights += tree_weight * (shares.argmax(axis=1)[leaves] != labels)

    trained_on = float(members[0].tree_.n_node_samples[0])
    return Ensemble(trees(), len(members), len(model.estimators_), trained_on, weights_apply=True)


def _class_weights(first: Any) -> Floats:
    """The `class_weight` of AdaBoost's trees, by class, up to a common factor."""
    if first.class_weight == "balanced":
        return np.asarray(1 / rows_per_class_weight(first.tree_).clip(1e-9))
    return np.array([(first.class_weight or {}).get(one, 1) for one in first.classes_], dtype=float)


def _derivatives(model: Any, labels: Any) -> Derivatives:
    truth = np.ascontiguousarray(labels, dtype=np.float64)

    def derivatives(raw: Floats) -> tuple[Floats, Floats]:
        scores = np.ascontiguousarray(raw[:, 0] if raw.shape[1] == 1 else raw)
        g, h = model._loss.gradient_hessian(y_true=truth, raw_prediction=scores)
        return g.reshape(raw.shape), h.reshape(raw.shape)

    return derivatives
