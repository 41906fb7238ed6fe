"""Which row is the header, and what its columns are called."""

import itertools
import re
import statistics
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from rowleak.errors import TableError
from rowleak.readers.tables.numbers import MISSING
from rowleak.readers.tables.types import Hints

# The header is looked for among this many rows.
HEAD_ROWS = 100
LISTED_NAMES = 60
# What pandas, Parquet and readr call a row index that had no name.
INDEX_NAME = re.compile(r"Unnamed: 0(\.\d+)?|__index_level_\d+__|\.\.\.1")
NUMBER = re.compile(r"[-+]?[\d.,' ]*\d[.,]?([eE][-+]?\d+)?")

Rows = Sequence[Sequence[str]]


def fold(name: str) -> str:
    """A name without its case and spacing. LightGBM records each space as an underscore."""
    return re.sub(r"[\s_\ufeff\u200b]", "", unicodedata.normalize("NFKC", name).casefold())


def count_named(cells: Iterable[str], names: Iterable[str]) -> int:
    return len(set(map(fold, cells)) & set(map(fold, names)) - {""})


def find_header(rows: Rows, hints: Hints) -> int:
    """The row that names the most known columns; of equals, the first as wide as the table."""
    widths = [_width(row) for row in rows]
    if not any(widths):
        raise TableError("The table is empty.")
    usual = statistics.median_low(width for width in widths if width)
    # R leaves the column of row names out of the header.
    wide = usual - 1 if usual > 2 else usual
    # A name such as "0" could as well be a value.
    words = {fold(name) for name in hints.names if not NUMBER.fullmatch(name)} - {""}
    return max(
        range(len(rows)),
        key=lambda at: (len(words.intersection(map(fold, rows[at]))), widths[at] >= wide),
    )


def check_header(header: Sequence[str], below: Rows, hints: Hints) -> None:
    """Refuse a row of data in the header's place, whose values must never be shown as names."""
    below = [row for row in below if row != header]
    columns = [
        (cell.strip(), [row[at].strip() for row in below if at < len(row) and row[at].strip()])
        for at, cell in enumerate(header)
        if cell.strip()
    ]
    words = [
        (cell, values)
        for cell, values in columns
        if not NUMBER.fullmatch(cell) and cell not in MISSING and cell not in values
    ]
    if count_named((cell for cell, _ in words), hints.names):
        return
    over_numbers = any(
        values and any(map(str.isalpha, cell)) and all(map(_is_number_or_missing, values))
        for cell, values in words
    )
    over_categories = any(len(set(values)) * 2 <= len(values) > 0 for _, values in words)
    numbers = [cell for cell, _ in columns if NUMBER.fullmatch(cell)]
    # pandas numbers the columns of an array 0, 1, 2...
    counted = numbers == [str(at) for at in range(len(numbers))]
    if counted and len(numbers) > 3:
        return
    all_words = len(words) == len(columns)
    mostly_words = counted or len(words) > len(columns) / 2
    if not ((over_numbers and mostly_words) or (over_categories and all_words)):
        wanted = f", among them {listed(hints.required)}" if hints.required else ""
        raise TableError(
            f"No header was found in the first {HEAD_ROWS} rows. The table needs a row that names "
            f"its columns{wanted}."
        )


def name_columns(header: Sequence[str], hints: Hints, *, earlier: Sequence[str] = ()) -> list[str]:
    """Unique names, spelt as the hints or an `earlier` file spell them."""
    names = [
        cell if cell in hints.names else cell.strip() or _unnamed(at, header)
        for at, cell in enumerate(header)
    ]
    names = _number_repeats(names, hints)
    known = dict.fromkeys([*hints.names, *earlier])
    strays: dict[str, list[int]] = {}
    for at, name in enumerate(names):
        if name not in known:
            strays.setdefault(_key(name, hints), []).append(at)
    present = set(names)
    for name in known:
        places = [] if name in present else strays.pop(_key(name, hints), [])
        if len(places) > 1:
            raise TableError(
                f"Columns {listed([names[at] for at in places])} could each be {name!r}. "
                "Rename all but one."
            )
        for at in places:
            names[at] = name
    return names


def has_values(header: Sequence[str]) -> bool:
    """Whether it holds numbers other than a run such as 0, 1, 2 or 2023, 2024."""
    if any(re.search(r"[\r\n].*\d[,;\t|]", cell) for cell in header):
        return True  # An open quote has swallowed the rows below.
    numbers = [cell.strip() for cell in header if NUMBER.fullmatch(cell.strip())]
    if not all(number.isdecimal() and len(number) < 6 for number in numbers):
        return True
    return any(int(b) - int(a) != 1 for a, b in itertools.pairwise(numbers))


def is_index(name: str, hints: Hints) -> bool:
    return bool(INDEX_NAME.fullmatch(name)) and name not in hints.names


def choose_table(
    headers: Mapping[str, Sequence[str]], hints: Hints, object_name: str | None, *, noun: str
) -> str:
    """Pick among the sheets of a workbook or the data frames of an R file."""
    if not headers:
        raise TableError(f"The file holds no {noun} with a header and rows.")
    if object_name in headers:
        return str(object_name)
    if object_name is not None and len(headers) > 1:
        raise TableError(
            f"dataset_object is {object_name!r}, but the file's {noun}s are {listed(headers)}."
        )
    wanted = len(set(map(fold, hints.required)))
    fitting = [name for name in headers if count_named(headers[name], hints.required) == wanted]
    if len(fitting) == 1 or len(headers) == 1:
        return (fitting or list(headers))[0]
    if fitting:
        raise TableError(
            f"The file holds several {noun}s that could be the table: {listed(fitting)}. "
            "Name one in dataset_object."
        )
    raise TableError(
        f"None of the file's {noun}s ({listed(headers)}) has all of the columns "
        f"{listed(hints.required)}. Name one in dataset_object to see its columns."
    )


def listed(names: Iterable[str]) -> str:
    every = list(names)
    shown = ", ".join(repr(name[:100]) for name in every[:LISTED_NAMES])
    return shown + (f" and {len(every) - LISTED_NAMES:,} more" if every[LISTED_NAMES:] else "")


def _key(name: str, hints: Hints) -> str:
    """Where the model's library put underscores for punctuation, punctuation does not count."""
    rewritten = hints.inputs is not None and hints.inputs.names_rewritten
    return re.sub(r"\W", "", fold(name)) if rewritten else fold(name)


def _unnamed(at: int, header: Sequence[str]) -> str:
    """The name that pandas gives, which a model may have learnt."""
    names = (f"Unnamed: {at}.{copy}" if copy else f"Unnamed: {at}" for copy in itertools.count())
    return next(name for name in names if name not in header)


def _width(row: Sequence[str]) -> int:
    filled = sum(bool(cell.strip()) for cell in row)
    # A blank first cell may stand over an index.
    return filled + (filled > 0 and not row[0].strip())


def _is_number_or_missing(cell: str) -> bool:
    return cell in MISSING or bool(NUMBER.fullmatch(cell))


def _number_repeats(names: list[str], hints: Hints) -> list[str]:
    """Call a second `a` `a.1`, as pandas does, unless that would be a guess at which is meant."""
    seen: Counter[str] = Counter()
    unique = []
    folded = set(map(fold, hints.names))
    for name in names:
        numbered = f"{name}.{seen[name]}" if seen[name] else name
        if seen[name]:
            matters = hints.features is None or fold(name) in folded
            if numbered in names or (matters and numbered not in hints.names):
                raise TableError(f"The header names column {name!r} twice. Rename or remove one.")
        seen[name] += 1
        unique.append(numbered)
    return unique
