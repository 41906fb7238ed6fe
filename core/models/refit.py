"""How a library's estimators are trained again on a subset, and what that costs.

A cost comes from the settings and the table's shape, never from a clock. Its constants are seconds
on one core of a small cloud machine, meant to be right within a factor of about three.
"""

from dataclasses import dataclass, replace
from math import log2, sqrt
from typing import Any

import numpy as np

from rowleak.core.models import library_module

Settings = dict[str, Any]


@dataclass(frozen=True)
class Shape:
    """The size of a training job: fit on `members` rows, then predict for `rows` rows."""

    rows: int
    members: int
    columns: int
    # The effective number of columns for a tree's splitter. A binary column sorts quickly, so it
    # counts as 0.15.
    sorted_columns: float
    # 1 for a regressor or two classes.
    outputs: int

    @classmethod
    def of(cls, matrix: Any, members: int, classes: int) -> "Shape":
        """The shape of a table of numbers."""
        rows, columns = matrix.shape
        flags = sum(len(np.unique(column)) <= 2 for column in matrix[:1000].T)
        return cls(rows, members, columns, columns - 0.85 * flags, classes if classes > 2 else 1)


class Refit:
    """The default rules for retraining. A library's `refit.py` overrides them in its `REFIT`."""

    def seconds(self, estimator: Any, shape: Shape) -> float:
        """The time to train the estimator and predict. An unknown predictor counts as a forest."""
        if not hasattr(estimator, "predict"):
            return 0.003 + 2e-8 * shape.rows * shape.columns
        return forest_seconds(estimator.get_params(deep=False), shape)

    def standalone(self, estimator: Any) -> Settings:
        """The settings that let `estimator` train with no file, log or evaluation set."""
        return {}

    def for_classes(self, estimator: Any, classes: list[Any]) -> Settings:
        """The settings for a subset that has only `classes`, which are renumbered from 0."""
        return {}

    def quickest_recipe(self, estimator: Any) -> Any:
        """An estimator that trains faster, and is similar enough to serve as a reference."""
        return estimator

    def for_width(self, estimator: Any, columns: int) -> Settings:
        """The settings that make a reference quicker on so many columns, and no weaker."""
        return {}

    def runs_in_threads(self, estimator: Any) -> bool:
        """Whether training releases the GIL, uses its own seed, and takes a known time."""
        return False

    def quickest_form(self, estimator: Any, matrix: Any) -> Any:
        """The table in the form that the estimator would otherwise convert it to at each call."""
        return matrix


def refit_of(estimator: Any) -> Refit:
    """The rules of the library that the estimator's class, or its nearest base class, is from."""
    if isinstance(estimator, Refit):
        return estimator
    module = library_module(estimator, "refit")
    return module.REFIT if module else Refit()


def refit_seconds(estimator: Any, shape: Shape) -> float:
    """The time to train an estimator of any library, with those inside it, and predict."""
    if not hasattr(estimator, "get_params"):
        return 0.0
    return float(refit_of(estimator).seconds(estimator, shape))


def those_it_has(estimator: Any, wanted: Settings) -> Settings:
    """The entries of `wanted` that are parameters of the estimator."""
    settings = estimator.get_params(deep=False)
    return {name: value for name, value in wanted.items() if name in settings}


def setting(settings: Settings, name: str, default: float) -> float:
    """The setting `name` if it is a positive number, or else `default`.

    Libraries write "no limit" as None, 0 or -1.
    """
    value = settings.get(name)
    return float(value) if isinstance(value, int | float | np.number) and value > 0 else default


def tree_seconds(settings: Settings, shape: Shape) -> float:
    """The time for one tree that sorts the candidate columns at each level."""
    tried = settings.get("max_features")
    if isinstance(tried, str):
        share = 1 / sqrt(shape.columns)
    else:
        among = shape.columns if isinstance(tried, int) else 1
        share = setting(settings, "max_features", 1) / among
    full = 1.3 * log2(2 + shape.members / setting(settings, "min_samples_leaf", 1))
    depth = min(full, setting(settings, "max_depth", full))
    sorting = 2.5e-9 * log2(2 + shape.members) * shape.members * (shape.sorted_columns * share + 1)
    return 6e-4 + depth * (sorting + 6e-9 * shape.rows)


def forest_seconds(settings: Settings, shape: Shape) -> float:
    """The time for `n_estimators` such trees, each grown on its own sample of the rows."""
    drawn = setting(settings, "max_samples", setting(settings, "subsample", 1))
    each = replace(shape, members=int(drawn if drawn > 1 else drawn * shape.members))
    return setting(settings, "n_estimators", 100) * tree_seconds(settings, each)


def histogram_seconds(settings: Settings, shape: Shape, *, per_leaf: float = 4e-6) -> float:
    """The time for gradient-boosted trees that are grown on binned columns."""
    trees = shape.outputs * setting(settings, "n_estimators", setting(settings, "max_iter", 100))
    leaves = setting(settings, "num_leaves", setting(settings, "max_leaf_nodes", 64))
    leaves = min(leaves, 2 ** min(setting(settings, "max_depth", 20), 20), shape.members / 20 + 1)
    # Every bin of every column is tried, and a column with two values has few.
    splitting = leaves * (per_leaf + 2e-6 * shape.sorted_columns)
    each = splitting + 2e-9 * shape.members * (shape.columns + 20) + 5e-8 * shape.rows
    return trees * each + 2e-7 * min(shape.members, 200_000) * shape.sorted_columns


class BoosterRefit(Refit):
    """The rules that LightGBM and XGBoost share."""

    binary_objective: str

    def seconds(self, estimator: Any, shape: Shape) -> float:
        return histogram_seconds(estimator.get_params(deep=False), shape)

    def for_classes(self, estimator: Any, classes: list[Any]) -> Settings:
        changes = those_it_has(estimator, {"num_class": None})
        if len(classes) == 2 and str(estimator.objective).startswith(("multi", "softmax")):
            changes["objective"] = self.binary_objective
        return changes
