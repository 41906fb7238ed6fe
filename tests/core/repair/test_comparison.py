import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from scipy.special import expit
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import accuracy_score, precision_score, r2_score, recall_score, roc_auc_score
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from rowleak import wording
from rowleak.core.contents.estimator.pickled import estimator_of
from rowleak.core.repair import repair
from rowleak.errors import InputError

pytestmark = pytest.mark.usefixtures("few_rounds")

OPTIONS = {"label_column": "y", "parallel_map": map, "time_budget_seconds": 1}
SMALL = {"n_estimators": 60, "num_leaves": 6, "verbose": -1, "n_jobs": 1}


@pytest.fixture(scope="module")
def case():
    """The people of one of many small towns nearly all leave, and few others do."""
    rng = np.random.default_rng(0)
    town = rng.choice(["north", "south", "east"], 3000)
    town[1::5] = rng.integers(60, size=600).astype(str).astype(object) + "th"
    town[::125] = "isle"
    table = pd.DataFrame({"age": rng.normal(size=3000), "town": pd.Categorical(town)})
    chances = np.where(town == "isle", 0.91, expit(1.5 * table["age"] - 2))
    table["y"] = np.where(rng.random(3000) < chances, "left", "stayed")
    table["member"] = np.arange(3000) < 2000
    inner = make_pipeline(
        make_column_transformer((OneHotEncoder(), ["town"]), remainder="passthrough"),
        LogisticRegression(C=10),
    )
    original = FixedThresholdClassifier(inner, threshold=0.2, pos_label="left")
    original.fit(table[["age", "town"]][:2000], table["y"][:2000])
    return original, table, repair(original, table, member_column="member", **OPTIONS)


def test_each_figure_is_the_real_models_on_the_held_out_rows(case):
    original, table, done = case
    record, rows, label = done.audit.result.repair, table[["age", "town"]][2000:], table["y"][2000:]
    assert (record.compared_on, record.rarer_class, record.threshold) == (
        "non_members",
        "left",
        0.8,
    )
    for side, model in ((record.before, original), (record.after, estimator_of(done.text))):
        predicted, chances = model.predict(rows), model.predict_proba(rows)[:, 0]
        assert side.performance.non_members == accuracy_score(label, predicted)
        assert side.performance.chance == np.mean(label == "stayed")
        assert side.recall == recall_score(label, predicted, pos_label="left") > 0.5
        assert side.precision == precision_score(label, predicted, pos_label="left")
        assert side.test_auc == pytest.approx(roc_auc_score(label == "left", chances))
        gaps = pd.Series(chances - (label == "left")).groupby(np.floor(10 * chances)).sum()
        assert side.calibration_error == pytest.approx(gaps.abs().sum() / 1000)
    assert f"a constant gets {np.mean(label == 'stayed'):.1%}" in record.summary
    assert "keeps the original's threshold" in record.summary
    shown = [row[0] for row in wording.before_and_after(record)]
    assert {"Recall of class 'left'", "Precision of class 'left'", "Calibration error"} < {*shown}


def test_a_small_group_that_the_repair_cannot_learn_is_shown_first(case):
    record = case[2].audit.result.repair
    group = record.losing_groups[0]
    assert (group.column, group.name, group.rows, group.of_class) == ("town", "isle", 24, "left")
    assert group.actual > 0.8 and group.before > 0.7 and group.after < 0.6
    assert wording.losing_groups(record)[0][:2] == ("town: isle (rate of 'left')", "24")


def test_class_weights_carry_over_and_hide_no_group(case):
    original, table = clone(case[0].estimator), case[1]
    original.set_params(logisticregression__class_weight="balanced")
    original.fit(table[["age", "town"]][:2000], table["y"][:2000])
    result = repair(original, table, member_column="member", **OPTIONS).audit.result
    record, group = result.repair, result.repair.losing_groups[0]
    assert record.class_weights[0] > 2 * record.class_weights[1]
    assert record.before.recall > 0.6 and record.after.recall > 0.6
    assert group.name == "isle" and group.before > 0.7 and group.after < 0.5


@pytest.mark.parametrize("held_out", [600, 0])
def test_a_twins_figure_never_stands_for_the_download(held_out):
    rng = np.random.default_rng(0)
    member = np.arange(1800) < 1800 - held_out
    # The non-members are older and harder to predict, so the audits fall back on twins.
    table = pd.DataFrame({"age": rng.normal(size=1800) + 1.5 * ~member})
    label = table["age"] + rng.normal(0, np.where(member, 0.5, 1.0))
    original = LinearRegression().fit(table[member], label[member])
    sides = {"member_column": "member"} if held_out else {}
    done = repair(original, table.assign(y=label, member=member), **sides, **OPTIONS)
    record, rows = done.audit.result.repair, ~member if held_out else member
    assert "twin" in record.summary
    assert record.compared_on == ("non_members" if held_out else "members")
    for side, model in ((record.before, original), (record.after, estimator_of(done.text))):
        real = r2_score(label[rows], model.predict(table[rows]))
        assert getattr(side.performance, record.compared_on) == pytest.approx(real)
        assert f" {real:.2f}" in record.summary


def test_what_the_serving_code_must_change_is_pointed_out(case):
    table = case[1].assign(y=case[1]["y"] == "left")
    table = table.join(pd.get_dummies(table["town"], prefix="town")[["town_isle", "town_east"]])
    inputs = table[["age", "town_isle", "town_east"]]
    original = LogisticRegression(C=10).fit(inputs[:2000], table["y"][:2000])
    record = repair(original, table, member_column="member", **OPTIONS).audit.result.repair
    assert "it answers 0 where the original answers False" in record.summary
    assert "It takes 'town', which the original's inputs do not include" in record.summary
    assert ("town", "isle") in [(group.column, group.name) for group in record.losing_groups]


def test_classes_that_the_original_numbers_are_pointed_out(case):
    table = case[1]
    original = LGBMClassifier(**SMALL).fit(table[["age"]][:2000], 1 * (table["y"] != "left")[:2000])
    record = repair(original, table, member_column="member", **OPTIONS).audit.result.repair
    assert "it answers 'left' where the original answers 0" in record.summary
    assert record.before.test_auc > 0.75


def test_weights_never_go_to_the_wrong_class(case):
    table = case[1][["age", "y", "member"]]
    features, left = table[["age"]][:2000], (table["y"][:2000] == "left").astype(int)
    weighted = LogisticRegression(class_weight={1: 20}).fit(features, left)
    with pytest.raises(InputError, match="would favour the wrong class"):
        repair(weighted, table, member_column="member", **OPTIONS)
    plain = LogisticRegression().fit(features, left)
    summary = repair(plain, table, member_column="member", **OPTIONS).audit.result.repair.summary
    assert "the columns of predict_proba are not the original's" in summary


def test_an_original_on_another_scale_is_pointed_out(case):
    table = case[1][["age", "member"]].assign(y=lambda t: (1000 * np.exp(t["age"] / 3)).round())
    original = LinearRegression().fit(table[["age"]][:2000], np.log(table["y"][:2000]))
    summary = repair(original, table, member_column="member", **OPTIONS).audit.result.repair.summary
    assert "the original answers on another scale" in summary


def test_equal_rows_count_as_people_only_on_the_users_word(case):
    table = case[1][["y", "member"]].assign(band=case[1]["age"].round().clip(-2, 2), id=range(3000))
    original = LogisticRegression().fit(table[["band"]][:2000], table["y"][:2000])
    with pytest.raises(InputError, match="Name in person_column"):
        repair(original, table, member_column="member", id_column="id", **OPTIONS)
    done = repair(original, table, member_column="member", person_column="id", **OPTIONS)
    assert "your word that 'id' says whose each row is" in done.audit.result.repair.summary
