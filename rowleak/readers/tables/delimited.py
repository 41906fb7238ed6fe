"""CSV and TSV. The first lines show the layout, and Arrow parses the rows below the header."""

import csv
import mmap
import re
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

import pyarrow as pa
import pyarrow.csv as arrow_csv

from rowleak.errors import TableError
from rowleak.readers.tables.decoding import LONGEST_LINE, NOT_A_TABLE, UTF_8, read_lines
from rowleak.readers.tables.header import HEAD_ROWS, Rows, check_header, count_named, find_header
from rowleak.readers.tables.types import CELLS, Batch, OpenTable, ReadOptions

# Of equals, the first is taken: a name holds a comma more often than a tab.
DELIMITERS = "\t;,|"
BLOCK_BYTES = 1 << 20
# Text whose quotes all close: inside a cell, on their own line, or at the end of a longer cell.
CLOSED_QUOTES = rb'(?:[^"]++|(?<![%b\r\n])"|"(?:[^"\r\n]++|"")*+"|"(?:[^"]++|"")*+"(?![^%b\r\n]))*+'
csv.field_size_limit(LONGEST_LINE)


def open_delimited(path: Path, encoding: str, options: ReadOptions) -> OpenTable:
    """A table of text cells, parted by the delimiter under which its first lines are a table."""
    lines = _head(path, encoding)
    plain = [line.removeprefix("\ufeff") for line in lines]
    delimiter = max(DELIMITERS, key=lambda one: _fit(plain, one, options))
    reader = csv.reader(plain, delimiter=delimiter, skipinitialspace=True)
    parsed = [(row, reader.line_num) for row in reader]
    at = find_header([row for row, _ in parsed], options.hints)
    header, header_end = parsed[at]
    if len(header) < 2:
        raise TableError(
            "No header with columns parted by commas, semicolons, tabs or bars was found. "
            + NOT_A_TABLE
        )
    # The head may end inside a quoted cell of its last row.
    whole = parsed[at + 1 : -1] if len(parsed) < len(lines) >= HEAD_ROWS else parsed[at + 1 :]
    below = [row for row, _ in whole if "".join(row).strip()]
    quoted = "".join(plain[header_end:]).startswith('"')
    header = _fit_header(header, below, may_name_rows=quoted or delimiter != ",")
    check_header(header, below, options.hints)

    # Arrow reads UTF-8, and takes a quote only at the very start of a cell.
    padded = any(f'{delimiter} "' in line for line in plain[header_end:])
    if (encoding != UTF_8 or padded) and not options.names_only:
        rest = islice(read_lines(path, encoding), header_end, None)
        padding = re.compile(f'("[^"]*")|(?<=[{delimiter}]) +(?=")')
        with tempfile.NamedTemporaryFile(dir=options.scratch, delete=False) as copy:
            rows = (padding.sub(r"\1", line) for line in rest) if padded else rest
            copy.writelines(line.encode() for line in chain(lines[:header_end], rows))
        path = Path(copy.name)
    start = len("".join(lines[:header_end]).encode())
    reading = {"format": "csv", "encoding": encoding, "delimiter": delimiter, "header_row": at + 1}
    # Spreadsheets write semicolons or tabs in the places that have a decimal comma.
    plain_points = delimiter != ";" and not any("," in cell for row in below for cell in row)
    return OpenTable(
        header,
        lambda: _batches(path, start, delimiter, len(header)),
        reading,
        laid_out=True,
        decimal_mark="." if delimiter == "," or plain_points else None,
    )


def _head(path: Path, encoding: str) -> list[str]:
    lines, size = [], 0
    for line in islice(read_lines(path, encoding), HEAD_ROWS):
        lines.append(line)
        size += len(line)
        if size > 2 * BLOCK_BYTES and len(lines) > 10:
            break
    if any("\0" in line for line in lines[:1]):
        raise TableError(NOT_A_TABLE)
    return lines


def _fit(lines: Sequence[str], delimiter: str, options: ReadOptions) -> tuple[int, int]:
    """How many known columns a delimiter lays bare, and how many rows it gives one width."""
    rows = list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    widths = Counter(len(row) for row in rows if len(row) > 1)
    # Half of the commas may be decimal marks.
    options.check_size(columns=max(widths, default=0) // 2)
    return count_named(chain(*rows), options.hints.names), max(widths.values(), default=0)


def _fit_header(header: list[str], below: Rows, *, may_name_rows: bool) -> list[str]:
    """Allow for trailing separators on one side only, and for R's unnamed row names."""
    widths = {len(row) for row in below}
    if len(widths) != 1 or widths == {len(header)}:
        return header
    width = widths.pop()
    if not any("".join(row[min(width, len(header)) :]).strip() for row in [header, *below]):
        return (header + [""] * width)[:width]
    names = [row[0] for row in below]
    row_names = len(set(names)) == len(names) and may_name_rows
    return ["", *header] if row_names and width == len(header) + 1 else header


def _batches(path: Path, start: int, delimiter: str, width: int) -> Iterator[Batch]:
    """The rows from byte `start` of a UTF-8 file."""
    # Arrow takes a stray quote as the start of one long cell, and so loses rows in silence.
    if line := _line_after(CLOSED_QUOTES % ((delimiter.encode(),) * 2), path, start):
        raise TableError(
            f"A quote on line {line:,} is not closed at the end of its cell. The file may be cut "
            "short."
        )
    ragged: list[arrow_csv.InvalidRow] = []

    def skip_if_blank(row: arrow_csv.InvalidRow) -> str:
        # DOS programs end a file with Ctrl-Z.
        if row.text.replace(delimiter, "").replace('""', "").strip().strip("\x1a"):
            ragged.append(row)
        return "error" if ragged else "skip"

    names = [str(at) for at in range(width)]
    # Wide rows get larger blocks, so that each array is long enough to be worth a call.
    block = min(max(BLOCK_BYTES, width << 13), LONGEST_LINE)
    with pa.OSFile(str(path)) as file:
        if file.seek(start) == file.size():
            return
        try:
            for batch in arrow_csv.open_csv(
                file,
                arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=block),
                arrow_csv.ParseOptions(
                    delimiter=delimiter, newlines_in_values=True, invalid_row_handler=skip_if_blank
                ),
                arrow_csv.ConvertOptions(
                    column_types=dict.fromkeys(names, CELLS),
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            ):
                yield batch.columns
        except pa.ArrowInvalid:
            # Arrow's message quotes the row, and does not count lines as an editor does.
            if not ragged:
                raise TableError(f"A row is longer than {block:,} bytes.") from None
            text = re.escape(ragged[0].text.encode())
            line = _line_after(rb"(?s).*?(?<=[\r\n])(?=%b(?![^\r\n]))" % text, path, start)
            raise TableError(
                f"Line {line:,} has {ragged[0].actual_columns:,} cells, but the header has "
                f"{width:,}. It may be a footer, be cut short, or hold an unquoted {delimiter!r}."
            ) from None


def _line_after(pattern: bytes, path: Path, start: int) -> int:
    """The line on which the pattern stops matching, or 0 if it runs to the end of the file."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        match = re.compile(pattern).match(content, start)
        end = match.end() if match else start
        return 0 if end == len(content) else 1 + len(re.findall(rb"\r\n?|\n", content[:end]))
