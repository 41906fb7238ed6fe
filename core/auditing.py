"""One audit: prepare the evidence, run each assessment, and combine their verdicts."""

import platform
import sys
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from importlib.metadata import version
from typing import Any

import joblib
import pandas as pd

from rowleak.core.assessments import unrun
from rowleak.core.assessments.history import History
from rowleak.core.assessments.interface import Case, Outcome, Progress
from rowleak.core.assessments.looks import assess_all
from rowleak.core.assessments.verdict import all_checks, overall_verdict
from rowleak.core.attacks.interface import Context
from rowleak.core.models import LIBRARIES
from rowleak.core.models.unrun import Searched, adapt_any
from rowleak.core.options import TWIN_NEEDS, FrameOptions, build
from rowleak.core.references.tasks import ReferenceStore
from rowleak.core.registry import ASSESSMENTS
from rowleak.core.result import Result, TrainingRecord, strict_json
from rowleak.core.runtime.parallel import can_fork, spread
from rowleak.core.runtime.resources import Cores, ParallelMap
from rowleak.core.table.dummies import with_dummies
from rowleak.core.table.prepared import Prepared
from rowleak.core.table.roles import AuditColumns, prepare_rows, read_columns
from rowleak.core.table.unrun import rows_to_search
from rowleak.core.thresholds import Thresholds
from rowleak.errors import CannotRunError, InputError

MOST_FEATURES_RECORDED = 100
# The progress shown when the assessments start, and when they end.
START, END = 0.05, 0.95
OWN_VERSIONS = {"rowleak": version("rowleak"), "python": platform.python_version()}


@dataclass(frozen=True)
class Audit:
    """A finished audit."""

    # The summary. It holds nothing about any single row.
    result: Result
    # What the report draws. Its size does not grow with the table.
    charts: dict[str, Any]
    # For each attack that ran, every row, the likeliest member first.
    scores: dict[str, pd.DataFrame]
    # Who is exposed, and to what: `row`, `row_id`, `assessment`, `about` and `access`. Rows from
    # an earlier release's table also have its name, in `release`.
    exposed: pd.DataFrame | None = None


@dataclass(frozen=True)
class Provenance:
    """What only the caller knows of where the inputs came from, for the result to record."""

    table: Mapping[str, Any] = field(default_factory=dict)
    hashes: Mapping[str, str] = field(default_factory=dict)
    parameters: Mapping[str, Any] = field(default_factory=dict)


def audit(
    model: object | None,
    table: pd.DataFrame,
    options: FrameOptions | None = None,
    *,
    thresholds: Mapping[str, float] | None = None,
    parallel_map: ParallelMap | None = None,
    cores: Cores | None = None,
    store: ReferenceStore | None = None,
    progress: Progress | None = None,
    provenance: Provenance | None = None,
    guarantee: TrainingRecord | None = None,
    history: History | None = None,
    on_answers: Callable[[Prepared], None] = lambda prepared: None,
    **fields: Any,
) -> Audit:
    """Find out how well an attacker can tell which rows of `table` trained `model`.

    `model` is a fitted estimator, or None when `prediction_columns` holds its outputs. Give
    `options` whole, or its fields as keywords. `member_column` says which rows trained the model.
    With only `member_count`, the rows are ranked and there is no verdict. With neither, every row
    is a member and a twin is audited. A model that cannot be run is searched for people's data.

    `progress` is called with a stage and the share done. `guarantee` is a repaired model's record,
    and counts if the members are the rows that it was trained on. `on_answers` is given the rows
    with the real model's answers, even if a twin is then audited. `history` holds the model's
    earlier releases. `store` keeps reference models' outputs, and shares out their training.
    """
    report = progress or (lambda stage, done: None)
    report("preparing", 0.0)
    options, provenance = options or build(FrameOptions, **fields), provenance or Provenance()
    alone = options.member_column is None and options.member_count is None
    options.check_against(has_model=model is not None, two_tables=False, members_alone=alone)
    limits = Thresholds.of(thresholds or {})
    columns, given, searched = _prepare(model, table, options)
    on_answers(given)
    cores = cores or joblib.cpu_count
    parallel_map = parallel_map or partial(spread, cores=cores, forks=can_fork())
    budget = options.time_budget_seconds
    whole = Context(
        options.seed, budget, parallel_map, cores, whole_budget_seconds=budget, store=store
    )
    history = history or History()
    efforts = {name: entry.effort(options, history) for name, entry in ASSESSMENTS.items()}

    def case_for(name: str, earlier: Mapping[str, Outcome]) -> Case:
        start = sum(efforts[each] for each in earlier) / sum(efforts.values())
        share = efforts[name] / sum(efforts.values())
        context = replace(whole, budget_seconds=share * whole.budget_seconds)
        show = partial(_report_within, report, start, share)
        return Case(
            given, columns, options, limits, context, show, guarantee, history, earlier, searched
        )

    has_file = (searched or given).evidence.has_file
    outcomes, cuts = assess_all(case_for, budget, has_file=has_file)

    def merged(part: str) -> dict[str, Any]:
        return {k: v for outcome in outcomes.values() for k, v in getattr(outcome, part).items()}

    parameters = options.model_dump(include=set(FrameOptions.model_fields) - {"seed"}) | {
        "feature_count": columns.features.shape[1],
        "feature_columns": list(columns.features.columns[:MOST_FEATURES_RECORDED]),
        "thresholds": asdict(limits),
    }
    result = Result(
        **merged("fields"),
        verdict=overall_verdict(outcomes, has_file=has_file),
        checks=all_checks(list(outcomes.values())) or None,
        seed=options.seed,
        parameters=parameters | merged("parameters") | cuts | dict(provenance.parameters),
        table=strict_json(provenance.table),
        hashes=dict(provenance.hashes),
        made_with=["checks", *ASSESSMENTS],
        versions=_versions(),
    )
    tables = [outcome.exposed for outcome in outcomes.values() if outcome.exposed is not None]
    exposed = pd.concat(tables, ignore_index=True) if tables else None
    report("statistics", 1.0)
    return Audit(result, strict_json(merged("charts")), merged("scores"), exposed)


def _prepare(
    model: object | None, table: pd.DataFrame, options: FrameOptions
) -> tuple[AuditColumns, Prepared, Prepared | None]:
    """The `columns`, `given` and `searched` of a `Case`."""
    target = None if model is None else with_dummies(adapt_any(model), table, options)
    columns = read_columns(target, table, options)
    try:
        given = prepare_rows(target, columns, options.seed)
    except CannotRunError as error:
        if target is None or not target.has_file:
            raise
        unrunnable = Searched(target, error.message)
    else:
        if target and options.prediction_columns:
            raise InputError(
                "This model can be run, so its own answers are audited. Leave out "
                "prediction_columns, or leave out the model."
            )
        if not (options.member_column or options.member_count or options.label_column):
            raise InputError(TWIN_NEEDS)
        return columns, given, None
    unrun.check_request(unrunnable, options)
    searched = rows_to_search(unrunnable, columns, options.seed)
    if not options.prediction_columns:
        return columns, searched, searched
    columns = read_columns(None, table, options)
    return columns, prepare_rows(None, columns, options.seed), searched


def _report_within(report: Progress, start: float, share: float, stage: str, done: float) -> None:
    """Reports one assessment's progress as progress of the whole audit."""
    report(stage, START + (END - START) * (start + share * done))


def _versions() -> dict[str, str]:
    names = ("numpy", "pandas", "scipy", "sklearn", "onnxruntime", *LIBRARIES)
    return OWN_VERSIONS | {
        "scikit-learn" if name == "sklearn" else name: sys.modules[name].__version__
        for name in names
        if name in sys.modules
    }
