"""Time and peak memory of reading tables: `python -m benchmarks.tables [ROWS]`."""

import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from rowleak.readers.limits import Limits
from rowleak.readers.tables import Hints, preview_columns, read_table

LIMITS = Limits(max_unpacked_bytes=1 << 40, max_rows=1 << 30, max_columns=10_000)
HINTS = Hints(required=("y", "member"), label="y")
PART_ROWS = 100_000


def write_files(folder: Path, rows: int) -> None:
    """Each table has a label and a member column. The wide one has a hundredth of the rows."""
    random = np.random.default_rng(0)

    def table(columns: dict[str, Any], length: int) -> pa.Table:
        return pa.table(columns | {name: random.integers(0, 2, length) for name in HINTS.required})

    parts, few = max(1, rows // PART_ROWS), PART_ROWS // 100
    floats = table({f"x{at}": random.normal(size=PART_ROWS) for at in range(20)}, PART_ROWS)
    wide = table({f"x{at}": random.normal(size=few) for at in range(2000)}, few)
    words = pa.array([f"Ville n° {number}" for number in range(1000)])
    texts = {f"x{at}": words.take(random.integers(1000, size=PART_ROWS)) for at in range(20)}
    pyarrow.parquet.write_table(pa.concat_tables([floats] * parts), folder / "Parquet", PART_ROWS)
    for name, part, marks in [
        ("CSV", floats, b",."),
        ("CSV, decimal commas", floats, b";,"),
        ("CSV, 2,000 columns", wide, b",."),
        ("CSV, text", table(texts, PART_ROWS), b",."),
    ]:
        text = pa.BufferOutputStream()
        pyarrow.csv.write_csv(part, text)
        content = text.getvalue().to_pybytes().translate(bytes.maketrans(b",.", marks))
        header, body = content.split(b"\n", 1)
        with (folder / name).open("wb") as file:
            file.writelines([header + b"\n", *[body] * parts])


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
