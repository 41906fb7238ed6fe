"""Trains references for scikit-learn's histogram boosting with LightGBM, whose method it follows.

On a small table, scikit-learn spends most of its time in Python code for each node. LightGBM grows
much the same trees in a third of the time, and its references are as strong.
"""

from contextlib import suppress
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from rowleak.core.models.lightgbm.softmax import class_probabilities
from rowleak.core.models.refit import refit_of

# Above this, scikit-learn stops early by default, and its time in Python no longer matters.
MOST_ROWS = 10_000


class ByLightGBM(BaseEstimator):  # type: ignore[misc]
    """Trains a LightGBM equivalent of `estimator`, or `estimator` itself where there is none."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    @staticmethod
    def can_imitate(estimator: Any) -> bool:
        """Whether LightGBM has all of this estimator's settings."""
        return (
            type(estimator) in (HistGradientBoostingClassifier, HistGradientBoostingRegressor)
            and estimator.loss in ("log_loss", "squared_error")
            and estimator.early_stopping in (False, "auto")
            and estimator.max_leaf_nodes is not None
            and estimator.monotonic_cst is None
            and estimator.interaction_cst is None
            and isinstance(estimator.categorical_features, str | None)
        )

    def fit(self, X: Any, y: Any) -> Self:
        """Fit LightGBM if the table is small and has no category dtype, or else `estimator`."""
        self.fitted_ = self.estimator
        has_categories = any(kind == "category" for kind in getattr(X, "dtypes", ()))
        if len(y) <= MOST_ROWS and not has_categories:
            # Its native library may fail to load, which must not fail a model that never used it.
            with suppress(ImportError, OSError):
                self.fitted_ = self._imitation(y)
        self.fitted_.fit(self._input(X), y)
        self.classes_ = getattr(self.fitted_, "classes_", None)
        return self

    def predict(self, X: Any) -> Any:
        """The fitted model's prediction for each row."""
        return self.fitted_.predict(self._input(X))

    def predict_proba(self, X: Any) -> Any:
        """The class probabilities, of shape (n_rows, n_classes)."""
        X, classes = self._input(X), len(self.fitted_.classes_)
        if self.fitted_ is self.estimator or classes <= 2:
            return self.fitted_.predict_proba(X)
        return class_probabilities(self.fitted_.booster_, X)

    def _input(self, X: Any) -> Any:
        # LightGBM refuses some columns' names.
        return X if self.fitted_ is self.estimator else np.asarray(X, dtype=np.float64)

    def _imitation(self, y: Any) -> Any:
        from lightgbm import LGBMClassifier, LGBMRegressor

        own, classes = self.estimator, len(np.unique(y)) * is_classifier(self.estimator)
        # LightGBM scales a softmax's Hessians by this.
        scale = classes / (classes - 1) if classes > 2 else 1
        same = (LGBMClassifier if classes else LGBMRegressor)(
            n_estimators=own.max_iter,
            learning_rate=own.learning_rate * scale,
            num_leaves=own.max_leaf_nodes,
            max_depth=own.max_depth or -1,
            min_child_samples=own.min_samples_leaf,
            reg_lambda=own.l2_regularization * scale,
            feature_fraction_bynode=own.max_features,
            max_bin=own.max_bins,
            min_data_in_bin=1,
            class_weight=getattr(own, "class_weight", None),
            random_state=own.random_state,
            force_row_wise=True,
            n_jobs=1,
            verbosity=-1,
        )
        return refit_of(same).quickest_recipe(same)
