"""An earlier release that is handed over with rows that did not train it."""

import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import rowleak
from benchmarks.version_changes import published, set_up
from rowleak.api.report.questions import answer
from rowleak.core.assessments.versions.consistency import hidden_change
from tests.core.assessments.versions.test_changes import (
    FEATURES,
    LESS,
    TABLE,
    booster,
    fit,
    forest,
    linear,
)


def tree():
    return DecisionTreeClassifier(min_samples_leaf=20, random_state=0)


def fault(old, old_table, new, new_table):
    case, [match] = set_up(new, new_table, published(old, old_table))
    return hidden_change(case, match)


@pytest.mark.parametrize("make", [linear, LogisticRegression, booster, tree])
def test_a_change_that_the_tables_hide_is_noticed(make):
    old, new = fit(make(), TABLE), fit(make(), LESS)
    assert fault(old, TABLE, new, LESS) is None
    assert "the very rows that trained it" in fault(old, LESS, new, LESS)
    assert "the very rows that trained it" in fault(old, TABLE, new, TABLE)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (forest(0), forest(1)),
        (forest(None), forest(None)),
        (LogisticRegression(), LogisticRegression(C=0.9)),
        (linear(), linear()),
        (booster(), booster()),
        (tree(), linear()),
    ],
)
def test_a_new_seed_recipe_or_order_of_rows_is_no_hidden_change(old, new):
    shuffled = TABLE.sample(frac=1, random_state=0)
    assert fault(fit(old, TABLE), TABLE, fit(new, shuffled), shuffled) is None


def test_it_gets_no_pass_and_the_true_rows_show_the_person_on_the_first_page():
    def sides(table):
        return [table[table.member == side][[*FEATURES, "target"]] for side in (True, False)]

    old, new, (train, test) = fit(linear(), TABLE), fit(linear(), LESS), sides(LESS)
    wrong = rowleak.audit(new, train, test, label="target", earlier=[(old, train)])
    assert {one.risk for one in wrong.verdict.by_access.values()} == {"inconclusive"}
    right = rowleak.audit(new, train, test, label="target", earlier=[(old, sides(TABLE)[0])])
    assert answer(right.summary, "disclosure", "file").risk == right.risk == "high"
