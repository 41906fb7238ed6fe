"""Text columns: what is missing, and which spelling of a category is meant."""

import unicodedata
from collections.abc import Collection, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from rowleak.readers.tables.numbers import MISSING
from rowleak.readers.tables.types import CELLS, TEXT, Hints


def join_texts(name: str, arrays: Sequence[pa.Array], hints: Hints) -> pa.ChunkedArray:
    """One column from the batches of every file."""
    known = {one for one in hints.categories(name) if isinstance(one, str)}
    if not known and name not in hints.text and {CELLS, TEXT} <= {one.type for one in arrays}:
        # Otherwise " a" or NA would differ between a Parquet file and a CSV file of the same
        # population, and members could be told by their spelling.
        declared = pa.chunked_array([one for one in arrays if one.type == TEXT])
        known = set(declared.unique().drop_null().to_pylist())
    # The model's classes are not known here, and one of them may be called None.
    missing = {""} if name in hints.text or name == hints.label else MISSING
    spellings = _Spellings(known, missing, compose=name not in hints.text)
    return pa.chunked_array([spellings.clean(_as_strings(one)) for one in arrays], TEXT)


def count_unknown(column: pa.ChunkedArray, categories: Collection[object]) -> int:
    known = pa.array([str(one) for one in categories], TEXT)
    return len(column) - int(column.null_count) - int(pc.sum(pc.is_in(column, known)).as_py())


class _Spellings:
    def __init__(self, known: set[str], missing: Collection[str], *, compose: bool) -> None:
        self.compose = compose
        self.known = pa.array(sorted(known), TEXT)
        self.missing = pa.array(sorted(missing), TEXT)
        self.by_plain: dict[str, list[str]] = {}
        for category in known:
            self.by_plain.setdefault(_plain(category), []).append(category)

    def clean(self, array: pa.Array) -> pa.Array:
        raw = cleaned = array.cast(TEXT)
        if array.type == CELLS:
            trimmed = pc.utf8_trim_whitespace(raw)
            cleaned = pc.if_else(pc.is_in(trimmed, self.missing), None, trimmed)
        if self.compose and not pc.all(pc.string_is_ascii(cleaned), min_count=0).as_py():
            # Some systems write an accent apart from its letter, and two files must agree.
            cleaned = pc.utf8_normalize(cleaned, "NFC")
        if not self.by_plain:
            return cleaned
        exact = pc.is_in(raw, self.known)
        others = raw.filter(pc.invert(exact)).unique().drop_null()
        meant = pa.array([self._meant(one) for one in others.to_pylist()], TEXT)
        return pc.if_else(exact, raw, pc.coalesce(meant.take(pc.index_in(raw, others)), cleaned))

    def _meant(self, value: str) -> str | None:
        matches = self.by_plain.get(_plain(value), [])
        return matches[0] if len(matches) == 1 else None


def _plain(text: str) -> str:
    """Text as it looks: without padding, and with one form for each accent and space."""
    return " ".join(unicodedata.normalize("NFKC", text).replace("\0", "").split())


def _as_strings(array: pa.Array) -> pa.Array:
    if array.type == pa.bool_():
        return pc.if_else(array, "True", "False")
    if array.type == pa.float64():
        # Whole floats are integers that had to make room for a missing value.
        return pa.array([_float_text(value) for value in array.to_pylist()], CELLS)
    return array if array.type in (CELLS, TEXT) else array.cast(CELLS)


def _float_text(value: float | None) -> str | None:
    if value is None or value != value:
        return None
    return str(int(value)) if value.is_integer() else repr(value)
