"""However a table was saved, it reads as the same frame."""

import bz2
import gzip
import json
import lzma
import unicodedata
from csv import QUOTE_ALL, QUOTE_NONNUMERIC

import pandas as pd
import pytest

from rowleak.readers.tables import preview_columns
from tests.readers.tables.samples import HINTS, LIMITS, csv, grid, jsonl, people, xlsx

FRAME = people()
CLEAN = csv(FRAME)
HEADER, *LINES = CLEAN.splitlines()
GERMAN = csv(FRAME, sep=";", decimal=",")
WIDE = {ord("0") + digit: 0xFF10 + digit for digit in range(10)}


def lines(*parts):
    return "\n".join(parts) + "\n"


def grouped(thousands, decimal, sep):
    marks = str.maketrans({",": thousands, ".": decimal})
    income = FRAME["Net Income"].map(lambda x: f"{x:,.2f}".translate(marks), na_action="ignore")
    return csv(FRAME.assign(**{"Net Income": income}), sep=sep)


def r_table(sep):
    return csv(FRAME, sep=sep, index=True, index_label=False, quoting=QUOTE_NONNUMERIC)


SAVINGS = {
    "clean": CLEAN,
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "tabs": csv(FRAME, sep="\t"),
    "bars": csv(FRAME, sep="|"),
    "semicolons": csv(FRAME, sep=";"),
    "decimal commas": GERMAN,
    "quoted decimal commas": csv(FRAME, decimal=","),
    "thousands commas": grouped(",", ".", ","),
    "thousands points": grouped(".", ",", ";"),
    "thousands spaces": grouped("\u202f", ",", ";"),
    "thousands apostrophes": grouped("'", ".", ";"),
    "windows": GERMAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "old mac": CLEAN.replace("\n", "\r").encode("mac_roman"),
    "full-width digits": csv(FRAME.assign(age=FRAME.age.astype(str).str.translate(WIDE))),
    "utf-16": csv(FRAME, sep="\t").encode("utf_16"),
    "utf-16 with no mark": CLEAN.encode("utf_16_le"),
    "big-endian utf-16": ("\ufeff" + CLEAN).encode("utf_16_be"),
    "byte-order mark": csv(FRAME, quoting=QUOTE_ALL).encode("utf_8_sig"),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "sep line": "sep=;\n" + GERMAN,
    "titles": "Churn\nExported, by hand, 2024\n\n" + GERMAN,
    "padded titles": "Churn,,,,,,\n,,,,,,\nPerson,,Details,,,,\n" + CLEAN,
    "blank rows": lines("", HEADER, "", *LINES[:5], ",,,,,,", "  ", *LINES[5:], ",,", "", "\x1a"),
    "joined files": lines(HEADER, *LINES[:9], HEADER, *LINES[9:]),
    "no last line end": CLEAN.rstrip(),
    "pandas index": csv(FRAME, index=True),
    "pandas index twice": csv(FRAME.reset_index(names="Unnamed: 0"), index=True),
    "R write.csv": '""' + "," + r_table(","),
    "R write.table": r_table("\t"),
    "trailing columns": CLEAN.replace("\n", ",,\n"),
    "trailing comma on rows": lines(HEADER, *(line + "," for line in LINES)),
    "trailing comma on header": lines(HEADER + ",", *LINES),
    "padded cells": csv(FRAME.astype("str").map(" {}\u00a0".format, na_action="ignore")),
    "space before quotes": csv(FRAME, sep="|", quoting=QUOTE_ALL).replace("|", ", "),
    "header case": lines(" ID,AGE ,net_income,Town,Owner,Member,churn", *LINES),
    "parquet": FRAME.to_parquet(),
    "parquet with index": FRAME.set_axis(list(range(80, 0, -2))[::-1]).to_parquet(index=True),
    "parquet narrow types": FRAME.astype({"age": "Int8", "town": "category"}).to_parquet(),
    "jsonl": jsonl(FRAME),
    "jsonl gzip utf-16": gzip.compress(jsonl(FRAME).encode("utf_16")),
    "xlsx": xlsx(data=grid(FRAME)),
    "xlsx with title": xlsx(data=[[], [None, "Report"], *([None, *row] for row in grid(FRAME))]),
    "xlsx numbers as text": xlsx(data=grid(FRAME.astype("str"))),
    "xlsx with notes": xlsx(notes=[["Read me"]], empty=[], data=grid(FRAME)),
}


@pytest.mark.parametrize("saving", SAVINGS)
def test_every_saving_gives_the_same_frame(read, saving):
    table = read(SAVINGS[saving], hints=HINTS)
    pd.testing.assert_frame_equal(table.frame, FRAME, check_exact=True, check_index_type=True)
    assert table.file_rows == (40,)
    assert "Besan" not in json.dumps(table.reading, allow_nan=False)


@pytest.mark.parametrize("saving", sorted(set(SAVINGS) - {"header case"}))
def test_columns_are_previewed_with_no_hints(save, tmp_path, saving):
    assert preview_columns(save(SAVINGS[saving]), scratch=tmp_path, limits=LIMITS) == list(FRAME)


def test_the_reading_says_what_was_done(read):
    text = "Report\n;Y;x\n0;1;2,5\n;;\n1;0;é\n"
    assert read(text.encode("cp1252")).reading == {
        "files": [
            {
                "format": "csv",
                "encoding": "cp1252",
                "delimiter": ";",
                "header_row": 2,
                "rows": 2,
                "decimal_mark": ".",
                "skipped_rows": 1,
                "renamed_columns": {"Y": "y"},
                "dropped_columns": ["Unnamed: 0"],
            }
        ],
        "text_columns": ["x"],
        "unknown_categories": {},
    }


@pytest.mark.parametrize(
    "second",
    [
        lambda part: csv(part[part.columns[::-1]], sep=";", decimal=",").encode("cp1252"),
        lambda part: part.rename(columns=str.upper).to_parquet(),
        lambda part: xlsx(data=grid(part)),
        jsonl,
    ],
)
def test_two_files_of_different_kinds_make_one_table(read, second):
    table = read(csv(FRAME[:25]), second(FRAME[25:]), hints=HINTS)
    pd.testing.assert_frame_equal(table.frame, FRAME, check_exact=True)
    assert table.file_rows == (25, 15)
