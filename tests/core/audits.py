"""Small tables and quick audits for the tests of preparation, statistics and the report."""

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from rowleak.core import audit

FEATURES = ["a", "b", "c"]


def people(rows=600, seed=0):
    """Members first. `p` comes from a model that leaks nothing."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(rows, 3)), columns=["a", "b", "c"])
    p = 1 / (1 + np.exp(-2 * table.a - table.b))
    return table.assign(p=p, y=(random.random(rows) < p) * 1, member=np.arange(rows) < rows // 2)


def fitted_to_members(table):
    """The table with a linear model's answers that add up with its members, as a pass needs."""
    return table.assign(p=fit(LogisticRegression(), table).predict_proba(table[FEATURES])[:, 1])


def memorised(table, rows):
    """The table with a model that knows the label of these rows."""
    return table.assign(p=table.p.where(~rows, table.y + 1e-5 * (table.p - table.y)))


def sort_errors(table, model=None, **options):
    defaults = {"label_column": "y", "member_column": "member", "attacks": ["error_sort"]}
    if model is None:
        defaults["prediction_columns"] = ["p"]
    return audit(model, table, **defaults | options)


def run_all(model, table, **options):
    defaults = {"label_column": "y", "member_column": "member", "parallel_map": map}
    return audit(model, table, **defaults | options)


def fit(estimator, table):
    return estimator.fit(table.loc[table.member, FEATURES], table.y[table.member])


def failed(result):
    return {check.name: check.detail for check in result.checks if not check.passed}


def by_row(done, attack="error_sort", column="score"):
    return done.scores[attack].sort_values("row")[column].to_numpy()
