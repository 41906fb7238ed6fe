"""Recognise a table's format by its content."""

import re
from itertools import islice
from pathlib import Path
from pkgutil import resolve_name

from rowleak.errors import TableError
from rowleak.readers.archives import STANDARD, decompress, head
from rowleak.readers.rfile import is_r_file
from rowleak.readers.tables.decoding import find_encoding, read_lines
from rowleak.readers.tables.delimited import open_delimited
from rowleak.readers.tables.header import HEAD_ROWS
from rowleak.readers.tables.json_lines import open_json_lines
from rowleak.readers.tables.r_frames import open_r_frame
from rowleak.readers.tables.types import OpenTable, ReadOptions

# Each is imported, with its library, only for a file that starts so.
READERS = {b"PAR1\x15": "parquet:open_parquet", b"PK\x03\x04": "workbook:open_workbook"}
REFUSED = {
    b"\xd0\xcf\x11\xe0": "an old (xls) or password-protected workbook. Save it as plain xlsx",
    b"ARROW1": "a Feather file. Save it as Parquet",
    b"\x80\x04\x95": "a pickle, perhaps the model. Save a table as Parquet or CSV",
    b"\x80\x05\x95": "a pickle, perhaps the model. Save a table as Parquet or CSV",
}
JSON_START = re.compile(r'^\s*(\[\s*)?\{\s*("[^"\n]*"\s*:|\})', re.MULTILINE)


def open_table(path: Path, options: ReadOptions) -> OpenTable:
    """A file's header and rows, whatever its format and compression."""
    path = decompress(path, scratch=options.scratch, limits=options.limits, kinds=STANDARD)
    start = head(path, 8)
    if is_r_file(path):
        return open_r_frame(path, options)
    for magic, reader in READERS.items():
        if start.startswith(magic):
            table: OpenTable = resolve_name(f"{__package__}.{reader}")(path, options)
            return table
    for magic, advice in REFUSED.items():
        if start.startswith(magic):
            raise TableError(f"The file is {advice}.")
    encoding = find_encoding(path, options)
    text = "\n".join(line[:1000] for line in islice(read_lines(path, encoding), HEAD_ROWS // 10))
    is_json = JSON_START.search(text.removeprefix("\ufeff"))
    return (open_json_lines if is_json else open_delimited)(path, encoding, options)
