"""Bring objects that older libraries saved up to date, or refuse those whose outputs would change.

Each rule comes from comparing an old version's own predictions: `python -m benchmarks.old_pickles`.
"""

import inspect
import re
from collections import UserList
from functools import partial
from typing import Any

import numpy as np
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils._param_validation import InvalidParameterError, validate_parameter_constraints

from rowleak.errors import ModelError

_MOVED_MODULES = {
    "_loss": "sklearn._loss._loss",
    "numpy.core.multiarray": "numpy._core.multiarray",
    "numpy.core.numeric": "numpy._core.numeric",
    "numpy.core._multiarray_umath": "numpy",
    "numpy._core._multiarray_umath": "numpy",
    "numpy.core.fromnumeric": "numpy",
    "scipy.special._ufuncs": "scipy.special._special_ufuncs",
    "pandas._libs.missing": "pandas",
    "pandas.core.arrays.categorical": "pandas",
    "pandas.core.dtypes.dtypes": "pandas",
    "pandas.core.frame": "pandas",
    "pandas.core.indexes.range": "pandas",
    "pandas.core.series": "pandas",
}
_MOVED_NAMES = {
    ("pandas.core.indexes.base", "Index"): ("pandas", "Index"),
    ("numpy", "bool_"): ("numpy", "bool"),
    ("sklearn.compose._column_transformer", "_RemainderColsList"): ("collections", "UserList"),
}
# What old versions stored for a parameter that was left unset.
_UNSET = ("warn", "deprecated", None, 0.0)


def current_name(module: str, name: str) -> tuple[str, str]:
    """Where a name lives now. The allow-list is asked about that."""
    return _MOVED_NAMES.get((module, name), (_MOVED_MODULES.get(module, module), name))


def upgrade_wrapper(obj: Any) -> None:
    """LightGBM's and XGBoost's wrappers record no version, and gain parameters over time."""
    if type(obj).__module__ in ("lightgbm.sklearn", "xgboost.sklearn"):
        for name, default in vars(type(obj)()).items():
            vars(obj).setdefault(name, default)
        if type(obj).__module__ == "lightgbm.sklearn":
            vars(obj).setdefault("_fitted_with_feature_names", False)


def upgrade(obj: Any, version: str) -> None:
    if isinstance(obj, partial) and "force_all_finite" in obj.keywords:
        obj.keywords["ensure_all_finite"] = obj.keywords.pop("force_all_finite")
    if not type(obj).__module__.startswith("sklearn.") or not hasattr(obj, "get_params"):
        return
    name, state = type(obj).__name__, vars(obj)
    _refuse_changed(obj, tuple(map(int, re.findall(r"\d+", version)[:2])))
    _fill_parameters(obj)
    if name == "SimpleImputer" and "statistics_" in state:
        state.setdefault("_fill_dtype", state.get("_fit_dtype", obj.statistics_.dtype))
    elif name.startswith("RidgeClassifier") and "_label_binarizer" in state:
        state.setdefault("classes_", obj._label_binarizer.classes_)
    elif name == "LogisticRegression" and obj.l1_ratio is None:
        obj.l1_ratio = float(state.get("penalty") == "l1")
    elif name.startswith("HistGradientBoosting") and state.get("is_categorical_") is None:
        state.setdefault("_preprocessor", None)
    elif name == "ColumnTransformer" and "transformers_" in state:
        _upgrade_branches(obj)
    elif name.endswith("TreeClassifier") and "tree_" in state:
        # Before 1.4 a node held each class's weight. It now holds shares, which are not rescaled.
        totals = obj.tree_.value.sum(axis=2, keepdims=True)
        if not np.allclose(totals, 1):
            obj.tree_.value[:] /= np.where(totals == 0, 1, totals)


def _refuse_changed(obj: Any, version: tuple[int, ...]) -> None:
    """These would load and predict without complaint, and give other outputs."""
    state, name = vars(obj), type(obj).__name__
    setting = None
    if name == "AdaBoostClassifier" and state.get("algorithm") == "SAMME.R":
        setting = "the SAMME.R algorithm"
    elif name in ("PLSRegression", "PLSCanonical", "CCA") and version < (1, 5):
        setting = "a scaling of its coefficients"
    elif name.startswith("LogisticRegression") and "classes_" in state:
        scheme = state.get("multi_class")
        if len(obj.classes_) == 2:
            setting = "a multinomial fit of two classes" if scheme == "multinomial" else None
        elif scheme == "ovr" or obj.solver == "liblinear":
            setting = "a one-versus-rest fit"
    if setting:
        raise ModelError(f"This {name} uses {setting}, which scikit-learn has since dropped.")


def _fill_parameters(obj: Any) -> None:
    state = vars(obj)
    constraints = getattr(obj, "_parameter_constraints", {})
    for name, parameter in inspect.signature(type(obj).__init__).parameters.items():
        if parameter.default is parameter.empty:
            continue
        value = state.setdefault(name, parameter.default)
        if isinstance(value, str | float | None) and value in _UNSET:
            try:
                validate_parameter_constraints(constraints, {name: value}, "")
            except InvalidParameterError:
                state[name] = parameter.default


def _upgrade_branches(obj: Any) -> None:
    obj.transformers_ = [
        (
            name,
            FunctionTransformer(accept_sparse=True) if step == "passthrough" else step,
            list(columns) if isinstance(columns, UserList) else columns,
        )
        for name, step, columns in obj.transformers_
    ]
