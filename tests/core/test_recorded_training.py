"""A model cannot pass if its file shows more of its training than the audit could use."""

import catboost
import numpy as np
import onnx
import pandas as pd
import pytest
from sklearn.neural_network import MLPClassifier

from rowleak.core import audit
from rowleak.core.contents.fit_arguments import FitArguments
from rowleak.core.models import adapt
from rowleak.core.models.onnx.catboost import CatBoostExport

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(1200, 4)).astype(np.float32)).add_prefix("x")
VALUES = X.x0.to_numpy() + RNG.normal(size=1200)
TWO, COUNTS = (VALUES > 0).astype(int), RNG.poisson(np.exp(VALUES / 2))
WEIGHTS, OFFSETS = RNG.lognormal(-0.3, 0.8, 1200), RNG.normal(0, 0.05, 1200)
MEMBER = np.arange(1200) < 600
QUIET = {"verbose": 0, "allow_writing_files": False, "thread_count": 1, "border_count": 16}


def audited(model, **columns):
    table = X.assign(y=TWO, member=MEMBER, **columns)
    options = {name: name for name in columns}
    return audit(model, table, label_column="y", member_column="member", **options).result


def failed(result):
    return {check.name: check.detail for check in result.checks if not check.passed}


def exported(estimator, folder):
    estimator.save_model(path := folder / "model.onnx", format="onnx")
    return CatBoostExport(onnx.load(path))


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_a_network_with_sample_weights_needs_their_column(solver):
    def fitted(weights):
        model = MLPClassifier((4,), solver=solver, alpha=1, max_iter=80, random_state=0)
        return model.fit(X[MEMBER], TWO[MEMBER], sample_weight=weights)

    weighted = fitted(WEIGHTS[MEMBER])
    result = audited(weighted)
    assert "weight_column" in failed(result)["attacks"]
    assert not any(one.risk in ("low", "none_found") for one in result.verdict.by_access.values())
    assert not failed(audited(weighted, weight_column=WEIGHTS))
    assert not failed(audited(fitted(None)))


@pytest.mark.parametrize("as_onnx", [False, True])
def test_catboost_with_a_small_baseline_does_not_pass(as_onnx, tmp_path):
    model = catboost.CatBoostClassifier(5, depth=2, **QUIET)
    model.fit(X[MEMBER], TWO[MEMBER], baseline=2 * OFFSETS[MEMBER])
    result = audited(exported(model, tmp_path) if as_onnx else model)
    assert result.verdict.by_access["query"].risk == "inconclusive"
    assert "offset_column" in result.verdict.by_access["query"].summary


@pytest.mark.parametrize(
    ("labels", "settings"),
    [
        (TWO, {}),
        (TWO, {"cat_features": ["band"]}),
        (TWO, {"scale_pos_weight": 3}),
        (VALUES, {"loss_function": "RMSE", "cat_features": ["band"]}),
        (VALUES, {"loss_function": "RMSE", "boost_from_average": False}),
        (COUNTS, {"loss_function": "Poisson"}),
        (COUNTS, {"loss_function": "Tweedie:variance_power=1.5"}),
    ],
)
def test_catboost_shows_a_baseline_only_if_it_had_one_that_was_not_given(labels, settings):
    rows = X.drop(columns="x0").assign(band=(3 * X.x0).astype(int))
    kind = catboost.CatBoostClassifier if labels is TWO else catboost.CatBoostRegressor

    def lacks(baseline, offsets):
        model = kind(15, depth=3, **QUIET, **settings)
        model.fit(rows[MEMBER], labels[MEMBER], baseline=baseline)
        (part,) = adapt(model).parts(rows, labels)
        return part.lacks_arguments(MEMBER, FitArguments(offsets=offsets))

    assert lacks(OFFSETS[MEMBER], None)
    assert not lacks(OFFSETS[MEMBER], OFFSETS)
    assert not lacks(None, None)


def test_members_that_catboost_kept_for_validation_are_not_taken_for_a_baseline():
    model = catboost.CatBoostClassifier(5, depth=2, **QUIET)
    model.fit(X[:500], TWO[:500], eval_set=(X[500:600], TWO[500:600]))
    *_, part = adapt(model).parts(X, TWO)
    assert not part.lacks_arguments(MEMBER, FitArguments())


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_an_export_with_no_baseline_shows_none(classes, tmp_path):
    labels = np.digitize(VALUES, [0, 1][: classes - 1]) if classes else VALUES
    kind = catboost.CatBoostClassifier if classes else catboost.CatBoostRegressor
    model = exported(kind(5, depth=2, **QUIET).fit(X[MEMBER], labels[MEMBER]), tmp_path)
    *_, part = model.parts(X, labels)
    assert not part.lacks_arguments(MEMBER, FitArguments())


def test_an_export_does_not_pass_without_the_catboost_extra(tmp_path, monkeypatch):
    estimator = catboost.CatBoostClassifier(5, depth=2, **QUIET).fit(X[MEMBER], TWO[MEMBER])
    model = exported(estimator, tmp_path)
    assert audited(model).verdict.by_access["query"].risk in ("low", "none_found")
    monkeypatch.setattr("rowleak.core.models.onnx.catboost.find_spec", lambda name: None)
    result = audited(model)
    assert result.verdict.by_access["query"].risk == "inconclusive"
    assert "catboost extra" in failed(result)["attacks"]
