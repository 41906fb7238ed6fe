"""Attack models before and after each remedy, and write the figures that the report quotes.

python -m benchmarks.remedies
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from rowleak.api.report.remedies import FIGURES, Exposure, Family, Measurements, Trial
from rowleak.core import audit
from tests.data import DATA

TABLES = ("churn", "german_credit", "adult")
ROWS = 2000


class Rounded(ClassifierMixin, BaseEstimator):
    """A model that serves rounded probabilities. The attacker's references round theirs too."""

    def __init__(self, model: Any, digits: int) -> None:
        self.model, self.digits = model, digits

    def fit(self, features: Any, labels: Any) -> "Rounded":
        self.fitted_ = clone(self.model).fit(features, labels)
        self.classes_, self.n_features_in_ = self.fitted_.classes_, features.shape[1]
        return self

    def predict_proba(self, features: Any) -> Any:
        return self.fitted_.predict_proba(features).round(self.digits)

    def predict(self, features: Any) -> Any:
        return self.fitted_.predict(features)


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
            "Limit the depth": {"max_depth": 4},
            "Give each tree fewer rows": {"max_samples": 0.1},
            "Grow fewer trees": {"n_estimators": 30},
        },
    ),
    Plan(
        "boosted trees (LightGBM)",
        r"GradientBoosting|LGBM|LightGBM|XGB",
        LGBMClassifier(random_state=0, verbose=-1, n_jobs=1),
        {
            "Grow smaller trees": {"num_leaves": 4},
            "Grow fewer trees": {"n_estimators": 20},
            "Grow fewer and smaller trees": {"n_estimators": 30, "num_leaves": 4},
            "Give each tree half of the rows": {"subsample": 0.5, "subsample_freq": 1},
            "Penalise large leaf values": {"reg_lambda": 50},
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


def trial(change: str, setting: str, model: Any, tables: Sequence[pd.DataFrame]) -> Trial:
    """The scaler changes nothing for trees, and the other models need it."""
    accuracies, results = [], []
    for table in tables:
        features, member = table.drop(columns=["target", "member"]), table.member == 1
        pipeline = make_pipeline(StandardScaler(), clone(model))
        pipeline.fit(features[member], table.target[member])
        accuracies.append(pipeline.score(features[~member], table.target[~member]))
        done = audit(
            pipeline, table, label_column="target", member_column="member", parallel_map=map
        )
        if any(why.startswith("It failed") for why in done.result["skipped"].values()):
            raise RuntimeError(f"{setting}: {done.result['skipped']}")
        results.append(list(done.result["attacks"].values()))
    made = Trial(
        change=change,
        setting=setting,
        accuracy=round(float(np.mean(accuracies)), 4),
        query=exposure([[a for a in attacks if a["access"] == "query"] for attacks in results]),
        file=None if isinstance(model, Rounded) else exposure(results),
    )
    print(made, flush=True)
    return made


def exposure(results: Sequence[Sequence[dict[str, Any]]]) -> Exposure:
    auc, tpr = (
        round(float(np.mean([max(attack[metric] for attack in each) for each in results])), 4)
        for metric in ("auc", "tpr_at_1pct_fpr")
    )
    return Exposure(auc=auc, tpr=tpr)


def measure(plan: Plan, tables: Sequence[pd.DataFrame], linear: Trial) -> Family:
    unchanged = trial("No change", f"{type(plan.model).__name__}()", plan.model, tables)
    trials = [
        trial(
            change,
            ", ".join(f"{name}={value}" for name, value in parameters.items()),
            clone(plan.model).set_params(**parameters),
            tables,
        )
        for change, parameters in plan.changes.items()
    ]
    if isinstance(plan.model, RandomForestClassifier | LGBMClassifier):
        for change, digits in (("Round the probabilities", 1), ("Answer with the label only", 0)):
            trials.append(trial(change, f"round(p, {digits})", Rounded(plan.model, digits), tables))
    return Family(name=plan.name, types=plan.types, unchanged=unchanged, trials=[*trials, linear])


def main() -> None:
    whole = [pd.read_csv(DATA / "cases" / f"{name}.csv") for name in TABLES]
    tables = [table.sample(min(ROWS, len(table)), random_state=0) for table in whole]
    linear = trial("Use a linear model", "LogisticRegression()", LogisticRegression(), tables)
    families = [measure(plan, tables, linear) for plan in PLANS]
    measured = Measurements(tables=list(TABLES), families=families)
    FIGURES.write_text(measured.model_dump_json(indent=1) + "\n")


if __name__ == "__main__":
    main()
