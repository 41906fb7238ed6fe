"""Recognising the people of one table in another."""

import io

import numpy as np
import pandas as pd
import pytest

from rowleak.core.options import FrameOptions
from rowleak.core.table.overlap import People
from rowleak.core.table.people_hashes import hash_people

KEY = "0123456789abcdef"


def customers(rows=500, seed=0):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "income": random.lognormal(10, 1, rows),
            "debt": random.normal(size=rows),
            "score": random.random(rows),
            "age": random.integers(18, 90, rows),
            "town": random.choice(["Bern", "Graz", None], rows),
            "y": random.random(rows) < 0.3,
        }
    )


TABLE = customers()
IDS = TABLE.assign(id=[f"{row:05}" for row in range(500)])


def hashed(table, key=KEY):
    return hash_people(table, FrameOptions(id_column="id" if "id" in table else None), key)


def counts(now, earlier):
    found = People(hashed(now)).overlap(hashed(earlier))
    return found.recognised.sum(), found.possible.sum()


SAME_PEOPLE = {
    "a row more": pd.concat([TABLE, customers(1, seed=1)]),
    "a column fewer": TABLE.drop(columns="income"),
    "three columns fewer": TABLE[["debt", "age", "town"]],
    "a column more": TABLE.assign(height=np.arange(500)),
    "ids added": IDS,
    "reordered": TABLE.iloc[::-1, ::-1],
    "a column renamed": TABLE.rename(columns={"income": "pay", "debt": "Debt "}),
    "saved as text": pd.read_csv(io.StringIO(TABLE.to_csv(index=False)), dtype=str),
    "other types": TABLE.astype({"debt": "float32", "age": float, "town": "category", "y": int}),
    "other spelling": TABLE.assign(town=TABLE.town.str.upper() + " "),
}


@pytest.mark.parametrize("change", SAME_PEOPLE)
def test_people_are_recognised_by_their_cells(change):
    assert counts(SAME_PEOPLE[change], TABLE) == counts(TABLE, SAME_PEOPLE[change]) == (500, 500)


@pytest.mark.parametrize(
    "changed",
    [
        TABLE.assign(age=TABLE.age + 1),
        TABLE[["debt", "age"]],
        TABLE.add_prefix("new "),
        TABLE.drop(columns="income").set_axis(TABLE.columns[:-1], axis=1),
    ],
    ids=["a year older", "two columns", "all renamed", "names shifted"],
)
def test_people_are_not_ruled_out_where_the_cells_cannot_tell(changed):
    assert counts(changed, TABLE) == (0, 500)


def test_a_time_or_a_blank_is_the_same_however_it_is_written():
    times = pd.Series(
        pd.to_datetime(["2020-01-01", "2020-01-02 03:04:05.25", None], format="mixed")
    )
    texts = ["2020-01-01", "2020-01-02 03:04:05.250", "NA"]
    iso = ["2020-01-01T00:00:00.000Z", "2020-01-02T03:04:05.250Z", ""]
    table = pd.DataFrame({"a": times, "b": times.astype(object), "c": texts, "d": iso})
    assert len({tuple(column) for column in hashed(table).values()}) == 1


def test_other_people_are_ruled_out_but_for_the_one_in_both():
    assert counts(customers(seed=1), TABLE) == (0, 0)
    assert counts(pd.concat([customers(seed=1), TABLE[:1]]), TABLE) == (1, 1)


def test_an_id_finds_a_person_whose_cells_changed_and_cells_one_whose_id_did():
    assert counts(customers(seed=1).assign(id=np.arange(499.0, 999)), IDS) == (1, 1)
    assert counts(TABLE.assign(id="new" + IDS.id), IDS) == (500, 500)
    few = IDS[["id", "y"]]
    assert counts(few[:100], few[100:]) == (0, 100)
    assert counts(few[:100].assign(id=None), few[100:]) == (0, 100)


def test_a_repair_by_rows_spent_its_mu_on_each_row_of_a_person():
    by_person = TABLE.assign(id=np.arange(500) // 5)
    people = People(hashed(by_person))
    assert list(people.overlap(hashed(TABLE)).possible) == [5] * 100
    assert list(people.overlap(hashed(by_person)).possible) == [1] * 100


def test_hashes_follow_the_key_and_stay_as_they_were_stored():
    row = pd.DataFrame({"id": ["a7"], "age": [41], "town": ["Bern"]})
    stored = {"ids:id": 14667914821751764146, "cells:age": 1850176610, "cells:town": 2642513267}
    assert {name: int(column[0]) for name, column in hashed(row).items()} == stored
    assert all(column[0] != stored[name] for name, column in hashed(row, KEY[::-1]).items())


KEYS = {
    "from 0": lambda at: at,
    "from 5000": lambda at: at + 5000,
    "codes": lambda at: [f"R{one:05}" for one in at],
}


@pytest.mark.parametrize("name", ["id", "customer"], ids=["named", "unnamed"])
@pytest.mark.parametrize("key", KEYS)
def test_numbering_the_rows_again_rules_nobody_out(key, name):
    def numbered(table, first):
        at = np.arange(first, first + 500)
        return table.assign(**{name: KEYS[key](at), "Unnamed: 0": at})

    earlier, shuffled = numbered(TABLE, 0), TABLE.sample(frac=1, random_state=0)
    assert counts(numbered(shuffled, 500), earlier) == (500, 500)
    assert counts(numbered(shuffled.assign(age=shuffled.age + 1), 500), earlier) == (0, 500)
    assert counts(numbered(shuffled[["debt", "y"]], 500), earlier) == (0, 500)
    assert counts(numbered(customers(seed=1), 500), earlier) == (0, 0)


def test_ids_of_one_name_are_one_persons_only_if_they_stay_with_their_cells():
    by_person = People(hashed(TABLE.assign(id=np.arange(500) // 5)))
    assert list(by_person.overlap(hashed(IDS)).possible) == [5] * 100
    months = People(hashed(pd.concat([IDS.assign(month=month) for month in range(3)])))
    assert list(months.overlap(hashed(IDS.assign(month=0))).possible) == [1] * 500
