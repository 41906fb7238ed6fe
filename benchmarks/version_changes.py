"""The attacks on people who were added or removed: `python -m benchmarks.version_changes`."""

import time
from collections import Counter
from collections.abc import Callable
from itertools import combinations
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier

from benchmarks.data import public_table
from rowleak.core import audit
from rowleak.core.assessments.history import History, Release
from rowleak.core.assessments.interface import Case
from rowleak.core.assessments.versions.changes import BY_TREES, Changes, assess_changes
from rowleak.core.assessments.versions.comparing import (
    compare_answers,
    compare_gradients,
    compare_systems,
)
from rowleak.core.assessments.versions.counts import compare_counts
from rowleak.core.assessments.versions.equations import read_systems
from rowleak.core.assessments.versions.matching import Match, Matcher
from rowleak.core.assessments.versions.pairs import pair_with
from rowleak.core.attacks.interface import Context
from rowleak.core.models import adapt
from rowleak.core.options import FrameOptions
from rowleak.core.registry import Access
from rowleak.core.repair import repair
from rowleak.core.repair.model import RepairedModel
from rowleak.core.table.roles import prepare_rows, read_columns
from rowleak.core.thresholds import Thresholds

OPTIONS = FrameOptions(label_column="target", member_column="member", id_column="id")
SECONDS = 60
LEARNERS: dict[str, Callable[[int], list[Any]]] = {
    "linear": lambda seed: [StandardScaler(), LogisticRegression(max_iter=1000)],
    "tree": lambda seed: [DecisionTreeClassifier(min_samples_leaf=10, random_state=0)],
    "booster": lambda seed: [lightgbm.LGBMClassifier(n_estimators=30, verbose=-1, n_jobs=1)],
    "forest": lambda seed: [RandomForestClassifier(10, max_depth=4, random_state=seed)],
}


def adult(rows: int, seed: int) -> pd.DataFrame:
    """A sample, of which the first four fifths are members."""
    table = public_table("tables/adult")
    table = table.sample(rows, random_state=seed, ignore_index=True)
    return table.assign(id=table.index, member=table.index < 0.8 * rows)


def train(kind: str, table: pd.DataFrame, seed: int = 0) -> Any:
    encode = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude="number")),
        remainder="passthrough",
        sparse_threshold=0,
    )
    members = table[table.member]
    features = members.drop(columns=["id", "member", "target"])
    return make_pipeline(encode, *LEARNERS[kind](seed)).fit(features, members.target)


def without(table: pd.DataFrame, people: int, seed: int) -> pd.DataFrame:
    """The table, less some of its members."""
    return table.drop(table[table.member].sample(people, random_state=seed).index)


def published(model: Any, table: pd.DataFrame, access: Access = "file") -> Release:
    return Release("earlier[0]", access, lambda: (table, OPTIONS), lambda: adapt(model))


def set_up(
    model: Any, table: pd.DataFrame, *releases: Release, options: FrameOptions = OPTIONS
) -> tuple[Case, list[Match]]:
    """What an audit hands to the comparison, without the cost of its other assessments."""
    model = None if model is None else adapt(model)
    columns = read_columns(model, table, options)
    given, context = prepare_rows(model, columns, 0), Context(0, SECONDS)
    case = Case(given, columns, options, Thresholds(), context, print, None, History(releases), {})
    return case, [Matcher(columns).match(release) for release in releases]


def compare(old: Any, before: pd.DataFrame, new: Any, after: pd.DataFrame) -> Changes:
    return assess_changes(*set_up(new, after, published(old, before)))


def aucs(old: Any, before: pd.DataFrame, new: Any, after: pd.DataFrame) -> dict[str, float]:
    """How well each attack ranks the removed people above everyone else."""
    case, [match] = set_up(new, after, published(old, before))
    pair = pair_with(case, match)
    assert pair.old.evidence and pair.new.evidence
    systems = [
        read_systems(version, SECONDS / 4) for version in (pair.old.evidence, pair.new.evidence)
    ]
    attacks = {"answers": compare_answers(pair.old, pair.new)}
    members, changed = (pair.then.sum(), pair.now.sum()), int(np.sum(pair.then != pair.now))
    if found := compare_gradients(
        pair.old, pair.new, members=members, changed=changed, seconds=SECONDS
    ):
        attacks["gradients"] = found
    attacks |= compare_systems(systems[0], systems[1], changed)
    if "leaves" in attacks:
        change = pair.now.astype(np.intp) - pair.then
        counts = compare_counts(pair.old.evidence, pair.new.evidence, change, SECONDS / 4)
        attacks |= {kind: counts.narrow(attacks[kind]) for kind in BY_TREES if kind in attacks}
    return {name: roc_auc_score(pair.removed, each.removed) for name, each in attacks.items()}


def is_claim(changes: Changes) -> bool:
    assert not any("not measured" in doubt for doubt in changes.doubts["file"])
    return any(each["file"].risk in ("medium", "high") for each in (changes.added, changes.removed))


def how_shown(changes: Changes) -> str:
    """What the files show of the removed people: who they are, what they are like, or nothing."""
    kinds = {each.kind for each in changes.disclosures if " removed since" in each.detail}
    return "picked out" if kinds - {"small_cells"} else "branch or class" if kinds else "nothing"


def erasures() -> None:
    print("Adult, 8,000 rows: what the pairs show, and each attack's mean AUC")
    table = adult(8000, 1)
    for kind, people, added, pairs in [
        ("linear", 5, 0, 20),
        *((k, 1, added, 10) for added in (0, 150) for k in ("linear", "tree", "booster")),
    ]:
        before = without(table, added, 0)
        old, shown, passes, found = train(kind, before), Counter[str](), 0, []
        for seed in range(pairs):
            after = table.drop(before.index.difference(without(before, people, seed).index))
            new = train(kind, after)
            changes = compare(old, before, new, after)
            shown[how_shown(changes)] += 1
            risks = {each["file"].risk for each in (changes.added, changes.removed)}
            passes += risks <= {None, "none_found", "low"}
            found.append(aucs(old, before, new, after))
        means = pd.DataFrame(found).mean().round(3).to_dict()
        print(f"  {kind}, {people} removed, {added} added: {dict(shown)}, {passes} pass; {means}")


def look_alikes() -> None:
    """Whether any attack could pick out the people whom ours leaves in a crowd."""
    print("Crowds of one branch and class: erasing another of them gives the very same model")
    table = adult(8000, 1)
    features = table.drop(columns=["id", "member", "target"])
    for kind in ("tree", "booster"):
        old, same = train(kind, table), []
        inputs = old[0].transform(features)
        leaves = old[1].apply(inputs) if kind == "tree" else old[1].predict(inputs, pred_leaf=True)
        crowds = table.groupby([*leaves.reshape(len(table), -1).T, "target"]).ngroup()[table.member]
        for seed in range(10):
            after = without(table, 1, seed)
            new, [erased] = train(kind, after), table.index.difference(after.index)
            if how_shown(compare(old, table, new, after)) != "picked out":
                others = crowds.index[crowds == crowds[erased]].drop(erased)
                models = [_numbers(train(kind, table.drop(row))) for row in others[:10]]
                same.append(f"{models.count(_numbers(new))} of {len(models)} ({len(others)})")
        print(f"  {kind}: {', '.join(same)}", flush=True)


def _numbers(pipeline: Any) -> Any:
    model = pipeline[-1]
    if isinstance(model, DecisionTreeClassifier):
        return model.tree_.__getstate__()["nodes"].tolist(), model.tree_.value.tolist()
    return model.booster_.dump_model()["tree_info"]


def false_claims() -> None:
    print("Pairs with a claim of medium or high")
    table = adult(2000, 2)
    claims = 0
    for seed in range(10):
        old, new = train("forest", table, 2 * seed), train("forest", table, 2 * seed + 1)
        for people in (1, 2, 3, 5, 9, 20, 50, 100, 150, 200):
            # The old table lists as members some people who trained neither version.
            listed = table.id.isin(table[~table.member].id.sample(people, random_state=seed))
            claims += is_claim(compare(old, table.assign(member=table.member | listed), new, table))
    print(f"  a new seed, and nobody truly changed: {claims} of 100", flush=True)

    claims = 0
    for seed in range(10):
        both = adult(12_000, 10 + seed)
        before, after = both[both.id % 3 != 0], both[both.id % 3 != 1]
        for kind in ("linear", "forest"):
            claims += is_claim(compare(train(kind, before), before, train(kind, after, 1), after))
    print(f"  half of 6,400 members replaced: {claims} of 20", flush=True)


def repairs() -> None:
    table = adult(2000, 2)
    tables = [table, *(without(table, people, people) for people in (1, 2, 5, 50))]
    quick = OPTIONS.model_dump(exclude_unset=True) | {"attacks": ["error_sort"]}
    quick["collected_columns"] = ["education_num"]
    texts = [repair(train("tree", each), each, **quick, parallel_map=map).text for each in tables]
    versions = [(RepairedModel(t), each) for t, each in zip(texts, tables, strict=True)]
    claims = sum(is_claim(compare(*old, *new)) for old, new in combinations(versions, 2))
    print(f"  repaired models: {claims} of 10", flush=True)


def cost() -> None:
    table = adult(8000, 1)
    after = without(table, 5, 0)
    for kind in ("linear", "booster"):
        old, new = train(kind, table), train(kind, after)
        case, matches = set_up(new, after, published(old, table))
        start = time.process_time()
        assess_changes(case, matches)
        middle = time.process_time()
        audit(new, after, OPTIONS, parallel_map=map, cores=lambda: 1)
        alone = time.process_time() - middle
        print(f"{kind}: {middle - start:.1f} CPU s, and {alone:.1f} for an audit alone", flush=True)


if __name__ == "__main__":
    erasures()
    look_alikes()
    false_claims()
    repairs()
    cost()
