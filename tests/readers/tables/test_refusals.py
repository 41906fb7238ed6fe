"""What cannot be read for certain is refused by its cause, and no cell is quoted."""

import gzip
import pickle

import pandas as pd
import pytest
import rdata

from rowleak.core.model import Inputs
from rowleak.errors import InputError, TableError
from rowleak.readers.tables import Hints, preview_columns
from tests.readers.tables.samples import LIMITS, xlsx

ROWS = "".join(f"Secret{number},{number + 2},{number % 2}\n" for number in range(10))
TABLE = "name,x,y\n" + ROWS
PARQUET = pd.DataFrame({"x": range(100), "y": 0}).to_parquet()
HEADERLESS = [
    ROWS,
    "Secret,Oslo,yes\nBob,Rome,no\nCy,Oslo,no\nDi,Oslo,yes\n",
    "Secret,secret@example.org\nBob,bob@example.org\n",
    "Secret,y,1\nBob,y,0\nCy,n,1\n",
    "Secret,?,3,4\nBob,1,3,4\n",
    "Secret,1,0\n",
]
REFUSALS = {
    "empty": ("", "is empty"),
    "header alone": ("x,y\n", "no rows"),
    "header and blanks": ("x,y\n\n\n", "no rows"),
    "one column": ("y\n1\n0\n", "No header with columns"),
    "missing column": ("name,x,z\n" + ROWS, "no column 'y'. Its columns are 'name', 'x', 'z'"),
    "header run into a row": ("name,x," + ROWS, "may be mixed with a row"),
    "duplicate header": ("x,x,y\n" + ROWS, "names column 'x' twice"),
    "two near names": ("x,Y,_y\n" + ROWS, "'Y', '_y' could each be 'y'"),
    "long row": (TABLE + "Secret,1,5,0\n" + ROWS, "Line 12 has 4 cells, but the header has 3"),
    "every row long": ("name,y\n" + ROWS, "Line 2 has 3 cells"),
    "cut short": (TABLE + "Secret,1", "Line 12 has 2 cells"),
    "cut in quotes": (TABLE + 'Secret,1,"ye', "quote on line 12"),
    "open quote": (TABLE + 'Secret,1,"yes\n' + ROWS, "quote on line 12"),
    "two open quotes": (TABLE + '"Secret,1,0\n' + ROWS + '"Secret,1,0\n', "quote on line 12"),
    "footer": (TABLE + "\n(10 rows)\n", "Line 13 has 1 cells.*footer"),
    "padded footer": (TABLE + "Source: Secret,,\n", "empty in data row 10 .*footer"),
    "units": ("name,x,y\n,kg,\n" + ROWS, "empty in data row 0 .*units"),
    "named total": (TABLE + "Total,1,1\n", "data row 10 .*looks like a total"),
    "bare total": (TABLE + ",65,5\n", "data row 10 .*looks like a total"),
    "xlsx total": (xlsx(a=[["x", "y"], [1, 0], [2, 1], ["Total", 1]]), "looks like a total"),
    "mixed encodings": ((TABLE + "é,1,0\n" + ROWS * 900).encode() + b"\xe9,1,0\n", "encodings"),
    "cut gzip": (gzip.compress(TABLE.encode())[:-9], "damaged or cut short"),
    "cut parquet": (PARQUET[:-20], "Parquet file is damaged"),
    "damaged parquet": (PARQUET[:20] + bytes(300) + PARQUET[320:], "Parquet file is damaged"),
    "lists": (pd.DataFrame({"x": [["Secret"]], "y": 0}).to_parquet(), "Column 'x' holds lists"),
    "cut xlsx": (xlsx(a=[["x", "y"], [1, 0]])[:-50], "damaged or cut short"),
    "cut jsonl": ('{"y": 1}\n{"y": "Secret', "Line 2 is not a whole JSON object"),
    "json comment": ('# Export\n{"x": "Secret", "y": 1}', "Line 1 is not a whole JSON"),
    "json array": ('[\n {"y": "Secret"}\n]', "one object on each line"),
    "json repeated key": ('{"y": 1, "y": 0}', "same key twice"),
    "pickle": (pickle.dumps({"Secret": 1}), "a pickle"),
    "binary": (bytes(range(256)) * 10, "not a table"),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_the_cause_is_named(read, case):
    content, cause = REFUSALS[case]
    with pytest.raises(InputError, match=cause) as refusal:
        read(content)
    assert "Secret" not in refusal.value.message


@pytest.mark.parametrize("text", HEADERLESS)
def test_a_first_row_of_data_is_never_shown_as_names(read, save, tmp_path, text):
    with pytest.raises(TableError, match="No header was found"):
        read(text)
    with pytest.raises(TableError, match="No header was found"):
        preview_columns(save(text), scratch=tmp_path, limits=LIMITS)


def test_a_word_among_the_models_numbers_is_named_by_row(read):
    hints = Hints(required=("y",), inputs=Inputs(names=("x",), all_numbers=True))
    with pytest.raises(TableError, match=r"column 'x' as a number, but data row 100000 \("):
        read("name,x,y\n" + ROWS * 10_000 + "a,about 5,0\n" + ROWS, hints=hints)


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("grade,y\nAverage,0\nGood,1\nAverage,1\n", 3),
        ("x,y\n1,1\n2,0\n3,1\n", 3),
        ('note,y\n"two,\nlines",0\n5" disk,1\n', 2),
        ("0,1,2,y\n0,1,2,1\n3,4,5,0\n", 2),
        ("Weight, kg;Height, cm;y\n70,5;180,5;0\n", 1),
        ("a;b,c,y\n1,2,0\n", 1),
    ],
)
def test_ordinary_rows_are_not_taken_for_faults(read, text, rows):
    assert read(text).file_rows == (rows,)


def test_a_repeated_name_that_the_model_does_not_take_is_no_fault(read):
    hints = Hints(required=("y",), inputs=Inputs(names=("x",)))
    assert list(read("id,id,x,y\n1,1,2,0\n", hints=hints).frame) == ["id", "id.1", "x", "y"]


@pytest.fixture(params=["xlsx", "RData"])
def three_tables(request, tmp_path):
    tables = {"train": ("y", 1.0), "test": ("y", 2.0), "codes": ("z", 3.0)}
    if request.param == "xlsx":
        return xlsx(**{name: [["x", label], [x, 0]] for name, (label, x) in tables.items()})
    frames = {name: pd.DataFrame({"x": [x], label: [0.0]}) for name, (label, x) in tables.items()}
    rdata.write_rda(tmp_path / "tables", frames)
    return (tmp_path / "tables").read_bytes()


def test_one_of_several_tables_is_chosen_by_its_columns_or_its_name(read, three_tables):
    assert read(three_tables, hints=Hints(required=("z",))).frame["x"][0] == 3
    assert read(three_tables, object_name="test").frame["x"][0] == 2
    with pytest.raises(TableError, match=r"'train', 'test'\. Name one in dataset_object"):
        read(three_tables)
    with pytest.raises(TableError, match=r"dataset_object is 'tset'.*'train', 'test', 'codes'"):
        read(three_tables, object_name="tset")
    with pytest.raises(TableError, match=r"None of .*'codes'.*dataset_object"):
        read(three_tables, hints=Hints(required=("w",)))
