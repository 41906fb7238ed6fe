import pytest
from sklearn.ensemble import RandomForestClassifier

from benchmarks.null import claims_leak
from benchmarks.splits import fair_splits, panel
from rowleak.errors import InputError
from tests.core.audits import failed, run_all

FEATURES = list("abcd")
TABLE = panel(300, seed=0).rename(columns={"target": "y"}).assign(member=lambda t: t.person < 150)


def forest(table):
    members = table[table.member]
    return RandomForestClassifier(10, random_state=0).fit(members[FEATURES], members.y)


@pytest.mark.parametrize("option", ["person_column", "id_column"])
def test_the_person_is_the_unit(option):
    model, attacks = forest(TABLE), ["error_sort", "reference"]
    done = run_all(model, TABLE, attacks=attacks, **{option: "person"})
    result, scores = done.result, done.scores["reference"].sort_values("row")
    assert (result.rows, result.people) == (len(TABLE), 300)
    assert (scores.score.groupby(TABLE.person.to_numpy()).nunique() == 1).all()
    assert "of 150 people in the training data" in result.verdict.summary
    assert (
        result.attacks["error_sort"].auc
        > run_all(model, TABLE, attacks=attacks[:1]).result.attacks["error_sort"].auc
    )


def test_people_on_both_sides_fail_the_check_and_their_rows_are_audited():
    table = TABLE.assign(member=TABLE.index % 2 == 0)
    result = run_all(forest(table), table, person_column="person", attacks=["leaf"]).result
    assert "people have rows on both sides" in failed(result)["sides"]
    assert (result.people, result.verdict.risk) == (None, "high")


def test_a_twin_is_split_by_person():
    members = TABLE[TABLE.member].drop(columns="member")
    done = run_all(
        forest(TABLE), members, member_column=None, person_column="person", attacks=["leaf"]
    )
    sides = done.scores["leaf"].sort_values("row").member.groupby(members.person.to_numpy())
    assert (sides.nunique() == 1).all() and sides.first().sum() == 120


def test_fair_splits_by_person_raise_few_alarms():
    results = list(fair_splits(60, people=200, person_column="person", attacks=["error_sort"]))
    assert sum(claims_leak(result.verdict) for result in results) <= 3
    assert sum(result.blind_baseline.sides_differ for result in results) <= 3


def test_people_cannot_be_groups():
    with pytest.raises(InputError, match="never names people"):
        run_all(forest(TABLE), TABLE, person_column="person", group_columns=["person"])
