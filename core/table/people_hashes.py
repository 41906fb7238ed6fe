"""Keyed hashes of the members' ids and cells, to recognise the same people in another table.

Stored hashes are compared with new ones, so the way a cell is hashed must never change. A collision
can only overstate a person's total privacy loss, which is safe. Two spellings of one value with
different hashes could understate it, so cells are normalised first.
"""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rowleak.core.options import FrameOptions
from rowleak.core.runtime.text import as_text
from rowleak.core.table.columns import comparable
from rowleak.core.table.keys import is_key
from rowleak.core.table.members import read_members
from rowleak.core.table.overlap import CELLS, IDS, NO_ID, PeopleHashes

MOST_COLUMNS = 64
# Enough to tell which columns have the most values.
SAMPLE_ROWS = 10_000
# Patterns in lower case, and what replaces them. Formats differ in how they write a time, and in
# which words they take for a missing cell.
SPELLINGS = {
    r"^(\d{4}-\d\d-\d\d)[t ]([\d:]{8})(?:(\.\d*[1-9])0*|\.0*)?(?:z|\+00:?00)?$": r"\1 \2\3",
    r" 00:00:00$": "",
    r"^(?:#?n/?a|nan|null|none)$": "",
    r"^true$": "1",
    r"^false$": "0",
}


def hash_people(table: pd.DataFrame, options: FrameOptions, key: str) -> PeopleHashes:
    """The members' hashes by column: any id column, then those with the most distinct values.

    `key` has 16 characters. Columns that this model does not use are included, since another
    repair's model may use them. Keys are not, since numbering the rows again would change them all.
    """
    table = table.rename(columns=str)
    table = table.loc[:, ~table.columns.duplicated()]
    if options.member_column is not None:
        table = table[read_members(table[options.member_column])]
    who = options.person_column or options.id_column
    hashes: PeopleHashes = (
        {} if who is None else {IDS + normalised_name(who): hash_ids(table[who], key)}
    )
    left_out = {who, options.member_column, *(options.prediction_columns or ())}
    stride = 1 + len(table) // SAMPLE_ROWS
    sample = table[::stride]
    left_out |= {name for name in table if is_key(sample[name], stride)} - {options.label_column}
    values = {name: comparable(sample[name]).nunique() for name in table if name not in left_out}
    for name in sorted(values, key=lambda name: -values[name])[:MOST_COLUMNS]:
        hashes.setdefault(CELLS + normalised_name(str(name)), hash_cells(table[name], key))
    return hashes


def normalised_name(name: str) -> str:
    """A column's name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", name.casefold()) or name


def hash_ids(column: pd.Series, key: str) -> NDArray[np.uint64]:
    """A hash of each id that ignores how a number is written. A blank one is `NO_ID`."""
    codes, texts = _distinct_texts(column)
    # A spreadsheet turns 007 into 7, and one blank cell turns that into 7.0.
    texts = texts.str.replace(r"^0*(\d+)(?:\.0*)?$", r"\1", regex=True)
    hashes = np.where(texts == "", NO_ID, _siphash(texts.to_numpy(object), key))
    return np.append(hashes, NO_ID).astype(np.uint64)[codes]


def hash_cells(column: pd.Series, key: str) -> NDArray[np.uint32]:
    """A hash of each cell that ignores its column's dtype, so that 1, "1.0" and True agree."""
    if column.dtype.kind in "biuf":
        codes, numbers = pd.factorize(column.to_numpy(np.float64, na_value=np.nan))
        cells = _as_bytes(numbers)
    else:
        codes, texts = _distinct_texts(column)
        for pattern, spelling in SPELLINGS.items():
            texts = texts.str.replace(pattern, spelling, regex=True)
        numbers = pd.to_numeric(texts, errors="coerce").to_numpy(np.float64, na_value=np.nan)
        cells = np.where(np.isnan(numbers), texts.to_numpy(object), _as_bytes(numbers))
    # The code of a missing cell is -1, which picks the last hash.
    return _siphash(np.append(cells, np.array([""], object)), key).astype(np.uint32)[codes]


def _distinct_texts(column: pd.Series) -> tuple[NDArray[np.intp], "pd.Series[str]"]:
    codes, distinct = pd.factorize(comparable(column))
    # Stored hashes outlive a version of pandas, so it is always Arrow that lowers the letters.
    texts = as_text(pd.Series(distinct)).astype("string[pyarrow]")
    return codes, as_text(texts.str.strip().str.lower())


def _as_bytes(numbers: NDArray[np.float64]) -> NDArray[np.object_]:
    """Each number's float32 bytes. Saving a table as text can change the digits beyond those."""
    with np.errstate(over="ignore"):
        # Adding zero turns -0.0 into 0.0. The fifth byte keeps NumPy from dropping trailing zeros.
        raw = (numbers + 0.0).astype("<f4").view(np.uint8).reshape(-1, 4)
    return np.pad(raw, ((0, 0), (0, 1)), constant_values=255).view("S5").ravel().astype(object)


def _siphash(cells: NDArray[np.object_], key: str) -> NDArray[np.uint64]:
    """Keyed SipHash of each cell. pandas applies the key only to an array of objects."""
    return pd.util.hash_array(cells, hash_key=key, categorize=False)
