"""One audit: prepare the evidence, run each attack that applies, and judge what they found."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import joblib
import numpy as np
import pandas as pd

from rowleak.core.attack import Context, Cores, ParallelMap
from rowleak.core.attacks.error_sort import row_errors
from rowleak.core.attacks.running import Outcome, choose, run_attacks
from rowleak.core.model import Description, Model
from rowleak.core.models import adapt
from rowleak.core.parallel import spread
from rowleak.core.prepare.columns import assign_roles, require, select_features
from rowleak.core.prepare.evidence import Prepared, prepare
from rowleak.core.prepare.members import count_members, read_members
from rowleak.core.prepare.predictions import read_predictions
from rowleak.core.registry import ATTACKS
from rowleak.core.reporting import add_evaluation, score_tables, versions
from rowleak.core.statistics.charts import chart_data
from rowleak.core.statistics.truth import count_duplicates
from rowleak.core.thresholds import Thresholds
from rowleak.errors import InputError, TableError

MOST_GROUP_COLUMNS = 10
MOST_FEATURES_RECORDED = 100
GUESSED_FEATURES = (
    "The table's other columns were taken for the model's features. If the sides differ only in "
    "columns that the model does not use, name the real features in feature_columns."
)
# The progress shown when the attacks start, and when they end.
ATTACKS_START, ATTACKS_END = 0.05, 0.95


@dataclass(frozen=True)
class Audit:
    # The summary, as strictly valid JSON values. It holds nothing about any single row.
    result: dict[str, Any]
    # What the report draws. Its size does not grow with the table.
    charts: dict[str, Any]
    # For each attack that ran, every row, the likeliest member first.
    scores: dict[str, pd.DataFrame]


def audit(
    model: object | None,
    table: pd.DataFrame,
    *,
    label_column: str,
    member_column: str | None = None,
    member_count: int | None = None,
    prediction_columns: Sequence[str] | None = None,
    feature_columns: Sequence[str] | None = None,
    id_column: str | None = None,
    group_columns: Sequence[str] = (),
    attacks: Sequence[str] | None = None,
    seed: int = 0,
    time_budget_seconds: float = 600,
    thresholds: Mapping[str, float] | None = None,
    parallel_map: ParallelMap | None = None,
    cores: Cores | None = None,
    progress: Callable[[str, float], None] | None = None,
) -> Audit:
    """Find out how well an attacker can tell which rows of `table` trained `model`.

    `model` is a fitted estimator, or None when `prediction_columns` holds its outputs.
    `member_column` says which rows trained it. With only `member_count`, the rows are ranked, but
    there is no accuracy and no verdict. `progress` is called with a stage and the share done.
    """
    report = progress or (lambda stage, done: None)
    report("preparing", 0.0)
    _check_options(model, prediction_columns, group_columns, seed, time_budget_seconds)
    chosen, limits = (
        choose(None if attacks is None else _names(attacks)),
        Thresholds.of(thresholds or {}),
    )
    target = model if model is None or isinstance(model, Model) else adapt(model)
    table = table.rename(columns=str).reset_index(drop=True)
    if not len(table):
        raise TableError("The table has no rows.")
    outputs, groups = _names(prediction_columns), list(dict.fromkeys(_names(group_columns)))
    roles = {"label_column": label_column, "member_column": member_column, "id_column": id_column}
    claimed = assign_roles(
        table,
        {role: _names(name) for role, name in roles.items()} | {"prediction_columns": outputs},
    )
    require(table, groups, "group_columns")
    label = table[str(label_column)]
    member = None if member_column is None else read_members(table[str(member_column)])
    members = count_members(member, member_count, len(table))
    features = select_features(
        table,
        target.inputs if target else None,
        chosen=None if feature_columns is None else _names(feature_columns),
        claimed=claimed,
        groups=groups,
    )
    source = target or read_predictions(table[outputs], label, member)
    prepared = prepare(source, features, label, member_count=members, seed=seed)

    outcome = run_attacks(
        chosen,
        prepared,
        Context(seed, time_budget_seconds, parallel_map or spread, cores or joblib.cpu_count),
        lambda name, done: report(name, ATTACKS_START + (ATTACKS_END - ATTACKS_START) * done),
    )

    report("statistics", ATTACKS_END)
    result = _describe(prepared, outcome)
    result["seed"] = seed
    result["parameters"] = roles | {
        "member_count": member_count,
        "prediction_columns": outputs or None,
        "feature_count": features.shape[1],
        "feature_columns": list(features.columns[:MOST_FEATURES_RECORDED]),
        "group_columns": groups,
        "attacks": chosen,
        "time_budget_seconds": time_budget_seconds,
        "thresholds": asdict(limits),
    }
    roc = {}
    if member is not None:
        member = member[prepared.rows]
        roc = add_evaluation(
            result,
            prepared,
            outcome,
            member,
            label=label,
            group_columns=table[groups],
            thresholds=limits,
        )
        if (
            not target
            and feature_columns is None
            and (result["blind_baseline"] or {}).get("columns")
        ):
            result["notes"].append(GUESSED_FEATURES)
    if prepared.copies is not None:
        result["duplicates"] = count_duplicates(prepared.copies, member)
    scores = {name: finding.scores for name, finding in outcome.findings.items()}
    errors = 0.0 - scores["error_sort"] if "error_sort" in scores else row_errors(prepared.evidence)
    ids = None if id_column is None else table[str(id_column)]
    tables = score_tables(scores, prepared, errors=errors, member=member, ids=ids, seed=seed)
    charts = chart_data(errors, members, scores, member) | {"roc": roc}
    report("statistics", 1.0)
    return Audit(_strict_json(result), _strict_json(charts), tables)


def _check_options(
    model: object | None,
    prediction_columns: Sequence[str] | None,
    group_columns: Sequence[str],
    seed: int,
    time_budget_seconds: float,
) -> None:
    if (model is None) == (not _names(prediction_columns)):
        raise InputError("Give either a model or prediction_columns, and not both.")
    if len(_names(group_columns)) > MOST_GROUP_COLUMNS:
        raise InputError(f"group_columns can name at most {MOST_GROUP_COLUMNS} columns.")
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError("seed must be a whole number, 0 or more.")
    if not 0 < time_budget_seconds < math.inf:
        raise InputError("time_budget_seconds must be a number above 0.")


def _names(given: Sequence[str] | str | int | None) -> list[str]:
    """One name is a list of one, never a list of its letters."""
    if given is None:
        return []
    return [str(given)] if isinstance(given, str | int) else [str(name) for name in given]


def _describe(prepared: Prepared, outcome: Outcome) -> dict[str, Any]:
    """The part of the result that needs no truth."""
    evidence = prepared.evidence
    model = evidence.model.description if evidence.model else Description("columns", "predictions")
    return {
        "rows": len(prepared.rows),
        "members": evidence.member_count,
        "attacks": {
            name: {
                "access": ATTACKS[name].access,
                "parameters": dict(found.parameters),
                "notes": found.notes,
            }
            for name, found in outcome.findings.items()
        },
        "skipped": outcome.skipped,
        "strongest_attack": list(outcome.findings)[-1],
        **dict.fromkeys(["verdict", "blind_baseline", "duplicates", "by_class"]),
        "by_group": {},
        "notes": [*model.notes, *prepared.notes],
        "model": {"format": model.format, "type": model.type, "saved_with": dict(model.saved_with)}
        | prepared.record,
        "versions": versions(),
    }


def _strict_json(record: dict[str, Any]) -> dict[str, Any]:
    """Plain Python values, with null for NaN and infinity, whatever an attack recorded."""
    text = json.dumps(record, default=lambda v: v.tolist() if hasattr(v, "tolist") else str(v))
    plain: dict[str, Any] = json.loads(text, parse_constant=lambda name: None)
    return plain
