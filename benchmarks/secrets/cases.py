"""The tables and models. No constant of the attack on secrets may be chosen by its effect here."""

from dataclasses import dataclass
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
import statsmodels.api as sm
import xgboost
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.datasets import load_diabetes
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from benchmarks.data import public_table
from benchmarks.tuned import tuned
from rowleak.core import audit
from rowleak.core.result import Result

ROWS = 1000
# A secret of two values, one of up to ten, and a number.
SECRETS = {
    "german_credit": ("telephone", "savings", "age"),
    "churn": ("IntlPlan", "CustServCalls", "DayMins"),
    "insurance": ("sex", "region", "bmi"),
    "wine_quality": ("is_red",),
    "fair": ("target", "religious"),
    "diabetes": ("sex",),
}
CASES = (
    ("german_credit", "forest"),
    ("churn", "lightgbm"),
    ("insurance", "lightgbm"),
    ("wine_quality", "forest"),
    ("fair", "xgboost"),
    ("diabetes", "forest"),
    ("german_credit", "tuned xgboost"),
    ("churn", "tuned forest"),
)
# A classifier and a regressor.
DEFAULTS = {
    "forest": (RandomForestClassifier, RandomForestRegressor),
    "lightgbm": (lightgbm.LGBMClassifier, lightgbm.LGBMRegressor),
    "xgboost": (xgboost.XGBClassifier, xgboost.XGBRegressor),
}


@dataclass(frozen=True)
class Case:
    model: Any
    # The model's inputs, `target` and `member`.
    table: pd.DataFrame

    @property
    def features(self) -> pd.DataFrame:
        return self.table.drop(columns=["target", "member"])

    def audit(self, *secrets: str, **options: Any) -> Result:
        columns = {"label_column": "target", "member_column": "member", "secret_columns": secrets}
        return audit(self.model, self.table, parallel_map=map, **columns, **options).result


def read(name: str, rows: int = ROWS, seed: int = 0) -> pd.DataFrame:
    """A shuffled sample. Classes are numbered from 0, and a regression's target is a float."""
    if name == "fair":
        table = sm.datasets.fair.load_pandas().data
        table["target"] = table.pop("affairs") > 0
    elif name == "diabetes":
        table = load_diabetes(as_frame=True, scaled=False).frame
    else:
        folder = "cases" if name in ("churn", "wine_quality") else "tables"
        table = public_table(f"{folder}/{name}").drop(columns="member", errors="ignore")
    table = table.sample(min(rows, len(table)), random_state=seed, ignore_index=True)
    if table.target.dtype.kind != "f":
        table["target"] = pd.factorize(table.target, sort=True)[0]
    return table


def build(table_name: str, model_name: str) -> Case:
    """A default model on half of the rows, or a tuned one on four fifths."""
    table, is_tuned = read(table_name), model_name.startswith("tuned")
    member = np.arange(len(table)) < len(table) * (0.8 if is_tuned else 0.5)
    features, labels = table[member].drop(columns="target"), table.target[member]
    if is_tuned:
        model = tuned(model_name.removeprefix("tuned "), features, labels)
    else:
        quiet = {"verbose": -1} if model_name == "lightgbm" else {}
        learner = DEFAULTS[model_name][labels.dtype.kind == "f"](random_state=0, n_jobs=1, **quiet)
        encode = make_column_transformer(
            (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude="number")),
            remainder="passthrough",
            sparse_threshold=0,
        )
        model = make_pipeline(encode, learner).fit(features, labels)
    return Case(model, table.assign(member=member))
