"""A linear model's equations balance with its own training rows, and with no others."""

import numpy as np
import pandas as pd
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, RobustScaler, StandardScaler
from sklearn.utils.class_weight import compute_sample_weight

from rowleak.core.models import adapt
from rowleak.core.models.preprocessing import with_preprocessor
from tests.core.audits import FEATURES, failed, fit, people, run_all, sort_errors
from tests.data import data_file

TABLE = people(2000).drop(columns="p")
MEMBERS = TABLE[TABLE.member]


def fault(table, model):
    return failed(sort_errors(table, model).result).get("trained_on_members")


@pytest.mark.parametrize("given", [None, RobustScaler(), MinMaxScaler(), StandardScaler()], ids=str)
def test_a_logistic_regression_passes_only_with_its_own_scaler(given):
    table = pd.read_csv(data_file("tables/phoneme.csv")).sample(2000, random_state=0)
    features, member = table.drop(columns="target")[:1000], np.arange(2000) < 1000
    model = LogisticRegression().fit(StandardScaler().fit_transform(features), table.target[:1000])
    if given is not None:
        model = with_preprocessor(adapt(model), given.fit(features))
    result = run_all(model, table.assign(member=member), label_column="target").result
    if isinstance(given, StandardScaler):
        assert failed(result) == {}
    else:
        assert result.verdict.risk == "inconclusive"
        assert "preprocessor" in failed(result)["trained_on_members"]


@pytest.mark.parametrize("steps", [[], [StandardScaler()]], ids=["bare", "scaled"])
def test_training_rows_alone_with_labels_of_which_some_differ(steps):
    model = fit(make_pipeline(*steps, LogisticRegression()), TABLE)
    rows = MEMBERS.drop(columns="member")
    assert failed(run_all(model, rows, member_column=None).result) == {}
    rows["y"] ^= np.random.default_rng(1).random(len(rows)) < 0.15
    result = run_all(model, rows, member_column=None).result
    assert result.verdict.risk == "inconclusive"
    assert "the label column 'y'" in failed(result)["trained_on_members"]


def test_another_split_does_not_balance():
    assert fault(TABLE.assign(member=TABLE.index % 2 == 0), fit(LogisticRegression(), TABLE))


def test_answers_that_are_all_one_class_are_not_taken_for_class_weights():
    model = fit(LogisticRegression(), TABLE)
    assert fault(TABLE.assign(a=TABLE.a + 50), model)


def test_sample_weights_are_allowed_for_only_where_a_step_confirms_the_members():
    weights = np.random.default_rng(0).uniform(0.2, 3, len(MEMBERS))
    scaled = make_pipeline(StandardScaler(), LogisticRegression())
    scaled.fit(MEMBERS[FEATURES], MEMBERS.y, logisticregression__sample_weight=weights)
    bare = LogisticRegression().fit(MEMBERS[FEATURES], MEMBERS.y, sample_weight=weights)
    assert fault(TABLE, scaled) is None
    assert "sample weights" in fault(TABLE, bare)


def test_sample_weights_that_balance_the_classes_are_worked_out():
    table = TABLE.assign(y=TABLE.y * (TABLE.index % 3 == 0))
    members = table[table.member]
    weights = compute_sample_weight("balanced", members.y)
    model = LogisticRegression().fit(members[FEATURES], members.y, sample_weight=weights)
    assert fault(table, model) is None


def test_a_recipe_whose_equations_hold_only_roughly_is_not_doubted():
    model = fit(LinearDiscriminantAnalysis(solver="lsqr", shrinkage=0.5), TABLE)
    assert fault(TABLE, model) is None
    assert fault(TABLE.assign(a=2 * TABLE.a + 1), model)


@pytest.mark.parametrize(
    "predictor",
    [
        SGDClassifier(alpha=0.01),
        SGDClassifier("log_loss", alpha=0.01),
        LogisticRegression(max_iter=2),
    ],
    ids=["hinge", "log loss", "not converged"],
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_model_without_exact_equations_is_compared_with_retrained_copies(predictor):
    model = fit(make_pipeline(StandardScaler(), predictor.set_params(random_state=0)), TABLE)
    assert fault(TABLE, model) is None
    other_labels = TABLE.y ^ (np.random.default_rng(1).random(len(TABLE)) < 0.15)
    assert "label column" in fault(TABLE.assign(y=other_labels), model)


def test_a_model_from_partial_fit_is_not_expected_to_be_like_one_from_fit():
    model = SGDClassifier("log_loss", alpha=0.01, random_state=0)
    model.partial_fit(MEMBERS[FEATURES], MEMBERS.y, classes=[0, 1])
    assert fault(TABLE, model) is None
