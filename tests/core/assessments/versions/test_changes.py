from functools import partial

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from xgboost import XGBClassifier

from benchmarks.version_changes import (
    OPTIONS,
    adult,
    aucs,
    compare,
    published,
    set_up,
    train,
    without,
)
from rowleak.core import audit
from rowleak.core.assessments.history import History, Release
from rowleak.core.assessments.versions.changes import assess_changes
from rowleak.core.options import FrameOptions
from rowleak.errors import ModelError
from tests.data import data_file

FEATURES = [f"x{at}" for at in range(8)]
ERASED = 17


def people(rows=1500, seed=0, shift=0.0):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(shift, size=(rows, 8)), columns=FEATURES)
    target = table.x0 + table.x1 * table.x2 + random.normal(size=rows) > 0
    ids = [f"p{seed}-{at}" for at in range(rows)]
    return table.assign(target=target * 1, id=ids, member=table.index < rows * 2 / 3)


def fit(model, table, **arguments):
    return model.fit(table[table.member][FEATURES], table[table.member].target, **arguments)


def linear():
    return make_pipeline(StandardScaler(), LogisticRegression())


def booster():
    return LGBMClassifier(n_estimators=20, verbose=-1, n_jobs=1)


def forest(seed):
    return RandomForestClassifier(5, max_depth=3, random_state=seed)


def between(make, before, after):
    return compare(fit(make(), before), before, fit(make(), after), after)


def named(changes, about):
    rows = changes.exposed
    return set() if rows is None else set(rows[rows.about == about].row_id)


TABLE = people()
LESS = TABLE.drop(ERASED)


@pytest.mark.parametrize(
    "make",
    [
        linear,
        lambda: DecisionTreeClassifier(max_leaf_nodes=200, min_samples_leaf=3, random_state=0),
        booster,
        lambda: KNeighborsClassifier(50),
    ],
)
def test_two_files_give_away_the_erased_person(make):
    changes = between(make, TABLE, LESS)
    assert changes.removed["file"].risk in ("medium", "high")
    assert (changes.removed["file"].people, changes.removed["file"].auc) == (1, None)
    assert changes.added["file"].risk is None
    assert set(zip(changes.exposed.row, changes.exposed.row_id, strict=True)) == {(17, "p0-17")}
    assert {each.people for each in changes.disclosures} == {1}
    assert "p0-17" not in repr(changes.disclosures)
    assert changes.forgotten is not False


@pytest.mark.parametrize(
    "make",
    [
        lambda: make_pipeline(StandardScaler(), Ridge()),
        lambda: DecisionTreeRegressor(max_depth=3, random_state=0),
    ],
)
def test_two_regressors_give_away_who_came_and_who_went(make):
    table = TABLE.assign(target=TABLE.x0 + np.random.default_rng(1).normal(size=len(TABLE)))
    changes = between(make, table.drop(40), table.drop(ERASED))
    assert (named(changes, "added"), named(changes, "removed")) == ({"p0-40"}, {"p0-17"})


@pytest.mark.parametrize(
    "make",
    [
        lambda: DecisionTreeClassifier(max_depth=2, random_state=0),
        lambda: LGBMClassifier(n_estimators=2, num_leaves=3, verbose=-1, n_jobs=1),
        lambda: XGBClassifier(n_estimators=2, max_depth=1, n_jobs=1),
    ],
)
def test_a_large_leaf_hides_who_was_erased_but_not_what_they_were_like(make):
    for before, after, group in [(TABLE, LESS, "removed"), (LESS, TABLE, "added")]:
        changes = between(make, before, after)
        [found] = [each for each in changes.disclosures if each.access == "file"]
        assert (found.kind, found.risk, found.people) == ("small_cells", "medium", 1)
        assert getattr(changes, group)["file"].risk == "medium"
        assert named(changes, group) == {"p0-17"}


def test_counts_of_rows_that_trained_neither_version_show_nothing():
    tree = fit(DecisionTreeClassifier(max_depth=2, random_state=0), TABLE)
    listed = TABLE.assign(member=TABLE.member | (TABLE.index == 1200))
    assert not compare(tree, listed, tree, TABLE).disclosures


def test_a_few_candidates_in_a_small_table_are_no_pass():
    # Five of 300 rows is no significant rank, but the counts leave no doubt.
    table = people(300).assign(target=lambda t: t.index < 5, x0=lambda t: t.index * 1.0)
    changes = between(lambda: DecisionTreeClassifier(random_state=0), table, table.drop(2))
    assert changes.removed["file"].risk == "high" and named(changes, "removed") == {"p0-2"}


def test_a_count_that_falls_shows_an_erasure_among_many_additions():
    table = TABLE.assign(target=TABLE.x0 > 2)
    erased, newcomers = table.index[table.target][0], table.index[~table.target][:150]
    make = partial(DecisionTreeClassifier, random_state=0)
    changes = between(make, table.drop(newcomers), table.drop(erased))
    assert named(changes, "removed") == {f"p0-{erased}"}


def test_a_booster_s_later_trees_tell_apart_the_people_whom_its_first_do_not():
    data_file("tables/adult.csv")
    table = adult(8000, 5)
    after = without(table, 1, 100)
    changes = compare(train("booster", table), table, train("booster", after), after)
    assert changes.removed["file"].risk == "high"


def test_the_erased_person_decides_an_audit_s_verdict():
    history = History([published(fit(linear(), TABLE), TABLE)])
    options = OPTIONS.model_copy(update={"attacks": ["error_sort"]})
    done = audit(fit(linear(), LESS), LESS, options, history=history, parallel_map=map)
    assert (done.result.verdict.risk, done.result.verdict.assessment) == ("high", "versions")
    assert ("rows", "file") in {(each.kind, each.access) for each in done.result.disclosures}
    assert set(done.exposed.row_id) == {"p0-17"}


def test_it_needs_no_hold_out_and_no_ids():
    options = FrameOptions(label_column="target")
    before, after = (t[t.member].drop(columns=["id", "member"]) for t in (TABLE, LESS))
    old = published(fit(linear(), TABLE), before)
    old = Release("old", "file", lambda: (before, options), old.model)
    changes = assess_changes(*set_up(fit(linear(), LESS), after, old, options=options))
    assert set(changes.exposed.row) == {ERASED}


def test_a_removed_person_s_blanked_row_is_taken_from_the_old_table():
    after = TABLE.copy()
    after.loc[ERASED, [*FEATURES, "member"]] = [0.0] * 8 + [False]
    assert named(between(linear, TABLE, after), "removed") == {"p0-17"}


def test_a_native_booster_s_unnamed_classes_are_paired_with_text_labels():
    before, after = (t.assign(target=t.target.map({0: "no", 1: "yes"})) for t in (TABLE, LESS))
    old, new = (fit(booster(), table).booster_ for table in (before, after))
    assert named(compare(old, before, new, after), "removed") == {"p0-17"}


@pytest.mark.parametrize("by", [0.01, 0.5, 3])
def test_a_corrected_cell_is_no_pass(by):
    after = TABLE.assign(x3=TABLE.x3 + by * (TABLE.index == ERASED))
    assert between(linear, TABLE, after).removed["file"].risk in ("inconclusive", "medium", "high")


def test_a_corrected_label_gives_its_person_away():
    after = TABLE.assign(target=TABLE.target ^ (TABLE.index == ERASED))
    changes = between(linear, TABLE, after)
    assert changes.removed["file"].risk == "high" and changes.forgotten is None
    assert named(changes, "removed") == named(changes, "added") == {"p0-17"}


def test_one_of_a_person_s_rows_gives_them_away():
    table = TABLE.assign(id=[f"p{at // 4}" for at in TABLE.index])
    assert named(between(linear, table, table.drop(ERASED)), "removed") == {"p4"}
    assert named(between(linear, table.drop(ERASED), table), "added") == {"p4"}


@pytest.mark.parametrize("every", [1, 5])
def test_an_updated_column_is_no_leak_and_hides_no_erasure(every):
    # The old table has no hold-out, so the old version is asked about today's.
    before, after = TABLE[TABLE.member], TABLE.assign(x3=TABLE.x3 + (TABLE.index % every == 0))
    changes = between(linear, before, after)
    assert changes.added["file"].risk is changes.removed["file"].risk is None
    assert "p0-17" in named(between(linear, before, after.drop(ERASED)), "removed")


def test_a_group_just_large_enough_for_rates_does_not_pass_for_want_of_people():
    for count in (10, 15, 20):
        changes = between(linear, TABLE, TABLE[count:])
        assert changes.removed["file"].risk in ("inconclusive", "medium", "high")
        assert changes.removed["file"].risk == "high" or not changes.rules_out_high["file"]


def test_a_served_release_s_file_is_not_read():
    served = published(fit(linear(), TABLE), TABLE, "query")
    changes = assess_changes(*set_up(fit(linear(), LESS), LESS, served))
    assert changes.removed["file"] == changes.removed["query"]
    assert all(each.part == "answers" for each in changes.disclosures)


def test_an_older_release_is_compared_if_its_members_differ_less():
    other = without(TABLE, 500, 0)
    releases = [published(fit(linear(), table), table) for table in (TABLE, other)]
    changes = assess_changes(*set_up(fit(linear(), LESS), LESS, *releases))
    assert "p0-17" in named(changes, "removed")


def scored(table):
    """A release that is known by its stored scores alone."""
    model = fit(DecisionTreeClassifier(random_state=0), table)
    errors = (model.predict(table[FEATURES]) != table.target).to_numpy(float)
    errors += np.random.default_rng(0).uniform(0, 1e-3, len(table))
    scores = pd.DataFrame({"row": np.arange(len(table)), "score": -errors, "error": errors})
    return Release("old", "query", lambda: (table, OPTIONS), None, None, {"a": lambda: scores})


def test_an_endpoint_s_old_answers_are_its_stored_errors():
    after = without(TABLE, 300, 0)
    model = fit(DecisionTreeClassifier(random_state=0), after)
    removed = assess_changes(*set_up(model, after, scored(TABLE))).removed["query"]
    assert removed.people == 300 and removed.auc > 0.6


def test_people_whom_the_old_version_never_answered_do_not_pass():
    changes = assess_changes(*set_up(fit(linear(), TABLE), TABLE, scored(LESS)))
    assert changes.added["query"].risk == "inconclusive"
    assert "no answer" in changes.doubts["query"][0] and not changes.rules_out_high["query"]


def test_prediction_columns_are_compared_where_the_removed_are_still_in_the_table():
    after = TABLE.assign(member=TABLE.member & (TABLE.index >= 300))
    model = fit(DecisionTreeClassifier(random_state=0), after)
    after["p"] = model.predict_proba(after[FEATURES])[:, 1]
    options = OPTIONS.model_copy(update={"prediction_columns": ["p"]})
    changes = assess_changes(*set_up(None, after, scored(TABLE), options=options))
    assert changes.removed["query"].auc > 0.6


def test_a_release_that_cannot_be_opened_is_no_pass():
    def broken():
        raise ModelError("Bad cell 'Jane'.")

    release = Release("old", "file", lambda: (TABLE, OPTIONS), broken)
    changes = assess_changes(*set_up(fit(linear(), LESS), LESS, release))
    assert changes.removed["file"].risk == "inconclusive" and "Jane" not in repr(changes)


def test_a_person_with_several_rows_counts_once():
    table = TABLE.assign(id=[f"p{at // 4}" for at in TABLE.index])
    changes = between(linear, table, table[table.id != "p5"])
    assert changes.removed["file"].people == 1 and named(changes, "removed") == {"p5"}


@pytest.mark.parametrize("removed", [1, 200])
def test_continued_training_does_not_forget(removed):
    old, after = fit(booster(), TABLE), without(TABLE, removed, 0)
    changes = compare(old, TABLE, fit(booster(), after, init_model=old), after)
    assert changes.forgotten is False
    assert named(changes, "not_forgotten") == set(TABLE.id) - set(after.id)
    assert compare(old, TABLE, fit(booster(), after), after).forgotten is True


def test_the_old_model_under_a_new_name_does_not_forget():
    old = fit(forest(0), TABLE)
    assert named(compare(old, TABLE, old, LESS), "not_forgotten") == {"p0-17"}


def test_nobody_changed():
    changes = compare(fit(forest(0), TABLE), TABLE, fit(forest(1), TABLE), TABLE)
    assert changes.removed["file"].risk is changes.added["file"].risk is changes.forgotten is None


def test_people_who_trained_neither_version_are_seldom_claimed():
    old, new = fit(forest(0), TABLE), fit(forest(1), TABLE)
    claims = 0
    for seed in range(40):
        listed = TABLE.member | TABLE.index.isin(TABLE[1000:].sample(3, random_state=seed).index)
        claims += bool(compare(old, TABLE.assign(member=listed), new, TABLE).disclosures)
    assert claims <= 2


def test_newer_customers_who_merely_differ_are_no_leak():
    after = pd.concat([TABLE, people(1500, seed=1, shift=1.5).assign(member=True)])
    added = between(LogisticRegression, TABLE, after).added
    assert {cohort.risk for cohort in added.values()} <= {"none_found", "low", "inconclusive"}


def test_five_people_who_left_adult_are_found():
    data_file("tables/adult.csv")
    table = adult(8000, 0)
    old, less = train("linear", table), [without(table, 5, seed) for seed in range(6)]
    found = pd.DataFrame([aucs(old, table, train("linear", each), each) for each in less]).mean()
    assert found.gradients >= 0.84 and found.sums >= 0.98
