"""Inputs that are not what they are said to be never clear a model."""

import numpy as np
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

from rowleak.core.statistics.doubts import MISFIT, SWAPPED
from tests.core.audits import memorised, people, sort_errors

TABLE = people(4000)
FEATURES = ["a", "b", "c"]


def fitted(estimator, table=TABLE):
    return estimator.fit(table.loc[table.member, FEATURES], table.y[table.member])


def risks(result):
    verdicts = [result["verdict"], *result["verdict"]["by_access"].values()]
    groups = (result["by_class"] or {}).get("groups", [])
    return {each["risk"] for each in [*verdicts, *groups]}


@pytest.mark.parametrize("estimator", [DecisionTreeClassifier(), RandomForestClassifier(10)])
def test_swapped_sides_of_a_leaky_model(estimator):
    model = fitted(estimator.set_params(random_state=0))
    result = sort_errors(TABLE.assign(member=~TABLE.member), model, attacks=None).result
    assert risks(result) == {"inconclusive"}
    assert result["verdict"]["summary"].startswith(SWAPPED)


def test_swapped_sides_where_only_a_few_rows_leak():
    table = memorised(TABLE, TABLE.index < 100)
    result = sort_errors(table.assign(member=~table.member)).result
    assert result["attacks"]["error_sort"]["intervals"]["auc"][1] > 0.48
    assert result["verdict"]["summary"].startswith(SWAPPED)


def test_sides_that_are_right_are_rarely_doubted():
    summaries = [sort_errors(people(600, s)).result["verdict"]["summary"] for s in range(60)]
    assert sum(SWAPPED in summary for summary in summaries) <= 1


@pytest.mark.parametrize("estimator", [RandomForestClassifier(10), LogisticRegression()])
def test_raw_features_for_a_model_trained_on_scaled_ones(estimator):
    raw = TABLE.assign(**{name: 100 + 10 * TABLE[name] for name in FEATURES})
    result = sort_errors(raw, fitted(estimator.set_params(random_state=0))).result
    assert risks(result) == {"inconclusive"}
    assert result["verdict"]["summary"].startswith(MISFIT)


def test_a_label_in_other_units_than_at_training():
    prices = TABLE.assign(y=np.exp(5 + TABLE.p))
    model = fitted(LinearRegression(), prices.assign(y=np.log(prices.y)))
    assert sort_errors(prices, model).result["verdict"]["summary"].startswith(MISFIT)


@pytest.mark.parametrize(
    "estimator", [DummyClassifier(), LogisticRegression(class_weight="balanced"), GaussianNB()]
)
def test_a_weak_or_weighted_model_is_not_doubted(estimator):
    rare = TABLE.assign(y=TABLE.y * (TABLE.index % 10 == 0))
    assert MISFIT not in sort_errors(rare, fitted(estimator, rare)).result["verdict"]["summary"]


def test_predictions_that_are_out_of_step_with_their_rows():
    assert MISFIT in sort_errors(TABLE.assign(p=np.roll(TABLE.p, 1))).result["notes"]


def test_columns_named_by_position_are_taken_in_that_order():
    table = TABLE[["y", "member"]].join(TABLE[FEATURES].set_axis(["0", "1", "2"], axis=1))
    model = LogisticRegression().fit(TABLE[FEATURES].to_numpy(), TABLE.y)
    shuffled = sort_errors(table[["2", "y", "0", "member", "1"]], model)
    assert shuffled.scores["error_sort"].equals(sort_errors(table, model).scores["error_sort"])
