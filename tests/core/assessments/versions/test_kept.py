"""The people who are in every version, and the releases that can be counted."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier

from rowleak.api.report.page import render_report
from rowleak.core.assessments.history import History, Release
from rowleak.core.assessments.versions import kept
from rowleak.core.assessments.versions.matching import MISSING, Matcher
from rowleak.core.models import adapt
from rowleak.core.options import FrameOptions
from rowleak.core.table.roles import read_columns
from rowleak.errors import InputError
from tests.core.audits import fit, fitted_to_members, people, run_all, sort_errors

SIDES = FrameOptions(label_column="y", member_column="member")
PREDICTED = SIDES.model_copy(update={"prediction_columns": ["p"]})


def release(name, table, done=None, model=None, options=PREDICTED, access="query"):
    scores = (
        {attack: lambda rows=rows: rows for attack, rows in done.scores.items()} if done else {}
    )
    opened = model and (lambda: adapt(model))
    return Release(name, access, lambda: (table, options), opened, done and done.result, scores)


def version(table, seed, leak=0.3):
    """Each version errs a little less on its members, with noise of its own."""
    noise = np.random.default_rng([seed, 7]).normal(size=len(table))
    right = 1 / (1 + np.exp(-(1 + noise + leak * table.member)))
    return table.assign(p=np.where(table.y == 1, right, 1 - right))


def served(tables):
    return [release(f"v{n}", table, sort_errors(table)) for n, table in enumerate(tables)]


def together(table, releases, **options):
    return sort_errors(table, history=History(releases), **options)


@pytest.fixture(scope="module")
def series():
    table = people(2000)
    versions = [version(table, seed) for seed in range(12)]
    return versions[-1], served(versions[:-1])


def test_evidence_adds_up(series):
    done = together(*series)
    found, chart = done.result.versions_together, done.charts["versions"]
    assert done.result.attacks["error_sort"].auc < 0.62
    assert found.kept.auc == pytest.approx(0.77, abs=0.03)
    assert (found.kept.people, found.kept.risk) == (1000, "high")
    assert (done.result.verdict.risk, done.result.verdict.assessment) == ("high", "versions")
    assert "keep the seed" in found.next_step
    assert "12 of them with `mu` 0.21" in found.next_step
    assert len(chart) == 12
    assert chart[0]["alone"] == chart[0]["together"]
    assert chart[-1]["together"]["auc"] == found.kept.auc
    page = render_report(result=done.result, charts=done.charts, title="", facts={})
    assert "together with those before it" in page


def test_the_same_model_again_adds_nothing(series):
    table = series[0]
    result = together(table, served([table] * 2)).result
    assert result.versions_together.kept.auc == pytest.approx(result.attacks["error_sort"].auc)
    assert result.verdict.assessment == "membership"
    # The people who were added or removed take half of the chance of a false claim.
    assert result.versions_together.kept.lower_bounds["auc"] < result.verdict.lower_bounds["auc"]


def test_newcomers_to_the_hold_out_are_no_leak():
    table = people(2000)
    old = [version(table[:1400], seed, leak=0) for seed in range(3)]
    kept = together(version(table, 3, leak=0), served(old)).result.versions_together.kept
    assert kept.intervals["auc"][0] < 0.5 < kept.intervals["auc"][1]


def test_a_new_hold_out_with_no_model_to_ask_is_no_pass():
    table = people(2000)
    now = version(table.drop(range(1000, 1500)), 1, leak=0)
    found = together(now, served([version(table[:1500], 0)])).result.versions_together
    assert found.kept.risk == "inconclusive"
    assert "v0 scored too few" in found.summary
    assert "hold-out" in found.next_step


def test_a_release_of_few_or_other_people_does_not_hide_the_rest(series):
    few, strangers = served([version(people(2000)[980:], 0), version(people(400, seed=5), 0)])
    releases = [few, *series[1][2:], strangers]
    found = together(series[0], releases).result.versions_together
    assert (found.kept.people, found.kept.risk) == (1000, "high")


def test_a_twins_scores_are_not_added(series):
    twins = [
        replace(each, result=each.result.model_copy(update={"basis": "twin"})) for each in series[1]
    ]
    found = together(series[0], twins).result.versions_together
    assert found.kept.auc < 0.62
    assert found.kept.risk == "inconclusive"
    assert "twin" in found.summary


def test_releases_that_are_gone_are_named(series):
    def gone():
        raise InputError("Its table was deleted.")

    table, (first, second, *_) = series
    result = together(table, [replace(first, table=gone), replace(second, scores={})]).result
    assert result.versions_together.job_ids == []
    assert set(result.versions_together.not_counted) == {"v0", "v1"}
    assert "judged alone" in result.verdict.summary
    assert "Not counted: v0. Its table was deleted." in result.verdict.summary


@pytest.fixture(scope="module")
def forests():
    table = people(1000).drop(columns="p")
    made = (RandomForestClassifier(5, max_depth=4, random_state=seed) for seed in range(2))
    return table, *(fit(each, table) for each in made)


def test_a_served_release_gives_only_its_query_attacks(forests):
    table, old, new = forests
    attacks = ["error_sort", "leaf"]
    done, found = run_all(old, table, attacks=attacks), {}
    knows = done.scores["leaf"].assign(score=lambda rows: 50.0 * rows.member)
    for access in ("query", "file"):
        one = release("v0", table, done, old, SIDES, access)
        history = History([replace(one, scores={**one.scores, "leaf": lambda: knows})])
        found[access] = run_all(new, table, attacks=attacks, history=history).result
    assert found["file"].verdict.by_access["query"].risk == "high"
    assert found["query"].versions_together.kept.auc < 0.7


def test_a_release_that_was_never_audited_is_attacked_on_todays_hold_out(forests):
    table, _, new = forests
    old = fit(RandomForestClassifier(10, bootstrap=False, random_state=0), table)
    train, options = table[table.member].drop(columns="member"), FrameOptions(label_column="y")
    history = History([release("earlier[0]", train, None, old, options, "file")])
    result = run_all(new, table, attacks=["error_sort", "leaf"], history=history).result
    assert result.versions_together.kept.risk == "high"


def test_an_old_model_is_asked_about_a_new_hold_out(forests):
    table, _, new = forests
    old = fit(RandomForestClassifier(20, bootstrap=False, random_state=0), table)
    then, now = table[:750], table.drop(range(500, 750))
    history = History([release("v0", then, sort_errors(then, old), old, SIDES)])
    kept = sort_errors(now, new, history=history).result.versions_together.kept
    assert kept.lower_bounds["auc"] > 0.6
    same = History([release("v0", then, sort_errors(then, new), new, SIDES)])
    assert "too few" not in sort_errors(now, new, history=same).result.versions_together.summary


def test_a_pass_says_that_it_was_judged_alone():
    verdict = run_all(
        None, fitted_to_members(people(2000)), prediction_columns=["p"]
    ).result.verdict
    assert verdict.risk == "none_found"
    assert "judged alone" in verdict.summary


def match(now, then, **options):
    options = SIDES.model_copy(update=options)
    return Matcher(read_columns(None, now, options)).match(release("v0", then, options=options))


def test_people_are_matched_whatever_the_types_and_order():
    now = people(200).drop(columns="p")
    then = now[5:][::-1].astype(str).rename(columns={"a": "A"}).iloc[:, ::-1]
    found = match(now, then)
    assert found.there.tolist() == [MISSING] * 5 + list(range(194, -1, -1))
    assert found.trained.sum() == 95
    assert not len(found.removed)


def test_ids_outlast_a_change_of_cells_unless_they_are_row_numbers():
    now = people(200).drop(columns="p").assign(id=range(200))
    assert match(now, now.assign(a=0.0), id_column="id").there.tolist() == list(range(200))
    renumbered = now[1:].assign(id=range(199))
    assert match(now, renumbered, id_column="id").there.tolist() == list(range(-1, 199))


def test_copies_of_a_row_are_counted():
    now = pd.DataFrame({"a": [1, 1, 1, 2], "y": 0, "member": [False, True, True, True]})
    found = match(now, pd.concat([now[::-1], now[1:2]]))
    assert found.trained.tolist() == [False, True, True, True]
    assert len(found.removed) == 1


def test_published_trees_show_more_when_solved_together_than_when_added_up(monkeypatch):
    table, attacks = people(2000).drop(columns="p"), ["error_sort", "leaf"]
    *old, new = (
        fit(RandomForestClassifier(10, max_depth=3, random_state=seed), table) for seed in range(8)
    )
    releases = [
        release(f"v{n}", table, run_all(model, table, attacks=attacks), model, SIDES, "file")
        for n, model in enumerate(old)
    ]

    def together():
        done = run_all(new, table, attacks=attacks, history=History(releases))
        assert (
            done.charts["versions"][-1]["together"]["auc"] == done.result.versions_together.kept.auc
        )
        return done.result.versions_together.kept.auc

    solved = together()
    monkeypatch.setattr(kept, "solved_together", lambda *_: None)
    assert solved > together() > 0.55


def test_a_solution_that_is_worse_than_the_sum_does_not_replace_it(monkeypatch):
    table, attacks = people(1000).drop(columns="p"), ["error_sort", "leaf"]
    old, new = (fit(RandomForestClassifier(10, max_depth=5, random_state=n), table) for n in (0, 1))
    history = History(
        [release("v", table, run_all(old, table, attacks=attacks), old, SIDES, "file")]
    )
    found = []
    for solved in (None, np.random.default_rng(0).normal(size=len(table))):
        monkeypatch.setattr(kept, "solved_together", lambda *_, solved=solved: solved)
        done = run_all(new, table, attacks=attacks, history=history)
        found.append(done.result.versions_together.kept.auc)
    assert found[0] == found[1] > 0.6
