"""What must change while a file is loaded: names that have moved, and states of another layout."""

from typing import Any

import numpy as np
from scipy.interpolate import BSpline
from sklearn.tree._tree import NODE_DTYPE, Tree

_MOVED_MODULES = {
    "_loss": "sklearn._loss._loss",
    "numpy.core.multiarray": "numpy._core.multiarray",
    "numpy.core.numeric": "numpy._core.numeric",
    "numpy.core._multiarray_umath": "numpy",
    "numpy._core._multiarray_umath": "numpy",
    "numpy.core.fromnumeric": "numpy",
    "scipy.sparse.csc": "scipy.sparse._csc",
    "scipy.sparse.csr": "scipy.sparse._csr",
    "scipy.special._ufuncs": "scipy.special._special_ufuncs",
    "sklearn.linear_model._glm.link": "sklearn._loss.link",
    "sklearn.neighbors._dist_metrics": "sklearn.metrics._dist_metrics",
    "pandas._libs.missing": "pandas",
    "pandas.core.arrays.categorical": "pandas",
    "pandas.core.arrays.datetimes": "pandas.arrays",
    "pandas.core.dtypes.dtypes": "pandas",
    "pandas.core.frame": "pandas",
    "pandas.core.indexes.category": "pandas",
    "pandas.core.indexes.range": "pandas",
    "pandas.core.series": "pandas",
}
_MOVED_NAMES = {
    ("pandas.core.indexes.base", "Index"): ("pandas", "Index"),
    ("pandas.core.indexes.datetimes", "DatetimeIndex"): ("pandas", "DatetimeIndex"),
    ("pandas.core.indexes.multi", "MultiIndex"): ("pandas", "MultiIndex"),
    ("pandas.core.indexes.numeric", "Float64Index"): ("pandas", "Index"),
    ("pandas.core.indexes.numeric", "Int64Index"): ("pandas", "Index"),
    ("pandas.core.internals.blocks", "new_block"): ("pandas._libs.internals", "_unpickle_block"),
    ("numpy", "bool_"): ("numpy", "bool"),
    ("sklearn.compose._column_transformer", "_RemainderColsList"): ("collections", "UserList"),
    ("sklearn.model_selection._classification_threshold", "_CurveScorer"): (
        "sklearn.metrics._scorer",
        "_CurveScorer",
    ),
    ("sklearn.utils", "Bunch"): ("sklearn.utils._bunch", "Bunch"),
}


def current_name(module: str, name: str) -> tuple[str, str]:
    """Where a name lives now. The allow-list is asked about that."""
    module, name = _MOVED_NAMES.get((module, name), (_MOVED_MODULES.get(module, module), name))
    # scikit-learn 1.3 gave each distance a twin in single precision.
    if module == "sklearn.metrics._dist_metrics" and name.endswith("Distance"):
        name += "64"
    return module, name


def current_state(obj: Any, state: Any) -> Any:
    """The state that a pickle gives an object, as today's class takes it."""
    if isinstance(obj, Tree) and "missing_go_to_left" not in state["nodes"].dtype.names:
        nodes = np.zeros(len(state["nodes"]), dtype=NODE_DTYPE)
        for name in state["nodes"].dtype.names:
            nodes[name] = state["nodes"][name]
        return state | {"nodes": nodes}
    # Before 1.1 this distance had no weights, and one zero stood in their place.
    if type(obj).__name__ == "MinkowskiDistance64" and not np.any(state[1]):
        return state[0], np.empty(0), state[2]
    if isinstance(obj, BSpline) and "t" in state:
        return vars(BSpline(*(state[name] for name in ("t", "c", "k", "extrapolate", "axis"))))
    return state
