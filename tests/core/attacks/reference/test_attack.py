import json
import pickle
from dataclasses import replace

import cloudpickle
import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from rowleak.core.attacks.interface import Context
from rowleak.core.attacks.reference import reference
from rowleak.core.attacks.reference.attack import _own_recipe
from rowleak.core.models import adapt
from rowleak.core.models.refit import Shape
from rowleak.core.references import cost
from rowleak.core.table.evidence import Evidence
from rowleak.errors import NotApplicableError
from tests.core.attacks.reference.cases import evidence_of, people, run


def forest():
    return RandomForestClassifier(15, random_state=0)


class LabelsOnly(ClassifierMixin, BaseEstimator):
    """A tree with no probabilities. It refuses to train on more than `most` rows with a > 0."""

    def __init__(self, most=np.inf, random_state=0):
        self.most, self.random_state = most, random_state

    def fit(self, X, y):
        if (np.asarray(X)[:, 0] > 0).sum() > self.most:
            raise ValueError("the secret of a cell")
        self.tree_ = DecisionTreeClassifier(random_state=self.random_state).fit(np.asarray(X), y)
        self.classes_ = self.tree_.classes_
        return self

    def predict(self, X):
        return self.tree_.predict(np.asarray(X))


@pytest.fixture(scope="module")
def tree_evidence():
    features, outcome, member = people(200)
    return evidence_of(DecisionTreeClassifier(random_state=0), features, outcome > 0, member)


@pytest.mark.parametrize(
    ("estimator", "regression", "gain"),
    [
        (forest(), False, 0.08),
        (RandomForestRegressor(15, random_state=0), True, 0.04),
        (SVC(C=10), False, 0.08),
        (LabelsOnly(), False, 0.03),
        (GridSearchCV(forest(), {"max_depth": [8, 9]}, cv=2), False, 0.08),
    ],
    ids=["forest", "regressor", "margins", "labels", "search"],
)
def test_finds_more_than_error_sorting(estimator, regression, gain):
    features, outcome, member = people()
    labels = outcome if regression else np.where(outcome > 0, "yes", "no")
    auc, record = run(estimator.fit(features[member], labels[member]), features, labels, member)
    assert auc["reference"] > auc["error_sort"] + gain
    assert record["parameters"]["stand_in"] is None
    assert record["parameters"]["rows_per_reference"] == member.sum()
    assert not record["notes"]


@pytest.mark.parametrize("share", [0.05, 0.95])
def test_shares_far_from_a_half(share):
    features, outcome, member = people(2000, share)
    model = RandomForestClassifier(8, random_state=0).fit(features[member], outcome[member] > 0)
    auc, _ = run(model, features, outcome > 0, member)
    assert auc["reference"] > auc["error_sort"] + 0.05


def test_a_model_that_saw_none_of_the_rows_shows_nothing():
    others, their_outcome, _ = people(500, seed=1)
    features, outcome, _ = people(1000)
    auc, _ = run(
        forest().fit(others, their_outcome > 0), features, outcome > 0, np.arange(1000) < 500
    )
    # Three standard errors.
    assert auc["reference"] == pytest.approx(0.5, abs=0.055)


def test_a_constant_model_gets_finite_scores():
    features, outcome, member = people(100)
    evidence = evidence_of(DummyClassifier(strategy="most_frequent"), features, outcome > 0, member)
    assert np.isfinite(reference(evidence, Context()).scores).all()


def test_a_pipeline_over_text_with_rare_categories_and_missing_values():
    features, outcome, member = people()
    town = np.where(features.d > 0, "north", "south").astype(object)
    town[np.flatnonzero(member)[:5]] = list("vwxyz")
    features = features.assign(town=pd.array(town, "str"), d=features.d.mask(features.a > 1.5))
    columns = make_column_transformer((OneHotEncoder(), ["town"]), remainder=SimpleImputer())
    model = make_pipeline(columns, forest()).fit(features[member], outcome[member] > 0)
    auc, record = run(model, features, outcome > 0, member)
    assert (record["parameters"]["references_failed"], record["notes"]) == (0, [])
    assert auc["reference"] > auc["error_sort"] + 0.08


@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_boosters_with_early_stopping_and_a_class_of_one_row(library):
    features, outcome, member = people()
    labels = np.where(outcome > 0, 2, 0)
    labels[np.argmax(member)] = 1
    data = features[member], labels[member]
    if library == "xgboost":
        model = XGBClassifier(n_estimators=15, early_stopping_rounds=5, n_jobs=1)
        model.fit(*data, eval_set=[data], verbose=False)
    else:
        model = LGBMClassifier(
            n_estimators=15, min_child_samples=3, verbose=-1, early_stopping_round=5
        )
        model.fit(*data, eval_X=data[0].copy(), eval_y=data[1].copy())
    auc, record = run(model, features, labels, member)
    assert (record["parameters"]["references_failed"], record["notes"]) == (0, [])
    assert auc["reference"] > auc["error_sort"] + 0.08


def test_labels_that_the_model_never_saw_rank_last():
    features, outcome, member = people(200)
    labels = np.where(outcome > 0, "yes", "no").astype(object)
    strangers = np.flatnonzero(~member)[:7]
    labels[strangers] = "maybe"
    evidence = evidence_of(DecisionTreeClassifier(), features, labels, member)
    scores = reference(evidence, Context()).scores
    assert scores[strangers].max() < np.delete(scores, strangers).min()


def test_references_that_fail_are_left_out_and_counted():
    features, outcome, member = people()
    evidence = evidence_of(LabelsOnly(), features, outcome > 0, member)
    fussy = LabelsOnly(most=(features.a > 0).sum() // 2 + 2)
    evidence.model.unfitted_estimator = lambda: fussy
    finding = reference(evidence, Context())
    assert finding.parameters["references_failed"] > 0
    assert finding.parameters["stand_in"] is None
    assert bool(finding.gaps) == (finding.parameters["references"] < 8)
    assert roc_auc_score(member, finding.scores) > 0.68


def test_a_recipe_that_always_fails_gives_way_to_a_stand_in():
    features, outcome, member = people(200)
    evidence = evidence_of(LabelsOnly(), features, outcome > 0, member)
    evidence.model.unfitted_estimator = lambda: LabelsOnly(most=0)
    finding = reference(evidence, Context())
    assert finding.parameters["stand_in"]
    assert "failed with ValueError" in finding.gaps[0]
    assert "secret" not in json.dumps([finding.notes, finding.gaps, finding.parameters])


def test_scores_depend_on_the_seed_and_not_on_the_map(tree_evidence):
    def elsewhere_and_backwards(function, items):
        shipped = pickle.loads(cloudpickle.dumps(function))
        return reversed([shipped(item) for item in reversed(items)])

    shares = []
    scores = reference(tree_evidence, Context(progress=shares.append)).scores
    spread = reference(tree_evidence, Context(parallel_map=elsewhere_and_backwards)).scores
    assert np.array_equal(scores, spread)
    assert not np.array_equal(scores, reference(tree_evidence, Context(seed=1)).scores)
    assert shares == sorted(shares)
    assert (len(shares) > 4, shares[-1]) == (True, 1.0)


def test_a_small_budget_buys_fewer_references_and_says_so(tree_evidence):
    shape = Shape.of(tree_evidence.features.to_numpy(), tree_evidence.member_count, 2)
    each = cost.reference_seconds(tree_evidence.model.unfitted_estimator(), shape)
    budget = cost.fixed_seconds(shape) + 6.5 * each
    finding = reference(tree_evidence, Context(budget_seconds=budget))
    assert 6 == finding.parameters["references"] < finding.parameters["references_wanted"]
    assert finding.parameters["estimated_seconds"] <= round(budget, 1)
    assert "time budget allowed" in finding.gaps[0]


def test_a_recipe_too_slow_for_the_budget_gives_way_to_a_stand_in(tree_evidence, monkeypatch):
    monkeypatch.setattr(
        tree_evidence.model, "unfitted_estimator", lambda: RandomForestClassifier(10**6)
    )
    finding = reference(tree_evidence, Context(budget_seconds=1))
    assert finding.parameters["stand_in"]
    assert finding.parameters["estimated_seconds"] <= 1
    assert "Raise time_budget_seconds" in finding.gaps[0]


@pytest.mark.parametrize("has_model", [True, False])
def test_a_budget_too_small_for_any_is_a_reason_to_skip(tree_evidence, has_model):
    evidence = tree_evidence if has_model else replace(tree_evidence, model=None)
    with pytest.raises(NotApplicableError, match="Raise time_budget_seconds"):
        reference(evidence, Context(budget_seconds=0.1))


def test_predictions_without_features_say_what_to_supply(tree_evidence):
    evidence = replace(tree_evidence, model=None, features=tree_evidence.features[[]])
    with pytest.raises(NotApplicableError, match="feature_columns"):
        reference(evidence, Context())


def test_a_table_of_a_few_rows_is_skipped():
    features, outcome, member = people(12)
    with pytest.raises(NotApplicableError, match="at least 20 rows"):
        reference(evidence_of(forest(), features, outcome > 0, member), Context())


@pytest.mark.parametrize(
    ("own", "columns", "bins"), [(255, 1000, 63), (255, 20, 255), (15, 1000, 15)]
)
def test_only_wide_references_with_default_bins_get_fewer(own, columns, bins):
    features = pd.DataFrame(np.random.default_rng(0).normal(size=(60, columns))).add_prefix("x")
    labels = np.arange(60) % 2
    model = LGBMClassifier(n_estimators=1, max_bin=own, verbose=-1).fit(features, labels)
    evidence = Evidence(adapt(model), features, labels, adapt(model).predict(features), 30)
    assert _own_recipe(evidence)[0].estimator.get_params()["max_bin"] == bins
