"""Past a limit, each format is refused in a process with little memory and little time."""

import gzip
import json
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import rdata

from rowleak.errors import LimitError
from rowleak.readers.limits import Limits
from tests.readers.tables.samples import csv, grid, jsonl, xlsx

CAPPED = """
import json, resource, sys, time
from pathlib import Path
import psutil
from rowleak.errors import LimitError
from rowleak.readers.limits import Limits
from rowleak.readers.tables import Hints, read_table

memory = psutil.Process().memory_info().data + (400 << 20)
resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
seconds = int(time.process_time()) + 10
resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
folder, messages = Path(sys.argv[1]), {}
for path in sorted(folder.iterdir()):
    try:
        read_table([path], hints=Hints(("y",)), scratch=folder, limits=Limits(20 << 20, 10**5, 200))
    except LimitError as error:
        messages[path.name] = error.message
print(json.dumps(messages))
"""


def parquet(path, **columns):
    pq.write_table(pa.table(columns), path, store_schema=False)


def write_oversized(folder):
    """Each file is named after the limit that it passes."""
    (folder / "ROWS.csv").write_text("x,y\n" + "1,0\n" * 5_000_000)
    (folder / "ROWS.jsonl").write_text('{"y":0}\n' * 3_000_000)
    parquet(folder / "ROWS.parquet", y=pa.nulls(10_000_000, pa.int8()))
    (folder / "ROWS.xlsx").write_bytes(xlsx(a=[["y"], *([] for _ in range(200_000)), [1]]))
    rdata.write_rds(folder / "ROWS.rds", pd.DataFrame({"y": np.zeros(200_000)}))

    wide = pd.DataFrame(np.zeros((1, 300))).add_prefix("x").assign(y=0.0)
    (folder / "COLUMNS.csv").write_text("y" + ",x" * 3_000_000 + "\n")
    (folder / "COLUMNS.quoted").write_text('"y"' + ',"x"' * 3_000_000 + "\n")
    (folder / "COLUMNS.line").write_text("y" * 20_000_000)
    (folder / "COLUMNS.jsonl").write_text("".join(f'{{"x{n}":0}}\n' for n in range(90_000)))
    wide.to_parquet(folder / "COLUMNS.parquet")
    (folder / "COLUMNS.xlsx").write_bytes(xlsx(a=[["y"], *([] for _ in range(90_000)), {"XFD": 1}]))
    rdata.write_rds(folder / "COLUMNS.rds", wide)

    gigabyte = gzip.compress(b"1,0\n" * (1 << 18)) * 1024
    (folder / "UNPACKED_BYTES.gz").write_bytes(gzip.compress(b"x,y\n") + gigabyte)
    (folder / "UNPACKED_BYTES.rds").write_bytes(gzip.compress(b"X\n\0\0\0\3\0\0") + gigabyte)
    repeated = pa.DictionaryArray.from_arrays(np.zeros(90_000, np.int8), ["a" * 100_000])
    parquet(folder / "UNPACKED_BYTES.parquet", y=repeated)
    far = xlsx(a=[["y"], *([] for _ in range(90_000)), {"GR": 1}])
    (folder / "UNPACKED_BYTES.sparse").write_bytes(far)
    with zipfile.ZipFile(folder / "UNPACKED_BYTES.xlsx", "w", zipfile.ZIP_DEFLATED) as book:
        book.writestr("xl/workbook.xml", b" " * (21 << 20))


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limit on data memory")
def test_oversized_files_are_refused_under_a_cap_on_memory_and_time(tmp_path):
    write_oversized(tmp_path)
    files = sorted(tmp_path.iterdir())
    run = subprocess.run([sys.executable, "-c", CAPPED, tmp_path], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    messages = json.loads(run.stdout)
    for path in files:
        assert f"ROWLEAK_MAX_{path.stem}" in messages.get(path.name, f"{path.name} was read")


@pytest.mark.parametrize(
    "write", [csv, jsonl, pd.DataFrame.to_parquet, lambda frame: xlsx(a=grid(frame))]
)
def test_the_limits_are_exact_and_count_both_files(read, write):
    content, other = (write(pd.DataFrame({"x": [x, 5], "y": [0, 1]})) for x in (1, 2))
    assert read(content, other, limits=Limits(10**6, 4, 2)).file_rows == (2, 2)
    with pytest.raises(LimitError, match="more than 3 rows"):
        read(content, other, limits=Limits(10**6, 3, 2))
    with pytest.raises(LimitError, match="more than 1 columns"):
        read(content, limits=Limits(10**6, 4, 1))
