"""With no file, a tree's and a linear model's answers still show who trained them."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.ensemble import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    RandomForestClassifier,
)
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from benchmarks import correct, spoiled
from rowleak.core.checks import calibration
from tests.core.audits import FEATURES, failed, fit, people, sort_errors
from tests.data import data_file

TABLE = people(3000).assign(y=lambda rows: rows.y * (rows.c > -0.5))


def tree(**settings):
    return DecisionTreeClassifier(max_depth=4, min_samples_leaf=30, random_state=0, **settings)


def churn():
    return pd.read_csv(data_file("cases/churn.csv")).rename(columns={"target": "y"})


def check(model, trained=TABLE, given=TABLE):
    model = fit(model, trained)
    answer = getattr(model, "predict_proba", model.predict)
    served = given.assign(p=answer(given[FEATURES]).reshape(len(given), -1)[:, -1])
    return served_check(served, FEATURES)


def served_check(served, features):
    result = sort_errors(served, feature_columns=features).result
    return next(one for one in result.checks if one.name == "trained_on_members")


@pytest.mark.parametrize("model", [tree(), tree(class_weight="balanced"), LogisticRegression()])
def test_the_answers_confirm_the_true_members(model):
    assert "exactly these members" in check(model).detail


@pytest.mark.parametrize(
    "model",
    [
        RandomForestClassifier(20, random_state=0),
        RandomForestClassifier(20, min_samples_leaf=10, class_weight="balanced", random_state=0),
        GradientBoostingClassifier(n_estimators=20, subsample=0.6, random_state=0),
        KNeighborsClassifier(25),
    ],
    ids=str,
)
def test_other_models_answers_neither_confirm_nor_contradict_them(model):
    found = check(model)
    assert found.passed and "Nothing confirms them" in found.detail


@pytest.mark.parametrize("model", [tree(), LogisticRegression()], ids=str)
@pytest.mark.parametrize(
    ("trained", "given", "cause"),
    [
        (TABLE.assign(member=True), TABLE, "refit"),
        (TABLE, TABLE.assign(member=~TABLE.member), "swapped"),
        (TABLE, TABLE.assign(a=2.54 * TABLE.a), "do not add up"),
        (TABLE, TABLE.assign(y=TABLE.y ^ (TABLE.index % 7 == 0)), "do not add up"),
    ],
    ids=["refit", "swapped", "unit", "labels"],
)
def test_they_contradict_a_mistake(model, trained, given, cause):
    found = check(model, trained, given)
    assert not found.passed and cause in found.detail


@pytest.mark.parametrize("weights", ["balanced", {0: 1, 1: 3}])
@pytest.mark.parametrize("decimals", [4, 6])
def test_a_tree_with_class_weights_adds_up_once_its_answers_are_rounded(weights, decimals):
    answers = fit(tree(class_weight=weights), TABLE).predict_proba(TABLE[FEATURES])[:, 1]
    assert "exactly these" in served_check(TABLE.assign(p=answers.round(decimals)), FEATURES).detail


def test_a_mistake_that_moves_rows_between_two_leaves_is_enough():
    nodes = fit(tree(), TABLE).tree_
    last = np.flatnonzero(nodes.feature >= 0)[-1]
    name, threshold = FEATURES[nodes.feature[last]], nodes.threshold[last]
    near = (TABLE[name] - threshold).abs() < 0.05
    found = check(tree(), given=TABLE.assign(**{name: TABLE[name].mask(near, threshold - 0.01)}))
    assert not found.passed and "do not add up" in found.detail


@pytest.mark.parametrize("model", [tree(), DecisionTreeRegressor(max_depth=3)], ids=str)
def test_a_tree_tells_another_split(model):
    table = TABLE if hasattr(model, "predict_proba") else TABLE.assign(y=(100 * TABLE.p).round(2))
    assert check(model, table, table).passed
    assert not check(model, table, table.assign(member=np.arange(len(table)) % 2 == 0)).passed


@pytest.mark.parametrize(
    "model",
    [DecisionTreeClassifier(random_state=0), RandomForestClassifier(20, random_state=0)],
    ids=str,
)
@pytest.mark.parametrize(
    "given",
    [TABLE.assign(a=2.54 * TABLE.a + 3), TABLE.assign(a=TABLE.b, b=TABLE.a)],
    ids=["unit", "swapped columns"],
)
def test_a_leaky_model_that_answers_rows_in_a_wrong_form_does_not_pass(model, given):
    found = check(model, TABLE, given)
    assert not found.passed and "units, scaling" in found.detail


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "quantile"])
def test_a_regressor_may_estimate_a_median_or_a_quantile_of_skewed_labels(loss):
    noise = np.random.default_rng(0).normal(size=len(TABLE))
    table = TABLE.assign(y=np.exp(TABLE.a + noise / 2))
    model = GradientBoostingRegressor(loss=loss, n_estimators=40, random_state=0)
    assert check(model, table, table).passed


@pytest.mark.parametrize("seed", range(3))
def test_a_linear_model_tells_another_split_and_need_not_have_converged(seed):
    wide = churn().drop(columns="member").sample(1400, random_state=seed, ignore_index=True)
    features, member = wide.drop(columns="y"), wide.index < 700
    for learner in (LogisticRegression(), SGDClassifier("log_loss", alpha=0.01, random_state=0)):
        model = make_pipeline(StandardScaler(), learner).fit(features[member], wide.y[member])
        served = wide.assign(p=model.predict_proba(features)[:, 1])
        assert served_check(served.assign(member=member), list(features)).passed
        assert not served_check(served.assign(member=wide.index % 2 == 0), list(features)).passed


@pytest.mark.parametrize(
    ("rows", "mistake", "cause"),
    [
        (3000, "another unit", "lean on the column"),
        (700, "logarithm_outside", "hardly follow it"),
    ],
)
def test_a_wrong_column_shows_where_a_booster_stays_calibrated(rows, mistake, cause):
    table = spoiled.drawn(churn().drop(columns="member").rename(columns={"y": "target"}), rows, 2)
    right = spoiled.Handover(table[: rows // 2], table[: rows // 2], table[rows // 2 :])
    features = list(table.columns.drop("target"))

    def served(handover):
        trained, given = handover.trained, handover.everyone
        model = clone(spoiled.MODELS["lightgbm"]).fit(trained[features], trained.target)
        answers = model.predict_proba(given[features])[:, 1]
        given = given.assign(p=answers, member=given.index < rows // 2)
        return served_check(given.rename(columns={"target": "y"}), features)

    def another_unit(handover):
        return handover.given(lambda rows: rows.assign(x9=2.54 * rows.x9))

    assert served(right).passed
    found = served(spoiled.MISTAKES.get(mistake, another_unit)(right))
    assert not found.passed and cause in found.detail


def test_a_column_that_a_linear_model_never_received_is_not_put_down_to_class_weights():
    table = pd.read_csv(data_file("tables/adult.csv")).sample(2000, random_state=1)
    table = table.assign(target=pd.factorize(table.target, sort=True)[0]).reset_index(drop=True)
    model = correct.fitted("", LogisticRegression, table[:1500], 0)
    answers = correct.answers(model, table.assign(fnlwgt=0))
    served = table.assign(p=answers.p_1, member=table.index < 1500).rename(columns={"target": "y"})
    assert not served_check(served, list(table.columns.drop("target"))).passed


def test_a_stump_with_one_pure_leaf_does_not_excuse_wrong_labels():
    table = TABLE.assign(y=(TABLE.a > 1) * (TABLE.index % 3 > 0) * 1)
    stump, halved = DecisionTreeClassifier(max_depth=1), table.y * (table.index % 2)
    assert check(stump, table, table).passed
    assert not check(stump, table, table.assign(y=halved)).passed


@pytest.mark.parametrize("seed", range(4))
def test_a_sample_of_a_long_table_raises_no_alarm_on_a_weak_column(seed, monkeypatch):
    monkeypatch.setattr(calibration, "MOST_ROWS_BY_COLUMN", 300)
    table = people(3000, seed)
    assert check(GradientBoostingClassifier(max_depth=1, learning_rate=0.5), table, table).passed


def test_a_booster_that_a_forest_imitates_badly_is_not_said_to_know_its_non_members():
    rows = spoiled.drawn(load_digits(as_frame=True).frame.query("target < 5"), 800, seed=0)
    model = correct.fitted("", correct.CLASSIFIERS["LightGBM, small"], rows[:400], seed=0)
    assert not failed(correct.audited(model, rows, 400, "predictions", seed=0))
