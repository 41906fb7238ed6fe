"""One audit: prepare the evidence, run each attack that applies, and judge what they found."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from rowleak.core.attack import Context
from rowleak.core.error_sort import error_sort
from rowleak.core.model import Model
from rowleak.core.prepare.columns import assign_roles, select_features
from rowleak.core.prepare.evidence import prepare
from rowleak.core.prepare.members import read_members
from rowleak.core.prepare.predictions import read_predictions
from rowleak.core.statistics.curve import Curve, row_order_accuracy
from rowleak.core.statistics.figures import Figures

ATTACKS = {"error_sort": error_sort}


@dataclass(frozen=True)
class Audit:
    result: dict[str, Any]
    charts: dict[str, Any]
    scores: dict[str, pd.DataFrame]


def audit(
    model,
    table,
    *,
    label_column,
    member_column=None,
    member_count=None,
    prediction_columns=None,
    feature_columns=None,
    id_column=None,
    group_columns=(),
    attacks=None,
    seed=0,
    time_budget_seconds=600,
    thresholds=None,
    parallel_map=None,
    progress=None,
) -> Audit:
    if model is not None and not isinstance(model, Model):
        from rowleak.core.adapters import adapt

        model = adapt(model)
    table = table.reset_index(drop=True)
    claimed = assign_roles(
        table,
        {
            "label_column": [label_column],
            "member_column": [member_column] if member_column else [],
            "id_column": [id_column] if id_column else [],
            "prediction_columns": prediction_columns or [],
        },
    )
    member = read_members(table[member_column]) if member_column else None
    count = member_count if member is None else int(member.sum())
    features = select_features(
        table, model and model.inputs, chosen=feature_columns, claimed=claimed, groups=group_columns
    )
    source = model or read_predictions(table[list(prediction_columns)], table[label_column], member)
    prepared = prepare(source, features, table[label_column], member_count=count, seed=seed)
    scores, rows = error_sort(prepared.evidence, Context()).scores, prepared.rows
    record = {"access": "query"}
    if member is not None:
        record |= Figures(Curve.of(scores, member[rows])).full()
        record["row_order_accuracy"] = row_order_accuracy(scores, member[rows], rows)
    order = np.argsort(-scores, kind="stable")
    rank = np.arange(1, len(table) + 1)
    frame = pd.DataFrame(
        {
            "rank": rank,
            "row": rows[order],
            "row_id": table[id_column].astype("str").array[rows[order]]
            if id_column
            else pd.array([None] * len(table), dtype="str"),
            "score": scores[order],
            "error": -scores[order],
            "predicted_member": rank <= count,
            "member": pd.array(
                [None] * len(table) if member is None else member[rows[order]], dtype="boolean"
            ),
        }
    )
    result = {
        "rows": len(table),
        "members": count,
        "attacks": {"error_sort": record},
        "skipped": {},
        "strongest_attack": "error_sort",
        "verdict": None,
        "seed": seed,
        "model": prepared.record,
    }
    return Audit(result, {}, {"error_sort": frame})
