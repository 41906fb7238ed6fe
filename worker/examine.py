"""From files to a finished audit: the steps that the worker's child and `rowleak.audit` share."""

from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from rowleak.core import Audit, audit
from rowleak.core.attack import ParallelMap
from rowleak.core.model import Model
from rowleak.errors import TableError, row_name
from rowleak.schemas.jobs import AuditOptions
from rowleak.worker.limits import Limits
from rowleak.worker.tables import Hints, Table, read_table

# Ids are keys in the database, and PostgreSQL limits a key to about 2,700 bytes.
MAX_ID_CHARACTERS = 500
READING_SHARE = 0.05


def examine(
    model: Model | None,
    tables: Sequence[Path],
    options: AuditOptions,
    *,
    scratch: Path,
    limits: Limits,
    thresholds: dict[str, float],
    parallel_map: ParallelMap | None = None,
    progress: Callable[[str, float], None] = lambda stage, done: None,
) -> Audit:
    """Audit one table, or two that hold the members and then the non-members."""
    progress("reading the table", 0.01)
    table = read_table(
        tables,
        hints=_hints(options, model),
        scratch=scratch,
        limits=limits,
        object_name=options.dataset_object,
    )
    if options.id_column is not None:
        _check_ids(table.frame[options.id_column])
    arguments = options.model_dump(
        include=AuditOptions.model_fields.keys() - {"model_object", "dataset_object"}
    )
    if len(tables) == 2:
        arguments["member_column"] = _mark_members(table)
    found = audit(
        model,
        table.frame,
        **arguments,
        thresholds=thresholds,
        parallel_map=parallel_map,
        progress=lambda stage, done: progress(stage, READING_SHARE + (1 - READING_SHARE) * done),
    )
    found.result["table"] = table.reading
    found.result["notes"] += _unknown_categories(table)
    return found


def _hints(options: AuditOptions, model: Model | None) -> Hints:
    named = [
        options.label_column,
        options.member_column,
        options.id_column,
        *(options.prediction_columns or ()),
        *(options.feature_columns or ()),
        *options.group_columns,
    ]
    return Hints(
        required=tuple(dict.fromkeys(name for name in named if name is not None)),
        text=frozenset([options.id_column] if options.id_column else []),
        inputs=model.inputs if model else None,
        label=options.label_column,
    )


def _mark_members(table: Table) -> str:
    """Add a member column, under a name that the table does not use."""
    name = "member"
    while name in table.frame:
        name += "_"
    table.frame[name] = np.arange(len(table.frame)) < table.file_rows[0]
    return name


def _unknown_categories(table: Table) -> list[str]:
    counts = table.reading["unknown_categories"]
    if not counts:
        return []
    columns = ", ".join(f"{name!r} ({count:,} rows)" for name, count in islice(counts.items(), 5))
    return [
        f"The model was not trained on some values of {columns}. A few such rows are normal. Many "
        "mean another table or another spelling than at training, which can hide a leak."
    ]


def _check_ids(ids: "pd.Series[str]") -> None:
    text = ids.astype("str").str
    unfit = ((text.len() > MAX_ID_CHARACTERS) | text.contains("\0", regex=False)).to_numpy()
    if unfit.any():
        raise TableError(
            f"The id in {row_name(int(unfit.argmax()))} is longer than {MAX_ID_CHARACTERS} "
            f"characters or holds a NUL. Is {ids.name!r} the right id_column?"
        )
