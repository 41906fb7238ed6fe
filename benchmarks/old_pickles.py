"""Compare models that older libraries saved with those libraries' own predictions.

    OLD_PYTHON -m benchmarks.old_pickles save FOLDER    # needs scikit-learn and pandas, not rowleak
    python -m benchmarks.old_pickles check FOLDER

A model must agree, or be refused. `check` fails if one gives other outputs without a word.
"""

import contextlib
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.compose import make_column_transformer
from sklearn.ensemble import AdaBoostClassifier, HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils import all_estimators

from tests.readers.models.estimators import X, Y, small

THREE_CLASSES = Y + (X[:, 1] > 2)
TABLE = pd.DataFrame(X, columns=list("abcd"))
MIXED = TABLE.assign(a=TABLE.a.where(TABLE.b > 0.5), e=np.where(X[:, 2] > 1, "high", "low"))


def _candidates():
    for name, kind in all_estimators():
        with contextlib.suppress(Exception):
            estimator = small(name, kind)
            if not is_classifier(estimator) and not is_regressor(estimator):
                estimator = make_pipeline(estimator, LogisticRegression())
            yield name, estimator, TABLE
    for setting, value in [
        ("solver", "liblinear"),
        ("multi_class", "ovr"),
        ("multi_class", "multinomial"),
    ]:
        with contextlib.suppress(TypeError):
            yield f"logistic-{value}", LogisticRegression(**{setting: value}), TABLE
    with contextlib.suppress(TypeError):
        yield "adaboost-samme", AdaBoostClassifier(n_estimators=3, algorithm="SAMME"), TABLE
    columns = make_column_transformer(
        (OneHotEncoder(), MIXED.columns[-1:]), (SimpleImputer(), ["a"]), remainder="passthrough"
    )
    yield "mixed", make_pipeline(columns, HistGradientBoostingClassifier(max_iter=3)), MIXED


def save(folder):
    folder.mkdir(parents=True, exist_ok=True)
    for name, estimator, table in _candidates():
        for labels in (Y, THREE_CLASSES):
            # Many estimators take no table of this kind.
            with contextlib.suppress(Exception):
                fitted = clone(estimator).fit(table, labels)
                methods = ("predict_proba", "decision_function", "predict")
                method = next(method for method in methods if hasattr(fitted, method))
                stem = f"{name}-{labels.max() + 1}"
                np.savez(folder / stem, **{method: getattr(fitted, method)(table)})
                joblib.dump(fitted, folder / f"{stem}.joblib")


def _outcome(path, scratch):
    from rowleak.core.models.margins import squeeze
    from rowleak.errors import ModelError
    from rowleak.readers.limits import Limits
    from rowleak.readers.models import load_model

    try:
        model = load_model(path, scratch=scratch, limits=Limits(10**9, 10**6, 10**3))
        found = model.predict(MIXED if path.stem.startswith("mixed") else TABLE)
    except ModelError:
        return "refused"
    ((method, expected),) = np.load(path.with_suffix(".npz")).items()
    if method == "decision_function":
        expected = squeeze(expected)
    values = found.values.argmax(axis=1) if found.kind == "labels" else found.values
    return "agrees" if np.allclose(values, expected.reshape(values.shape), atol=1e-6) else "WRONG"


def check(folder):
    with tempfile.TemporaryDirectory() as scratch:
        paths = sorted(folder.glob("*.joblib"))
        outcomes = {path.stem: _outcome(path, Path(scratch)) for path in paths}
    for outcome, count in Counter(outcomes.values()).items():
        names = [name for name in outcomes if outcomes[name] == outcome != "agrees"]
        print(outcome, count, *names)
    return "WRONG" in outcomes.values()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    sys.exit({"save": save, "check": check}[sys.argv[1]](Path(sys.argv[2])))
