"""From a CSV file to the repaired file: one more person changes nothing, or is refused."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    QuantileTransformer,
    RobustScaler,
    StandardScaler,
)
from sklearn.tree import DecisionTreeClassifier

import rowleak
from rowleak.core.models import adapt
from rowleak.core.models.model import Description, Inputs, Model
from rowleak.core.options import AuditOptions, FrameOptions
from rowleak.core.repair import noise
from rowleak.core.repair.fitted import refuse_fitted
from rowleak.core.repair.model import RepairedModel
from rowleak.core.repair.rows import training_rows
from rowleak.core.repair.text import write
from rowleak.core.repair.training import train_privately
from rowleak.errors import InputError
from rowleak.examine import examine
from rowleak.readers.limits import Limits
from rowleak.settings import load_settings
from tests.core.repair.test_privacy import Transcript

pytestmark = pytest.mark.usefixtures("few_rounds")

MU, ROWS = 1.5, 900
CODES = [str(123456789012345601 + step) for step in range(3)]
ODD_CELLS = [
    *["", "NA", "None", "5+", "?", "unknown", "True", "1.0", "007", " 3 ", "(5)", "0x1F", "inf"],
    *["1e300", "72,5", "1.5", "1,234", "1.234", "2024-01-31", "9" * 30, "Aachen", "zoë", "\uff15"],
]


class Original(Model):
    """Lends its inputs, typed as a model that was trained on pandas' reading would have them."""

    description = Description(format="test", type="test")

    def __init__(self, frame):
        texts = [name for name in frame if frame[name].dtype.kind not in "biuf"]
        self.inputs = Inputs(
            names=tuple(frame),
            numbers=frozenset(frame) - set(texts),
            categories={name: tuple(frame[name].dropna().unique()) for name in texts},
        )

    def predict(self, features):
        """Its answers play no part in training."""


def population(seed, rows=ROWS, mark="."):
    """Cells as they are written in the file."""
    rng = np.random.default_rng(seed)
    weight, kids = rng.normal(70, 12, rows).round(1), rng.integers(0, 5, rows)
    table = pd.DataFrame(
        {
            "weight": weight,
            "income": [f"{one:,}" for one in rng.integers(20_000, 90_000, rows)],
            "kids": kids,
            "town": rng.choice(["Bath", "Leeds", "York"], rows),
            "plan": rng.choice(CODES, rows),
            "smokes": rng.random(rows) < 0.3,
            "joined": rng.choice(["2023-05-01", "2024-05-01"], rows),
            "unused": rng.integers(0, 9, rows),
            "y": (weight + 5 * kids + rng.normal(0, 8, rows) > 85).astype(int),
        }
    ).astype(str)
    table.loc[rng.random(rows) < 0.05, "y"] = "NA"
    swap = str.maketrans(".,", ",.") if mark == "," else {}
    return table.map(lambda cell: cell.translate(swap))


def trained_on(original, table, sampler=None, **options):
    rows = training_rows(
        original, table, FrameOptions(label_column="y", **options), classifies=True
    )
    seeds = iter(range(3))
    model, _ = train_privately(
        rows,
        MU,
        classifies=True,
        sampler=sampler or noise.insecure(np.random.default_rng(3)),
        generator=lambda: np.random.default_rng(next(seeds)),
    )
    return write(model)


def replacement(table, sampler=None, *, inputs=None, **options):
    table = table.reset_index(drop=True)
    features = table.drop(columns=["y", *options.values()]) if inputs is None else table[inputs]
    return trained_on(Original(features), table, sampler, **options)


@pytest.fixture
def through_a_file(tmp_path):
    def run(text, model, work, **arguments):
        path = tmp_path / "table.csv"
        path.write_text(text)
        options, limits = AuditOptions(label_column="y"), Limits.of(load_settings())
        return examine(
            model, [path], options, scratch=tmp_path, limits=limits, work=work, **arguments
        )

    return run


@pytest.fixture
def repaired(through_a_file):
    def repaired(table, sampler=None, sep=",", mark=".", original=None, **options):
        text = table.to_csv(index=False, sep=sep)
        if original is None:
            read = pd.read_csv(io.StringIO(text), sep=sep, decimal=mark)
            original = Original(read.drop(columns=["y", "unused"], errors="ignore"))

        def work(model, frame, *, by_cell, **arguments):
            return trained_on(model, by_cell, sampler, **options)

        return through_a_file(text, original, work, trains=True)

    return repaired


def lists(text):
    legend = RepairedModel(text).legend
    values = json.loads(text.rpartition("pandas_categorical:")[2])
    return dict(zip(legend.category_columns, values, strict=True))


@pytest.mark.parametrize(("sep", "mark"), [(",", "."), (";", ","), (",", ",")])
def test_one_more_person_gives_the_same_file_or_a_refusal(repaired, sep, mark):
    rng, transcript, table = np.random.default_rng(0), Transcript(), population(1, mark=mark)
    without, same = repaired(table, transcript.record, sep, mark), 0
    for _ in range(20):
        person = table.sample(1, random_state=rng)
        for name in rng.choice(table.columns, rng.integers(1, 4), replace=False):
            person[name] = rng.choice(ODD_CELLS)
        copies, at = [person] * rng.choice([1, 1, 3, 150]), rng.integers(1, ROWS)
        transcript.moved = []
        try:
            with_them = repaired(
                pd.concat([table[:at], *copies, table[at:]]), transcript.replay, sep, mark
            )
        except InputError:
            continue
        assert with_them == without, person
        assert transcript.mu <= MU
        same += 1
    assert same >= 10


@pytest.mark.parametrize(
    "cells", [{"kids": "5+"}, {"y": "unknown"}, {"plan": ""}, {"smokes": ""}, {"income": "?"}]
)
def test_an_odd_cell_is_no_reason_to_refuse(repaired, cells):
    transcript, table = Transcript(), population(2)
    without = repaired(table, transcript.record)
    odd = population(3, 1).assign(**{"y": "1"} | cells)
    assert repaired(pd.concat([table, odd]), transcript.replay) == without
    assert transcript.mu <= MU
    assert RepairedModel(without).legend.classes == [0, 1]
    towns = ["Bath", "Leeds", "York"]
    assert lists(without) == {"town": towns, "plan": list(map(int, CODES)), "joined": []}


@pytest.mark.parametrize("values", [(True, False), (" padded", "NA"), ("01", "x")])
def test_a_later_audit_reads_the_cells_as_the_repair_did(repaired, through_a_file, values):
    flags = np.arange(600) % 3 > 0
    table = pd.DataFrame({"x": np.where(flags, *values), "y": flags})
    original = make_pipeline(OneHotEncoder(), DecisionTreeClassifier()).fit(table[["x"]], flags)
    named = table.assign(who=table.index)
    model = RepairedModel(repaired(named, original=adapt(original), person_column="who"))
    expected = model.predict(table).values
    assert expected[1, 1] > 0.9 > 0.1 > expected[0, 1]
    text = table.to_csv(index=False) + "5+,True\n"
    later = through_a_file(text, model, lambda model, frame, **arguments: frame)
    np.testing.assert_array_equal(model.predict(later).values[:-1], expected)


def test_a_column_with_no_number_in_it_is_not_taken_for_missing():
    table = numbers(4)
    with pytest.raises(InputError, match="'income' has text where the model takes a number"):
        RepairedModel(replacement(table)).predict(table.assign(income="45%"))


def numbers(seed, rows=ROWS):
    rng = np.random.default_rng(seed)
    income = rng.lognormal(10, 0.5, rows).round(2)
    town = rng.choice(["Bath", "Leeds", "York"], rows)
    label = (np.log(income) + rng.normal(0, 0.4, rows) > 10).astype(int)
    return pd.DataFrame({"income": income, "town": town, "y": label})


def oversampled(postcodes):
    rng = np.random.default_rng(5)
    table = pd.DataFrame({"postcode": [f"P{one}" for one in rng.integers(0, postcodes, 3000)]})
    table["y"] = (np.arange(3000) < 29).astype(int)
    return pd.concat([table, table[:29].sample(2942, replace=True, random_state=rng)])


@pytest.mark.parametrize("postcodes", [100, 1500])
@pytest.mark.parametrize("ages", [False, True])
@pytest.mark.parametrize("ids", [None, "kept", "fresh"])
def test_copies_of_the_rare_class_never_list_their_postcodes(postcodes, ages, ids):
    table = oversampled(postcodes)
    if ages:
        table["age"] = np.random.default_rng(6).integers(18, 90, 3000)[table.index]
    if ids:
        table["id"] = table.index if ids == "kept" else range(len(table))
    try:
        text = replacement(table.reset_index(drop=True), **({"id_column": "id"} if ids else {}))
    except InputError as error:
        assert error.code in ("cannot_be_private", "too_small_to_repair")
    else:
        people = table[~table.index.duplicated()].postcode.value_counts()
        assert (people[lists(text)["postcode"]] >= 10).all()


def test_people_who_were_numbered_after_copying_are_refused():
    table = oversampled(1500).assign(age=lambda table: 18 + table.index % 997 / 10)
    with pytest.raises(InputError, match="look like copies"):
        replacement(table.assign(who=range(len(table))), person_column="who")


@pytest.mark.parametrize("options", [{}, {"id_column": "id"}])
def test_copied_rows_give_the_file_of_the_rows_as_collected(options):
    table = numbers(7).assign(debt=numbers(8).income)
    copied = pd.concat([table, *[table[table.y == 1]] * 4], ignore_index=True)
    if options:
        copied["id"] = copied.index
    assert replacement(copied, **options) == replacement(table)


def with_dummies(table, **how):
    return pd.get_dummies(table.drop(columns="y"), **how)


@pytest.mark.parametrize("drop_first", [True, False])
def test_dummies_give_way_to_their_source(drop_first):
    def repaired(table, sampler):
        dummies = with_dummies(table, drop_first=drop_first)
        whole = pd.concat([table, dummies.drop(columns="income")], axis=1)
        return replacement(whole, sampler, inputs=list(dummies))

    table, transcript = numbers(9), Transcript()
    without = repaired(table, transcript.record)
    table.loc[ROWS] = [30_000.0, "Aachen", 1]
    assert repaired(table, transcript.replay) == without
    assert RepairedModel(without).legend.columns == ["income", "town"]


@pytest.mark.parametrize("how", [{}, {"drop_first": True}, {"prefix": "", "prefix_sep": ""}])
def test_dummies_alone_are_refused(how):
    table = numbers(10)
    with pytest.raises(InputError, match=r"one-hot columns of one category.*Add the column"):
        replacement(with_dummies(table, **how).assign(y=table.y))


def test_so_is_the_dummy_of_a_value_that_no_row_has():
    table = numbers(16).assign(town_Aachen=0, town_York=lambda table: table.town == "York")
    inputs = ["income", "town_Aachen", "town_York"]
    assert "Aachen" not in replacement(table, inputs=inputs)
    with pytest.raises(InputError, match="one-hot columns"):
        replacement(table.drop(columns="town"))


@pytest.mark.parametrize("holders", [1, 9, ROWS - 1])
def test_a_rare_flag_is_refused_and_common_ones_are_not(holders):
    table, row = numbers(11), np.arange(ROWS)
    table = table.assign(has_car=row % 2, has_dog=row % 3 == 0)
    assert "has_dog" in replacement(table)
    with pytest.raises(InputError, match="'Smallville' sets fewer than 10 members apart"):
        replacement(table.assign(Smallville=(row < holders) * 1))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("fitted_on_all", [True, False])
@pytest.mark.parametrize(
    "step",
    [
        MinMaxScaler(),
        MinMaxScaler((-1, 1)),
        MinMaxScaler((0, 100)),
        MaxAbsScaler(),
        StandardScaler(),
        StandardScaler(with_std=False),
        RobustScaler(),
        QuantileTransformer(n_quantiles=100),
        SimpleImputer(),
        SimpleImputer(strategy="median"),
    ],
    ids=repr,
)
def test_a_fitted_column_is_refused(step, fitted_on_all, dtype):
    table = numbers(12).assign(member=np.arange(ROWS) % 5 > 0)
    if isinstance(step, SimpleImputer):
        table.loc[::7, "income"] = np.nan
    step.fit((table if fitted_on_all else table[table.member])[["income"]])
    table["income"] = step.transform(table[["income"]]).astype(dtype)
    with pytest.raises(InputError, match=r"'income' looks.*as preprocessor"):
        replacement(table, member_column="member")


@pytest.mark.parametrize(
    "of_town", [lambda y: y.transform("mean"), lambda y: y.transform("size") / ROWS]
)
def test_so_is_an_encoding_by_the_rows(of_town):
    table = numbers(13)
    with pytest.raises(InputError, match="'town' looks like"):
        replacement(table.assign(town=of_town(table.groupby("town").y)))


def test_shares_and_scores_as_collected_are_not():
    rng, table = np.random.default_rng(14), numbers(14)
    table["attended"] = rng.binomial(7, 0.7, ROWS) / 7
    table["score"] = rng.normal(size=ROWS)
    table["hours"] = np.where(rng.random(ROWS) < 0.5, 40, rng.integers(40, 120, ROWS) / 2)
    assert RepairedModel(replacement(table)).legend.columns == list(table.drop(columns="y"))


def test_nor_is_a_measurement_with_whole_ends_and_a_few_long_values():
    table = numbers(5)
    alcohol = np.random.default_rng(0).uniform(8.5, 13.5, len(table)).round(1)
    alcohol[:4] = 8, 14, 31 / 3, 34 / 3
    assert "alcohol" in replacement(table.assign(alcohol=alcohol))


def test_nor_is_one_of_many_columns_whose_mean_and_deviation_are_near_0_and_1():
    rng = np.random.default_rng(0)
    wide = pd.DataFrame(rng.normal(size=(400, 500))).add_prefix("x")
    standard = (wide.x0 - wide.x0.mean()) / wide.x0.std()
    label, members = pd.Series(np.arange(400) % 2), np.ones(400, bool)
    refuse_fitted(wide.assign(x0=standard + 0.005 / np.sqrt(400)), label, members, None, False)
    for decimals in (2, 3):
        with pytest.raises(InputError, match="'x0' looks standardised"):
            refuse_fitted(wide.assign(x0=standard.round(decimals)), label, members, None, False)


def test_codes_that_pandas_rounded_are_refused():
    table = numbers(15).assign(plan=np.resize(np.array(CODES, dtype=float), ROWS))
    with pytest.raises(InputError, match="'plan' holds long codes that were rounded"):
        replacement(table)


def test_they_are_from_a_data_frame_too():
    table = numbers(15).assign(plan=np.resize(np.array(CODES, dtype=float), ROWS))
    model = DecisionTreeClassifier(max_depth=2).fit(table[["income", "plan"]], table.y)
    with pytest.raises(InputError, match="'plan' holds long codes that were rounded"):
        rowleak.repair(model, table[:600], table[600:], label="y", attacks=["error_sort"])


def with_aachen(table):
    return table.town.mask(table.index == 0, "Aachen")


@pytest.mark.parametrize(
    ("name", "made"),
    [
        ("town", lambda table: pd.factorize(with_aachen(table), sort=True)[0]),
        ("y", lambda table: pd.factorize(with_aachen(table), sort=True)[0]),
        ("row", lambda table: table.index),
        ("income", lambda table: MinMaxScaler((0, 100)).fit_transform(table[["income"]])),
        ("income", lambda table: table.income / table.income.mean()),
        ("income", lambda table: pd.qcut(table.income, 5).astype(str)),
        ("town", lambda table: table.groupby("town").y.transform("mean").round(3)),
        ("town", lambda table: table.groupby("town").y.transform("size")),
        ("spend_Aachen", lambda table: table.income * (table.index == 0)),
    ],
)
def test_other_columns_that_came_from_the_rows_are_refused(name, made):
    table = numbers(17)
    with pytest.raises(InputError, match=f"Column '{name}'.*collected_columns"):
        replacement(table.assign(**{name: made}))


def test_a_scaled_label_is_refused():
    table = numbers(18).assign(y=lambda table: StandardScaler().fit_transform(table[["income"]]))
    original, options = Original(table[["town"]]), FrameOptions(label_column="y")
    with pytest.raises(InputError, match="'y' looks standardised"):
        training_rows(original, table, options, classifies=False)


def test_scaling_shows_after_oversampling():
    table = numbers(19).assign(income=lambda t: StandardScaler().fit_transform(t[["income"]]))
    with pytest.raises(InputError, match="'income' looks standardised"):
        replacement(pd.concat([table, table[table.y == 1]], ignore_index=True))


def test_a_column_that_the_user_vouches_for_is_taken():
    table = numbers(20).assign(allergy=np.arange(ROWS) < 7)
    model = DecisionTreeClassifier(max_depth=2).fit(table[["income", "allergy"]], table.y)
    options = {"label": "y", "attacks": ["error_sort"], "collected_columns": ["allergy"]}
    record = rowleak.repair(model, table[:600], table[600:], **options).repair
    assert record.columns == ["income", "allergy"]
    assert "your word that nothing was fitted in 'allergy'" in record.summary


@pytest.mark.parametrize("audits", [True, False])
def test_one_cell_in_another_encoding_does_not_respell_the_others(tmp_path, audits):
    table = numbers(26).replace({"Bath": "Köln", "York": "München"})[["town", "y"]]
    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), DecisionTreeClassifier())
    model.fit(table[["town"]], table.y)
    train, test = tmp_path / "train.csv", tmp_path / "test.csv"
    train.write_bytes(table[:600].to_csv(index=False).encode() + "Orléans,1\n".encode("cp1252"))
    table[600:].to_csv(test, index=False)
    with pytest.raises(InputError, match="encoding"):
        (rowleak.audit if audits else rowleak.repair)(model, train, test, label="y")


def test_a_repair_needs_a_code_page_to_be_named(tmp_path):
    table = numbers(27).replace({"Bath": "Köln"})
    model = DecisionTreeClassifier(max_depth=2).fit(table[["income"]], table.y)
    table.to_csv(tmp_path / "train.csv", index=False, encoding="cp1252")
    with pytest.raises(InputError, match="cannot rest on that guess"):
        rowleak.repair(model, tmp_path / "train.csv", label="y")
