"""Estimate what a reference costs, from the recipe and the table's shape and never from a clock.

The constants are seconds on one core of a small cloud machine. They are meant to be right within a
factor of about three.
"""

from dataclasses import dataclass, replace
from math import ceil, log2, sqrt
from typing import Any

import numpy as np

from rowleak.core.attacks.reference.encoding import Singles
from rowleak.core.attacks.reference.neighbours import MOST_TRAINING_ROWS, tree_count

FEWEST_REFERENCES = 4
USUAL_REFERENCES = 8
MOST_REFERENCES = 32
# Cheap models get more than the usual number of references, until they cost this much in all.
SMALL_CHANGE_SECONDS = 1.5
# References times rows. Each takes 25 bytes.
MOST_SIGNALS = 16_000_000


@dataclass(frozen=True)
class Shape:
    """A model is trained on `members` rows, and then answers for `rows`."""

    rows: int
    members: int
    columns: int
    # The columns as a tree's splitter feels them: one with two values is quick to sort.
    sorted_columns: float
    # 1 for a regressor or two classes.
    outputs: int

    @classmethod
    def of(cls, matrix: Singles, members: int, classes: int) -> "Shape":
        rows, columns = matrix.shape
        flags = sum(len(np.unique(column)) <= 2 for column in matrix[:1000].T)
        return cls(rows, members, columns, columns - 0.85 * flags, classes if classes > 2 else 1)


def reference_count(shape: Shape, each: float, budget: float) -> int:
    """How many references to train at `each` seconds apiece. It may be too few to use."""
    rarer_side = max(1, min(shape.members, shape.rows - shape.members))
    for_both_sides = min(ceil(3 * shape.rows / rarer_side), MOST_REFERENCES * 3 // 4)
    wanted = max(USUAL_REFERENCES, for_both_sides, SMALL_CHANGE_SECONDS / each)
    room = max(FEWEST_REFERENCES, MOST_SIGNALS / shape.rows)
    count = min(wanted, MOST_REFERENCES, room, (budget - fixed_seconds(shape)) / each)
    return max(0, int(count) // 2 * 2)


def fixed_seconds(shape: Shape) -> float:
    """Finding neighbours, and learning and applying the score."""
    sample = replace(shape, members=min(shape.rows * 5 // 8, MOST_TRAINING_ROWS))
    neighbours = tree_count(shape.rows) * _tree({"max_features": 0.3}, sample)
    return neighbours + 0.3 + min(shape.rows * 1e-4, 0.7) + shape.rows * 1e-5


def reference_seconds(estimator: Any, shape: Shape) -> float:
    reading_signals = shape.rows * (3e-8 * tree_count(shape.rows) + 5e-7)
    return 0.005 + reading_signals + _seconds(estimator, shape)


def _seconds(estimator: Any, shape: Shape) -> float:
    if not hasattr(estimator, "get_params") or type(estimator).__name__ == "FrozenEstimator":
        return 0.0
    settings = estimator.get_params(deep=False)
    names = [kind.__name__ for kind in type(estimator).__mro__]
    for prefixes, formula in _FORMULAS:
        if any(name.startswith(prefixes) for name in names):
            return float(formula(settings, shape))
    if inner := _inner_estimators(settings):
        return _repeats(estimator, settings, shape) * sum(_seconds(part, shape) for part in inner)
    if not hasattr(estimator, "predict"):
        return 0.003 + 2e-8 * shape.rows * shape.columns
    if type(estimator).__module__.startswith("sklearn.") and "n_estimators" not in settings:
        return _repeats(estimator, settings, shape) * _linear(settings, shape)
    return _forest(settings, shape)


def _inner_estimators(value: Any) -> list[Any]:
    if hasattr(value, "get_params") and not isinstance(value, type):
        return [value]
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [inner for item in value for inner in _inner_estimators(item)]
    return []


def _repeats(estimator: Any, settings: dict[str, Any], shape: Shape) -> float:
    """How many times a wrapper trains what it wraps."""
    repeats = _number(settings, "n_estimators", 1)
    if "cv" in settings:
        repeats *= getattr(settings["cv"], "n_splits", _number(settings, "cv", 5))
    if type(estimator).__name__.startswith(("OneVs", "OutputCode")):
        repeats *= shape.outputs
    if "param_grid" in settings or "param_distributions" in settings:
        repeats *= _number(settings, "n_iter", 10)
    return float(repeats)


def _number(settings: dict[str, Any], name: str, default: float) -> float:
    value = settings.get(name)
    return float(value) if isinstance(value, int | float | np.number) and value > 0 else default


def _depth(settings: dict[str, Any], shape: Shape) -> float:
    full = 1.3 * log2(2 + shape.members / _number(settings, "min_samples_leaf", 1))
    return min(full, _number(settings, "max_depth", full))


def _tree(settings: dict[str, Any], shape: Shape) -> float:
    tried = settings.get("max_features")
    if isinstance(tried, str):
        share = 1 / sqrt(shape.columns)
    else:
        share = _number(settings, "max_features", 1) / (
            shape.columns if isinstance(tried, int) else 1
        )
    per_level = (
        2.5e-9 * log2(2 + shape.members) * shape.members * (shape.sorted_columns * share + 1)
    )
    return 6e-4 + _depth(settings, shape) * (per_level + 6e-9 * shape.rows)


def _forest(settings: dict[str, Any], shape: Shape) -> float:
    return _number(settings, "n_estimators", 100) * _tree(settings, shape)


def _exact_boosting(settings: dict[str, Any], shape: Shape) -> float:
    return shape.outputs * _forest(settings, shape)


def _histogram_boosting(settings: dict[str, Any], shape: Shape, *, per_leaf: float = 4e-6) -> float:
    trees = shape.outputs * _number(settings, "n_estimators", _number(settings, "max_iter", 100))
    leaves = _number(settings, "num_leaves", _number(settings, "max_leaf_nodes", 64))
    leaves = min(leaves, 2 ** min(_number(settings, "max_depth", 20), 20), shape.members / 20 + 1)
    splitting = leaves * (per_leaf + 6e-7 * shape.columns)
    return trees * (splitting + 2e-9 * shape.members * (shape.columns + 20) + 5e-8 * shape.rows)


def _python_boosting(settings: dict[str, Any], shape: Shape) -> float:
    return _histogram_boosting(settings, shape, per_leaf=3e-5)


def _linear(settings: dict[str, Any], shape: Shape) -> float:
    return 0.005 + 1e-7 * shape.members * (shape.columns + 10) * shape.outputs


def _network(settings: dict[str, Any], shape: Shape) -> float:
    widths = np.array([shape.columns, *np.ravel(settings["hidden_layer_sizes"]), shape.outputs])
    per_row = 1.5e-6 + 3e-10 * float(widths[:-1] @ widths[1:])
    return min(_number(settings, "max_iter", 200), 500) * shape.members * per_row


def _nearest(settings: dict[str, Any], shape: Shape) -> float:
    # Up to 15 columns, scikit-learn searches a tree and not every pair.
    compared = min(shape.members, 20 * 2 ** (shape.columns / 1.5)) if shape.columns <= 15 else None
    return float(shape.rows * (compared or shape.members) * (4e-9 + 6e-11 * shape.columns))


def _kernel(settings: dict[str, Any], shape: Shape) -> float:
    fits = 5 if settings.get("probability") is True else 1
    return shape.members * (fits * shape.members + shape.rows) * (1.5e-8 + 3e-10 * shape.columns)


def _exact_kernel(settings: dict[str, Any], shape: Shape) -> float:
    return _kernel(settings, shape) + 1e-10 * shape.members**3


_FORMULAS = (
    (("BaseDecisionTree",), _tree),
    (("BaseForest",), _forest),
    (("BaseGradientBoosting",), _exact_boosting),
    (("BaseHistGradientBoosting",), _python_boosting),
    (("LGBM", "XGB"), _histogram_boosting),
    (("BaseMultilayerPerceptron",), _network),
    (("KNeighbors", "RadiusNeighbors"), _nearest),
    (("BaseLibSVM",), _kernel),
    (("GaussianProcess", "KernelRidge"), _exact_kernel),
)
