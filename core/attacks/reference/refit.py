"""Train a fresh copy of an estimator on some rows, and answer for all rows as the target does."""

import copy
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from joblib import parallel_config
from sklearn import config_context
from sklearn.base import clone
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder
from sklearn.utils import _safe_indexing

from rowleak.core.model import Bools, Floats, Ints, Label

ROWS_AT_ONCE = 50_000

_THREADS = {"n_jobs", "nthread", "nthreads", "num_thread", "num_threads", "thread_count"}
# LightGBM's and XGBoost's early stopping needs an evaluation set, which a recipe does not hold.
_STOPPING = {"early_stopping", "early_stopping_round", "early_stopping_rounds", "n_iter_no_change"}


@dataclass(frozen=True)
class Recipe:
    """An unfitted estimator, the table as it takes it, and the form of the target's answers."""

    estimator: Any
    matrix: Any
    labels: Ints | Floats
    kind: str
    classes: tuple[Label, ...]

    def outputs(self, inside: Bools, seed: int) -> Floats:
        """Shaped as `Predictions.values`. A class that the subset lacks has probability 0."""
        # Warnings may quote cells.
        with (
            warnings.catch_warnings(action="ignore"),
            parallel_config(backend="sequential"),
            config_context(skip_parameter_validation=True),
        ):
            estimator = fresh_copy(self.estimator, seed)
            rows = np.flatnonzero(inside)
            if self.kind == "values":
                estimator.fit(_safe_indexing(self.matrix, rows), self.labels[rows])
                outputs = self._answers(estimator.predict).reshape(len(inside))
            else:
                outputs = self._classify(estimator, rows)
        if not np.isfinite(outputs).all():
            raise FloatingPointError
        return np.asarray(outputs, dtype=np.float64)

    def _classify(self, estimator: Any, rows: Ints) -> Any:
        present, codes = np.unique(self.labels[rows].astype(np.intp), return_inverse=True)
        outputs = np.zeros((len(self.labels), len(self.classes)))
        if len(present) == 1:
            outputs[:, present] = 1.0
            return outputs
        names = np.array(self.classes)[present]
        if len(present) < len(self.classes):
            names = _renumber_classes(estimator, names.tolist())
        estimator.fit(_safe_indexing(self.matrix, rows), names[codes])
        if self.kind == "labels":
            outputs[:, present] = self._answers(estimator.predict).reshape(-1, 1) == names
        else:
            column_of = dict(zip(names.tolist(), present, strict=True))
            columns = [column_of[name] for name in estimator.classes_]
            outputs[:, columns] = self._answers(estimator.predict_proba)
        return outputs

    def _answers(self, method: Any) -> Any:
        # Indexing copies, so a step made with copy=False cannot write to the shared matrix.
        rows = np.arange(len(self.labels))
        batches = np.array_split(rows, len(rows) // ROWS_AT_ONCE + 1)
        return np.concatenate([method(_safe_indexing(self.matrix, batch)) for batch in batches])


def quickest_form(estimator: Any, matrix: Any) -> Any:
    """scikit-learn's trees make this array at every call, which takes as long as growing one."""
    is_trees = type(estimator).__module__ in ("sklearn.tree._classes", "sklearn.ensemble._forest")
    if (
        is_trees
        and isinstance(matrix, pd.DataFrame)
        and all(t == np.float64 for t in matrix.dtypes)
    ):
        return np.ascontiguousarray(matrix, dtype=np.float32)
    return matrix


def fresh_copy(estimator: Any, seed: int) -> Any:
    """An unfitted copy with new seeds at every level, that runs on one thread and any subset."""
    rng = np.random.default_rng(seed)
    twin = clone(estimator)
    for part in parts(twin):
        settings = part.get_params(deep=False)
        changes = _new_seeds(settings, rng) | _self_contained(part, settings) | _tolerant(part)
        if changes:
            part.set_params(**changes)
    return twin


def parts(estimator: Any) -> list[Any]:
    """The estimator and those nested in it, except the content of a frozen step."""
    nested = estimator.get_params(deep=True)
    frozen = {id(part.estimator) for part in (estimator, *nested.values()) if _is_frozen(part)}
    return [
        part
        for part in (estimator, *nested.values())
        if hasattr(part, "get_params") and not isinstance(part, type) and id(part) not in frozen
    ]


def _is_frozen(part: Any) -> bool:
    return type(part).__name__ == "FrozenEstimator"


def _new_seeds(settings: dict[str, Any], rng: np.random.Generator) -> dict[str, Any]:
    changes: dict[str, Any] = {}
    for name, value in sorted(settings.items()):
        if name == "random_state" or name.split("_")[-1] == "seed":
            changes[name] = int(rng.integers(2**31 - 1))
        elif name == "cv" and hasattr(value, "random_state") and getattr(value, "shuffle", True):
            changes[name] = copy.copy(value)
            changes[name].random_state = int(rng.integers(2**31 - 1))
    return changes


def _self_contained(part: Any, settings: dict[str, Any]) -> dict[str, Any]:
    """No threads, files, output or evaluation set, and no work that leaves the answers the same."""
    library = _library(part)
    wanted: dict[str, Any] = dict.fromkeys(_THREADS, 1)
    if library == "sklearn":
        wanted |= {"memory": None, "verbose": False, "oob_score": False}
    elif library == "xgboost":
        wanted |= {"early_stopping_rounds": None, "callbacks": None, "device": "cpu"}
    elif library == "lightgbm":
        wanted |= dict.fromkeys(_STOPPING, 0) | {"device": "cpu", "device_type": "cpu"}
    changes = {name: value for name, value in wanted.items() if name in settings}
    if library == "lightgbm":
        changes["verbosity"] = -1
    return changes


def _tolerant(part: Any) -> dict[str, Any]:
    """The target's encoder saw every category in the table. A reference's may not."""
    if isinstance(part, OneHotEncoder) and part.handle_unknown == "error":
        return {"handle_unknown": "ignore"}
    if isinstance(part, OrdinalEncoder) and part.handle_unknown == "error":
        return {"handle_unknown": "use_encoded_value", "unknown_value": -1}
    return {}


def _renumber_classes(estimator: Any, names: list[Label]) -> Ints:
    """Call the classes of a subset 0, 1, 2..., since XGBoost takes no gaps."""
    for part in parts(estimator):
        settings = part.get_params(deep=False)
        if isinstance(weights := settings.get("class_weight"), dict):
            part.set_params(class_weight={n: weights.get(name, 1) for n, name in enumerate(names)})
        if _library(part) in ("xgboost", "lightgbm"):
            if "num_class" in settings:
                part.set_params(num_class=None)
            if len(names) == 2 and str(settings.get("objective")).startswith(("multi", "softmax")):
                binary = "binary:logistic" if _library(part) == "xgboost" else "binary"
                part.set_params(objective=binary)
    return np.arange(len(names))


def _library(part: Any) -> str:
    return type(part).__module__.partition(".")[0]
