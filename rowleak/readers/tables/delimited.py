"""CSV and TSV."""

import csv
import re
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.csv as arrow_csv

from rowleak.errors import TableError
from rowleak.readers.tables import decoding
from rowleak.readers.tables.header import HEAD_ROWS, Rows, check_header, count_named, find_header
from rowleak.readers.tables.types import CELLS, Batch, Hints, OpenTable, ReadOptions

# Of those in the header, the first is taken: a name holds a comma more often than a tab.
DELIMITERS = "\t;,|"
QUOTED = re.compile(r"\"[^\"]*\"|['\"]")
BLOCK_BYTES = 1 << 20
csv.field_size_limit(decoding.LONGEST_LINE)


def open_delimited(path: Path, encoding: str, options: ReadOptions) -> OpenTable:
    lines = _head(path, encoding)
    plain = [line.removeprefix("\ufeff") for line in lines]
    delimiter = _find_delimiter(plain, options)
    reader = csv.reader(plain, delimiter=delimiter, skipinitialspace=True)
    parsed = [(row, reader.line_num) for row in reader]
    at = find_header([row for row, _ in parsed], options.hints)
    header, header_end = parsed[at]
    options.check_size(columns=len(header))
    # The head may end inside a quoted cell of its last row.
    whole = parsed[at + 1 : -1] if len(parsed) < len(lines) >= HEAD_ROWS else parsed[at + 1 :]
    below = [row for row, _ in whole if "".join(row).strip()]
    quoted = "".join(plain[header_end:]).startswith('"')
    header = _fit_header(header, below, may_name_rows=quoted or delimiter != ",")
    check_header(header, below, options.hints)

    body = _Body(path, encoding, delimiter, len(header), lines[:header_end])
    # Arrow reads UTF-8, and takes a quote only at the very start of a cell.
    padded_quotes = any(f'{delimiter} "' in line for line in plain[header_end:])
    if (encoding != "utf_8" or padded_quotes) and not options.names_only:
        body = body.rewritten(options.scratch, requote=padded_quotes)
    reading = {"format": "csv", "encoding": encoding, "delimiter": delimiter, "header_row": at + 1}
    # Spreadsheets write semicolons or tabs in the places that have a decimal comma.
    plain_points = delimiter != ";" and not any("," in cell for row in below for cell in row)
    mark = "." if delimiter == "," or plain_points else None
    return OpenTable(header, body.batches, reading, laid_out=True, decimal_mark=mark)


def _head(path: Path, encoding: str) -> list[str]:
    lines, size = [], 0
    with decoding.open_lines(path, encoding) as every:
        for line in islice(every, HEAD_ROWS):
            lines.append(line)
            size += len(line)
            if size > 2 * BLOCK_BYTES and len(lines) > 10:
                break
    if any("\0" in line for line in lines[:1]):
        raise TableError(decoding.NOT_A_TABLE)
    return lines


def _find_delimiter(lines: Sequence[str], options: ReadOptions) -> str:
    """Sniff the header alone, where no title or decimal comma can mislead."""
    for line in lines:
        # Refuse before splitting. Half of the commas may be decimal marks.
        options.check_size(columns=max(map(QUOTED.sub("", line).count, DELIMITERS)) // 2)
    line = _header_line(lines, options.hints)
    cells = {one: line.replace('"', "").split(one) for one in DELIMITERS}
    named = {one: count_named(cells[one], options.hints.names) for one in DELIMITERS}
    possible = "".join(one for one in DELIMITERS if named[one] == max(named.values()))
    sniffer = csv.Sniffer()
    sniffer.preferred = list(DELIMITERS)
    try:
        # What is quoted says nothing of the dialect, and costs the sniffer quadratic time.
        return sniffer.sniff(QUOTED.sub("x", line), possible).delimiter
    except csv.Error:
        raise TableError(
            "No header with columns parted by commas, semicolons, tabs or bars was found. "
            + decoding.NOT_A_TABLE
        ) from None


def _header_line(lines: Sequence[str], hints: Hints) -> str:
    """Split at every possible delimiter, but at no comma in a number where another one serves."""
    rows = [
        re.split(r"[\t;|]|,(?!\d)" if re.search(r"[\t;|]", line) else ",", line.replace('"', ""))
        for line in lines
    ]
    return lines[find_header(rows, hints)]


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


@dataclass(frozen=True)
class _Body:
    """The rows under the header."""

    path: Path
    encoding: str
    delimiter: str
    width: int
    lines_above: Sequence[str]

    def rewritten(self, scratch: Path, *, requote: bool) -> "_Body":
        with (
            decoding.open_lines(self.path, self.encoding) as lines,
            tempfile.NamedTemporaryFile(
                "w", encoding="utf_8", newline="", dir=scratch, delete=False
            ) as copy,
        ):
            if requote:
                csv.writer(copy, delimiter=self.delimiter).writerows(self._strict_rows())
            else:
                copy.writelines(lines)
        above = () if requote else self.lines_above
        return _Body(Path(copy.name), "utf_8", self.delimiter, self.width, above)

    def batches(self) -> Iterator[Batch]:
        # Arrow takes a stray quote as the start of one long cell, and so loses rows in silence.
        suspect = self._ends_in_quote()
        for batch in self._arrow_batches():
            suspect = suspect or any(map(_has_line_break, batch))
            yield batch
        if suspect:
            for _ in self._strict_rows():
                pass

    def _arrow_batches(self) -> Iterator[Batch]:
        start = len("".join(self.lines_above).encode())
        if start >= self.path.stat().st_size:
            return
        names = [str(at) for at in range(self.width)]
        # Wide rows get larger blocks, so that each array is long enough to be worth a call.
        block = min(max(BLOCK_BYTES, self.width << 13), decoding.LONGEST_LINE)
        with pa.OSFile(str(self.path)) as file:
            file.seek(start)
            try:
                for batch in arrow_csv.open_csv(
                    file,
                    arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=block),
                    arrow_csv.ParseOptions(
                        delimiter=self.delimiter,
                        newlines_in_values=True,
                        invalid_row_handler=self._skip_if_blank,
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
                if sum(map(self._has_cells, self._strict_rows())):
                    raise TableError(
                        f"A row is longer than {block:,} bytes, or has a quote in the wrong place."
                    ) from None

    def _skip_if_blank(self, row: arrow_csv.InvalidRow) -> str:
        return "error" if self._has_cells([row.text.replace(self.delimiter, "")]) else "skip"

    @staticmethod
    def _has_cells(row: Sequence[str]) -> bool:
        # DOS programs end a file with Ctrl-Z.
        return bool("".join(row).strip().strip("\x1a"))

    def _strict_rows(self) -> Iterator[list[str]]:
        """Read slowly, and name the first line that is wrong."""
        with decoding.open_lines(self.path, self.encoding) as lines:
            reader = csv.reader(
                islice(lines, len(self.lines_above), None),
                delimiter=self.delimiter,
                skipinitialspace=True,
                strict=True,
            )
            line = len(self.lines_above) + 1
            try:
                for row in reader:
                    if len(row) != self.width and self._has_cells(row):
                        raise TableError(
                            f"Line {line:,} has {len(row):,} cells, but the header has "
                            f"{self.width:,}. It may be a footer, be cut short, or hold an "
                            f"unquoted {self.delimiter!r}."
                        )
                    yield row
                    line = len(self.lines_above) + reader.line_num + 1
            except csv.Error:
                raise TableError(
                    f"A quote on line {line:,} is not closed at the end of its cell. The file may "
                    "be cut short."
                ) from None

    def _ends_in_quote(self) -> bool:
        with self.path.open("rb") as file:
            file.seek(max(0, self.path.stat().st_size - decoding.SAMPLE_BYTES))
            return any(line.count(b'"') % 2 for line in file.read().splitlines()[-1:])


def _has_line_break(cells: pa.Array) -> bool:
    characters = bytes(cells.buffers()[2] or b"")
    return b"\n" in characters or b"\r" in characters
