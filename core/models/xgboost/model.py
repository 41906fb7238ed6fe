"""XGBoost's Booster and its scikit-learn wrappers."""

import json
from typing import Any

import numpy as np
import pandas as pd
import xgboost
from scipy.special import expit, softmax
from sklearn.base import clone, is_classifier

from rowleak.core.leaves.description import Ensemble
from rowleak.core.model import Description, Floats, Predictions
from rowleak.core.models import cells
from rowleak.core.models.boosters import BoosterModel, Categories
from rowleak.core.models.xgboost.categories import recorded_categories
from rowleak.core.models.xgboost.leaves import read_xgboost
from rowleak.core.models.xgboost.parameters import training_parameters
from rowleak.errors import ModelError

# Left to the caller of fit, or able to run the user's functions or write files.
_NOT_TRAINING = {"early_stopping_rounds": None, "callbacks": None, "eval_metric": None}


class XGBoostModel(BoosterModel):
    takes_unknown_categories = False

    def __init__(self, obj: Any) -> None:
        name = type(obj).__name__
        self.wrapper = None if isinstance(obj, xgboost.Booster) else obj
        source = obj if self.wrapper is None else getattr(obj, "_Booster", None)
        if source is None or not _is_trained(source):
            raise ModelError(f"This {name} is not fitted. Fit it before saving it.")
        self.booster = _private_copy(source, cut=self.wrapper is not None)
        learner = json.loads(self.booster.save_config())["learner"]
        self._objective = learner["objective"]["name"]
        if self._objective.startswith(("rank:", "survival:")):
            raise ModelError(
                f"This XGBoost model's objective is {self._objective}. Supply a classifier or a "
                "regressor."
            )
        if int(learner["learner_model_param"]["num_target"]) > 1:
            raise cells.several_outputs(name)
        self._classifies = self._objective.startswith(("binary:", "multi:")) or (
            self.wrapper is not None and is_classifier(obj)
        )
        self.count = self.booster.num_features()
        types = self.booster.feature_types or ()
        self.categorical = frozenset(p for p, kind in enumerate(types) if kind == "c")
        self.categories, self._cut = recorded_categories(source) if self.categorical else ({}, {})
        names = self.booster.feature_names
        if names in ([f"{prefix}{p}" for p in range(self.count)] for prefix in ("f", "")):
            names = None
        self.inputs = self._inputs(names, unsure=self.categorical - set(self.categories))
        notes: tuple[str, ...] = ()
        if self.wrapper is None:
            self._parameters, notes = training_parameters(self.booster)
        self.description = Description(
            format="xgboost", type="XGBoost Booster" if self.wrapper is None else name, notes=notes
        )

    def predict(self, features: pd.DataFrame) -> Predictions:
        data = self._data(self.matrix(features))
        if not self._classifies:
            return Predictions("values", self.booster.predict(data).astype(np.float64))
        if self._objective == "multi:softmax":
            return self._probabilities(softmax(self.booster.predict(data, output_margin=True), 1))
        output = self.booster.predict(data)
        return self._probabilities(
            expit(output) if self._objective == "binary:logitraw" else output
        )

    def categories_in(self, frame: pd.DataFrame) -> Categories:
        confirmed = {p: cut.confirmed(frame.iloc[:, p]) for p, cut in self._cut.items()}
        return {**self.categories, **confirmed}

    def _code(self, column: "pd.Series[Any]", position: int, categories: Any) -> Floats:
        values = super()._code(column, position, categories)
        too_large = np.abs(values) > np.finfo(np.float32).max
        if too_large.any() and not np.isinf(self._missing):
            raise cells.refusal(column, too_large, "an infinite value, which the model refuses")
        return values

    @property
    def _missing(self) -> float:
        missing = getattr(self.wrapper, "missing", None)
        return np.nan if missing is None else float(missing)

    def read_leaves(self, matrix: Any, labels: Any, most_trees: int) -> Ensemble:
        return read_xgboost(self.booster, self._data(matrix), labels, most_trees)

    def _data(self, matrix: Floats) -> Any:
        return xgboost.DMatrix(
            matrix,
            missing=self._missing,
            feature_names=self.booster.feature_names,
            feature_types=self.booster.feature_types,
            enable_categorical=bool(self.categorical),
            nthread=1,
        )

    def blueprint(self) -> Any:
        if self.wrapper is None:
            kind = xgboost.XGBClassifier if self._classifies else xgboost.XGBRegressor
            estimator = kind(**self._parameters)
        else:
            estimator = clone(self.wrapper).set_params(**_NOT_TRAINING)
        estimator.set_params(
            n_jobs=1, device=None, verbosity=0, feature_types=None, enable_categorical=False
        )
        if not type(estimator).__name__.startswith("XGBRF"):
            estimator.set_params(n_estimators=self.booster.num_boosted_rounds())
        if self.categorical:
            types = ["c" if p in self.categorical else "q" for p in range(self.count)]
            estimator.set_params(feature_types=types, enable_categorical=True)
        return estimator


def _is_trained(booster: Any) -> bool:
    try:
        return bool(booster.num_boosted_rounds())
    except xgboost.core.XGBoostError:
        return False


def _private_copy(source: Any, *, cut: bool) -> Any:
    """A wrapper predicts with the best iteration, and so does a file that a wrapper saved."""
    booster = source.copy()
    booster.set_param({"nthread": 1, "device": "cpu"})
    best = booster.attr("best_iteration")
    linear = json.loads(booster.save_config())["learner"]["gradient_booster"]["name"] == "gblinear"
    if best is not None and not linear and (cut or booster.attr("scikit_learn")):
        booster = booster[: int(best) + 1]
    return booster
