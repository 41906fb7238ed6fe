"""An XGBoost booster, read from its JSON form.

A saved model does not record the learning rate or the penalties, and a loaded one reports the
defaults in their place. They are solved for instead, from each split's gain: the sum of
step² (H + l2) over the two children, less the same for the parent.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import least_squares

from rowleak.core.attacks.leaf import boosting
from rowleak.core.attacks.leaf.boosting import Derivatives, Stage
from rowleak.core.attacks.leaf.description import Ensemble
from rowleak.core.model import Floats, Ints
from rowleak.errors import NotApplicableError

# Enough splits to fix the penalties.
TREES_FOR_PENALTIES = 30


@dataclass(frozen=True)
class _Nodes:
    splits: Ints
    left: Ints
    right: Ints
    gains: Floats
    hessians: Floats
    # Each is zero at the other kind of node.
    leaf_values: Floats
    split_steps: Floats

    @classmethod
    def of(cls, tree: dict[str, Any]) -> "_Nodes":
        def floats(name: str) -> Floats:
            return np.array(tree[name], dtype=np.float32).astype(np.float64)

        left, right = np.array(tree["left_children"]), np.array(tree["right_children"])
        splits = np.flatnonzero(left >= 0)
        return cls(
            splits,
            left[splits],
            right[splits],
            floats("loss_changes")[splits],
            floats("sum_hessian"),
            floats("split_conditions") * (left < 0),
            floats("base_weights") * (left >= 0),
        )

    def across_splits(self, values: Floats) -> Floats:
        return values[self.left] + values[self.right] - values[self.splits]

    def steps(self, l2: float) -> Floats:
        """Every node's Newton step. The gains' total fixes the rate that shrank the leaves'."""
        shrunk = self.across_splits(self.leaf_values**2 * (self.hessians + l2)).sum()
        unshrunk = self.gains.sum()
        unshrunk -= self.across_splits(self.split_steps**2 * (self.hessians + l2)).sum()
        if shrunk <= 0 or unshrunk <= 0:
            return np.full(len(self.hessians), np.nan)
        return np.asarray(self.split_steps + self.leaf_values * np.sqrt(unshrunk / shrunk))

    def errors(self, l1: float, l2: float) -> Floats:
        """How far the gains, and the children's gradients adding up to the parent's, are off."""
        steps = self.steps(l2)
        scores = steps**2 * (self.hessians + l2)
        gradients = steps * (self.hessians + l2) + l1 * np.sign(steps)
        # A step of zero hides its gradient.
        gradients[steps == 0] = np.nan
        sizes = np.abs(gradients[self.left]) + np.abs(gradients[self.right])
        errors = [
            (self.across_splits(scores) - self.gains) / (np.abs(self.gains) + scores[self.splits]),
            self.across_splits(gradients) / sizes,
        ]
        return np.asarray(np.nan_to_num(np.concatenate(errors), posinf=0, neginf=0))


def read_xgboost(booster: Any, matrix: Any, labels: Any, most_trees: int) -> Ensemble:
    learner = json.loads(booster.save_raw("json"))["learner"]
    model = _tree_model(learner)
    ends = model["iteration_indptr"]
    most_trees = min(most_trees, boosting.MOST_ROUTES // len(labels))
    rounds = max(int(np.searchsorted(ends, most_trees, side="right")) - 1, 1)
    trees = [_Nodes.of(tree) for tree in model["trees"][: ends[rounds]]]
    outputs = model["tree_info"]
    scales = learner["gradient_booster"].get("weight_drop", np.ones(len(trees)))
    options = {"iteration_range": (0, rounds)}
    leaves = booster.predict(matrix, pred_leaf=True, **options).reshape(len(labels), -1)
    margins = booster.predict(matrix, output_margin=True, **options).reshape(len(labels), -1)
    stripped = not trees[0].hessians.any()
    rate, l1, l2 = _configured(booster)
    if not stripped:
        l1, l2 = _penalties(trees[:TREES_FOR_PENALTIES])

    def stages(round_: int) -> Iterator[Stage]:
        for index in range(ends[round_], ends[round_ + 1]):
            nodes = trees[index]
            hessians = np.where(nodes.hessians > 0, nodes.hessians, np.nan)
            values, routed = scales[index] * nodes.leaf_values, leaves[:, index].astype(np.intp)
            steps = nodes.leaf_values / rate if stripped else nodes.steps(l2)
            yield Stage(routed, outputs[index], values, steps, hessians=hessians)

    # The starting score is stored in a different form for each objective, so take it by difference.
    rest = margins[:500].astype(np.float64)
    for index, nodes in enumerate(trees):
        rest[:, outputs[index]] -= (
            scales[index] * nodes.leaf_values[leaves[:500, index].astype(int)]
        )
    start = np.tile(np.median(rest, axis=0), (len(labels), 1))
    derivatives = _derivatives(learner["objective"], labels.astype(np.float32).astype(np.float64))
    # Every row has the same hessian in the first round, so its sums are counts in disguise.
    counts = trees[0].hessians / derivatives(start)[1][:, 0].mean()
    whole = np.allclose(counts, np.rint(counts), rtol=1e-5, atol=1e-3)
    return Ensemble(
        boosting.replay(map(stages, range(rounds)), start, derivatives, l1=l1, l2=l2),
        trees_read=len(trees),
        trees_in_model=len(model["trees"]),
        trained_on=float(np.rint(counts[0])) if whole else 0.0,
        weighted=None if whole else True,
    )


def _tree_model(learner: dict[str, Any]) -> dict[str, Any]:
    booster = learner["gradient_booster"]
    if booster["name"] == "gblinear":
        raise NotApplicableError("This XGBoost model is linear, so it has no leaves.")
    model: dict[str, Any] = booster.get("gbtree", booster)["model"]
    if int(model["trees"][0]["tree_param"]["size_leaf_vector"]) > 1:
        raise NotApplicableError(
            "This XGBoost model's leaves hold vectors, which cannot be read. A model trained with "
            "one output for each tree, the default, can be."
        )
    return model


def _configured(booster: Any) -> tuple[float, float, float]:
    """The learning rate, L1 and L2 as reported, for a model stripped of its gains."""
    config = json.loads(booster.save_config())["learner"]["gradient_booster"]
    settings = config.get("gbtree", config)["tree_train_param"]
    return float(settings["eta"]), float(settings["alpha"]), float(settings["lambda"])


def _penalties(trees: list[_Nodes]) -> tuple[float, float]:
    """L1 and L2: XGBoost's defaults if they fit, or else the pair that fits best."""

    def errors(penalties: Any) -> Floats:
        # In millionths, which is a little over the rounding of the recorded figures.
        return 1e6 * np.concatenate([nodes.errors(*penalties) for nodes in trees])

    defaults = (0.0, 1.0)
    off = np.abs(errors(defaults))
    if not len(off) or np.quantile(off, 0.9) < 1:
        return defaults
    l1, l2 = least_squares(errors, (0.1, 1.0), bounds=(0, np.inf), loss="soft_l1").x
    return (float(l1) if l1 > 1e-4 else 0.0), float(l2)


def _derivatives(objective: dict[str, Any], labels: Floats) -> Derivatives:
    """An objective not listed gets a hessian of one. The solver drops whatever does not fit."""
    options = {
        name: value
        for group in objective.values()
        if isinstance(group, dict)
        for name, value in group.items()
    }
    match objective["name"]:
        case "binary:logistic" | "binary:logitraw" | "reg:logistic":
            plain = boosting.logistic(labels)
            weights = np.where(labels == 1, float(options.get("scale_pos_weight", 1)), 1)[:, None]

            def weighted(raw: Floats) -> tuple[Floats, Floats]:
                g, h = plain(raw)
                return weights * g, weights * h

            return weighted
        case "multi:softprob" | "multi:softmax":
            return boosting.multinomial(labels, hessian_factor=2)
        case "count:poisson":
            factor = np.exp(float(options.get("max_delta_step", 0.7)))
            return boosting.tweedie(labels, power=1, hessian_factor=factor)
        case "reg:gamma":
            return boosting.tweedie(labels, power=2)
        case "reg:tweedie":
            return boosting.tweedie(labels, power=float(options["tweedie_variance_power"]))
    return boosting.squared(labels)
