"""Audit ordinary models with the right inputs: any check that fails is a false alarm.

python -m benchmarks.correct [--seed 0] [--served] [MODEL or TABLE ...]

Every audit has at least 500 non-members. With --served the model is given as predictions.
"""

import argparse
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble, linear_model, neighbors, svm, tree
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBClassifier, XGBRegressor

from benchmarks.data import public_table
from rowleak.core import audit
from rowleak.core.result import Result

# Each with its number of members and of non-members.
TABLES = {
    "cases/churn": (2000, 500),
    "tables/german_credit": (500, 500),
    "tables/adult": (1000, 1000),
    "tables/telco_churn": (2000, 500),
    "tables/phoneme": (2000, 500),
    "tables/wine_quality": (1000, 500),
    "tables/insurance": (838, 500),
}
REGRESSION = "tables/insurance"
LIGHTGBM = {"n_estimators": 40, "verbose": -1, "n_jobs": 1}
XGBOOST = {"n_estimators": 40, "n_jobs": 1, "learning_rate": 0.1, "max_depth": 3}
Make = Callable[[], Any]
# The audit is given the file and both sides, prediction columns and both sides, or the file and
# the members alone.
Way = Literal["file", "predictions", "twin"]
# A name that ends in "sample weights" is fitted with them, and audited with a `weight_column`.
CLASSIFIERS: dict[str, Make] = {
    "logistic": linear_model.LogisticRegression,
    "logistic, strong penalty": lambda: linear_model.LogisticRegression(C=0.01),
    "logistic, balanced": lambda: linear_model.LogisticRegression(class_weight="balanced"),
    "logistic, sample weights": linear_model.LogisticRegression,
    "ridge": linear_model.RidgeClassifier,
    "linear SVM": svm.LinearSVC,
    "naive Bayes": GaussianNB,
    "neighbours": lambda: neighbors.KNeighborsClassifier(25),
    "stump": lambda: tree.DecisionTreeClassifier(max_depth=1),
    "small tree": lambda: tree.DecisionTreeClassifier(max_depth=3),
    "tree, large leaves": lambda: tree.DecisionTreeClassifier(min_samples_leaf=50),
    "tree, pruned": lambda: tree.DecisionTreeClassifier(ccp_alpha=0.005),
    "tree, balanced": lambda: tree.DecisionTreeClassifier(max_depth=4, class_weight="balanced"),
    "tree, sample weights": lambda: tree.DecisionTreeClassifier(max_depth=4),
    "tree, calibrated": lambda: CalibratedClassifierCV(tree.DecisionTreeClassifier(max_depth=3)),
    "full tree": tree.DecisionTreeClassifier,
    "forest": lambda: ensemble.RandomForestClassifier(20),
    "shallow forest": lambda: ensemble.RandomForestClassifier(20, max_depth=3),
    "forest, balanced": lambda: ensemble.RandomForestClassifier(
        20, min_samples_leaf=10, class_weight="balanced"
    ),
    "forest, subsampled": lambda: ensemble.RandomForestClassifier(20, max_depth=5, max_samples=0.3),
    "extra trees": lambda: ensemble.ExtraTreesClassifier(20, max_depth=4),
    "AdaBoost": lambda: ensemble.AdaBoostClassifier(n_estimators=15),
    "gradient boosting, subsampled": lambda: ensemble.GradientBoostingClassifier(
        n_estimators=15, max_depth=2, subsample=0.6
    ),
    "histogram boosting, stopped early": lambda: ensemble.HistGradientBoostingClassifier(
        max_iter=20, max_depth=3, early_stopping=True
    ),
    "LightGBM": lambda: LGBMClassifier(**LIGHTGBM),
    "LightGBM, small": lambda: LGBMClassifier(**LIGHTGBM, num_leaves=3),
    "LightGBM, subsampled": lambda: LGBMClassifier(
        **LIGHTGBM, num_leaves=6, subsample=0.6, subsample_freq=1, colsample_bytree=0.7
    ),
    "LightGBM, balanced": lambda: LGBMClassifier(**LIGHTGBM, num_leaves=6, class_weight="balanced"),
    "LightGBM, sample weights": lambda: LGBMClassifier(**LIGHTGBM, num_leaves=6),
    "XGBoost": lambda: XGBClassifier(**XGBOOST),
    "XGBoost, subsampled": lambda: XGBClassifier(**XGBOOST, subsample=0.6, colsample_bytree=0.7),
    "XGBoost, sample weights": lambda: XGBClassifier(**XGBOOST),
}
REGRESSORS: dict[str, Make] = {
    "least squares": linear_model.LinearRegression,
    "ridge": linear_model.Ridge,
    "lasso": lambda: linear_model.Lasso(10),
    "Poisson": linear_model.PoissonRegressor,
    "small tree": lambda: tree.DecisionTreeRegressor(max_depth=3),
    "forest": lambda: ensemble.RandomForestRegressor(20, min_samples_leaf=10),
    "95% quantile": lambda: ensemble.GradientBoostingRegressor(
        loss="quantile", alpha=0.95, n_estimators=30
    ),
    "LightGBM, Tweedie": lambda: LGBMRegressor(**LIGHTGBM, objective="tweedie", num_leaves=4),
    "LightGBM, sample weights": lambda: LGBMRegressor(**LIGHTGBM, num_leaves=4),
    "XGBoost, subsampled": lambda: XGBRegressor(**XGBOOST, subsample=0.7),
}


def weights_of(rows: pd.DataFrame, seed: int) -> pd.Series:
    """Sample weights from 0.2 to 3. They follow a row's index, so it keeps its own in any table."""
    drawn = np.random.default_rng(seed).uniform(0.2, 3, rows.index.max() + 1)
    return pd.Series(drawn[rows.index], rows.index)


def is_weighted(name: str) -> bool:
    return name.endswith("sample weights")


def fitted(name: str, make: Make, rows: pd.DataFrame, seed: int) -> Any:
    """The model behind the usual imputer, scaler and encoder, unless its name says "bare"."""
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    texts = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    prepare = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        (texts, make_column_selector(dtype_exclude="number")),
    )
    model = make_pipeline(make()) if "bare" in name else make_pipeline(prepare, make())
    model.set_params(**{key: seed for key in model.get_params() if key.endswith("random_state")})
    weights = {}
    if is_weighted(name):
        drawn = weights_of(rows, seed).to_numpy()
        weights = {f"{model.steps[-1][0]}__sample_weight": drawn}
    with warnings.catch_warnings(action="ignore"):
        return model.fit(rows.drop(columns="target"), rows.target, **weights)


def answers(model: Any, rows: pd.DataFrame) -> pd.DataFrame:
    """What serving the model would return for these rows."""
    answer = getattr(model, "predict_proba", model.predict)
    return pd.DataFrame(answer(rows.drop(columns="target"))).add_prefix("p_")


def audited(
    model: Any, rows: pd.DataFrame, members: int, way: Way, seed: int, weighted: bool = False
) -> Result:
    """An audit with default settings, in which the first rows are given as the members."""
    weights, rows = weights_of(rows, seed).to_numpy(), rows.reset_index(drop=True)
    table, options = rows.assign(member=rows.index < members), {"member_column": "member"}
    if way == "twin":
        table, options = rows[:members], {}
    elif way == "predictions":
        outputs, features = answers(model, rows), list(rows.columns.drop("target"))
        model, table = None, table.join(outputs)
        options |= {"prediction_columns": list(outputs), "feature_columns": features}
    if weighted:
        table = table.assign(sample_weight=weights[: len(table)])
        options |= {"weight_column": "sample_weight"}
    return audit(model, table, label_column="target", seed=seed, parallel_map=map, **options).result


def correct_audits(
    table: pd.DataFrame, members: int, models: Mapping[str, Make], seed: int, served: bool = False
) -> Iterator[dict[str, Any]]:
    """Each model on a split of its own."""
    for number, (name, make) in enumerate(models.items()):
        rows = table.sample(frac=1, random_state=1000 * seed + number, ignore_index=True)
        model = fitted(name, make, rows[:members], seed)
        way: Way = "predictions" if served else "file"
        result = audited(model, rows, members, way, seed, is_weighted(name))
        failed = [f"{check.name}: {check.detail}" for check in result.checks if not check.passed]
        # A twin takes over only where a check has failed.
        failed += ["twin"] * (result.basis == "twin")
        yield {"model": name, "risk": result.verdict.risk, "failed": " | ".join(failed)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", metavar="MODEL or TABLE")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--served", action="store_true")
    options, found = parser.parse_args(), []
    for name, sizes in TABLES.items():
        table = public_table(name).drop(columns="member", errors="ignore")
        table = table.sample(sum(sizes), random_state=options.seed)
        if name != REGRESSION:
            # The rarest grades of wine join their neighbours, so that every split has each class.
            grades = table.target.clip(5, 7) if "wine" in name else table.target
            table["target"] = pd.factorize(grades, sort=True)[0]
        models = {
            model: make
            for model, make in (REGRESSORS if name == REGRESSION else CLASSIFIERS).items()
            if not options.only or {model, name} & set(options.only)
        }
        for row in correct_audits(table, sizes[0], models, options.seed, options.served):
            print(name, *row.values(), sep="\t", flush=True)
            found.append(row)
    results = pd.DataFrame(found)
    print("Risks:", results.risk.value_counts().to_dict())
    print(f"Audits that failed a check: {(results.failed != '').sum()} of {len(results)}")


if __name__ == "__main__":
    main()
