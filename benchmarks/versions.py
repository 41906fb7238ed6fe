"""What releases give away together: `python -m benchmarks.versions [PART ...]`.

No constant of the assessment may be chosen by its effect here.
"""

import math
import sys
import time
from itertools import product
from typing import Any, get_args

import lightgbm
import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

from benchmarks.data import public_table
from rowleak.core import audit
from rowleak.core.assessments.history import History, Release
from rowleak.core.assessments.versions.scoring import attacks_with
from rowleak.core.auditing import Audit
from rowleak.core.models import adapt
from rowleak.core.options import FrameOptions
from rowleak.core.registry import Access
from rowleak.core.repair import repair
from rowleak.core.result import RankingFigures
from rowleak.core.statistics.ceilings import ceilings
from rowleak.core.thresholds import AUC, TPR, Threshold, Thresholds

COLUMNS = {"label_column": "target", "member_column": "member"}
OPTIONS = FrameOptions(**COLUMNS)
VERSIONS = 12
NULL_SERIES = {"same model": 40, "never saw the rows": 40, "changing hold-out": 240}
# Sized so that one version's file gives away as much as the prototype's did.
LEARNERS = {
    "forest": lambda seed: RandomForestClassifier(30, max_depth=3, random_state=seed),
    "booster": lambda seed: lightgbm.LGBMClassifier(
        n_estimators=30,
        num_leaves=6,
        subsample=0.8,
        subsample_freq=1,
        colsample_bytree=0.8,
        random_state=seed,
        verbose=-1,
        n_jobs=1,
    ),
}


def read(rows: int, seed: int = 0) -> pd.DataFrame:
    """A sample of adult, with its categories numbered. Every other row is a member."""
    table = public_table("tables/adult")
    for name in {*table.select_dtypes(exclude="number"), "target"}:
        table[name] = pd.factorize(table[name], sort=True)[0]
    table = table.sample(rows, random_state=seed, ignore_index=True)
    return table.assign(member=np.arange(rows) % 2 == 0)


def fit(model: Any, table: pd.DataFrame) -> Any:
    train = table[table.member]
    return model.fit(train.drop(columns=["target", "member"]), train.target)


def published(name: str, model: Any, table: pd.DataFrame, done: Audit) -> Release:
    scores = {attack: (lambda rows=rows: rows) for attack, rows in done.scores.items()}
    return Release(
        name, "file", lambda: (table, OPTIONS), lambda: adapt(model), done.result, scores
    )


def run(model: Any, table: pd.DataFrame, releases: list[Release], **options: Any) -> Audit:
    return audit(model, table, history=History(releases), parallel_map=map, **COLUMNS, **options)


def rates(figures: RankingFigures) -> str:
    return f"{figures.auc:.3f} / {figures.tpr_at_1pct_fpr:.3f}"


def series() -> None:
    """Twelve versions on the same rows, each with a new seed."""
    table = read(8000)
    for (name, learner), access in product(LEARNERS.items(), get_args(Access)):
        releases: list[Release] = []
        attacks = attacks_with(access)
        # So that the first version's time has no imports in it.
        run(fit(learner(VERSIONS), table[:1000]), table[:1000], [])
        for version in range(1, VERSIONS + 1):
            model, shown = fit(learner(version), table), version in (1, 4, VERSIONS)
            start = time.process_time()
            done = run(model, table, releases if shown else [], attacks=attacks)
            seconds, result = time.process_time() - start, done.result
            if shown:
                together, alone = result.versions_together, result.attacks[result.strongest_attack]
                print(
                    f"{name}, {access}, version {version}: alone {rates(alone)}, together "
                    f"{rates(together.kept) if together else '-'}, {seconds:.2f} CPU s",
                    flush=True,
                )
            releases.append(published(str(version), model, table, done))


def null_series(kind: str, seed: int, pool: pd.DataFrame) -> list[tuple[Any, pd.DataFrame]]:
    """Three versions, with the tables of their audits, that give nothing more away together."""
    pool = pool.sample(2400, random_state=seed, ignore_index=True)
    pool["member"] = np.arange(len(pool)) < 400
    tables = [pool[:800]] * 3
    if kind == "same model":
        return [(fit(DecisionTreeClassifier(max_depth=5, random_state=0), pool), tables[0])] * 3
    if kind == "changing hold-out":
        # A third of it is new each time, and the newest rows are missing from the older tables.
        tables = [pd.concat([pool[:400], pool[400 + 150 * n : 850 + 150 * n]]) for n in range(3)]
    elsewhere = [pool[1200 + 400 * n :][:400].assign(member=True) for n in range(3)]
    models = [fit(DecisionTreeClassifier(max_depth=5, random_state=0), rows) for rows in elsewhere]
    return list(zip(models, tables, strict=True))


def false_claims() -> None:
    """Any bound above this version's own level counts, even if a failed check would hide it."""
    pool = read(4000)
    for kind, count in NULL_SERIES.items():
        claims = 0
        for seed in range(count):
            releases: list[Release] = []
            for place, (model, table) in enumerate(null_series(kind, seed, pool)):
                attacks = ["error_sort", "answers", "leaf"]
                done = run(model, table, releases if place == 2 else [], attacks=attacks)
                releases.append(published(str(place), model, table, done))
            together, level = done.result.versions_together, Thresholds().level
            changed = (
                each.risk in get_args(Threshold) for each in (together.added, together.removed)
            )
            alone = level(done.result.verdict.lower_bounds)
            claims += level(together.kept.lower_bounds) > alone or any(changed)
        print(f"{kind}: a false claim in {claims} of {count} series", flush=True)


def repaired() -> None:
    """Four repairs of one model, against the ceiling of their total μ."""
    table, releases, mu = read(2000), [], 0.5
    original = fit(LEARNERS["booster"](0), table)
    for version in range(4):
        made = repair(original, table, mu=mu, parallel_map=map, **COLUMNS)
        model = lightgbm.Booster(model_str=made.text)
        releases.append(published(str(version), model, table, made.audit))
    kept = run(model, table, releases[:-1]).result.versions_together.kept
    total = mu * math.sqrt(len(releases))
    most = ceilings(total, repairs=len(releases))
    print(f"repaired: {rates(kept)}, ceiling {most[AUC]:.3f} / {most[TPR]:.3f} at μ = {total:g}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (series, false_claims, repaired)}
    for chosen in sys.argv[1:] or parts:
        parts[chosen]()
