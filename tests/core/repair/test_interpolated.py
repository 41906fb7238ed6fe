"""A class that was filled up by SMOTE or its kin is refused, and rows as collected are not."""

import numpy as np
import pandas as pd
import pytest
from imblearn.over_sampling import ADASYN, SMOTE, SMOTENC, BorderlineSMOTE
from imblearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

import rowleak
from rowleak.core.repair.interpolated import refuse_interpolated
from rowleak.errors import InputError


def patients(rows=1500):
    rng = np.random.default_rng(0)
    features = pd.DataFrame(
        {
            "age": rng.integers(18, 90, rows),
            "income": rng.lognormal(10, 1, rows).round(2),
            "bmi": rng.normal(27, 4, rows).round(1),
            "sugar": rng.normal(100, 20, rows),
            "ward": 10 + rng.integers(0, 40, rows),
        }
    )
    return features, pd.Series(rng.random(rows) < features.age / 500, name="ill")


SAMPLERS = {
    "smote": SMOTE(random_state=0),
    "a little": SMOTE(sampling_strategy=0.17, random_state=0),
    "adasyn": ADASYN(random_state=0),
    "borderline": BorderlineSMOTE(random_state=0),
    "with codes": SMOTENC(["ward"], random_state=0),
}
SAVED = {
    "as it is": lambda rows: rows,
    "float32": lambda rows: rows.astype("float32"),
    "rounded": lambda rows: rows.round(2),
    "text with blanks": lambda rows: rows.map(repr).mask(np.eye(*rows.shape, dtype=bool)),
}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("sampler", SAMPLERS)
def test_rows_between_others_are_refused(sampler, saved):
    features, label = SAMPLERS[sampler].fit_resample(*patients())
    with pytest.raises(InputError, match=r"SMOTE.*as they were collected"):
        refuse_interpolated(SAVED[saved](features), label)


@pytest.mark.parametrize("columns", [2, 3, 5])
@pytest.mark.parametrize("spread", [4, 30, 1000])
def test_a_crowded_class_on_a_grid_is_accepted(spread, columns):
    rng = np.random.default_rng(0)
    label = pd.Series(rng.random(4000) < 0.1)
    cells = rng.normal(0, spread, (4000, columns)) * np.where(label, 10, 1)[:, None]
    assert refuse_interpolated(pd.DataFrame(cells.round()), label) is None


def test_columns_that_follow_from_each_other_are_accepted():
    features, label = patients()
    assert refuse_interpolated(features[["sugar"]].assign(mmol=features.sugar / 18), label) is None


def test_a_repair_refuses_the_samplers_rows_and_takes_them_as_collected():
    features, label = patients()
    model = make_pipeline(SMOTE(random_state=0), DecisionTreeClassifier(max_depth=2))
    model.fit(features[:1000], label[:1000])
    table, options = features.assign(ill=label), {"label": "ill", "attacks": ["error_sort"]}
    balanced = pd.concat(model[0].fit_resample(features[:1000], label[:1000]), axis=1)
    with pytest.raises(InputError, match="SMOTE") as refusal:
        rowleak.repair(model[-1], balanced, table[1000:], **options)
    assert refusal.value.code == "cannot_be_private"
    record = rowleak.repair(model, table[:1000], table[1000:], **options).repair
    assert record.class_weights


def test_small_whole_numbers_show_it_together():
    rng = np.random.default_rng(0)
    answers = pd.DataFrame(rng.integers(1, 8, (1000, 15))).add_prefix("question_")
    label = pd.Series(rng.random(1000) < 0.2)
    assert refuse_interpolated(answers, label) is None
    with pytest.raises(InputError, match="SMOTE"):
        refuse_interpolated(*SMOTE(random_state=0).fit_resample(answers, label))


def test_decimals_show_it_where_the_rows_are_too_crowded_for_lines():
    features, label = patients()
    assert refuse_interpolated(features[["age", "bmi"]], label) is None
    with pytest.raises(InputError, match="SMOTE"):
        refuse_interpolated(*SMOTE(random_state=0).fit_resample(features[["age", "bmi"]], label))


def test_rare_long_values_may_miss_one_of_many_classes():
    rng = np.random.default_rng(0)
    level = rng.normal(10, 1, 7800)
    level = np.where(rng.random(7800) < 0.005, (level * 30).round() / 30, level.round(1))
    assert (
        refuse_interpolated(pd.DataFrame({"level": level}), pd.Series(np.arange(7800) % 26)) is None
    )


def test_columns_that_are_equal_in_one_class_are_accepted():
    rng = np.random.default_rng(0)
    fraud, balance = rng.random(5000) < 0.05, rng.lognormal(9, 1, 5000).round(2)
    amount = np.where(fraud, balance, (balance * rng.random(5000)).round(2))
    features = pd.DataFrame(
        {"amount": amount, "before": balance, "after": (balance - amount).round(2)}
    )
    assert refuse_interpolated(features, pd.Series(fraud)) is None
