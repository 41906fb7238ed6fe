import json
from dataclasses import replace

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy import sparse
from scipy.special import expit
from sklearn import ensemble
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from rowleak.core import audit
from rowleak.core.attacks.interface import Context, Finding
from rowleak.core.attacks.leaf import leaf
from rowleak.core.solvers.belief.propagation import Beliefs
from rowleak.errors import NotApplicableError
from tests.core.attacks.leaf.cases import attacked, evidence_of, hist, lgb, table, xgb

FOREST = {"n_estimators": 30, "random_state": 0}


def name(value):
    return type(value).__name__ if hasattr(value, "fit") else None


@pytest.mark.parametrize(
    ("estimator", "classes", "least"),
    [
        (DecisionTreeClassifier(random_state=0), 2, 0.85),
        (DecisionTreeClassifier(random_state=0), 4, 0.9),
        (DecisionTreeRegressor(random_state=0), 0, 1),
        (DecisionTreeRegressor(min_samples_leaf=5, random_state=0), 0, 1),
        (ensemble.RandomForestClassifier(**FOREST), 3, 0.999),
        (ensemble.RandomForestClassifier(min_samples_leaf=5, **FOREST), 2, 0.95),
        (ensemble.RandomForestRegressor(**FOREST), 0, 0.999),
        (ensemble.ExtraTreesClassifier(**FOREST), 2, 1),
        (ensemble.ExtraTreesClassifier(max_depth=5, **FOREST), 2, 0.99),
        (ensemble.ExtraTreesRegressor(min_samples_leaf=5, n_estimators=9, random_state=0), 0, 1),
        (ensemble.BaggingClassifier(max_features=3, **FOREST), 2, 0.999),
        (ensemble.AdaBoostClassifier(DecisionTreeClassifier(max_depth=4), **FOREST), 2, 0.99),
        (ensemble.GradientBoostingClassifier(**FOREST), 2, 0.98),
        (ensemble.GradientBoostingRegressor(**FOREST), 0, 0.99),
        (hist(), 2, 0.9999),
        (hist(), 3, 1),
        (hist(0), 0, 1),
        (lgb(), 2, 0.9999),
        (lgb(), 3, 1),
        (lgb(0), 0, 1),
        (xgb(), 2, 0.9999),
        (xgb(), 3, 1),
        (xgb(0), 0, 1),
    ],
    ids=name,
)
def test_finds_the_members(estimator, classes, least):
    finding, auc = attacked(leaf, estimator, table(classes=classes))
    assert auc >= least
    assert finding.notes == finding.gaps == ()
    json.dumps(finding.parameters, allow_nan=False)


@pytest.mark.parametrize(
    ("estimator", "least"),
    [
        (ensemble.GradientBoostingClassifier(subsample=0.5, **FOREST), 0.7),
        (hist(early_stopping=True, n_iter_no_change=30), 0.92),
        (hist(class_weight={0: 1, 1: 4}), 0.99),
        (lgb(class_weight={0: 0.5, 1: 4}), 0.99),
        (xgb(scale_pos_weight=5), 0.99),
        (ensemble.RandomForestClassifier(class_weight={0: 1, 1: 4}, **FOREST), 0.97),
        (lgb(boosting_type="dart"), 0.8),
        (lgb(data_sample_strategy="goss"), 0.85),
        (xgb(booster="dart", rate_drop=0.1), 0.75),
        (xgb(max_delta_step=0.3), 0.95),
        (xgb(monotone_constraints=(1, 0, 0, 0, 0)), 0.95),
    ],
    ids=name,
)
def test_weakens_gracefully_and_stays_calibrated(estimator, least):
    data = table()
    finding, auc = attacked(leaf, estimator, data, Context(budget_seconds=5))
    assert auc >= least
    # Confidently wrong scores would do worse than a coin on this measure.
    assert np.mean((expit(finding.scores) - data[2]) ** 2) < 0.22


@pytest.mark.parametrize(
    ("estimator", "classes"),
    [
        (CalibratedClassifierCV(xgb(), cv=3), 2),
        (CalibratedClassifierCV(ensemble.RandomForestClassifier(**FOREST), cv=3), 3),
        (OneVsRestClassifier(lgb()), 2),
        (OneVsRestClassifier(lgb()), 3),
        (TransformedTargetRegressor(DecisionTreeRegressor(), func=np.log, inverse_func=np.exp), 0),
        (ensemble.VotingClassifier([("a", LogisticRegression()), ("b", hist())]), 3),
        (
            ensemble.StackingRegressor([("a", make_pipeline(FunctionTransformer(np.sin), xgb(0)))]),
            0,
        ),
    ],
    ids=name,
)
def test_trees_inside_wrappers(estimator, classes):
    assert attacked(leaf, estimator, table(classes=classes))[1] > 0.995


@pytest.mark.parametrize(
    ("estimator", "classes"),
    [
        (lgb(subsample=0.8, subsample_freq=1), 2),
        (xgb(subsample=0.8), 2),
        (xgb(0, subsample=0.6), 0),
    ],
    ids=name,
)
def test_subsampling_is_undone(estimator, classes):
    data = table(classes=classes)
    finding, auc = attacked(leaf, estimator, data, Context(budget_seconds=8))
    assert auc > 0.99
    assert finding.parameters["leaves_with_known_draws"] > 20
    assert data[2][finding.scores > 6].all()


def test_a_non_member_who_shares_every_leaf_with_a_member_is_not_named_for_certain():
    features, labels, member = table()
    alike, of = np.flatnonzero(~member)[:25], np.flatnonzero(member)[:25]
    features, labels = features.copy(), labels.copy()
    features.iloc[alike], labels[alike] = features.iloc[of].to_numpy() + 1e-9, labels[of]
    # Any prior that parts two such rows could be amplified, in favour of either.
    hint = np.random.default_rng(0).normal(size=len(member))
    data, estimator = (features, labels, member), lgb(subsample=0.8, subsample_freq=1)
    context = Context(budget_seconds=8, earlier={"reference": Finding(hint, scale="log_ratio")})
    scores = attacked(leaf, estimator, data, context)[0].scores
    assert (scores > 6).sum() > 150
    assert member[scores > 6].all()


@pytest.mark.parametrize("make", [xgb, lgb])
def test_thresholds_point_at_members(make):
    features, labels, member = table()
    fitted = make().fit(features[member], labels[member])
    (read,) = evidence_of(fitted, features, labels, 250).model.leaves(features, labels)
    beliefs = Beliefs(np.zeros(500), absent=0, most_kept=99)
    for tree in read(30).thresholds:
        beliefs.add(tree)
    named = beliefs.propagate(np.random.default_rng(0), map) > 4
    assert named.sum() > 50
    assert member[named].mean() > 0.98


def test_the_trees_after_the_best_round_are_read():
    features, labels, member = data = table()
    check = [(features[~member], labels[~member])]
    estimator = xgb(n_estimators=99, early_stopping_rounds=25)
    finding, auc = attacked(leaf, estimator, data, eval_set=check, verbose=False)
    assert finding.parameters["trees"] == estimator.best_iteration + 26
    assert auc > 0.999


@pytest.mark.parametrize(
    ("make", "objective", "offset"),
    [(lgb, "poisson", "init_score"), (xgb, "count:poisson", "base_margin")],
)
def test_an_offset_that_the_file_does_not_record(make, objective, offset):
    features, rates, member = table(classes=0)
    rng = np.random.default_rng(0)
    exposure = rng.uniform(0.05, 2, 500)
    data = features, rng.poisson(exposure * rates).astype(float), member
    given = {offset: np.log(exposure[member])}
    assert attacked(leaf, make(0, objective=objective), data, **given)[1] > 0.99


def test_a_logistic_loss_written_by_hand_is_recognised():
    def objective(labels, raw):
        return expit(raw) - labels, expit(raw) * expit(-raw)

    features, labels, member = table()
    finding, auc = attacked(leaf, xgb(0, objective=objective), (features, labels * 1.0, member))
    assert auc > 0.999
    assert max(finding.parameters["noise"].values()) < 1e-7


def test_splits_that_lost_sharpen_a_lone_trees_scores(monkeypatch):
    data, tree = table(2000), DecisionTreeClassifier(random_state=0)
    with_rivals = attacked(leaf, tree, data)[1]
    monkeypatch.setattr("rowleak.core.solvers.belief.propagation.RIVAL_ROUNDS", 0)
    assert with_rivals > attacked(leaf, tree, data)[1] + 0.003


@pytest.mark.parametrize("unit", [1e-3, 1, 1e3])
def test_sample_weights_in_any_unit(unit):
    weights = unit * np.random.default_rng(1).uniform(0.5, 2, 250)
    model = lgb(min_child_weight=0)
    assert attacked(leaf, model, table(), sample_weight=weights)[1] > 0.99


def test_whole_number_weights_are_not_taken_for_absent_rows():
    data = table()
    weights = 1 + 2 * data[1][data[2]]
    finding, auc = attacked(leaf, xgb(), data, sample_weight=weights)
    assert auc > 0.99
    assert finding.notes == ()


@pytest.mark.parametrize(
    ("estimator", "least"),
    [(lgb(), 0.8), (xgb(), 0.8), (ensemble.RandomForestClassifier(**FOREST), 0.97)],
    ids=name,
)
def test_a_table_that_lacks_some_members(estimator, least):
    features, labels, member = table()
    estimator.fit(features[member], labels[member])
    finding = leaf(
        evidence_of(estimator, features[:400], labels[:400], member[:400].sum()), Context()
    )
    assert roc_auc_score(member[:400], finding.scores) > least
    assert "trained on about 250 rows" in finding.notes[0]


def test_an_unknown_objective_falls_back_on_counts():
    def objective(labels, raw):
        return np.tanh(raw - labels), np.ones(len(raw))

    finding, auc = attacked(leaf, lgb(0, objective=objective), table(classes=0))
    assert auc > 0.9
    assert "own loss function" in finding.gaps[0]
    # XGBoost records its default objective in place of a function, so the misfit must be noticed.
    finding, auc = attacked(leaf, xgb(0, objective=objective), table(classes=0))
    assert auc > 0.9
    assert "value equations do not fit" in finding.notes[0]


def test_removing_the_counts_does_not_protect_a_model():
    features, labels, member = table()
    booster = xgb(n_estimators=60).fit(features[member], labels[member]).get_booster()
    saved = json.loads(booster.save_raw("json"))
    for tree in saved["learner"]["gradient_booster"]["model"]["trees"]:
        for field in ("sum_hessian", "loss_changes", "base_weights"):
            tree[field] = [0.0] * len(tree[field])
    stripped = xgboost.Booster(model_file=bytearray(json.dumps(saved).encode()))
    finding = leaf(evidence_of(stripped, features, labels, 250), Context())
    assert roc_auc_score(member, finding.scores) > 0.99


def test_native_files_need_no_training_parameters():
    features, labels, member = table()
    options = {"learning_rate": 0.17, "reg_lambda": 3.5, "reg_alpha": 0.2}
    first = xgb(**options).fit(features[member], labels[member]).get_booster()
    second = lgb(**options).fit(features[member], labels[member]).booster_
    for loaded in (
        xgboost.Booster(model_file=first.save_raw("json")),
        lightgbm.Booster(model_str=second.model_to_string()),
    ):
        finding = leaf(evidence_of(loaded, features, labels, 250), Context())
        # Rows that share every leaf cannot be told apart, and score near zero.
        told = np.abs(finding.scores) > 2
        assert told.mean() > 0.95
        assert np.array_equal(finding.scores[told] > 0, member[told])
        assert max(finding.parameters["noise"].values()) < 1e-7


@pytest.mark.parametrize(
    "final", [ensemble.RandomForestClassifier(**FOREST), lgb(), xgb()], ids=name
)
def test_sparse_pipeline_over_text(final):
    features, labels, member = table()
    features["town"] = [f"town {number % 7}" for number in range(500)]
    encode = make_column_transformer((OneHotEncoder(), ["town"]), remainder="passthrough")
    model = make_pipeline(encode, FunctionTransformer(sparse.csr_matrix), final)
    assert attacked(leaf, model, (features, labels, member))[1] > 0.999


@pytest.mark.parametrize(
    "estimator", [ensemble.RandomForestClassifier(**FOREST), hist(), lgb()], ids=name
)
def test_copies_and_unseen_labels(estimator):
    features, labels, member = table()
    inside, outside = np.flatnonzero(member)[:20], np.flatnonzero(~member)
    features.iloc[outside[:20]] = features.iloc[inside].to_numpy()
    features.loc[::9, "e"] = np.nan
    features.iloc[outside[:20], 4] = features.iloc[inside, 4].to_numpy()
    labels = labels.copy()
    labels[outside[:20]], labels[outside[20:25]] = labels[inside], 7
    hint = Finding(np.random.default_rng(0).normal(size=500), scale="log_ratio")
    finding, _ = attacked(
        leaf, estimator, (features, labels, member), Context(earlier={"reference": hint})
    )
    assert np.median(np.abs(finding.scores[inside])) < 1.5
    assert set(np.argsort(finding.scores)[:5]) == set(outside[20:25])


def test_one_trees_scores_are_log_odds():
    data = table(3000)
    finding, _ = attacked(leaf, DecisionTreeClassifier(random_state=0), data)
    chances = expit(finding.scores)
    for low, high in ((0, 0.1), (0.1, 0.5), (0.5, 0.9), (0.9, 1)):
        among = (low < chances) & (chances <= high)
        assert data[2][among].mean() == pytest.approx(chances[among].mean(), abs=0.04)


@pytest.mark.parametrize(
    "estimator",
    [DecisionTreeClassifier(random_state=0), ensemble.RandomForestClassifier(**FOREST), xgb()],
    ids=name,
)
def test_a_model_of_other_rows_points_at_no_one(estimator):
    features, labels, member = table()
    estimator.fit(*table(250, seed=1)[:2])
    finding = leaf(evidence_of(estimator, features, labels, 250), Context())
    assert roc_auc_score(member, finding.scores) == pytest.approx(0.5, abs=0.08)


@pytest.mark.parametrize(
    "estimator",
    [DecisionTreeClassifier(min_samples_split=999), hist(min_samples_leaf=999), xgb(gamma=1e9)],
    ids=name,
)
def test_a_model_with_no_splits(estimator):
    assert attacked(leaf, estimator, table())[1] == pytest.approx(0.5, abs=0.08)


def test_the_same_request_gives_the_same_scores_and_a_small_budget_is_recorded():
    data, done = table(), []
    context = Context(budget_seconds=0.1, progress=done.append)
    finding, auc = attacked(leaf, xgb(), data, context)
    assert done == sorted(done) and done[-1] == 1
    assert finding.parameters["trees_read"] < finding.parameters["trees"]
    assert finding.parameters["cut_to_fit"]
    assert "Raise time_budget_seconds" in finding.gaps[0]
    assert auc > 0.8
    assert np.array_equal(finding.scores, attacked(leaf, xgb(), data, context)[0].scores)


@pytest.mark.parametrize(
    ("estimator", "reason"),
    [
        (LogisticRegression(), "This LogisticRegression has no leaves"),
        (ensemble.BaggingClassifier(LogisticRegression()), "This BaggingClassifier has no leaves"),
        (xgboost.XGBClassifier(booster="gblinear", n_estimators=2), "is linear"),
        (xgb(multi_strategy="multi_output_tree", n_estimators=2), "leaves hold vectors"),
    ],
    ids=name,
)
def test_says_why_it_does_not_apply(estimator, reason):
    with pytest.raises(NotApplicableError, match=reason):
        attacked(leaf, estimator, table(90, classes=3))


def test_needs_a_model():
    features, labels, _ = table(50)
    evidence = evidence_of(DecisionTreeClassifier().fit(features, labels), features, labels, 25)
    with pytest.raises(NotApplicableError, match="Supply the model's file"):
        leaf(replace(evidence, model=None), Context())


@pytest.mark.parametrize(("seed", "least"), [(2, 0.98), (3, 0.98), (4, 0.92)])
def test_one_label_that_changed_since_training_costs_little(seed, least):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(rng.normal(size=(1200, 6))).add_prefix("x")
    labels = (rows.x0 + rows.x1 * rows.x2 + rng.normal(size=1200) > 0) * 1
    member = np.arange(1200) % 2 == 0
    model = xgboost.XGBClassifier(n_estimators=15, n_jobs=1).fit(rows[member], labels[member])
    labels[0] = 1 - labels[0]
    handed = rows.assign(y=labels, member=member)
    done = audit(model, handed, label_column="y", member_column="member", attacks=["leaf"])
    assert done.result.attacks["leaf"].tpr_at_1pct_fpr > least


def test_leaves_that_nearly_repeat_at_a_low_learning_rate_all_count():
    model = xgb(
        learning_rate=0.01, max_depth=3, n_estimators=60, colsample_bytree=0.4, random_state=0
    )
    # With the near repeats left out of later sweeps it is 0.770.
    assert attacked(leaf, model, table(3000))[1] > 0.79
