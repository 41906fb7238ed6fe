"""Audit models that saw none of the rows: any leak claimed is false.

python -m benchmarks.null [--runs 200]
"""

import argparse
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from benchmarks.data import public_table
from rowleak.core import audit
from rowleak.core.result import Result, Verdict

TABLES = ("churn", "german_credit", "adult", "wine_quality")
MODELS = (
    DecisionTreeClassifier(random_state=0),
    RandomForestClassifier(30, random_state=0),
    HistGradientBoostingClassifier(max_iter=30, random_state=0),
    KNeighborsClassifier(),
    # These three are for the answers attack, which seldom applies to the others.
    DecisionTreeClassifier(min_samples_leaf=10, random_state=0),
    DecisionTreeRegressor(min_samples_leaf=10, random_state=0),
    make_pipeline(StandardScaler(), LogisticRegression()),
)
CHANCE = {"auc": 0.5, "tpr_at_1pct_fpr": 0.01, "advantage": 0.0}


def null_results(
    tables: Sequence[pd.DataFrame], models: Sequence[Any], runs: int, *, members: int
) -> Iterator[Result]:
    """Each run trains on some rows, and audits twice as many others, the first half as members."""
    for run in range(runs):
        rows = tables[run % len(tables)].sample(frac=1, random_state=run)
        size = min(members, len(rows) // 3)
        training, table = rows[:size], rows[size : 3 * size]
        model = clone(models[run // len(tables) % len(models)])
        model.fit(training.drop(columns="target"), training.target)
        yield audit(
            model,
            table.copy().assign(member=np.arange(len(table)) < size),
            label_column="target",
            member_column="member",
            seed=run,
            parallel_map=map,
        ).result


def claims_leak(verdict: Verdict) -> bool:
    """By the attacks' bounds, before the checks, which a model that saw no row rightly fails."""
    return bool(verdict.lower_bounds) and not verdict.confounded


def coverage(results: Sequence[Result]) -> pd.DataFrame:
    """For each attack and run, whether each interval holds chance."""
    return pd.DataFrame(
        {"attack": attack}
        | {
            metric: lower <= CHANCE[metric] <= upper
            for metric, (lower, upper) in figures.intervals.items()
            if metric in CHANCE
        }
        for result in results
        for attack, figures in result.attacks.items()
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    runs = parser.parse_args().runs
    tables = [public_table(f"cases/{name}").drop(columns="member") for name in TABLES]
    results = list(null_results(tables, MODELS, runs, members=500))
    verdicts = [result.verdict for result in results]
    print(f"Verdicts that claim a leak: {sum(map(claims_leak, verdicts))} of {runs}")
    print("Risks:", dict(Counter(verdict.risk for verdict in verdicts)))
    print("Sides said to differ:", sum(r.blind_baseline.sides_differ for r in results))
    crashes = [why for r in results for why in r.skipped.values() if why.startswith("It failed")]
    print("Attacks that failed:", dict(Counter(crashes)))
    covered = coverage(results).groupby("attack", sort=False)
    print("Share of 95% intervals that hold chance:")
    print(covered.mean().round(3).assign(runs=covered.size()))


if __name__ == "__main__":
    main()
