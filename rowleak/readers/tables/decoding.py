"""A text file's encoding, and its lines."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path

import charset_normalizer

from rowleak.errors import LimitError, TableError
from rowleak.readers.tables.types import ReadOptions

ENCODINGS = [
    *("utf_8", "utf_16", "utf_16_le", "utf_16_be"),
    *("cp1252", "cp1250", "cp1251", "cp1253", "cp1254", "cp932", "gb18030", "cp949", "mac_roman"),
]
SAMPLE_BYTES = 1 << 16
LONGEST_LINE = 1 << 24
NOT_A_TABLE = (
    "The file is not a table that rowleak reads: CSV, TSV, JSON Lines, Parquet, xlsx or an R data "
    "frame."
)


def find_encoding(path: Path, options: ReadOptions) -> str:
    """Of the encodings that the library finds possible, the one that spells the model's words."""
    hints, sample = options.hints, _sample(path, blocks=16 if options.names_only else None)
    matches = charset_normalizer.from_bytes(
        sample, cp_isolation=ENCODINGS, threshold=1, preemptive_behaviour=False
    )
    if not matches:
        raise TableError(NOT_A_TABLE)
    known = hints.inputs.categories.values() if hints.inputs else ()
    categories = map(str, chain.from_iterable(known))
    words = [
        *islice(hints.names, 500),
        *islice((one for one in categories if not one.isascii()), 500),
    ]

    def merit(match: charset_normalizer.CharsetMatch) -> tuple[int, ...]:
        # A table has too little prose to tell code pages apart, and two files of one table must
        # not be given different ones, so ties go to the usual encodings.
        text, names = str(match), match.could_be_from_charset
        spelt = sum(word in text for word in words) if len(matches) > 1 else 0
        return spelt, "\0" not in text[:2], "utf_8" in names, "cp1252" in names

    best = max(matches, key=merit)
    return min(best.could_be_from_charset, key=ENCODINGS.index)


@contextmanager
def open_lines(path: Path, encoding: str) -> Iterator[Iterator[str]]:
    """The file's lines, each with its own line end."""
    with path.open(encoding=encoding, newline="") as file:
        try:
            yield map(_bounded, iter(lambda: file.readline(LONGEST_LINE), ""))
        except UnicodeError:
            raise not_in(encoding) from None


def not_in(encoding: str) -> TableError:
    return TableError(
        f"The file starts as {encoding} text but does not stay so: it is damaged, or mixes "
        "encodings. Save it as UTF-8."
    )


def too_long() -> LimitError:
    return LimitError(
        f"A row is longer than {LONGEST_LINE:,} characters. The file is not a table, has a quote "
        "that is never closed, or is far past ROWLEAK_MAX_COLUMNS."
    )


def _bounded(line: str) -> str:
    if len(line) == LONGEST_LINE:
        raise too_long()
    return line


def _sample(path: Path, *, blocks: int | None) -> bytes:
    """The first whole lines that are not plain ASCII, which may come late in the file."""
    with path.open("rb") as file:
        every = iter(lambda: file.read(SAMPLE_BYTES) + file.readline(LONGEST_LINE), b"")
        block = next(every, b"")
        if block.isascii() and b"\0" not in block[:2]:
            block = next((one for one in islice(every, blocks) if not one.isascii()), block)
    # In UTF-16 the byte of a line feed is half a character.
    return block.removesuffix(b"\n") if len(block) % 2 else block
