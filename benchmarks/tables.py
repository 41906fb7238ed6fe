"""Time and peak memory of reading tables: `python -m benchmarks.tables [ROWS]`."""

import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from rowleak.readers.limits import Limits
from rowleak.readers.tables import Hints, preview_columns, read_table

LIMITS = Limits(max_unpacked_bytes=1 << 40, max_rows=1 << 30, max_columns=1000)
HINTS = Hints(required=("y", "member"), label="y")
PART_ROWS = 100_000


def write_files(folder: Path, rows: int) -> None:
    """Twenty columns of full-precision floats, a label and a member column."""
    random = np.random.default_rng(0)
    part = pa.table(
        {f"x{number}": random.normal(size=PART_ROWS) for number in range(20)}
        | {name: random.integers(0, 2, PART_ROWS) for name in HINTS.required}
    )
    parts = max(1, rows // PART_ROWS)
    pyarrow.parquet.write_table(pa.concat_tables([part] * parts), folder / "Parquet", PART_ROWS)
    text = pa.BufferOutputStream()
    pyarrow.csv.write_csv(part, text)
    header, body = text.getvalue().to_pybytes().split(b"\n", 1)
    for name, marks in [("CSV", b",."), ("CSV, decimal commas", b";,")]:
        table = bytes.maketrans(b",.", marks)
        with (folder / name).open("wb") as file:
            file.writelines([header.translate(table) + b"\n", *[body.translate(table)] * parts])


def measure(path: Path) -> str:
    start = time.process_time()
    preview_columns(path, scratch=path.parent, limits=LIMITS)
    previewed = time.process_time()
    rows = len(read_table([path], hints=HINTS, scratch=path.parent, limits=LIMITS).frame)
    seconds = time.process_time() - previewed
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    megabytes = peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    return (
        f"{path.name}: {rows:,} rows, {path.stat().st_size / 1e6:,.0f} MB; read in {seconds:.2f} "
        f"CPU s, peak {megabytes:,.0f} MB; previewed in {(previewed - start) * 1e3:.0f} ms"
    )


def in_new_process(function: Callable[..., object], *arguments: object) -> object:
    """Peak memory is counted by process."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    rows = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
    with tempfile.TemporaryDirectory() as folder:
        in_new_process(write_files, Path(folder), rows)
        for path in sorted(Path(folder).iterdir()):
            print(in_new_process(measure, path), flush=True)


if __name__ == "__main__":
    main()
