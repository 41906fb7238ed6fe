"""A pass must not rest on work that was cut while some of the time budget was left."""

import time
from dataclasses import replace
from importlib import import_module

import numpy as np
import pytest
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from rowleak.core.assessments.secrets import guessing
from rowleak.core.attacks.cuts import was_cut
from rowleak.core.attacks.interface import Finding
from tests.core.audits import failed, fit, people, run_all

TABLE = people(3000)
STILL_CUT = "some work was cut to fit: the leaf attack."


def stump():
    """Its file gives away a little, and its answers nothing."""
    return fit(DecisionTreeClassifier(max_depth=2, random_state=0), TABLE)


def replace_attack(monkeypatch, name, change):
    """Passes an attack's finding through `change`. Returns the list of budgets that it is given."""
    module, budgets = import_module(f"rowleak.core.attacks.{name}"), []
    real = getattr(module, name)

    def attack(evidence, context):
        budgets.append(context.budget_seconds)
        return change(real(evidence, context), evidence, context, len(budgets))

    monkeypatch.setattr(module, name, attack)
    return budgets


def cut(finding, *_):
    return replace(finding, parameters={**finding.parameters, "cut_to_fit": True})


def unchanged(finding, *_):
    return finding


def leaking(finding, evidence, shift=2.0):
    """Scores that separate the members by `shift` standard deviations."""
    member = evidence.features.a.isin(TABLE.a[TABLE.member]).to_numpy()
    noise = np.random.default_rng(0).normal(size=len(member))
    return replace(finding, scores=noise + shift * member)


def test_work_that_was_not_cut_is_done_once(monkeypatch):
    budgets = replace_attack(monkeypatch, "leaf", unchanged)
    result = run_all(stump(), TABLE).result
    assert result.verdict.risk == "low"
    assert len(budgets) == 1
    assert not {"second_look", "cut_to_fit"} & set(result.parameters)


def test_a_leak_that_only_the_whole_budget_shows_is_found(monkeypatch):
    def needs_time(finding, evidence, context, _):
        return leaking(finding, evidence) if context.budget_seconds > 500 else cut(finding)

    budgets = replace_attack(monkeypatch, "leaf", needs_time)
    references = replace_attack(monkeypatch, "reference", unchanged)
    result = run_all(stump(), TABLE).result
    assert result.verdict.risk == "high"
    assert budgets == pytest.approx([600 * 35 / 110, 600], rel=0.01)
    assert len(references) == 1
    assert result.parameters["second_look"]["at"] == {"membership": ["the leaf attack"]}
    assert "cut_to_fit" not in result.parameters


def test_a_pass_says_what_was_still_cut(monkeypatch):
    budgets = replace_attack(monkeypatch, "leaf", cut)
    result = run_all(stump(), TABLE).result
    assert (result.verdict.risk, len(budgets)) == ("low", 2)
    assert STILL_CUT in result.verdict.summary
    assert STILL_CUT not in result.verdict.by_access["query"].summary
    assert result.parameters["cut_to_fit"] == {"membership": ["the leaf attack"]}


def test_a_twin_is_looked_at_again_too(monkeypatch):
    budgets = replace_attack(monkeypatch, "leaf", cut)
    table = people(12_000).query("member").drop(columns="member")
    model = DecisionTreeClassifier(max_depth=2, random_state=0).fit(table[["a", "b"]], table.y)
    result = run_all(model, table, member_column=None).result
    assert (result.basis, len(budgets)) == ("twin", 2)


def test_a_leaking_file_is_not_attacked_again_for_the_sake_of_serving(monkeypatch):
    leaves = replace_attack(monkeypatch, "leaf", lambda f, e, *_: cut(leaking(f, e)))
    references = replace_attack(monkeypatch, "reference", cut)
    result = run_all(stump(), TABLE).result
    assert (len(references), len(leaves)) == (2, 1)
    assert result.verdict.risk == "high"
    assert "the reference attack" in result.verdict.by_access["query"].summary


def test_two_looks_divide_the_chance_of_a_false_claim(monkeypatch):
    def margin(change):
        with monkeypatch.context() as patch:
            replace_attack(patch, "leaf", lambda f, e, *_: change(leaking(f, e, 0.8)))
            result = run_all(stump(), TABLE, attacks=["leaf"]).result
        return result.attacks["leaf"].auc - result.verdict.lower_bounds["auc"]

    # One attack's three figures share what the groups leave of 5%.
    expected = norm.isf(0.035 / 3 / 2) / norm.isf(0.035 / 3)
    assert margin(cut) / margin(unchanged) == pytest.approx(expected, rel=0.02)


def test_a_second_look_that_shows_less_does_not_hide_the_first(monkeypatch):
    def fading(finding, evidence, _, call):
        return cut(leaking(finding, evidence, 0.25 if call == 1 else 0))

    for other in ("reference", "answers"):
        replace_attack(monkeypatch, other, lambda finding, rows, *_: leaking(finding, rows, 0))
    budgets = replace_attack(monkeypatch, "leaf", fading)
    result = run_all(stump(), TABLE).result
    assert (result.verdict.risk, result.verdict.attack, len(budgets)) == ("low", "leaf", 2)
    assert result.attacks["leaf"].auc > 0.55


def test_the_end_of_the_budget_stops_a_second_look_and_the_first_stands(monkeypatch):
    def endless(finding, _, context, call):
        while call == 2:
            time.sleep(0.05)
            context.progress(0.5)
        return cut(finding)

    budgets = replace_attack(monkeypatch, "leaf", endless)
    # The budget ends a second after the second look begins, however slow the machine is.
    clock = time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: clock() + 599 * (len(budgets) == 2))
    result = run_all(stump(), TABLE).result
    assert (result.verdict.risk, len(budgets), failed(result)) == ("low", 2, {})
    assert STILL_CUT in result.verdict.summary


def test_a_second_look_that_fails_is_no_pass(monkeypatch):
    def greedy(finding, _, __, call):
        if call == 2:
            raise MemoryError
        return cut(finding)

    replace_attack(monkeypatch, "leaf", greedy)
    result = run_all(stump(), TABLE).result
    assert result.verdict.risk == "inconclusive"
    assert "MemoryError" in failed(result)["attacks"]


def test_more_values_of_a_secret_are_tried_before_a_pass(monkeypatch):
    # Half of the budget then buys 16 values for each row, and all of it 32.
    monkeypatch.setattr(guessing, "CANDIDATES_PER_SECOND", 16.2 * len(TABLE) / 300)
    result = run_all(fit(LogisticRegression(), TABLE), TABLE, secret_columns=["c"]).result
    assert result.verdict.by_access["query"].risk == "none_found"
    assert result.parameters["second_look"] == {
        "at": {"secrets": ["the values tried for a secret"]},
        "shares_times": 2,
    }
    assert "cut_to_fit" not in result.parameters


@pytest.mark.parametrize(
    ("parameters", "expected"),
    [
        ({"models": [{"cut_to_fit": False}, {"cut_to_fit": True}]}, True),
        ({"references": 8, "references_wanted": 14, "references_failed": 0}, True),
        ({"references": 12, "references_wanted": 14, "references_failed": 2}, False),
        ({"equations": 300, "coefficients": 500}, True),
        ({"equations": 502, "coefficients": 500}, False),
        ({"copies": 4}, True),
        ({"copies": 8}, False),
        ({}, False),
    ],
)
def test_a_cut_is_read_from_what_an_attack_records(parameters, expected):
    assert was_cut(Finding(np.zeros(1), parameters)) == expected
