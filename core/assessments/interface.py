"""What an assessment is given, and what it returns.

An assessment answers one question about a model. Its package has a function `assess`, which takes a
`Case` and returns an `Outcome`. Its line in `ASSESSMENTS`, in `core/registry.py`, makes it run.
Where it does less to fit its time, it calls `note_cut`, and divides a false claim's chance by
`looks`: both are in `core/runtime/cuts.py`.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from rowleak.core.assessments.history import History
from rowleak.core.attacks.interface import Context
from rowleak.core.checks.sides import Sides
from rowleak.core.options import FrameOptions
from rowleak.core.registry import Access
from rowleak.core.result import Check, TrainingRecord, Verdict
from rowleak.core.runtime.arrays import Floats, Ints
from rowleak.core.runtime.text import as_text
from rowleak.core.table.columns import comparable
from rowleak.core.table.prepared import Prepared
from rowleak.core.table.roles import AuditColumns
from rowleak.core.thresholds import Thresholds

# Called with the name of a stage, and the share of the work that is done.
Progress = Callable[[str, float], None]


@dataclass(frozen=True)
class Outcome:
    """One assessment's share of the audit."""

    # Its fields of `Result`, by name.
    fields: Mapping[str, Any]
    # Its verdicts on serving ("query") and on publishing ("file"). Empty if it has none.
    verdicts: Mapping[Access, Verdict] = field(default_factory=dict)
    checks: Sequence[Check] = ()
    # The checks that fail for serving, and do not bear on a stronger finding in the file.
    failed_for_serving: Sequence[Check] = ()
    # Entries for the result's `parameters`, the report's charts, and the tables of per-row scores.
    parameters: Mapping[str, Any] = field(default_factory=dict)
    charts: Mapping[str, Any] = field(default_factory=dict)
    scores: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    # The people whom it found to be exposed, from `exposed_rows`.
    exposed: pd.DataFrame | None = None
    # For later assessments: the model and the rows that it measured, which may be a twin's.
    sides: Sides | None = None
    # Likewise, each of those rows' fit under reference models that never saw it, for a `Baseline`.
    fit_outside: Floats | None = None
    # For a second look: makes the assessment again, and repeats only what more time would change.
    resume: Callable[["Case"], "Outcome"] | None = None


@dataclass(frozen=True)
class FirstLook:
    """What a second look builds on: see `looks`."""

    outcome: Outcome
    # The access whose verdict would pass. Work that needs more access need not be done again.
    access: Access


@dataclass(frozen=True)
class Case:
    """The model, the table and the request."""

    # The rows with the real model's answers, and the sides as the user gave them.
    given: Prepared
    columns: AuditColumns
    options: FrameOptions
    thresholds: Thresholds
    context: Context
    progress: Progress
    # The record of the repair that made this model, if one did.
    guarantee: TrainingRecord | None
    history: History
    # The outcomes of the assessments that ran before this one, by name.
    earlier: Mapping[str, Outcome]
    # The rows beside the file of a model that cannot be run. `given` then has the table's
    # predictions, or is this very object if there are none.
    searched: Prepared | None = None
    # Set if this assessment is being made again, with a larger share of the time budget.
    first_look: FirstLook | None = None


def exposed_rows(
    ids: pd.Series | None, rows: Ints, assessment: str, about: str, access: Access
) -> pd.DataFrame:
    """A table that says of these rows of a user's file that they are exposed, and to what.

    `ids` is that file's id column. `about` is the name of a column or of a group, and never a cell.
    """
    row_ids = None if ids is None else as_text(comparable(ids)).to_numpy(object)[rows]
    return pd.DataFrame(
        {"row": rows, "row_id": row_ids, "assessment": assessment, "about": about, "access": access}
    )
