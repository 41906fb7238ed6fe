import numpy as np
import pandas as pd
import pytest

from tests.core.audits import by_row, people, sort_errors
from tests.data import data_file


@pytest.mark.parametrize(
    ("column", "stable", "reversed_", "accuracy", "auc"),
    [
        ("p_pruned", 0.804380, 0.217522, 0.506507, 0.511141),
        ("p_full", 1.0, 0.099910, 0.526358, 0.550090),
        ("constant", 1.0, 0.000300, 0.5, 0.5),
    ],
)
def test_ties_on_the_churn_table(column, stable, reversed_, accuracy, auc):
    churn = pd.read_csv(data_file("churn/churn.csv")).assign(constant=0.5)
    for table, by_hand in ((churn, stable), (churn[::-1], reversed_)):
        done = sort_errors(table, label_column="Churn", prediction_columns=[column])
        figures = done.result.model_dump()["attacks"]["error_sort"]
        found = figures["row_order_accuracy"], figures["accuracy"], figures["auc"]
        assert found == pytest.approx((by_hand, accuracy, auc), abs=5e-7)


def test_rounding_does_not_split_a_tie():
    table = pd.DataFrame({"y": [0, 1, 0, 1], "member": [1, 0, 1, 0]})
    done = sort_errors(table.assign(p=[0.3, 0.7, 0.333333333333333, 0.666666666666667]))
    assert len(set(by_row(done))) == 2
    assert done.result.model_dump()["attacks"]["error_sort"]["auc"] == 0.5


def test_small_real_differences_are_kept():
    table = pd.DataFrame({"y": [1, 1, 0], "p": [1 - 1e-13, 1 - 3e-13, 0.5], "member": [1, 0, 0]})
    assert sort_errors(table).result.model_dump()["attacks"]["error_sort"]["auc"] == 1


def test_a_regressor_is_scored_by_its_residual():
    table = pd.DataFrame({"y": [0.1, 1000.1, 7], "p": [0.2, 1000.2, 4], "member": [1, 0, 0]})
    errors = by_row(sort_errors(table), column="error")
    assert errors == pytest.approx([0.1, 0.1, 3])
    assert errors[0] == errors[1]


@pytest.mark.parametrize("columns", [["y", "member"], ["a", "y", "member"]])
def test_the_seed_breaks_ties_and_the_row_order_does_not(columns):
    table = people(2000)[columns].assign(p=0.5)
    calls = [by_row(sort_errors(table, seed=s), column="predicted_member") for s in (0, 0, 1)]
    assert calls[0].sum() == 1000
    assert np.mean(calls[0] == table.member) == pytest.approx(0.5, abs=0.04)
    assert np.mean(calls[0] == table.y) == pytest.approx(0.5, abs=0.04)
    assert (calls[0] == calls[1]).all()
    assert (calls[0] != calls[2]).any()
