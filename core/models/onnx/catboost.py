"""CatBoost's own export to ONNX, whose metadata records how the model was trained.

The graph has each split's border and each leaf's value, but not the leaf sizes that a `.cbm` file
keeps. Each leaf gives equations in the memberships, as `contents/leaves/boosting.py` explains.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from rowleak.core.contents.fit_arguments import FitArguments
from rowleak.core.contents.leaves.description import Ensemble, Sum, Tree
from rowleak.core.contents.leaves.thresholds import Thresholds, between_float32_members
from rowleak.core.contents.parts import Part
from rowleak.core.models import cells
from rowleak.core.models.catboost import metadata
from rowleak.core.models.model import LeafReader, Predictions
from rowleak.core.models.onnx.graph import array, classes_of
from rowleak.core.models.onnx.model import OnnxModel
from rowleak.core.models.onnx.trees import GraphTree, read_trees
from rowleak.core.runtime.arrays import Bools, Floats
from rowleak.errors import NeedsExtraError

LOSSES = ("RMSE", "Logloss", "MultiClass")
INEXACT = (
    "CatBoost did not set these leaves by one Newton step on a usual loss with no weights, so they "
    "are read only in part. Supply the model as a .cbm file, which holds more."
)


def is_export(proto: Any) -> bool:
    """Whether CatBoost wrote this graph, and its training parameters are still in it."""
    keys = {entry.key for entry in proto.metadata_props}
    return bool(proto.producer_name == "CatBoost" and "params" in keys)


class CatBoostExport(OnnxModel):
    """A graph for which `is_export` holds."""

    def __init__(self, proto: Any) -> None:
        self._routine = {}
        for entry in list(proto.metadata_props):
            if entry.key in metadata.ROUTINE:
                self._routine[entry.key] = entry.value
                proto.metadata_props.remove(entry)
        self._settings = metadata.flat_settings(json.loads(self._routine["params"]))
        super().__init__(proto)

    def predict(self, features: pd.DataFrame) -> Predictions:
        found = super().predict(features)
        # The graph leaves out the link that CatBoost's own `predict` applies.
        is_log = self._settings["loss_function"].partition(":")[0] in metadata.LOG_LINKS
        return replace(found, values=np.exp(found.values)) if is_log else found

    def matrix(self, features: pd.DataFrame) -> Floats:
        columns = cells.select(features, self.inputs).items()
        return np.column_stack([cells.as_numbers(column) for _, column in columns])

    def unfitted_estimator(self) -> Any:
        if find_spec("catboost") is None:
            raise NeedsExtraError("catboost", purpose="Training this CatBoost model again")
        from rowleak.core.models.catboost.model import unfitted

        node = next(one for one in self._graph.nodes if one.op_type.startswith("TreeEnsemble"))
        trees = len(np.unique(array(node, "nodes_treeids")))
        return unfitted(self._settings, trees, classifies=bool(classes_of(node)))

    def leaves(self, features: pd.DataFrame, labels: Any) -> Iterator[LeafReader]:
        if (node := self._trees(labels)) is not None:

            def read(most_trees: int) -> Ensemble:
                matrix = self._tensor(features, node.input[0]).astype(np.float64)
                return _read(node, self._settings, matrix, labels, most_trees)

            yield read

    def parts(self, features: pd.DataFrame, labels: Any) -> Iterator[Part]:
        yield from super().parts(features, labels)
        claimed = {"metadata": list(self._routine.values())}
        settings = Part("CatBoost settings", "graph", claimed=claimed, listed=False, predicts=False)
        yield replace(settings, lacks_arguments=partial(self._lacks_arguments, features, labels))

    def _lacks_arguments(
        self, features: pd.DataFrame, labels: Any, member: Bools, given: FitArguments
    ) -> bool:
        # Without CatBoost, the `reference` attack fails the same check.
        if find_spec("catboost") is None or (node := self._trees(labels)) is None:
            return False
        from rowleak.core.models.catboost.history import History

        trees, base = read_trees(node), array(node, "base_values")
        matrix = self._tensor(features, node.input[0]).astype(np.float64)
        outputs = _outputs(trees, self._settings["loss_function"])

        def raw_after(rounds: int) -> Floats:
            total = np.sum([tree.values[tree.route(matrix)] for tree in trees[:rounds]], axis=0)
            return np.asarray(total[:, -outputs:] + (base[-outputs:] if len(base) else 0))

        history = History(self._routine, self._settings, labels, len(trees), len(trees), raw_after)
        return history.lacks_arguments(member, given)


def _outputs(trees: list[GraphTree], loss: str) -> int:
    """How many raw scores a row has. They are the last columns of a tree's values."""
    return int(trees[0].values.shape[1]) if loss.startswith("MultiClass") else 1


def _read(node: Any, settings: Any, matrix: Floats, labels: Any, most_trees: int) -> Ensemble:
    """The first trees and the borders, with `matrix` (n_rows, n_features) routed through them."""
    trees = read_trees(node)
    borders = _borders(trees) if metadata.has_midway_borders(settings, len(labels)) else {}
    thresholds = between_float32_members(borders, lambda at: matrix[:, at], len(labels))
    if settings["loss_function"] not in LOSSES or settings["leaf_estimation_method"] != "Newton":
        alone = list(thresholds)
        return Ensemble(alone, len(trees), len(trees), 0.0, gaps=(INEXACT,), approximate=True)
    exact = metadata.takes_one_newton_step(settings) and set(settings["class_weights"]) <= {1}
    return Ensemble(
        _replayed(trees[:most_trees], array(node, "base_values"), settings, matrix, labels),
        trees_read=min(most_trees, len(trees)),
        trees_in_model=len(trees),
        trained_on=0.0,
        weighted=None,
        gaps=() if exact else (INEXACT,),
        approximate=not exact,
        thresholds=thresholds,
    )


def _borders(trees: list[GraphTree]) -> Thresholds:
    found = defaultdict(set)
    for tree in trees:
        # The border that sets missing values apart is the least or the greatest float32.
        between_cells = np.abs(tree.thresholds) < np.finfo(np.float32).max
        for at in np.flatnonzero(~tree.is_leaf & between_cells):
            found[int(tree.features[at])].add(float(tree.thresholds[at]))
    return found


def _replayed(
    trees: list[GraphTree], base: Floats, settings: Any, matrix: Floats, labels: Any
) -> Iterator[Tree]:
    """Each tree's equations. Unlike other libraries, CatBoost uses the classes' whole Hessian."""
    loss = settings["loss_function"]
    outputs = _outputs(trees, loss)
    truth = labels[:, None] == np.arange(outputs) if outputs > 1 else labels[:, None]
    by_class = np.array(settings["class_weights"])
    weights = (by_class[labels] if len(by_class) else np.ones(len(labels)))[:, None]
    l2 = settings["l2_leaf_reg"] * weights.mean()
    raw = np.zeros(truth.shape) + (base[-outputs:] if len(base) else 0)
    for tree in trees:
        # For two classes the graph has the negative of the score, and then the score.
        leaves, values = tree.route(matrix), tree.values[:, -outputs:]
        steps = np.where(tree.is_leaf[:, None], values / settings["learning_rate"], np.nan)
        if settings["leaf_estimation_iterations"] == 1:
            fitted, change = _linearised(loss, raw, steps[leaves])
            totals = -l2 * steps
        else:
            # Repeated steps end near the leaf's minimum, where its gradients add up to zero.
            fitted, change = _linearised(loss, raw + steps[leaves], 0 * raw)
            totals = 0 * steps
        gradients = weights * (fitted - truth)
        terms = gradients + weights * change
        # The first class's equation follows from the others.
        kept = range(int(outputs > 1), outputs)
        sums = (Sum("value", terms[:, k], totals[:, k], np.abs(gradients[:, k])) for k in kept)
        yield Tree(leaves, tuple(sums))
        raw += values[leaves]


def _linearised(loss: str, raw: Floats, step: Floats) -> tuple[Floats, Floats]:
    """Each row's prediction, and its Hessian times `step`. All have shape (n_rows, n_outputs)."""
    if loss == "RMSE":
        return raw, step
    if loss == "Logloss":
        p = expit(raw)
        return p, p * (1 - p) * step
    p = softmax(raw, axis=1)
    return p, p * (step - (p * step).sum(axis=1, keepdims=True))
