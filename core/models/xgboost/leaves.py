"""The leaves of an XGBoost booster, read from its JSON form."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from rowleak.core.leaves import boosting
from rowleak.core.leaves.boosting import Derivatives, Stage
from rowleak.core.leaves.description import Ensemble
from rowleak.core.model import Floats
from rowleak.core.models.xgboost.nodes import Nodes, penalties
from rowleak.errors import NotApplicableError


def read_xgboost(booster: Any, matrix: Any, labels: Any, most_trees: int) -> Ensemble:
    learner = json.loads(booster.save_raw("json"))["learner"]
    model = _tree_model(learner)
    ends = model["iteration_indptr"]
    most_trees = min(most_trees, boosting.MOST_ROUTES // len(labels))
    rounds = max(int(np.searchsorted(ends, most_trees, side="right")) - 1, 1)
    trees = [Nodes.of(tree) for tree in model["trees"][: ends[rounds]]]
    outputs = model["tree_info"]
    scales = learner["gradient_booster"].get("weight_drop", np.ones(len(trees)))
    options = {"iteration_range": (0, rounds)}
    leaves = booster.predict(matrix, pred_leaf=True, **options).reshape(len(labels), -1)
    margins = booster.predict(matrix, output_margin=True, **options).reshape(len(labels), -1)
    stripped = not trees[0].hessians.any()
    rate, l1, l2 = _configured(booster)
    if not stripped:
        l1, l2 = penalties(trees)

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
