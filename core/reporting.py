"""Put what the attacks found into the result, the charts and the tables of scores."""

import platform
import sys
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

from rowleak.core.attacks.running import Outcome
from rowleak.core.model import Bools, Floats, Ints
from rowleak.core.prepare.columns import comparable
from rowleak.core.prepare.evidence import Prepared
from rowleak.core.registry import ATTACKS
from rowleak.core.statistics.baseline import Baseline
from rowleak.core.statistics.curve import row_order_accuracy
from rowleak.core.statistics.doubts import MISFIT, misfits
from rowleak.core.statistics.evaluation import Evaluation, Scope
from rowleak.core.statistics.groups import FEWEST_ROWS, split
from rowleak.core.statistics.truth import Truth
from rowleak.core.thresholds import Thresholds

OWN_VERSIONS = {"rowleak": version("rowleak"), "python": platform.python_version()}
LIBRARIES = {name: name for name in ("numpy", "pandas", "scipy", "lightgbm", "xgboost")} | {
    "scikit-learn": "sklearn",
    "onnxruntime": "onnxruntime",
}
# The attacks whose absence a verdict mentions. Few models store rows, so that one is left out.
STRONGER = ("reference", "leaf")


def versions() -> dict[str, str]:
    loaded = {name: sys.modules.get(module) for name, module in LIBRARIES.items()}
    return OWN_VERSIONS | {name: module.__version__ for name, module in loaded.items() if module}


def add_evaluation(
    result: dict[str, Any],
    prepared: Prepared,
    outcome: Outcome,
    member: Bools,
    *,
    label: pd.Series,
    group_columns: pd.DataFrame,
    thresholds: Thresholds,
) -> dict[str, Any]:
    """Add all that needs the truth, and return the points of the ROC curves.

    `member` is in the order of the evidence, and the columns in that of the file.
    """
    evidence, rows = prepared.evidence, prepared.rows
    scores = {name: finding.scores for name, finding in outcome.findings.items()}
    truth = Truth(member, prepared.copies)
    classifies = evidence.predictions.kind != "values"
    classes = split(label.take(rows), member, band_numbers=False) if classifies else []
    by_column = {
        str(name): split(column.take(rows), member, band_numbers=True)
        for name, column in group_columns.items()
    }
    groups = classes + [group for groups in by_column.values() for group in groups]
    baseline = Baseline(evidence, truth, prepared.alike, result["seed"])
    doubt = MISFIT if misfits(evidence, member) else None
    if doubt and evidence.model is None:
        # The verdict is still true of these predictions, which the user made.
        result["notes"].append(doubt)
        doubt = None
    evaluation = Evaluation(scores, truth, groups, baseline, thresholds, doubt)

    for reading in evaluation.whole:
        result["attacks"][reading.attack] |= reading.figures
    if "error_sort" in scores:
        by_hand = row_order_accuracy(scores["error_sort"], member, rows)
        result["attacks"]["error_sort"]["row_order_accuracy"] = by_hand
    overall, by_access = _scopes(outcome)
    verdicts = {access: evaluation.verdict(scope) for access, scope in by_access.items()}
    result["verdict"] = evaluation.verdict(overall) | {"by_access": verdicts}
    result["strongest_attack"] = evaluation.strongest()
    result["blind_baseline"] = baseline.record()
    result["by_class"] = evaluation.breakdown(classes) if classes else None
    result["by_group"] = {name: evaluation.breakdown(each) for name, each in by_column.items()}
    result["notes"] += [
        f"Column {name!r} does not give two groups with {FEWEST_ROWS} members and {FEWEST_ROWS} "
        "non-members each, so there are no results by it."
        for name, each in by_column.items()
        if not each
    ]
    return evaluation.roc


def _scopes(outcome: Outcome) -> tuple[Scope, dict[str, Scope]]:
    """Whoever holds the file can also query it, so file access takes in every attack."""

    def scope(names: Sequence[str], gap: str | None) -> Scope:
        if failed := [name for name in names if name in outcome.failed]:
            gap = f"An attack that applies to this model failed: {', '.join(failed)}."
        # A model that stores its rows has no leaves, and nothing is missing.
        wanted = STRONGER[:1] if "stored_rows" in outcome.findings else STRONGER
        return Scope(
            ran=[name for name in names if name in outcome.findings],
            missing=[name for name in names if name in wanted and name in outcome.skipped],
            gap=gap,
        )

    tried = {ATTACKS[name].access for name in outcome.findings}
    queries = [name for name, entry in ATTACKS.items() if entry.access == "query"]
    no_query = None if "query" in tried else "No attack on the model's answers ran."
    no_file = None if "file" in tried else "No attack looked inside the model's file."
    by_access = {"query": scope(queries, no_query), "file": scope(list(ATTACKS), no_file)}
    return scope(list(ATTACKS), None), by_access


def score_tables(
    scores: Mapping[str, Floats],
    prepared: Prepared,
    *,
    errors: Floats,
    member: Bools | None,
    ids: pd.Series | None,
    seed: int,
) -> dict[str, pd.DataFrame]:
    size = len(errors)
    rank = pd.Series(np.arange(1, size + 1))
    called = rank <= prepared.evidence.member_count
    texts = None if ids is None else comparable(ids).astype("str").array
    # A stream of its own, so that ties do not fall in the order of the evidence.
    shuffle = np.random.default_rng([seed, 1]).permutation(size)

    def table(values: Floats) -> pd.DataFrame:
        order: Ints = shuffle[np.argsort(-values[shuffle], kind="stable")]
        rows = prepared.rows[order]
        truth = np.zeros(size, bool) if member is None else member[order]
        columns = {
            "rank": rank,
            "row": rows,
            "row_id": pd.array([], dtype="str").take(np.full(size, -1), allow_fill=True)
            if texts is None
            else texts.take(rows),
            "score": values[order],
            "error": errors[order],
            "predicted_member": called,
            "member": pd.arrays.BooleanArray(truth, mask=np.full(size, member is None)),
        }
        return pd.DataFrame(columns, copy=False)

    return {name: table(values) for name, values in scores.items()}
