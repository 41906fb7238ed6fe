"""A generalised linear model with scikit-learn's interface, for the references."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from statsmodels.genmod.generalized_linear_model import GLM

from rowleak.core.model import Floats
from rowleak.core.refit import Refit, Shape


class GLMLearner(BaseEstimator, Refit):  # type: ignore[misc]
    """Takes the design matrix as it is, with any constant in it."""

    def __init__(self, family: Any) -> None:
        self.family = family

    def fit(self, X: Any, y: Any) -> Self:
        self.classes_ = np.arange(2)
        self.coef_ = GLM(np.asarray(y, dtype=np.float64), X, self.family).fit().params
        return self

    def predict(self, X: Any) -> Floats:
        return np.asarray(self.family.link.inverse(X @ self.coef_))

    def predict_proba(self, X: Any) -> Floats:
        means = self.predict(X)
        return np.column_stack([1 - means, means])

    def seconds(self, estimator: Any, shape: Shape) -> float:
        # About eight rounds of least squares.
        return 0.01 + 1e-8 * shape.members * (shape.columns + 20) ** 2
