"""Audit models before and after each remedy, and write the verdicts that the report quotes.

python -m benchmarks.remedies
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from rowleak.api.report.remedies import FIGURES, Family, Measurements, Trial
from rowleak.core import audit
from rowleak.core.repair import repair
from rowleak.core.result import Result
from tests.data import DATA

TABLES = ("churn", "german_credit", "adult")
ROWS = 2000
OPTIONS = {"label_column": "target", "member_column": "member", "parallel_map": map}
NEED_SCALING = (LogisticRegression, KNeighborsClassifier, SVC)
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


def audited(model: Any, table: pd.DataFrame) -> Result:
    return audit(fitted(model, table), table, **OPTIONS).result


def repaired(table: pd.DataFrame) -> Result:
    """The original model lends a repair only its columns, so any will do."""
    original = fitted(DecisionTreeClassifier(), table)
    return repair(original, table, attacks=["error_sort"], **OPTIONS).audit.result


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


def main() -> None:
    whole = [pd.read_csv(DATA / "cases" / f"{name}.csv") for name in TABLES]
    tables = [table.sample(min(ROWS, len(table)), random_state=0) for table in whole]
    linear = [audited(LogisticRegression(), table) for table in tables]
    replacements = [
        trial("Repair", "rowleak repair", [repaired(table) for table in tables]),
        trial("Use a linear model", "LogisticRegression()", linear),
    ]
    families = [measure(plan, tables) for plan in PLANS]
    measured = Measurements(tables=list(TABLES), replacements=replacements, families=families)
    FIGURES.write_text(measured.model_dump_json(indent=1) + "\n")


if __name__ == "__main__":
    main()
