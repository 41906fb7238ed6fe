import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier

from tests.core.audits import FEATURES, failed, fit, memorised, people, run_all, sort_errors
from tests.data import data_file

TABLE = people(1000)
MEMBERS = TABLE[TABLE.member]


def test_the_whole_table_as_the_non_members_keeps_its_verdict():
    model = fit(KNeighborsClassifier(), TABLE)
    table = pd.concat([MEMBERS, TABLE.assign(member=False)])
    done = run_all(model, table, attacks=["stored_rows"])
    assert (done.result.verdict.risk, done.result.rows) == ("high", 1500)
    assert "500 of the 1,000 supposed non-members are copies" in done.result.verdict.summary
    assert done.result.attacks["stored_rows"].auc == 1


@pytest.mark.parametrize("repeats", [1, 3])
def test_the_same_rows_on_both_sides(repeats):
    rows = pd.concat([memorised(MEMBERS, MEMBERS.member)] * repeats)
    result = sort_errors(pd.concat([rows, rows.assign(member=False)])).result
    assert "copies of training rows" in failed(result)["sides"]


@pytest.mark.parametrize("distinct", [20, 300, 3000])
def test_a_table_with_duplicates_of_its_own_is_not_doubted(distinct):
    for seed in range(10):
        rows = people(distinct, seed).sample(1000, replace=True, random_state=seed)
        result = sort_errors(rows.assign(member=np.arange(1000) < 800)).result
        assert "copies" not in failed(result).get("sides", "")


# A drift of 0.1 raises the AUC by about 0.04, which takes more rows to tell from chance.
@pytest.mark.parametrize(("drift", "rows"), [(0.1, 3000), (0.3, 1200)])
def test_drifting_labels_under_a_fixed_rule_are_no_leak(drift, rows):
    random, table = np.random.default_rng(1), people(rows)
    rule = 1 / (1 + np.exp(-6 * np.sin(2 * table.a) * table.b))
    flipped = ~table.member & (random.random(len(table)) < drift)
    table = table.assign(p=rule, y=1 * ((random.random(len(table)) < rule) ^ flipped))
    result = run_all(None, table, prediction_columns=["p"], feature_columns=FEATURES).result
    assert result.attacks["error_sort"].auc > 0.52
    assert (result.verdict.risk, result.verdict.confounded) == ("inconclusive", True)
    assert result.privacy.mu == 0


def test_another_models_predictions_are_not_taken_for_a_feature():
    table = pd.read_csv(data_file("churn/churn.csv"))
    result = run_all(None, table, label_column="Churn", prediction_columns=["p_pruned"]).result
    assert "'p_full'" in result.notes[0]
    assert failed(result) == {}
    assert result.verdict.assessment == "disclosure", "one of the tree's leaves has nine people"


def test_sides_that_explain_only_the_answers_are_not_listed_as_passed():
    table = people(600).drop(columns="p")
    table.loc[~table.member, "c"] += 1.5
    result = run_all(fit(RandomForestClassifier(20, random_state=0), table), table).result
    assert [verdict.risk for verdict in result.verdict.by_access.values()] == [
        "inconclusive",
        "high",
    ]
    assert failed(result)["sides"].startswith("For serving: ")
    assert [check.name for check in result.checks].count("sides") == 1
