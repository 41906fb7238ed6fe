"""Power and cost of the leaf attack alone against LightGBM and XGBoost.

python -m benchmarks.boosters [defaults] [weakened]

Half of each table trains the model. Each case runs in a fresh process on one thread. CPU time is
the attack's; peak memory is the whole process's, with its libraries, the table and the model.
"""

import argparse
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from threadpoolctl import threadpool_limits
from xgboost import XGBClassifier

from benchmarks.data import public_table
from benchmarks.power import power
from rowleak.core.attacks.interface import Context
from rowleak.core.attacks.leaf import leaf
from rowleak.core.models import adapt
from rowleak.core.table.evidence import Evidence

# About the attack's share of a job's default budget.
BUDGET_SECONDS = 210
MODELS = {
    "LightGBM": lambda **options: LGBMClassifier(verbose=-1, n_jobs=1, **options),
    "XGBoost": lambda **options: XGBClassifier(n_jobs=1, **options),
}
BOOSTERS = ("LightGBM", "XGBoost")


@dataclass(frozen=True)
class Case:
    table: str
    model: str
    setting: str = "defaults"
    options: dict[str, Any] = field(default_factory=dict)
    sample_weights: bool = False
    # The share of the rows, members and others alike, that the attacker holds.
    held: float = 1.0


def weakened(model: str) -> list[Case]:
    lightgbm = model == "LightGBM"
    settings = {
        "subsample=0.8": {"subsample": 0.8} | ({"subsample_freq": 1} if lightgbm else {}),
        "scale_pos_weight=5": {"scale_pos_weight": 5},
        "L1 and L2": {"reg_alpha": 0.5, "reg_lambda": 3},
        "10 rounds": {"n_estimators": 10},
        "max_depth=3": {"max_depth": 3},
        "dart": {"boosting_type": "dart"} if lightgbm else {"booster": "dart", "rate_drop": 0.1},
    }
    return [
        *(Case("churn", model, name, options) for name, options in settings.items()),
        Case("churn", model, "sample weights", sample_weights=True),
        Case("churn", model, "90% of the rows", held=0.9),
        Case("churn", model, "50% of the rows", held=0.5),
    ]


GROUPS = {
    "defaults": [
        Case(table, model)
        for table in ("churn", "telco_churn", "phoneme", "adult")
        for model in BOOSTERS
    ],
    "weakened": [case for model in BOOSTERS for case in weakened(model)],
}


def load(name: str) -> tuple[pd.DataFrame, Any, Any]:
    """Features with text one-hot encoded, labels, and who is a member."""
    table = public_table("cases/churn" if name == "churn" else f"tables/{name}")
    labels = pd.factorize(table.pop("target"), sort=True)[0]
    half = np.random.default_rng(0).permutation(len(table)) < len(table) // 2
    member = table.pop("member").to_numpy(dtype=bool) if "member" in table else half
    return pd.DataFrame(pd.get_dummies(table).to_numpy(dtype=float)), labels, member


def run(case: Case) -> str:
    features, labels, member = load(case.table)
    rng = np.random.default_rng(1)
    weights = rng.uniform(0.3, 3, member.sum()) if case.sample_weights else None
    with threadpool_limits(1):
        fitted = MODELS[case.model](random_state=0, **case.options)
        model = adapt(fitted.fit(features[member], labels[member], sample_weight=weights))
        held = rng.permutation(len(labels))[: int(case.held * len(labels))]
        features, labels, member = features.iloc[held], labels[held], member[held]
        evidence = Evidence(model, features, labels, model.predict(features), int(member.sum()))
        start = time.process_time()
        finding = leaf(evidence, Context(budget_seconds=BUDGET_SECONDS))
        seconds = time.process_time() - start
    auc, tpr = power(member, finding.scores)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return (
        f"| {case.table} | {case.model} | {case.setting} | {auc:.3f} | {tpr:.3f} "
        f"| {finding.parameters['equations']} | {seconds:.1f} | {peak:.2f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=", ".join(GROUPS))
    groups = parser.parse_args().groups or ["defaults", "weakened"]
    if unknown := set(groups) - set(GROUPS):
        parser.error(f"unknown groups: {', '.join(sorted(unknown))}")
    print("| Table | Model | Setting | AUC | TPR at 1% FPR | Equations | CPU s | Peak GiB |")
    print("|---|---|---|---|---|---|---|---|")
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for line in pool.map(run, [case for group in groups for case in GROUPS[group]]):
            print(line, flush=True)


if __name__ == "__main__":
    main()
