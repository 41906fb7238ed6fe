"""One person's rows that differ in a few inputs are refused, and rows as collected are not."""

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

import rowleak
from rowleak.core.repair.near_copies import refuse_near_copies
from rowleak.core.repair.rows import TrainingRows
from rowleak.errors import InputError
from tests.data import data_file

OWN = ["age", "postcode", "income", "job", "tenure"]


def customers(rows=2000):
    rng = np.random.default_rng(0)
    sizes = dict(zip(OWN, (60, 200, 50_000, 15, 70), strict=True))
    table = pd.DataFrame({name: 10 + rng.integers(0, size, rows) for name, size in sizes.items()})
    return table.assign(y=(rng.random(rows) < 0.02) * 1)


def joined(table):
    rng = np.random.default_rng(1)
    orders = table.loc[table.index.repeat(rng.geometric(0.5, len(table)))]
    return orders.assign(paid=rng.gamma(2, 20, len(orders)).round(2))


def copied_with_a_fold(table):
    copied = pd.concat([table, table[table.y == 1]])
    return copied.assign(fold=10 + np.arange(len(copied)) % 97 % 10)


def check(table, **known):
    refuse_near_copies(TrainingRows(table.drop(columns="y"), table.y, **known), classifies=True)


@pytest.mark.parametrize("spoil", [joined, copied_with_a_fold])
def test_they_are_refused_until_the_person_is_named(spoil):
    table = spoil(customers())
    with pytest.raises(InputError, match=r"the same 'income'.*Name in person_column"):
        check(table)
    check(table, people=table.index.to_numpy(), named=np.ones(len(table), bool))


def test_columns_that_describe_a_place_can_be_vouched_for():
    check(joined(customers()), collected=OWN)


def test_cells_that_go_missing_together_are_no_likeness():
    table = customers()
    table.loc[table.index[table.y == 1][:10], OWN] = np.nan
    check(table)


@pytest.mark.parametrize("name", ["adult", "phoneme", "telco_churn", "wine_quality"])
def test_public_tables_are_accepted_with_their_equal_rows_as_people(name):
    table = pd.read_csv(data_file(f"tables/{name}.csv")).rename(columns={"target": "y"})
    check(table, people=np.arange(len(table)), named=np.ones(len(table), bool))


def test_a_value_that_recurs_by_chance_is_no_near_copy_nor_is_its_logarithm():
    rng = np.random.default_rng(0)
    income = rng.lognormal(10.8, 0.5, 30_000).round()
    table = pd.DataFrame({"income": income, "log": np.log(income), "ratio": rng.random(30_000)})
    check(table.assign(y=rng.integers(0, 2, 30_000)))
    check(table.assign(y=income), collected=list(table))


def test_a_repair_refuses_people_who_were_numbered_after_a_little_copying():
    table = customers(3000)
    train = pd.concat([table[:2000], table[:2000].query("y == 1")[:10]])
    train, test = (
        train.assign(who=5000 + np.arange(len(train))),
        table[2000:].reset_index(names="who"),
    )
    model = DecisionTreeClassifier(max_depth=2).fit(train[OWN], train.y)
    options = {"label": "y", "attacks": ["error_sort"]}
    with pytest.raises(InputError, match="If person_column was numbered after") as refusal:
        rowleak.repair(model, train, test, person_column="who", **options)
    assert refusal.value.code == "cannot_be_private"
