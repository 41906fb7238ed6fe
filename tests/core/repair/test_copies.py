"""However a table was oversampled, the learner gets each person once, or the table is refused."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

import rowleak
from rowleak.core.options import FrameOptions
from rowleak.core.repair.copies import without_copies
from rowleak.core.repair.rows import TrainingRows, training_rows
from rowleak.errors import InputError
from tests.core.repair.test_rows import Original, numbers

ROWS = 1500
LEVELS = {"sex": 2, "plan": 3, "region": 8, "job": 15, "age": 60, "postcode": 200}


def collected():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({name: 10 + rng.integers(0, size, ROWS) for name, size in LEVELS.items()})
    return table.assign(y=(rng.random(ROWS) < 0.03 * (table.plan - 8)).astype(int))


def at_random(table):
    """As RandomOverSampler(sampling_strategy=0.3) does."""
    rare = table[table.y == 1]
    more = int(0.3 * (len(table) - len(rare))) - len(rare)
    return pd.concat([table, rare.sample(more, replace=True, random_state=0)])


def twice(table):
    return pd.concat([table, table[table.y == 1]])


def one_row(table):
    return pd.concat([table, table[:1]])


def kept(table, inputs, **options):
    options = FrameOptions(label_column="y", **options)
    table = table.reset_index(drop=True)
    rows = training_rows(Original(table[inputs]), table, options, classifies=True)
    return without_copies(rows, classifies=True)


def cells(rows):
    return rows.features.assign(y=rows.label).to_numpy().tolist()


@pytest.mark.parametrize("oversample", [at_random, twice, one_row])
@pytest.mark.parametrize("ids", ["none", "unused", "from before", "from after"])
def test_copies_count_once_or_are_refused_whichever_columns_the_model_takes(oversample, ids):
    table, accepted = collected(), 0
    copied = oversample(table)
    if ids != "none":
        copied["id"] = copied.index if ids == "from before" else range(len(copied))
    options = {"id_column": "id"} if ids.startswith("from") else {}
    for inputs in (list(one) for size in (2, 3, 4) for one in combinations(LEVELS, size)):
        try:
            rows = kept(copied, inputs, **options)
        except InputError as error:
            assert error.code == "cannot_be_private" and "person_column" in str(error)
        else:
            assert cells(rows) == table[[*inputs, "y"]].drop_duplicates().to_numpy().tolist()
            accepted += 1
    assert accepted >= 10


@pytest.mark.parametrize("oversample", [lambda table: table, at_random, twice])
def test_alike_people_all_count_once_they_are_named(oversample):
    table = oversample(collected()).assign(who=lambda table: table.index)
    with pytest.raises(InputError, match=r"whether they are copies or alike people.*person_column"):
        kept(table, ["sex", "plan"], id_column="who")
    rows = kept(table, ["sex", "plan"], person_column="who")
    assert len(rows.label) == len(table)
    assert (len(rows.label) if rows.people is None else rows.people.max() + 1) == ROWS


def test_copies_count_once_where_the_person_is_blank():
    table = numbers(1).assign(who=lambda table: table.index.where(table.index >= 20))
    rows = kept(pd.concat([table, *[table[:20]] * 3]), ["income"], person_column="who")
    assert len(rows.label) == len(table)
    with pytest.raises(InputError, match="cannot be counted once"):
        kept(pd.concat([table, table[-5:].assign(who=np.nan)]), ["income"], person_column="who")


def test_a_person_of_several_rows_counts_once_under_a_second_id():
    table = numbers(2).assign(id=lambda table: table.index // 3)
    copied = pd.concat([table, table[:30][::-1].assign(id=lambda table: table.id + 1000)])
    rows = kept(copied, ["income"], id_column="id")
    assert cells(rows) == table[["income", "y"]].to_numpy().tolist()
    assert rows.people.tolist() == table.id.tolist()


def test_copies_under_the_ids_of_other_people_are_refused():
    table = numbers(3)
    copied = pd.concat([table, table[table.y == 1][:40].reset_index(drop=True)])
    with pytest.raises(InputError, match="cannot be counted once"):
        kept(copied.assign(id=copied.index), ["income"], id_column="id")


def test_row_numbers_do_not_tell_copies_apart_as_an_input_either():
    table = twice(numbers(4)).assign(row=lambda table: range(len(table)))
    with pytest.raises(InputError, match="'row' looks like categories or rows that were numbered"):
        kept(table, ["row", "income"])


KEYS = {
    "from 1001": lambda at: at + 1001,
    "with gaps": lambda at: at * 3,
    "text": lambda at: [f"R{one:05}" for one in at],
    "long": lambda at: at + 10**17,
    "an odd cell": lambda at: ["?", *(at[1:] + 1001)],
}


@pytest.mark.parametrize("oversample", [twice, one_row])
@pytest.mark.parametrize("key", KEYS)
def test_a_key_among_the_inputs_does_not_tell_copies_apart(key, oversample):
    def keyed(table):
        return table.assign(key=KEYS[key](np.arange(len(table))))

    table, inputs = numbers(4), ["key", "income", "town"]
    with pytest.raises(InputError, match="differ only in 'key'"):
        kept(keyed(oversample(table)), inputs)
    for safe in (keyed(table), oversample(keyed(table))):
        assert len(kept(safe, inputs).label) == len(table)
    named = keyed(oversample(table)).assign(who=lambda table: table.index)
    assert kept(named, inputs, person_column="who").people.max() + 1 == len(table)


def test_a_measurement_or_a_vouched_key_tells_rows_apart():
    table = numbers(4).assign(key=lambda table: table.index + 1001)
    table["cents"] = (table.income * 100).round()
    for name in ("income", "cents"):
        assert len(kept(table, [name, "town"]).label) == len(table)
    original, options = Original(table[["key", "town"]]), FrameOptions(label_column="y")
    rows = training_rows(original, table, options, classifies=True, collected=["key"])
    assert len(rows.label) == len(table)


@pytest.mark.parametrize("role", ["id_column", "person_column"])
@pytest.mark.parametrize("pair", [("7", "7.0"), ("7", "007"), ("c7", "c7 "), ("c7", "C7")])
def test_an_id_in_two_spellings_is_refused(role, pair):
    table = numbers(4).assign(who=lambda table: [*pair, *map("p{}".format, table.index[2:])])
    with pytest.raises(InputError, match="One person would count as several"):
        kept(table, ["income"], **{role: "who"})


@pytest.mark.parametrize("name", ["customer_id", "PatientID", "user no"])
def test_a_person_of_several_rows_must_be_named_if_the_table_shows_them(name):
    table = numbers(4).assign(row=lambda table: table.index)
    joined = table.assign(**{name: table.index // 3})
    for options in ({}, {"id_column": "row"}):
        with pytest.raises(InputError, match=f"'{name}' repeats among different training rows"):
            kept(joined, ["income"], **options)
    for role in ("id_column", "person_column"):
        assert kept(joined, ["income"], **{role: name}).people.max() + 1 == len(table) // 3
    once = table.assign(**{name: table.index.where(table.index > 9)}, doctor_id=table.index % 7)
    assert len(kept(one_row(once[::-1]), ["income"]).label) == len(table)


def test_copies_do_not_hide_a_code_that_one_person_has():
    table = numbers(5).assign(town=lambda table: np.where(table.index, 1 + table.index % 3, 0))
    with pytest.raises(InputError, match="'town' looks like categories"):
        kept(pd.concat([table, *[table[:1]] * 20]), ["income", "town"])


@pytest.mark.parametrize("odd", ["inf", pd.Timestamp("2024-01-31"), [1]])
def test_a_row_never_takes_the_place_of_one_that_differs(odd):
    features = pd.DataFrame({"x": pd.Series([odd, None, odd, "1", 1.0, *range(2, 99)])})
    rows = without_copies(TrainingRows(features, pd.Series([0] * 102)), classifies=True)
    assert rows.features.index[:4].tolist() == [0, 1, 3, 5]


def test_the_summary_counts_the_copies():
    table = numbers(6).assign(debt=numbers(7).income)
    train, test = twice(table[:600]), table[600:]
    model = DecisionTreeClassifier(max_depth=2).fit(train[["income", "debt"]], train.y)
    record = rowleak.repair(model, train, test, label="y", attacks=["error_sort"]).repair
    assert f"Rows left out as copies of others: {len(train) - 600}." in record.summary


@pytest.mark.parametrize("spell", ["u{}@example.org".format, lambda number: 7000 + number])
def test_an_id_of_any_name_shows_a_few_people_with_many_rows(spell):
    table = collected().assign(contact=lambda table: table.index.map(spell))
    orders = pd.concat([table, *[table[:2]] * 100]).assign(
        paid=lambda rows: np.arange(len(rows)) ** 0.5
    )
    inputs = ["age", "postcode", "paid"]
    with pytest.raises(InputError, match="'contact' repeats among different training rows"):
        kept(orders, inputs)
    assert kept(orders, inputs, person_column="contact").people.max() + 1 == ROWS
    namesakes = table.assign(contact=(table.index // 2).map(spell), paid=table.index**0.5)
    assert len(kept(namesakes, inputs).label) == ROWS
    one_pair = pd.concat([table, table[:1]]).assign(paid=np.arange(ROWS + 1) ** 0.5)
    assert len(kept(one_pair, inputs).label) == ROWS + 1


def test_a_person_column_that_numbers_the_orders_does_not_hide_the_customers():
    orders = numbers(4).assign(
        order=lambda rows: rows.index, customer_id=lambda rows: rows.index // 3
    )
    with pytest.raises(InputError, match="'customer_id' repeats"):
        kept(orders, ["income"], person_column="order")
