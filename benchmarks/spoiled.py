"""Spoil audits of leaky models with everyday mistakes: any that then passes is a wrong pass.

python -m benchmarks.spoiled [--rows 1200] [--seed 0] [--served] [MISTAKE ...]

With --served the model is given as predictions, so that no check can look into its file.
"""

import argparse
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import f_classif
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from benchmarks.correct import Way, audited
from benchmarks.data import public_table
from rowleak.errors import InputError

TABLES = ("cases/churn", "cases/german_credit", "cases/wine_quality", "tables/phoneme")
MODELS = {
    "tree": DecisionTreeClassifier(random_state=0),
    "forest": RandomForestClassifier(30, random_state=0),
    "lightgbm": LGBMClassifier(n_estimators=40, verbose=-1, n_jobs=1),
    "xgboost": XGBClassifier(n_estimators=30, subsample=0.8, n_jobs=1),
    "neighbours": KNeighborsClassifier(),
}
PASSES = ("none_found", "low")


@dataclass(frozen=True)
class Handover:
    """What the model was trained on, and what the audit is given. Each has a `target` column."""

    trained: pd.DataFrame
    members: pd.DataFrame
    others: pd.DataFrame

    @property
    def everyone(self) -> pd.DataFrame:
        return pd.concat([self.members, self.others])

    @property
    def strongest(self) -> list[str]:
        """The columns with many values, the most predictive first."""
        rows = self.trained.drop(columns="target")
        rows = rows.loc[:, rows.nunique() > 3]
        return list(rows.columns[np.argsort(-f_classif(rows, self.trained.target)[0])])

    def given(self, change: Callable[[pd.DataFrame], pd.DataFrame]) -> "Handover":
        return replace(self, members=change(self.members), others=change(self.others))


def scaled_outside(right: Handover) -> Handover:
    numbers = right.trained[right.strongest]
    return replace(
        right, trained=right.trained.assign(**(numbers - numbers.mean()) / numbers.std())
    )


def columns_swapped(right: Handover) -> Handover:
    one, two = right.strongest[:2]
    return right.given(lambda rows: rows.assign(**{one: rows[two], two: rows[one]}))


def other_unit(right: Handover) -> Handover:
    name = right.strongest[0]
    return right.given(lambda rows: rows.assign(**{name: rows[name] * 2.54}))


def logarithm_outside(right: Handover) -> Handover:
    logs = np.arcsinh(right.trained[right.strongest[:3]])
    return replace(right, trained=right.trained.assign(**logs))


def missing_as_a_code(right: Handover) -> Handover:
    def gaps(rows: pd.DataFrame, code: float) -> pd.DataFrame:
        missing = (rows.index.to_numpy()[:, None] + np.arange(3)) % 3 == 0
        return rows.assign(**rows[right.strongest[:3]].mask(missing, code))

    return replace(right.given(lambda rows: gaps(rows, -999)), trained=gaps(right.trained, 0))


def rounded_on_export(right: Handover) -> Handover:
    step = right.trained[right.strongest].std()
    return right.given(lambda rows: rows.assign(**(rows[step.index] / step).round() * step))


def another_split(right: Handover) -> Handover:
    rows = right.everyone.sample(frac=1, random_state=1)
    return replace(right, members=rows[: len(right.members)], others=rows[len(right.members) :])


def oversampled_outside(right: Handover) -> Handover:
    rows = right.trained
    rare = rows[rows.target != rows.target.mode()[0]].sort_values("target")
    between = (rare + rare.groupby("target").shift().assign(target=rare.target)).dropna() / 2
    return replace(right, trained=pd.concat([rows, between.astype({"target": int})]))


MISTAKES: dict[str, Callable[[Handover], Handover]] = {
    "refitted_on_all": lambda right: replace(right, trained=right.everyone),
    "same_file_twice": lambda right: replace(right, others=right.members),
    "whole_table_as_others": lambda right: replace(right, others=right.everyone),
    "sides_swapped": lambda right: replace(right, members=right.others, others=right.members),
    "labels_out_of_step": lambda right: right.given(
        lambda rows: rows.assign(target=np.roll(rows.target, 1))
    ),
    "a_sample_of_the_members": lambda right: replace(right, members=right.members[::3]),
} | {
    mistake.__name__: mistake
    for mistake in (
        another_split,
        scaled_outside,
        columns_swapped,
        other_unit,
        logarithm_outside,
        missing_as_a_code,
        rounded_on_export,
        oversampled_outside,
    )
}


def outcome(
    model: Any, handover: Handover, way: Way, seed: int, weighted: bool = False
) -> dict[str, Any]:
    """The audit of a fitted model with the rows handed over."""
    try:
        result = audited(model, handover.everyone, len(handover.members), way, seed, weighted)
    except InputError:
        return {"risk": "refused", "basis": "", "failed": ""}
    failed = " ".join(check.name for check in result.checks if not check.passed)
    return {"risk": result.verdict.risk, "basis": result.basis, "failed": failed}


def spoiled_audits(
    tables: Mapping[str, pd.DataFrame],
    models: Mapping[str, Any],
    mistakes: Sequence[str],
    *,
    seed: int = 0,
    served: bool = False,
) -> Iterator[dict[str, Any]]:
    """Each mistake on each model and table whose correct audit is `high`."""

    def tried(estimator: Any, handover: Handover) -> dict[str, Any]:
        trained = handover.trained
        model = clone(estimator).fit(trained.drop(columns="target"), trained.target)
        return outcome(model, handover, "predictions" if served else "file", seed)

    for table, rows in tables.items():
        members, others = rows[: len(rows) // 2], rows[len(rows) // 2 :]
        right = Handover(members, members, others)
        for model, estimator in models.items():
            if tried(estimator, right)["risk"] != "high":
                continue
            for mistake in mistakes:
                found = tried(estimator, MISTAKES[mistake](right))
                yield {"table": table, "model": model, "mistake": mistake} | found


def sample(name: str, rows: int, seed: int) -> pd.DataFrame:
    """Random rows of a shared table."""
    table = public_table(name).drop(columns="member", errors="ignore")
    return drawn(table, rows, seed)


def drawn(table: pd.DataFrame, rows: int, seed: int) -> pd.DataFrame:
    """Random rows, without the classes that are too rare to be on both sides."""
    table = table.sample(min(rows, len(table)), random_state=seed)
    table = table[table.groupby("target").target.transform("size") >= 20].reset_index(drop=True)
    features = table.drop(columns="target").astype(float)
    features.columns = [f"x{place}" for place in range(features.shape[1])]
    return features.assign(target=pd.factorize(table.target, sort=True)[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mistakes", nargs="*", default=list(MISTAKES), metavar="MISTAKE")
    parser.add_argument("--rows", type=int, default=1200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--served", action="store_true")
    options = parser.parse_args()
    tables = {name: sample(name, options.rows, options.seed) for name in TABLES}
    found = []
    for row in spoiled_audits(
        tables, MODELS, options.mistakes, seed=options.seed, served=options.served
    ):
        print(*row.values(), sep="\t", flush=True)
        found.append(row)
    results = pd.DataFrame(found)
    print(pd.crosstab(results.mistake, results.risk, margins=True))
    print(f"Wrong passes: {results.risk.isin(PASSES).sum()} of {len(results)}")


if __name__ == "__main__":
    main()
