"""Audit models before and after each remedy, and write the verdicts that the report quotes.

python -m benchmarks.remedies
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.base import clone, is_regressor
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from benchmarks.data import public_table
from rowleak.api.report.remedies import FIGURES, Family, Measurements, Trial
from rowleak.core import audit
from rowleak.core.repair import repair
from rowleak.core.result import Result

TABLES = ("churn", "german_credit", "adult")
# For regressors: each table, and the column of it that is predicted.
AMOUNTS = {"insurance": "target", "german_credit": "credit_amount", "wine_quality": "target"}
ROWS = 2000
OPTIONS = {"label_column": "target", "member_column": "member", "parallel_map": map}
NEED_SCALING = (LogisticRegression, Ridge, KNeighborsClassifier, SVC)
HALF_OF_THE_ROWS = {"subsample": 0.5, "subsample_freq": 1}


@dataclass(frozen=True)
class Plan:
    name: str
    types: str
    model: Any
    # What each change is called, and the parameters that make it.
    changes: dict[str, dict[str, Any]]


PLANS = (
    Plan(
        "a decision tree",
        r"^(DecisionTree|ExtraTree[CR])|rpart",
        DecisionTreeClassifier(random_state=0),
        {
            "Require larger leaves": {"min_samples_leaf": 20},
            "Limit the depth": {"max_depth": 4},
        },
    ),
    Plan(
        "a random forest",
        r"^(RandomForest|ExtraTrees)",
        RandomForestClassifier(random_state=0),
        {
            "Require larger leaves": {"min_samples_leaf": 20},
            "Grow fewer, shallow trees on fewer rows": {
                "n_estimators": 30,
                "max_depth": 4,
                "max_samples": 0.1,
            },
        },
    ),
    Plan(
        "boosted trees (LightGBM)",
        r"GradientBoosting|LGBM|LightGBM|XGB|CatBoost",
        LGBMClassifier(random_state=0, verbose=-1, n_jobs=1),
        {
            "Grow smaller trees": {"num_leaves": 4},
            "Give each tree half of the rows": HALF_OF_THE_ROWS,
            "Grow smaller trees on half of the rows": {"num_leaves": 4, **HALF_OF_THE_ROWS},
            "Grow fewer, smaller trees on half of the rows": {
                "n_estimators": 30,
                "num_leaves": 4,
                **HALF_OF_THE_ROWS,
            },
        },
    ),
    Plan(
        "nearest neighbours",
        r"Neighbors",
        KNeighborsClassifier(),
        {"Ask more neighbours": {"n_neighbors": 50}},
    ),
    Plan("a support vector machine", r"^(Nu)?SV[CR]$", SVC(), {"Regularise more": {"C": 0.1}}),
)
TREE, FOREST, BOOSTER = PLANS[:3]
REGRESSION_PLANS = (
    replace(
        TREE,
        name="a regression tree",
        model=DecisionTreeRegressor(random_state=0),
        changes=TREE.changes | {"Require much larger leaves": {"min_samples_leaf": 100}},
    ),
    replace(FOREST, model=RandomForestRegressor(random_state=0)),
    replace(BOOSTER, model=LGBMRegressor(random_state=0, verbose=-1, n_jobs=1)),
)


def audited(model: Any, table: pd.DataFrame) -> Result:
    return audit(fitted(model, table), table, **OPTIONS).result


def repaired(model: Any, table: pd.DataFrame) -> Result:
    """The original model lends a repair only its columns and its task."""
    original = fitted(
        DecisionTreeRegressor() if is_regressor(model) else DecisionTreeClassifier(), table
    )
    return repair(original, with_sources(table), attacks=["error_sort"], **OPTIONS).audit.result


def with_sources(table: pd.DataFrame) -> pd.DataFrame:
    """The table with the categories that its one-hot columns stand for, which a repair needs."""
    sources = {}
    for name in ("german_credit", "adult", "insurance"):
        for source in public_table(f"tables/{name}").select_dtypes("str"):
            dummies = table.filter(regex=f"^{source}_").loc[:, lambda t: t.isin([0, 1]).all()]
            if dummies.shape[1]:
                sources[source] = dummies.idxmax(axis=1).where(dummies.any(axis=1))
    return pd.concat([table, pd.DataFrame(sources, index=table.index)], axis=1)


def fitted(model: Any, table: pd.DataFrame) -> Any:
    members = table[table.member == 1]
    model = make_pipeline(StandardScaler(), model) if isinstance(model, NEED_SCALING) else model
    return clone(model).fit(members.drop(columns=["target", "member"]), members.target)


def trial(change: str, setting: str, results: Sequence[Result]) -> Trial:
    made = Trial(
        change=change,
        setting=setting,
        accuracy=round(float(np.mean([result.performance.non_members for result in results])), 4),
        risks={
            access: [result.verdict.by_access[access].risk for result in results]
            for access in ("query", "file")
        },
    )
    failed = {check.name for result in results for check in result.checks if not check.passed}
    print(made, f"failed checks: {sorted(failed)}", flush=True)
    return made


def measure(plan: Plan, tables: Sequence[pd.DataFrame]) -> Family:
    def tried(change: str, parameters: dict[str, Any]) -> Trial:
        model = clone(plan.model).set_params(**parameters)
        setting = ", ".join(f"{name}={value}" for name, value in parameters.items())
        results = [audited(model, table) for table in tables]
        return trial(change, setting or f"{type(model).__name__}()", results)

    return Family(
        name=plan.name,
        types=plan.types,
        unchanged=tried("No change", {}),
        trials=[tried(change, parameters) for change, parameters in plan.changes.items()],
    )


def measure_all(plans: Sequence[Plan], linear: Any, whole: dict[str, pd.DataFrame]) -> Measurements:
    """One task's families, and the repair and the `linear` model that could replace them."""
    tables = [table.sample(min(ROWS, len(table)), random_state=0) for table in whole.values()]
    replacements = [
        trial("Repair", "rowleak repair", [repaired(linear, table) for table in tables]),
        trial("Use a linear model", repr(linear), [audited(linear, table) for table in tables]),
    ]
    families = [measure(plan, tables) for plan in plans]
    return Measurements(tables=list(whole), replacements=replacements, families=families)


def regression_table(name: str, label: str) -> pd.DataFrame:
    table = public_table(f"tables/{name}")
    target = table.pop(label).astype(float)
    features = pd.get_dummies(table.drop(columns="target", errors="ignore"), dtype=float)
    member = (np.random.default_rng(0).permutation(len(table)) % 5 > 0).astype(int)
    return features.assign(target=target, member=member)


def main() -> None:
    classes = {name: public_table(f"cases/{name}") for name in TABLES}
    amounts = {name: regression_table(name, label) for name, label in AMOUNTS.items()}
    measured = measure_all(PLANS, LogisticRegression(), classes)
    measured.regression = measure_all(REGRESSION_PLANS, Ridge(), amounts)
    FIGURES.write_text(measured.model_dump_json(indent=1) + "\n")


if __name__ == "__main__":
    main()
