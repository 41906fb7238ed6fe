"""CPU time and power on the inputs that cost the most for their size.

python -m benchmarks.hard_cases [--seed N] [--before FOLDER] [WORD ...]

A WORD picks the cases whose names hold it. Another seed draws other rows. With --before, each case
is also run by a checkout of another version, on the same model and rows. Everything runs on one
core, and the times leave out imports and fitting the model.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import joblib
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.data import public_table
from benchmarks.power import ROOT
from benchmarks.speed.cases import booster, forest, numbers
from benchmarks.tuned import MOST_ROWS, tuned


def split(table, fit):
    """A model fitted on four fifths of the table, and the table with its members marked."""
    table = table.reset_index(drop=True)
    member = table.index < len(table) * 4 // 5
    model = fit(table[member].drop(columns="target"), table.target[member])
    return model, table.assign(member=member)


def subsampled(name, library, seed):
    table = public_table(f"tables/{name}").sample(MOST_ROWS, random_state=seed)
    table["target"] = pd.factorize(table.target, sort=True)[0]
    return split(table, partial(tuned, library))


def wide(seed):
    return split(numbers(3000, 2000, seed=seed), booster().fit)


def many_classes(seed):
    return split(numbers(6000, classes=150, seed=seed), forest(max_depth=10).fit)


CASES = {
    **{
        f"{name}, subsampled {library}": partial(subsampled, name, library)
        for name in ("phoneme", "adult", "telco_churn")
        for library in ("xgboost", "lightgbm")
    },
    "2,000 columns, LightGBM": wide,
    "150 classes, repair": many_classes,
}


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--before", type=Path)
    options = parser.parse_args()
    names = [name for name in CASES if any(word in name for word in options.words or [""])]
    if not names:
        parser.error(f"the cases are: {'; '.join(CASES)}")
    print("| Case | CPU s | Risk | AUC / TPR at 1% FPR |\n" + "|---" * 4 + "|")
    for name in names:
        with tempfile.NamedTemporaryFile() as saved, threadpool_limits(1):
            joblib.dump((name, *CASES[name](options.seed)), saved.name)
            for code in filter(None, (options.before, ROOT)):
                print(f"| {name}{' (before)' * (code != ROOT)} | ", end="", flush=True)
                command = [
                    sys.executable,
                    "-P",
                    ROOT / "benchmarks/hard_cases_measure.py",
                    saved.name,
                ]
                subprocess.run(command, check=True, env=os.environ | {"PYTHONPATH": str(code)})


if __name__ == "__main__":
    main()
