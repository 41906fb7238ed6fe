"""Do twins speak for their models, and are fair splits by person taken for fair?

python -m benchmarks.splits twins
python -m benchmarks.splits people [--runs 200]
"""

import argparse
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from benchmarks.data import public_table
from benchmarks.null import claims_leak
from rowleak.core import audit
from rowleak.core.result import Result

TABLES = ("churn", "german_credit", "adult")
MODELS = {
    "tree": partial(DecisionTreeClassifier, random_state=0),
    "forest": partial(RandomForestClassifier, random_state=0),
    "LightGBM": partial(LGBMClassifier, verbose=-1, n_jobs=1),
    "XGBoost, subsampled": partial(XGBClassifier, subsample=0.8, n_jobs=1),
}
MOST_ROWS = 3333

run = partial(audit, label_column="target", parallel_map=map)


def twins() -> None:
    """Each model is split 80/20, and its twin is made from the 80 alone."""
    gaps = []
    for name in TABLES:
        table = public_table(f"cases/{name}").drop(columns="member").copy()
        table = table.sample(frac=1, random_state=0, ignore_index=True)[:MOST_ROWS]
        table["target"] = pd.factorize(table.target, sort=True)[0]
        table.columns = table.columns.str.replace(r"\W", "_", regex=True)
        member = table.index < 0.8 * len(table)
        for title, make in MODELS.items():
            model = make().fit(table[member].drop(columns="target"), table.target[member])
            real = run(model, table.assign(member=member), member_column="member").result
            twin = run(model, table[member]).result
            pairs = {a: (real.attacks[a].auc, twin.attacks[a].auc) for a in ("reference", "leaf")}
            gaps += [abs(one - other) for one, other in pairs.values()]
            failed = [check.name for check in twin.checks if not check.passed]
            print(name, title, {a: np.round(p, 3).tolist() for a, p in pairs.items()}, failed)
    print(
        f"A twin's AUC is {np.mean(gaps):.3f} from its model's on average, {max(gaps):.3f} at most."
    )


def panel(people: int, seed: int) -> pd.DataFrame:
    """One to nine visits for each person, whose traits and proneness to the label persist."""
    random = np.random.default_rng(seed)
    person = np.repeat(np.arange(people), random.integers(1, 10, people))
    traits, proneness = random.normal(size=(people, 4)), random.normal(size=people)
    features = traits[person] + random.normal(size=(len(person), 4)) * [0, 0.1, 0.5, 1]
    odds = features[:, 0] - features[:, 2] + 1.5 * proneness[person]
    label = random.random(len(person)) < 1 / (1 + np.exp(-odds))
    return pd.DataFrame(features, columns=list("abcd")).assign(target=label * 1, person=person)


def fair_splits(runs: int, *, people: int, **options: object) -> Iterator[Result]:
    """Audits of a model that saw none of these people, half of whom are called members."""
    for seed in range(runs):
        other, table = panel(people // 2, runs + seed), panel(people, seed)
        model = DecisionTreeClassifier(min_samples_leaf=5, random_state=0)
        model.fit(other[list("abcd")], other.target)
        table["member"] = table.person < people // 2
        yield run(model, table, member_column="member", seed=seed, **options).result


def people(runs: int) -> None:
    for unit, options in {"person": {"person_column": "person"}, "row": {}}.items():
        count = runs if options else runs // 10
        results = list(fair_splits(count, people=300, **options))
        differ = sum(result.blind_baseline.sides_differ for result in results)
        claims = sum(claims_leak(result.verdict) for result in results)
        print(f"By {unit}, of {count} fair splits: {differ} said to differ, {claims} claim a leak.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("which", choices=["twins", "people"])
    parser.add_argument("--runs", type=int, default=200)
    arguments = parser.parse_args()
    twins() if arguments.which == "twins" else people(arguments.runs)
