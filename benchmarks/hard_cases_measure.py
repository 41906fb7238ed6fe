"""Times one saved case of `hard_cases`. It imports only what older checkouts have too."""

import sys
import time

import joblib
from threadpoolctl import threadpool_limits

from benchmarks.power import COLUMNS, power_of
from rowleak.core import audit
from rowleak.core.repair import repair


def measure(name, model, table):
    """The CPU seconds, and a description of what they bought."""
    start = time.process_time()
    if name.endswith("repair"):
        done = repair(model, table, **COLUMNS, parallel_map=map, cores=lambda: 1).audit
    else:
        done = audit(model, table, **COLUMNS, parallel_map=map, cores=lambda: 1)
    seconds = time.process_time() - start
    found = [
        "{} {:.3f} / {:.3f}".format(attack, *power_of(done.scores[attack]))
        for attack in ("reference", "leaf")
        if attack in done.scores
    ]
    found += [f"failed {check.name}" for check in done.result.checks or () if not check.passed]
    return f"{seconds:.1f}", done.result.verdict.risk, ", ".join(found)


if __name__ == "__main__":
    case = joblib.load(sys.argv[1])
    with threadpool_limits(1):
        print(*measure(*case), "", sep=" | ", flush=True)
