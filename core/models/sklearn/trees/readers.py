"""Finds the tree models in an estimator, inside pipelines and wrappers, and a reader for each."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np
from sklearn import ensemble, tree
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.multiclass import OneVsRestClassifier

from rowleak.core.leaves.description import Ensemble
from rowleak.core.model import LeafReader
from rowleak.core.models import library_model
from rowleak.core.models.sklearn import steps
from rowleak.core.models.sklearn.trees import boosting, forests
from rowleak.core.parts import Received

# Takes the estimator, the table as it receives it, the labels, and the most trees to read.
Read = Callable[[Any, Any, Any, int], Ensemble]

TREES = (tree.DecisionTreeClassifier, tree.DecisionTreeRegressor)
BY_TYPE: dict[type, Read] = {
    tree.DecisionTreeClassifier: forests.read_tree,
    tree.DecisionTreeRegressor: forests.read_tree,
    ensemble.RandomForestClassifier: forests.read_forest,
    ensemble.RandomForestRegressor: forests.read_forest,
    ensemble.ExtraTreesClassifier: forests.read_forest,
    ensemble.ExtraTreesRegressor: forests.read_forest,
    ensemble.BaggingClassifier: forests.read_forest,
    ensemble.BaggingRegressor: forests.read_forest,
    ensemble.AdaBoostClassifier: boosting.read_adaboost,
    ensemble.GradientBoostingClassifier: boosting.read_gradient_boosting,
    ensemble.GradientBoostingRegressor: boosting.read_gradient_boosting,
    ensemble.HistGradientBoostingClassifier: boosting.read_histogram_boosting,
    ensemble.HistGradientBoostingRegressor: boosting.read_histogram_boosting,
}
# Encoders that leave a training row's own label out of its code or add noise to it, and
# imbalanced-learn's ensembles, which resample for each tree.
ALTERING = re.compile(
    r"^(Target|LeaveOneOut|CatBoost|GLMM|JamesStein|MEstimate|WOE)Encoder$|^Balanced|^RUSBoost"
)
SAME_LABELS = (
    CalibratedClassifierCV,
    ensemble.StackingClassifier,
    ensemble.StackingRegressor,
    ensemble.VotingClassifier,
    ensemble.VotingRegressor,
)


def leaf_readers(estimator: Any, received: Received, labels: Any) -> Iterator[LeafReader]:
    """A reader for each tree model in `estimator`, given the table and labels as it takes them."""
    transforms, final = steps.split(estimator)

    def transformed() -> Any:
        return reduce(lambda table, step: step.transform(table), transforms, received())

    readers: Iterable[LeafReader]
    if model := library_model(final):
        readers = model.leaves_after(transformed, labels)
    elif read := _read_for(final):
        readers = [partial(read, final, transformed(), labels)]
    else:
        members = _members(final, labels)
        readers = (r for inner, own in members for r in leaf_readers(inner, transformed, own))
    altered = _alters_training_rows(estimator, final)
    for reader in readers:
        yield partial(_approximate, reader) if altered else reader


def _approximate(reader: LeafReader, most_trees: int) -> Ensemble:
    return replace(reader(most_trees), approximate=True)


def _alters_training_rows(estimator: Any, final: Any) -> bool:
    """Whether a step ahead of `final` resamples, or encodes a training row unlike any other."""
    if hasattr(estimator, "fit_resample") or ALTERING.search(type(estimator).__name__):
        return True
    if estimator is final:
        return False
    inner = steps.unwrap(estimator)
    named = [*getattr(inner, "steps", ()), *getattr(inner, "transformer_list", ())]
    parts = [step[1] for step in (*named, *getattr(inner, "transformers_", ()))]
    return any(_alters_training_rows(part, final) for part in (*parts, *steps.members(inner)))


def reads_leaves(estimator: Any) -> bool:
    """Whether this is one of scikit-learn's tree models whose leaves can be described."""
    return _read_for(estimator) is not None


def _read_for(estimator: Any) -> Read | None:
    if not isinstance(getattr(estimator, "estimator_", None), (*TREES, type(None))):
        return None
    return next((read for kind, read in BY_TYPE.items() if isinstance(estimator, kind)), None)


def _members(wrapper: Any, labels: Any) -> list[tuple[Any, Any]]:
    if isinstance(wrapper, TransformedTargetRegressor):
        return [(wrapper.regressor_, np.ravel(wrapper.transformer_.transform(labels[:, None])))]
    if isinstance(wrapper, OneVsRestClassifier):
        # Two classes share one model, which is for the second.
        first = len(wrapper.classes_) - len(wrapper.estimators_)
        members = enumerate(wrapper.estimators_, start=first)
        return [(member, (labels == label).astype(np.intp)) for label, member in members]
    if not isinstance(wrapper, SAME_LABELS):
        return []
    # A member whose fold lacked a class numbers the classes differently.
    classes = len(getattr(wrapper, "classes_", ()))
    return [
        (m, labels) for m in steps.members(wrapper) if len(getattr(m, "classes_", ())) == classes
    ]
