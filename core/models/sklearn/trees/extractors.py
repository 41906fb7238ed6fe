"""Picks the extractor that describes a model's leaves."""

from collections.abc import Callable
from typing import Any

from sklearn import ensemble, tree

from rowleak.core.attacks.leaf.description import Ensemble
from rowleak.core.attacks.leaf.plain_leaves import read_routed
from rowleak.core.model import RoutedTree
from rowleak.core.models.lightgbm.leaves import read_lightgbm
from rowleak.core.models.sklearn.trees import boosting as sklearn_boosting
from rowleak.core.models.sklearn.trees import forests as sklearn_trees
from rowleak.core.models.xgboost.leaves import read_xgboost

# Takes the estimator, the table as it receives it, the labels, and the most trees to read.
Extractor = Callable[[Any, Any, Any, int], Ensemble]

TREES = (tree.DecisionTreeClassifier, tree.DecisionTreeRegressor)
BY_TYPE: dict[type, Extractor] = {
    RoutedTree: read_routed,
    tree.DecisionTreeClassifier: sklearn_trees.read_tree,
    tree.DecisionTreeRegressor: sklearn_trees.read_tree,
    ensemble.RandomForestClassifier: sklearn_trees.read_forest,
    ensemble.RandomForestRegressor: sklearn_trees.read_forest,
    ensemble.ExtraTreesClassifier: sklearn_trees.read_forest,
    ensemble.ExtraTreesRegressor: sklearn_trees.read_forest,
    ensemble.BaggingClassifier: sklearn_trees.read_forest,
    ensemble.BaggingRegressor: sklearn_trees.read_forest,
    ensemble.AdaBoostClassifier: sklearn_boosting.read_adaboost,
    ensemble.GradientBoostingClassifier: sklearn_boosting.read_gradient_boosting,
    ensemble.GradientBoostingRegressor: sklearn_boosting.read_gradient_boosting,
    ensemble.HistGradientBoostingClassifier: sklearn_boosting.read_histogram_boosting,
    ensemble.HistGradientBoostingRegressor: sklearn_boosting.read_histogram_boosting,
}
# Known by name, since these libraries are optional.
BOOSTERS: dict[str, Extractor] = {"lightgbm": read_lightgbm, "xgboost": read_xgboost}


def extractor_for(estimator: Any) -> Extractor | None:
    kind = type(estimator)
    library = kind.__module__.partition(".")[0]
    if kind.__name__ == "Booster" and library in BOOSTERS:
        return BOOSTERS[library]
    of_trees = isinstance(getattr(estimator, "estimator_", None), (*TREES, type(None)))
    for known, extractor in BY_TYPE.items():
        if isinstance(estimator, known) and of_trees:
            return extractor
    return None
