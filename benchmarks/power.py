"""Power and cost of the default audit on 12 cases, beside SACRO-ML's LiRA with 64 shadow models.

python -m benchmarks.power [--no-peer] [--no-stand-in] [--library] [--seed N] [CASE ...]

A CASE is a table (`churn`), a model (`forest`) or both (`churn/forest`). Power is AUC / TPR at 1%
FPR, with no interpolation. Times leave out imports, reading the table and fitting the target.
The audit uses the cores as a worker does, or with --library as `rowleak.audit` does.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import joblib
import numpy as np
import pandas as pd
import psutil
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.metrics import roc_auc_score, roc_curve
from sklearn.tree import DecisionTreeClassifier

from benchmarks.data import public_file
from rowleak.core import audit
from rowleak.core.references import stand_in
from rowleak.worker.sandbox.host import ONE_THREAD

ROOT = Path(__file__).resolve().parents[1]
PEER = ROOT / ".venvs" / "sacroml"
# In this order: otherwise SACRO-ML chooses its own, much larger, build of torch.
PEER_PACKAGES = ("torch==2.13.0", "sacroml==2.0.1", "adversarial-robustness-toolbox==1.20.1")

TABLES = ("churn", "german_credit", "adult", "wine_quality")
# Each with the stand-in that is the very same learner.
MODELS = {
    "tree": (DecisionTreeClassifier, "decision tree"),
    "forest": (RandomForestClassifier, "random forest"),
    "boosted": (HistGradientBoostingClassifier, "boosted trees"),
}
COLUMNS = {"label_column": "target", "member_column": "member"}

Power = tuple[float, float]


def power(member: Any, score: Any) -> Power:
    false, true, _ = roc_curve(member, score, drop_intermediate=False)
    return roc_auc_score(member, score), true[false <= 0.01].max()


def power_of(scores: pd.DataFrame) -> Power:
    return power(scores.member.to_numpy(dtype=bool), scores.score)


def cpu_seconds() -> float:
    """Of this process and its descendants, whether they have ended or wait in a pool."""
    me = psutil.Process()
    return sum(sum(process.cpu_times()[:4]) for process in (me, *me.children(recursive=True)))


@contextmanager
def timed(row: dict[str, Any]) -> Iterator[None]:
    cpu, wall = cpu_seconds(), time.perf_counter()
    yield
    row["CPU s"], row["wall s"] = cpu_seconds() - cpu, time.perf_counter() - wall


def run_rowleak(csv: Path, model_name: str, options: argparse.Namespace) -> dict[str, Any]:
    table = pd.read_csv(csv)
    features, members = table.drop(columns=["member", "target"]), table.member == 1
    kind, twin = MODELS[model_name]
    model = kind(random_state=0).fit(features[members], table.target[members])
    run = partial(audit, **COLUMNS, seed=options.seed)

    times: dict[str, Any] = {}
    with timed(times):
        done = run(model, table)
    row = {name: power_of(done.scores[name]) for name in ("error_sort", "reference", "leaf")}
    if options.stand_in:
        outputs = pd.DataFrame(model.predict_proba(features), columns=model.classes_)
        outputs = outputs.add_prefix("p_")
        served = partial(
            run,
            None,
            table.join(outputs),
            prediction_columns=list(outputs),
            feature_columns=list(features),
            attacks=["reference"],
        )
        row["stand-in"] = power_of(served().scores["reference"])
        others = stand_in.candidates(regression=False)
        del others[twin]
        with patch.object(stand_in, "candidates", return_value=others):
            row["stand-in, no twin"] = power_of(served().scores["reference"])
    return row | times


def peer_python() -> Path:
    python, ready = PEER / "bin" / "python", PEER / "ready"
    if not ready.exists():
        subprocess.run([sys.executable, "-m", "venv", PEER], check=True)
        for package in PEER_PACKAGES:
            subprocess.run([python, "-m", "pip", "install", package], check=True, stdout=sys.stderr)
        ready.touch()
    return python


def run_peer(python: Path, csv: Path, model_name: str) -> dict[str, Any]:
    """Its best mode for each figure, at the cost of training the shadow models and of one mode."""
    kind = MODELS[model_name][0]
    script = Path(__file__).with_name("power_peer.py")
    # A fresh folder, since it takes up any shadow models that it finds.
    with tempfile.TemporaryDirectory() as folder:
        command = [python, "-P", script, csv, f"{kind.__module__}.{kind.__name__}", folder]
        all_threads = {name: text for name, text in os.environ.items() if name not in ONE_THREAD}
        subprocess.run(command, check=True, cwd=folder, env=all_threads, stdout=sys.stderr)
        report = json.loads(Path(folder, "scores.json").read_text())
    best = np.max([power(**mode) for mode in report["modes"].values()], axis=0)
    return {"SACRO-ML": tuple(best), "its CPU s": report["cpu"], "its wall s": report["wall"]}


def show(name: str, row: dict[str, Any]) -> None:
    cells = [
        f"{value[0]:.3f} / {value[1]:.3f}" if np.ndim(value) else f"{value:.2f}"
        for value in row.values()
    ]
    print("|", " | ".join([name, *cells]), "|", flush=True)


def summarise(rows: list[dict[str, Any]]) -> None:
    total = {
        column: (np.mean if np.ndim(value) else np.sum)([row[column] for row in rows], axis=0)
        for column, value in rows[0].items()
    }
    show("**Mean power, total time**", total)
    print(f"\n{joblib.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}.")
    if "SACRO-ML" in total:
        cpu, wall = (total[f"{clock} s"] / total[f"its {clock} s"] for clock in ("CPU", "wall"))
        print(f"The audit took {cpu:.3f} of SACRO-ML's CPU time and {wall:.3f} of its wall time.")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", nargs="*", metavar="CASE")
    parser.add_argument("--data", type=Path, help="a folder of cases, in place of the public ones")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--no-peer", dest="peer", action="store_false")
    parser.add_argument("--no-stand-in", dest="stand_in", action="store_false")
    parser.add_argument("--library", action="store_true")
    options = parser.parse_args()
    as_in_a_worker = os.environ | dict.fromkeys(ONE_THREAD, "1")
    if not options.library and os.environ != as_in_a_worker:
        # The numerical libraries have read these already.
        os.execve(sys.executable, sys.orig_argv, as_in_a_worker)

    cases = {(t, m): {t, m, f"{t}/{m}"} for t in TABLES for m in MODELS}
    if unknown := set(options.cases).difference(*cases.values()):
        parser.error(f"no such case: {', '.join(sorted(unknown))}")
    if options.data and not options.data.is_dir():
        parser.error(f"{options.data} is not a folder. Name the cases' folder with --data.")
    python = peer_python() if options.peer else None

    rows: list[dict[str, Any]] = []
    for (table, model), names in cases.items():
        if options.cases and names.isdisjoint(options.cases):
            continue
        csv = options.data / f"{table}.csv" if options.data else public_file(f"cases/{table}")
        csv = csv.resolve()
        row = run_rowleak(csv, model, options) | (run_peer(python, csv, model) if python else {})
        if not rows:
            print("| Case |", " | ".join(row), "|\n" + "|---" * (len(row) + 1) + "|")
        show(f"{table}, {model}", row)
        rows.append(row)
    summarise(rows)


if __name__ == "__main__":
    main()
