"""What rowleak costs to start and to leave running, beside an earlier checkout of it.

    python -m benchmarks.startup --before FOLDER

The two take turns, since a machine's speed drifts. Each has a home of its own, with one key and
the audits made here. Nothing else should be running: a page of memory that another process shares
counts only in part.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx
import joblib
import numpy as np
import psutil
from sklearn.ensemble import RandomForestClassifier

from benchmarks.service.measure import memory_mb
from tests.harness import fabricate
from tests.harness.processes import Process, eventually
from tests.harness.service import ROWLEAK, clean_environment

AUDIT = "audit model.joblib table.csv --label y --member member --json"
# Each command, and how often it is timed.
COMMANDS = {"audit, 1,000 rows": (AUDIT, 3), "jobs": ("jobs", 5), "keys list": ("keys list", 5)}
SETTLE_SECONDS, IDLE_SECONDS = 4, 20


class Checkout:
    """Runs the code in a folder, on this interpreter's libraries."""

    def __init__(self, name, code, folder):
        self.name, self.folder = name, folder
        self.env = clean_environment(home=folder / name, cores=2)
        self.env["PYTHONPATH"] = str(code)
        # An installed package is compiled, so these may be too.
        self.env.pop("PYTHONDONTWRITEBYTECODE", None)
        where = "import rowleak.core, os; print(os.path.realpath(rowleak.core.__file__))"
        found = Path(self._output([sys.executable, "-c", where]).strip())
        assert found.is_relative_to(code), f"{code} was meant to run, but {found} does"

    def run(self, command):
        return self._output([*ROWLEAK, *command.split()])

    def seconds(self, command):
        """Its wall time, and the CPU time of all its processes."""
        wall, cpu = time.perf_counter(), sum(os.times()[2:4])
        self.run(command)
        return time.perf_counter() - wall, sum(os.times()[2:4]) - cpu

    def _output(self, command):
        done = subprocess.run(
            command, env=self.env, cwd=self.folder, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def idle(self):
        """The share of a core and the memory of `rowleak serve`, once it is ready."""
        command = [*ROWLEAK, "serve", "--port", 0]
        server = Process(self.name, command, self.folder, env=self.env, cwd=self.folder).start()
        try:
            eventually(lambda: "Sign in" in server.logs())
            url = server.logs().partition("rowleak is at ")[2].split()[0]
            eventually(lambda: httpx.get(f"{url}/readyz", timeout=60, trust_env=False).is_success)
            time.sleep(SETTLE_SECONDS)
            family = server.family()
            before, started = cpu_seconds(family), time.monotonic()
            time.sleep(IDLE_SECONDS)
            share = (cpu_seconds(family) - before) / (time.monotonic() - started)
            return 100 * share, memory_mb(family) / 1000
        finally:
            server.kill()


def cpu_seconds(processes: list[psutil.Process]):
    """From Linux's clock for each process, as psutil's hundredths are too coarse for idling."""
    return sum(time.clock_gettime((~process.pid << 3) | 2) for process in processes)


def show(name, before, now):
    print(f"{name:36} {before:8.3f} {now:8.3f} {now / before:8.2f}", flush=True)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.startup")
    parser.add_argument("--before", type=Path, required=True, metavar="FOLDER")
    codes = {
        "before": parser.parse_args().before.resolve(),
        "now": Path(__file__).resolve().parents[1],
    }
    with tempfile.TemporaryDirectory(prefix="rowleak-") as temporary:
        folder, table = Path(temporary), fabricate.people(1000, features=10)
        table.to_csv(folder / "table.csv", index=False)
        model = fabricate.fit(RandomForestClassifier(10, random_state=0), table)
        joblib.dump(model, folder / "model.joblib")
        checkouts = [Checkout(name, code, folder) for name, code in codes.items()]
        for checkout in checkouts:
            checkout.run("keys create reader")
            result = json.loads(checkout.run(AUDIT))["result"]
            figures = {name: round(found["auc"], 3) for name, found in result["attacks"].items()}
            print(f"{checkout.name}: risk {result['verdict']['risk']}, AUC {figures}")
        print(f"{'':36} {'before':>8} {'now':>8} {'ratio':>8}")
        for name, (command, rounds) in COMMANDS.items():
            runs = [[checkout.seconds(command) for checkout in checkouts] for _ in range(rounds)]
            wall, cpu = np.median(runs, axis=0).T
            show(f"{name}, median wall s", *wall)
            show(f"{name}, median CPU s", *cpu)
        shares, sizes = zip(*(checkout.idle() for checkout in checkouts), strict=True)
        show("idle serve, % of a core", *shares)
        show("idle serve, summed PSS in GB", *sizes)


if __name__ == "__main__":
    main()
