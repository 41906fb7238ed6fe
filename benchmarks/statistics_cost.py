"""CPU time and memory of an `error_sort` audit, blind baseline included, as the table grows.

python -m benchmarks.statistics_cost [ROWS ...]
"""

import argparse
import time
import tracemalloc

import numpy as np
import pandas as pd

from rowleak.core import audit

FEATURES = 20


def make_table(rows: int) -> pd.DataFrame:
    """Predictions that are all different, which is the costly case."""
    random = np.random.default_rng(0)
    table = pd.DataFrame({f"x{i}": random.normal(size=rows) for i in range(FEATURES)})
    p = 1 / (1 + np.exp(-table.x0 - table.x1))
    return table.assign(p=p, label=random.random(rows) < p, member=np.arange(rows) < rows // 2)


def run(table: pd.DataFrame) -> float:
    start = time.process_time()
    audit(
        None,
        table,
        label_column="label",
        member_column="member",
        prediction_columns=["p"],
        attacks=["error_sort"],
    )
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", type=int, default=[3333, 100_000, 1_000_000])
    sizes = parser.parse_args().rows
    run(make_table(1000))
    print("| Rows | CPU seconds | Table, MB | Most memory added, MB |\n|---|---|---|---|")
    for rows in sizes:
        table = make_table(rows)
        seconds = run(table)
        # A second run, because tracing slows it.
        tracemalloc.start()
        run(table)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        size = table.memory_usage().sum()
        print(f"| {rows:,} | {seconds:.2f} | {size / 1e6:,.0f} | {peak / 1e6:,.0f} |", flush=True)


if __name__ == "__main__":
    main()
