"""Tells whether a CatBoost model had a `baseline`, which its file does not record as such.

The file does record the loss on the training rows after each round, and that includes the baseline.
It also shows in the values of the first tree.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from catboost.utils import eval_metric
from scipy.special import expit

from rowleak.core import criteria
from rowleak.core.contents.fit_arguments import FitArguments
from rowleak.core.models.catboost.metadata import Settings, takes_newton_steps
from rowleak.core.runtime.arrays import Bools, Floats

# With these losses CatBoost starts from the labels' average, unless it is given a baseline.
FROM_AVERAGE = ("RMSE", "MAE", "Quantile", "MAPE")
MOST_ROUNDS = 20


@dataclass(frozen=True)
class History:
    """A model's record of its training, with the means to work it out again from the table."""

    metadata: Mapping[str, str]
    settings: Settings
    labels: Any
    trees: int
    # How many of the first trees route a row now as they did in training.
    replayable: int
    # Each row's raw scores after so many trees, in shape (n_rows, n_outputs).
    raw_after: Callable[[int], Floats]
    # The training rows' total weight, or None if the file lacks it.
    total_weight: float | None = None

    def lacks_arguments(self, member: Bools, given: FitArguments) -> bool:
        """Whether training had weights or offsets other than those `given`."""
        metrics = json.loads(self.metadata.get("training", "{}")).get("metrics", {})
        history = metrics.get("learn_metrics_history", [])
        # Training that went on from another model records only its own rounds. Shrinkage rescales
        # the earlier trees, and cannot be combined with a baseline.
        if len(history) < self.trees or self.settings.get("model_shrink_rate"):
            return False
        if given.offsets is None and self._start_was_given():
            return True
        weights = np.ones(len(member)) if given.weights is None else given.weights
        if by_class := self.settings.get("class_weights"):
            weights = weights * np.array(by_class)[self.labels]
        # Some of the members may have been set aside to tell it when to stop.
        all_trained = np.isclose(self.total_weight or 0, weights[member].sum(), rtol=1e-5)
        if any(metrics.get("test_metrics_history", ())) and not all_trained:
            return False
        offsets = 0 if given.offsets is None else given.offsets[:, None]
        loss, labels = self.settings["loss_function"], self.labels[member]
        for done, recorded in enumerate(history[: min(self.replayable, MOST_ROUNDS)], start=1):
            if loss in recorded:
                raw = (self.raw_after(done) + offsets)[member]
                [own] = eval_metric(labels, raw, loss, weights[member], thread_count=1)
                if not np.isclose(own, recorded[loss], *self._tolerances()):
                    return True
        return False

    def _start_was_given(self) -> bool:
        chosen = json.loads(self.metadata["params"]).get("flat_params", {})
        usually_averages = self.settings["loss_function"].partition(":")[0] in FROM_AVERAGE
        is_off = self.settings.get("boost_from_average") is False
        return usually_averages and is_off and "boost_from_average" not in chosen

    def _tolerances(self) -> tuple[float, float]:
        """Relative and absolute. For these losses, training approximates exp and log."""
        is_rough = self.settings["loss_function"] in ("Logloss", "CrossEntropy", "Poisson")
        error = criteria.CATBOOST_LOSS_ERROR * max(float(np.mean(self.labels)), 1)
        return criteria.RECORDED_LOSS_ROUNDING, error * is_rough


def has_uneven_start(model: Any, settings: Settings) -> bool:
    """Whether the first tree of a model with Logloss shows rows that did not all start alike.

    If they did, a leaf of n rows has one of n + 1 values, by how many of them are positive. That
    needs no row's leaf, so it holds under splits on target statistics too.
    """
    is_plain = takes_newton_steps(settings) and set(settings.get("class_weights") or ()) <= {1}
    if settings.get("loss_function") != "Logloss" or not is_plain:
        return False
    leaves = slice(model.get_tree_leaf_counts()[0])
    sizes = model.get_leaf_weights()[leaves]
    values = model.get_leaf_values()[leaves] / settings["learning_rate"]
    if np.any(sizes % 1) or model.get_scale_and_bias() != (1, 0):
        return False
    misses = []
    for size, value in zip(sizes[sizes > 0], values[sizes > 0], strict=True):
        positives, scores, nearest = np.arange(size + 1), np.zeros(int(size) + 1), np.inf
        # CatBoost stops early once a step no longer lowers the loss.
        for _ in range(settings["leaf_estimation_iterations"]):
            p = expit(scores)
            scores += (positives - size * p) / (size * p * (1 - p) + settings["l2_leaf_reg"])
            nearest = min(nearest, np.abs(scores - value).min())
        misses.append(nearest)
    return bool(np.median(misses) > criteria.CATBOOST_LEAF_ERROR)
