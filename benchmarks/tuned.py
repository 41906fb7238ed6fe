"""Power and verdicts on models as people build them: tuned pipelines, on 80% of a table.

python -m benchmarks.tuned [CASE ...]

A CASE is a table (`adult`), a model (`xgboost`) or both (`adult/xgboost`). Power is AUC / TPR at 1%
FPR, of `reference` for query access and of the last file attack, which takes in the others.
"""

import argparse
import time
import warnings
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
import xgboost
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import RandomizedSearchCV, train_test_split
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

from benchmarks.data import public_table
from benchmarks.power import power_of
from rowleak.core import audit

TABLES = ("german_credit", "phoneme", "adult", "insurance", "telco_churn")
# No constant of an attack or a check may be chosen by its effect on these.
HELD_OUT = ("insurance", "telco_churn")
MODELS = ("xgboost", "lightgbm", "forest", "linear")
MOST_ROWS = 5000
CANDIDATES, FOLDS = 5, 3
BOOSTING = {
    "n_estimators": [100, 200],
    "learning_rate": [0.03, 0.05, 0.1],
    "subsample": [0.6, 0.7, 0.8],
    "colsample_bytree": [0.6, 0.8, 1.0],
}


def learner(name: str, *, regression: bool) -> tuple[Any, dict[str, list[Any]]]:
    """An estimator, and the settings that a search may choose among."""
    if name == "xgboost":
        kind = xgboost.XGBRegressor if regression else xgboost.XGBClassifier
        return kind(n_jobs=1), BOOSTING | {"max_depth": [3, 4, 6], "min_child_weight": [1, 5]}
    if name == "lightgbm":
        kind = lightgbm.LGBMRegressor if regression else lightgbm.LGBMClassifier
        return kind(subsample_freq=1, verbose=-1, n_jobs=1), BOOSTING | {"num_leaves": [7, 15, 31]}
    if name == "forest":
        kind = RandomForestRegressor if regression else RandomForestClassifier
        choices = {"max_depth": [6, 10, 16], "min_samples_leaf": [2, 5, 10], "max_samples": [0.8]}
        return kind(random_state=0), choices
    strengths = [0.01, 0.1, 1.0, 10.0, 100.0]
    if regression:
        return Ridge(), {"alpha": strengths}
    return LogisticRegression(max_iter=1000), {"C": strengths}


def tuned(name: str, features: pd.DataFrame, labels: pd.Series) -> Any:
    regression = labels.dtype.kind == "f"
    estimator, choices = learner(name, regression=regression)
    prepare = make_column_transformer(
        (
            make_pipeline(SimpleImputer(strategy="median"), StandardScaler()),
            make_column_selector(dtype_include="number"),
        ),
        (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude="number")),
    )
    search = RandomizedSearchCV(
        Pipeline([("prepare", prepare), ("model", estimator)]),
        {f"model__{setting}": values for setting, values in choices.items()},
        n_iter=CANDIDATES,
        cv=FOLDS,
        scoring=None if regression else "roc_auc",
        random_state=0,
    )
    with warnings.catch_warnings(action="ignore"):
        return search.fit(features, labels)


def run(table_name: str, model_name: str) -> tuple[list[float], list[str]]:
    """The two powers as four figures, and the other cells of the case's row."""
    table = public_table(f"tables/{table_name}")
    table = table.sample(min(len(table), MOST_ROWS), random_state=0)
    if table.target.nunique() == 2:
        table["target"] = pd.factorize(table.target, sort=True)[0]
    train, test = train_test_split(table, test_size=0.2, random_state=0)
    model = tuned(model_name, train.drop(columns="target"), train.target)
    both = pd.concat([train.assign(member=True), test.assign(member=False)])

    start = time.process_time()
    done = audit(model, both, label_column="target", member_column="member", parallel_map=map)
    seconds, result = time.process_time() - start, done.result
    assert result.verdict is not None
    last = [name for name, attack in result.attacks.items() if attack.access == "file"][-1]
    risks = [result.verdict.by_access[access].risk for access in ("query", "file")]
    failed = ", ".join(check.name for check in result.checks or () if not check.passed)
    figures = [*power_of(done.scores["reference"]), *power_of(done.scores[last])]
    return figures, [*risks, failed, f"{seconds:.0f}"]


def show(name: str, figures: Any, cells: list[str]) -> None:
    powers = [f"{auc:.3f} / {tpr:.3f}" for auc, tpr in np.reshape(figures, (2, 2))]
    print("|", " | ".join([name, *powers, *cells]), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", nargs="*", metavar="CASE")
    chosen = set(parser.parse_args().cases)
    cases = {(t, m): {t, m, f"{t}/{m}"} for t in TABLES for m in MODELS}
    if unknown := chosen.difference(*cases.values()):
        parser.error(f"no such case: {', '.join(sorted(unknown))}")

    print("| Case | Query access | File access | Serving | Publishing | Failed checks | CPU s |")
    print("|---" * 7 + "|")
    found: dict[str, list[list[float]]] = {}
    for (table, model), names in cases.items():
        if not chosen or chosen & names:
            with threadpool_limits(1):
                figures, cells = run(table, model)
            show(f"{table}, {model}", figures, cells)
            found.setdefault("held out" if table in HELD_OUT else "others", []).append(figures)
    for group, rows in found.items():
        show(f"**Mean, {group}**", np.mean(rows, axis=0), [""] * 4)


if __name__ == "__main__":
    main()
