import json
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.tree import DecisionTreeClassifier

from rowleak.core import ATTACKS
from rowleak.core.attacks.interface import Finding
from rowleak.core.result import Result
from rowleak.errors import InputError
from tests.core.audits import by_row, fit, people, run_all, sort_errors


@pytest.fixture(
    scope="module",
    params=[RandomForestClassifier(5, random_state=0), KNeighborsClassifier(3)],
    ids=["forest", "knn"],
)
def case(request):
    table = people(300).drop(columns="p")
    table.iloc[200:220, :4] = table.iloc[:20, :4].to_numpy()
    model = fit(request.param, table)
    return model, table, run_all(model, table)


def swap_attack(monkeypatch, name, run):
    monkeypatch.setattr(import_module(f"rowleak.core.attacks.{name}"), name, run)


def test_each_attack_runs_or_says_why_not(case):
    result = case[2].result.model_dump()
    assert {"error_sort", "reference"} < set(result["attacks"])
    assert sorted([*result["attacks"], *result["skipped"]]) == sorted(ATTACKS)
    assert result["verdict"]["by_access"]["file"]["risk"] == "high"


def test_scrambling_the_member_column_changes_no_score(case):
    model, table, done = case
    scrambled = run_all(
        model, table.assign(member=np.random.default_rng(1).permutation(table.member))
    )
    for attack, scores in done.scores.items():
        pd.testing.assert_frame_equal(
            scrambled.scores[attack].drop(columns="member"),
            scores.drop(columns="member"),
            check_exact=True,
        )


def test_row_order_and_other_columns_change_nothing(case):
    model, table, done = case
    order = np.random.default_rng(2).permutation(len(table))
    shuffled = run_all(model, table.assign(note=order).iloc[order, ::-1])
    for attack in done.scores:
        assert (by_row(shuffled, attack) == by_row(done, attack)[order]).all()
    by_hand = {"attacks": {"error_sort": {"row_order_accuracy"}}}
    assert shuffled.result.model_dump(exclude=by_hand) == done.result.model_dump(exclude=by_hand)
    assert shuffled.charts == done.charts


def test_identical_rows_get_identical_scores(case):
    done = case[2]
    for attack in done.scores:
        assert (by_row(done, attack)[:20] == by_row(done, attack)[200:220]).all()
    counts = {"rows": 40, "members_on_both_sides": 20, "non_members_on_both_sides": 20}
    assert done.result.model_dump()["duplicates"] == counts


def test_spelling_the_labels_as_text_changes_no_score():
    table = people(300).drop(columns="p")
    as_text = table.assign(y=table.y.map({0: "no", 1: "yes"}))
    first, second = (
        run_all(fit(DecisionTreeClassifier(random_state=0), each), each)
        for each in (table, as_text)
    )
    assert first.result.model_dump()["attacks"] == second.result.model_dump()["attacks"]


def test_the_result_is_small_and_survives_the_wire(case):
    result = case[2].result
    text = json.dumps(result.model_dump(mode="json"), allow_nan=False)
    assert Result.model_validate_json(text) == result
    assert len(text) < 15_000
    assert {"rowleak", "python", "numpy", "scikit-learn"} <= set(result.versions)


def test_processes_give_the_scores_of_a_serial_run():
    table = people(300).drop(columns="p")
    model = fit(DecisionTreeClassifier(random_state=0), table)
    serial = run_all(model, table, attacks=["reference"])
    spread = run_all(model, table, attacks=["reference"], parallel_map=None, cores=lambda: 2)
    assert (by_row(serial, "reference") == by_row(spread, "reference")).all()


@pytest.mark.parametrize("kind", [RandomForestClassifier, HistGradientBoostingClassifier])
def test_leaf_gives_the_same_scores_on_any_number_of_cores(kind):
    table = people(1200).drop(columns="p")
    model = fit(kind(max_depth=4, random_state=0), table)
    alone = run_all(model, table, attacks=["leaf"], cores=lambda: 1)
    shared = run_all(model, table, attacks=["leaf"], parallel_map=None, cores=lambda: 3)
    assert (by_row(alone, "leaf") == by_row(shared, "leaf")).all()


def test_scores_are_in_rank_order_with_ids_as_text():
    table = people(100).assign(key=[f"{n:04}" for n in range(100)]).set_axis(range(500, 400, -1))
    scores = sort_errors(table, id_column="key").scores["error_sort"]
    assert list(scores) == ["rank", "row", "row_id", "score", "error", "predicted_member", "member"]
    assert scores["rank"].tolist() == list(range(1, 101))
    assert scores.score.is_monotonic_decreasing
    assert scores.row_id.tolist() == [f"{n:04}" for n in scores.row]
    assert scores.predicted_member.tolist() == [True] * 50 + [False] * 50
    assert scores.member.tolist() == (scores.row < 50).tolist()
    assert scores.error.to_numpy() == pytest.approx((table.y - table.p).abs().iloc[scores.row])


def test_a_member_count_gives_a_ranking_and_no_verdict():
    done = sort_errors(people().drop(columns="member"), member_column=None, member_count=123)
    result, scores = done.result, done.scores["error_sort"]
    assert result.verdict is None
    assert result.attacks["error_sort"].accuracy is None
    assert scores.predicted_member.sum() == result.members == 123
    assert scores.member.isna().all()
    assert scores.row_id.isna().all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"attacks": ["lira"]}, "attacks.0: Input should be 'error_sort'"),
        ({"attacks": []}, "attacks: give at least 1"),
        ({"attacks": ["leaf"]}, "No attack could run. leaf: "),
        ({"member_count": 5}, "in one way"),
        ({"member_column": None}, "a twin is trained and audited, which needs the model"),
        ({"member_column": None, "member_count": 600}, "member_count is 600"),
        ({"prediction_columns": None}, "a model or prediction_columns"),
        ({"thresholds": {"hihg_auc": 0.8}}, "Unknown thresholds: 'hihg_auc'"),
        ({"thresholds": {"high_auc": 0.7, "medium_auc": 0.8}}, "medium_auc <= high_auc"),
        ({"seed": -1}, "seed: "),
        ({"time_budget_seconds": 0}, "time_budget_seconds: "),
        ({"lable_column": "y"}, "lable_column: there is no such field"),
    ],
)
def test_a_bad_request_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        sort_errors(people(), **options)


@pytest.mark.parametrize(
    "broken",
    [
        lambda evidence, context: int("secret cell"),
        lambda evidence, context: Finding(np.full(len(evidence.labels), np.nan), scale="log_odds"),
        lambda evidence, context: Finding(np.zeros(len(evidence.labels)), scale="rank"),
    ],
)
def test_a_crash_is_listed_and_clears_nothing(monkeypatch, caplog, broken):
    swap_attack(monkeypatch, "leaf", broken)
    table = people(1000)
    result = run_all(fit(DecisionTreeClassifier(max_depth=1), table), table).result
    assert result.skipped["leaf"].startswith("It failed with ValueError")
    assert result.verdict.risk == "inconclusive"
    assert result.verdict.summary.startswith("The leaf attack did not run. It failed")
    assert result.verdict.by_access["query"].risk == "none_found"
    assert "invalid literal" not in result.model_dump_json() + caplog.text


def test_attacks_share_the_budget_and_their_records_become_strict_json(monkeypatch):
    def attack(evidence, context):
        context.progress(0.5)
        recorded = {"budget": context.budget_seconds, "odd": np.array([np.nan, np.inf, 1])}
        return Finding(context.earlier["error_sort"].scores, recorded, scale="log_odds")

    for name in list(ATTACKS)[1:]:
        swap_attack(monkeypatch, name, attack)
    seen, table = [], people()
    model = fit(DecisionTreeClassifier(max_depth=1), table)
    done = run_all(model, table, time_budget_seconds=50, progress=lambda _, at: seen.append(at))
    records = [done.result.attacks[name].parameters for name in list(ATTACKS)[1:]]
    budgets = dict(zip(list(ATTACKS)[1:], (record["budget"] for record in records), strict=True))
    assert budgets.pop("weights") == budgets["leaf"]
    assert 45 < sum(budgets.values()) <= 50
    assert records[0]["odd"] == [None, None, 1]
    assert seen == sorted(seen)
    assert (seen[0], seen[-1]) == (0, 1)


def test_a_regressor_has_no_results_by_class():
    table = people(1000).assign(y=lambda t: t.a + t.p)
    result = run_all(fit(LinearRegression(), table), table).result
    assert result.model["task"] == "regression"
    assert result.by_class is None
    assert result.verdict.by_access["query"].risk == "none_found"
    assert result.performance.metric == "r2"
    assert 0.9 < result.performance.non_members < 1


def test_rows_with_a_blank_label_are_counted_and_left_out():
    table = people(300).drop(columns="p")
    model = fit(DecisionTreeClassifier(random_state=0), table)
    blank = (table.index >= 150) & (table.index % 10 == 0)
    done = run_all(model, table.assign(y=table.y.mask(blank)), attacks=["leaf"])
    assert (done.result.rows, done.result.model["blank_label_rows"]) == (285, 15)
    assert "blank: 15" in done.result.notes[0]
    assert sorted(done.scores["leaf"].row) == list(table.index[~blank])
    assert (
        by_row(done, "leaf") == by_row(run_all(model, table[~blank], attacks=["leaf"]), "leaf")
    ).all()


@pytest.mark.parametrize(
    ("estimator", "risk"),
    [(KNeighborsRegressor(), "high"), (DecisionTreeClassifier(max_depth=1), "inconclusive")],
)
def test_rows_with_no_labels_are_ranked_and_never_cleared(estimator, risk):
    table = people(600)
    result = run_all(fit(estimator, table), table.drop(columns="y"), label_column=None).result
    assert (result.verdict.risk, result.performance) == (risk, None)
    assert "Give label_column" in result.verdict.summary
