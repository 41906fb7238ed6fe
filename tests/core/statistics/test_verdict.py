"""From figures to a risk. The checks that need a model are tested apart."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from rowleak import wording
from rowleak.core.assessments.membership import judging
from rowleak.core.assessments.membership.risk import Reading, judge, main_source
from rowleak.core.result import Check
from rowleak.core.statistics.groups import BANDS
from rowleak.core.thresholds import AUC, HIGH, MEDIUM, TPR
from tests.core.audits import fit, fitted_to_members, memorised, people, run_all, sort_errors

TABLE = fitted_to_members(people(6000))
LUCK = pd.Series(np.random.default_rng(1).random(len(TABLE)))


@pytest.fixture(autouse=True)
def error_sorting_is_enough(monkeypatch):
    for name in ("control", "attacks"):
        passed = Check(name=name, passed=True, detail="")
        monkeypatch.setattr(judging, f"check_{name}", lambda *_, passed=passed, **__: passed)


def leaking(share, table=TABLE):
    return memorised(table, table.member & (LUCK[table.index] < share))


def verdict(table, **options):
    return sort_errors(table, **options).result.model_dump()["verdict"]


@pytest.mark.parametrize(
    ("share", "risk"), [(0, "none_found"), (0.015, "low"), (0.06, "medium"), (0.3, "high")]
)
def test_the_risk_follows_the_leak(share, risk):
    found = verdict(leaking(share))
    assert (found["risk"], found["confounded"]) == (risk, False)
    assert "safe" not in json.dumps(found).lower()
    assert found["summary"].endswith("no file was judged.")


def test_the_summary_counts_the_rows_named():
    result = sort_errors(leaking(0.3)).result.model_dump()
    named = result["attacks"]["error_sort"]["named_at_1pct_fpr"]
    assert named["members"] == round(3000 * result["attacks"]["error_sort"]["tpr_at_1pct_fpr"])
    assert named["non_members"] <= 30
    assert f"identifies {named['members']:,} of 3,000 training rows" in result["verdict"]["summary"]


@pytest.mark.parametrize(
    ("share", "step"),
    [
        (0.015, "Medium starts at an AUC of 0.6 or a TPR of 3%."),
        (0.06, "Medium starts at an AUC of 0.6 or a TPR of 3%, and high at 0.7 or 10%."),
        (0.3, "High starts at an AUC of 0.7 or a TPR of 10%."),
    ],
)
def test_the_summary_shows_the_bound_that_decided_the_level(share, step):
    found = verdict(leaking(share))
    shown = re.search(r"TPR at 1% FPR is at least ([\d.]+)%", found["summary"])[1]
    assert 0 <= 100 * found["lower_bounds"]["tpr_at_1pct_fpr"] - float(shown) < 0.01
    assert step in found["summary"]


def readings(level=HIGH, **tprs):
    """One for each attack, in order, with this bound on its TPR."""
    return [
        Reading(attack, None, {AUC: 0.8}, 500, 500, None, {TPR: tpr}, level, level, True)
        for attack, tpr in tprs.items()
    ]


@pytest.mark.parametrize(
    ("leaf", "stored_rows", "named", "source"),
    [
        (0.401, 0.409, "leaf", "leaf"),
        (0.401, 0.55, "stored_rows", "leaf"),
        (0.11, 0.9, "stored_rows", "stored_rows"),
    ],
)
def test_an_attack_that_adds_a_little_does_not_take_the_credit(leaf, stored_rows, named, source):
    found = readings(reference=0.1, leaf=leaf, stored_rows=stored_rows)
    reading = judge(found, sized_by=found).reading
    assert (reading.attack, main_source(reading, found).attack) == (named, source)


def test_the_level_rests_on_the_attack_that_reached_it():
    found = readings(MEDIUM, leaf=0.098) + readings(stored_rows=0.102)
    judgement = judge(found, sized_by=found)
    assert (judgement.risk(), judgement.reading.attack) == ("high", "stored_rows")
    assert main_source(judgement.reading, found).attack == "leaf"


def test_the_summary_names_the_part_of_the_file_that_leaks_most():
    table = people(1000)
    steps = [("scale", StandardScaler()), ("forest", RandomForestClassifier(10, random_state=0))]
    result = run_all(fit(Pipeline(steps), table), table).result
    assert list(result.attacks)[-1] == "sums"
    assert (result.verdict.attack, result.strongest_attack) == ("leaf", "leaf")
    assert "leaf attack reads in forest (RandomForestClassifier)." in result.verdict.summary


def test_thresholds_can_be_set():
    assert verdict(leaking(0.06), thresholds={"high_tpr": 0.04})["risk"] == "high"


@pytest.mark.parametrize(("share", "risk"), [(0, "none_found"), (0.3, "high")])
def test_nine_members_to_each_non_member(share, risk):
    table = fitted_to_members(TABLE.assign(member=TABLE.index < 5400))
    assert verdict(leaking(share, table))["risk"] == risk


@pytest.mark.parametrize("rows", [2, 8, 60, 150])
def test_a_small_sample_is_inconclusive(rows):
    found = verdict(people(rows).assign(y=np.arange(rows) % 2, p=0.5))
    assert (found["risk"], found["confounded"]) == ("inconclusive", False)
    assert "too few" in found["summary"]


@pytest.mark.parametrize(
    ("share", "risk"), [(0, "inconclusive"), (0.015, "inconclusive"), (0.3, "high")]
)
def test_a_file_that_nothing_looked_into_is_never_cleared(share, risk):
    assert verdict(leaking(share))["by_access"]["file"]["risk"] == risk


def test_serving_is_not_judged_by_file_attacks():
    members = TABLE[TABLE.member]
    tree = DecisionTreeClassifier(random_state=0).fit(members[["a", "b", "c"]], members.y)
    by_access = verdict(TABLE, model=tree, attacks=["leaf"])["by_access"]
    assert (by_access["query"]["risk"], by_access["query"]["attack"]) == ("inconclusive", None)
    assert by_access["file"]["attack"] == "leaf"


def shifted(kind):
    if kind == "feature":
        return TABLE.assign(member=TABLE.a.abs() + LUCK > 1.2)
    if kind == "label rate":
        return TABLE.assign(member=0.4 + 0.2 * TABLE.y > LUCK, p=0.6)[["y", "p", "member"]]
    return TABLE.assign(y=TABLE.y.mask(~TABLE.member & (LUCK < 0.2), 1 - TABLE.y))


@pytest.mark.parametrize("kind", ["feature", "label rate", "label noise"])
def test_a_difference_between_the_sides_is_not_called_a_leak(kind):
    result = sort_errors(shifted(kind)).result.model_dump()
    assert result["attacks"]["error_sort"]["auc"] > 0.55
    assert result["blind_baseline"]["sides_differ"]
    assert result["blind_baseline"]["columns"] == (["a"] if kind == "feature" else [])
    assert (result["verdict"]["risk"], result["verdict"]["confounded"]) == ("inconclusive", True)


def test_a_weak_difference_does_not_excuse_a_large_leak():
    result = sort_errors(
        leaking(0.8, TABLE.assign(c=TABLE.c + 0.4 * TABLE.member))
    ).result.model_dump()
    assert result["blind_baseline"]["columns"] == ["c"]
    assert (result["verdict"]["risk"], result["verdict"]["confounded"]) == ("high", False)


def test_copies_on_one_side_fool_neither_the_baseline_nor_the_verdict():
    results = [
        sort_errors(pd.concat([people(300, seed)] * 10)).result.model_dump() for seed in range(10)
    ]
    assert sum(result["blind_baseline"]["sides_differ"] for result in results) <= 1
    assert sum(bool(result["verdict"]["lower_bounds"]) for result in results) <= 1
    assert results[0]["duplicates"] == {
        "rows": 3000,
        "members_on_both_sides": 0,
        "non_members_on_both_sides": 0,
    }


def test_equal_predictions_are_not_taken_for_duplicates():
    table = TABLE.assign(p=TABLE.y.where(TABLE.member | (LUCK < 0.7), 1 - TABLE.y), a=TABLE.a > 0)
    result = sort_errors(table[["a", "y", "p", "member"]]).result.model_dump()
    assert result["duplicates"] is None
    assert result["verdict"]["risk"] == "medium"


def test_a_leak_in_one_of_many_groups_shows_and_reaches_the_verdict():
    table = TABLE.assign(site=[f"site {n % 60}" for n in TABLE.index])
    table = memorised(table, table.member & (table.site == "site 7"))
    assert verdict(table)["risk"] in ("none_found", "low")
    result = sort_errors(table, group_columns=["site"]).result.model_dump()
    assert result["verdict"]["risk"] == "high"
    assert result["verdict"]["group"] == {"column": "site", "name": "site 7"}
    sites = result["by_group"]["site"]
    assert (len(sites["groups"]), sites["not_shown"]) == (12, 48)
    assert [group["name"] for group in sites["groups"] if group["risk"] == "high"] == ["site 7"]


def test_a_leak_in_a_rare_class_reaches_the_verdict():
    table = TABLE.assign(y=(LUCK < 0.02) * 1)
    table["p"] = 0.01 + LUCK.to_numpy()[::-1] / 100 + 0.3 * (table.member & table.y)
    assert verdict(table)["group"] == {"column": "y", "name": "1"}


def test_many_groups_do_not_invent_a_leak():
    tables = [people(1000, seed).assign(site=np.arange(1000) % 10) for seed in range(60)]
    assert sum(
        bool(verdict(t, group_columns=["site"])["lower_bounds"]) for t in tables
    ) <= 0.05 * len(tables)


def test_no_one_can_be_picked_out_from_the_groups():
    site = pd.Series(np.where(LUCK < 0.2, "small", "large")).mask(TABLE.index == 5, "Ada's house")
    table = TABLE.assign(site=site, key=[f"person {n}" for n in TABLE.index])
    result = sort_errors(table, group_columns=["site", "key", "a"]).result.model_dump()
    groups = result["by_group"]["site"]["groups"]
    assert [group["name"] for group in groups] == ["large", "small and rarer values"]
    assert sum(group["rows"] for group in groups) == len(table)
    assert result["by_group"]["key"]["groups"] == []
    assert [group["name"] for group in result["by_group"]["a"]["groups"]] == list(BANDS)
    assert "Ada" not in json.dumps(result)
    assert "person " not in json.dumps(result)


@pytest.mark.parametrize(
    ("column", "value"),
    [("contact", "ada{}@example.org"), ("customer_name", "Ada {}"), ("PatientID", "Ada-{}")],
)
def test_groups_that_are_people_stay_unnamed(column, value):
    table = TABLE.assign(**{column: [value.format(n % 10) for n in TABLE.index]})
    table = memorised(table, table.member & (table.index % 10 == 7))
    result = sort_errors(table, group_columns=[column]).result
    assert result.verdict.group.name.startswith("unnamed value")
    assert "ada" not in result.model_dump_json().lower()


def test_the_summary_quotes_the_figure_that_it_rests_on():
    table = people(20_000)
    found = verdict(memorised(table, table.index < 40))
    assert list(found["lower_bounds"]) == ["tpr_at_0_1pct_fpr"]
    named, wrongly = re.search(r"identifies (\d+) of .* naming (\d+) of", found["summary"]).groups()
    assert int(named) >= 40 > 10 >= int(wrongly)


def test_a_class_or_group_too_small_to_judge_is_named():
    site = np.select([TABLE.index % 400 == 0, TABLE.index % 100 == 1], ["tiny", "small"], "large")
    table = TABLE.assign(
        site=site, y=TABLE.y.mask(TABLE.index % 1000 == 3, 2), q=1 - TABLE.p, r=0.0
    )
    table = table.rename(columns={"q": "p_0", "p": "p_1", "r": "p_2"})
    found = verdict(table, group_columns=["site"], prediction_columns=["p_0", "p_1", "p_2"])
    assert found["risk"] == "none_found"
    assert "Too few rows to rule out a high risk in y '2'." in found["summary"]
    assert "Too few rows to rule out a high risk in site 'tiny', 'small" in found["summary"]


@pytest.mark.parametrize("rare", [12, 60])
def test_each_card_of_a_pass_says_that_it_does_not_clear_a_rare_class(rare):
    table = TABLE.assign(y=1 * (TABLE.a.rank(ascending=False) <= rare))
    stump = DecisionTreeClassifier(max_depth=1, min_samples_leaf=50)
    result = run_all(fit(stump, table), table).result
    for card in wording.cards(result):
        assert card.risk in ("none_found", "low")
        assert "a high risk in y '1'. This verdict does not clear them." in card.summary
