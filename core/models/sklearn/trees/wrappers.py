"""Finds the tree models inside calibrated, voting, stacked and other wrapped estimators."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import (
    StackingClassifier,
    StackingRegressor,
    VotingClassifier,
    VotingRegressor,
)
from sklearn.multiclass import OneVsRestClassifier

from rowleak.core.model import Internals
from rowleak.core.models.boosters import as_booster
from rowleak.core.models.sklearn import steps
from rowleak.core.models.sklearn.trees.extractors import Extractor, extractor_for

SAME_LABELS = (
    CalibratedClassifierCV,
    StackingClassifier,
    StackingRegressor,
    VotingClassifier,
    VotingRegressor,
)


def tree_models(internals: Internals, labels: Any) -> Iterator[tuple[Extractor, Internals, Any]]:
    """Each model whose leaves can be read, with the table and the labels as it received them."""
    if extractor := extractor_for(internals.estimator):
        yield extractor, internals, labels
        return
    for member, member_labels in _members(internals.estimator, labels):
        transforms, final = steps.split(member)
        matrix = internals.matrix
        for step in transforms:
            matrix = step.transform(matrix)
        booster = as_booster(final)
        inner = Internals(final, matrix) if booster is None else booster.internals_after(matrix)
        yield from tree_models(inner, member_labels)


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
