"""One repair: audit the model, train a private one on its members, and audit that."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from rowleak.core.assessments.history import History
from rowleak.core.assessments.interface import Progress
from rowleak.core.auditing import Audit, Provenance, audit
from rowleak.core.models.transformed import Transformed
from rowleak.core.models.unrun import adapt_any
from rowleak.core.options import OF_THE_ORIGINAL, RepairOptions, build
from rowleak.core.repair.comparison import Comparison, Tested
from rowleak.core.repair.constraints import read_constraints
from rowleak.core.repair.decisions import decide, weighted
from rowleak.core.repair.guarantee import guarantee_of, lowest_risk_avoided, mu_below
from rowleak.core.repair.held_out import read_answers
from rowleak.core.repair.intent import read_intent
from rowleak.core.repair.model import RepairedModel
from rowleak.core.repair.rows import original_inputs, training_rows
from rowleak.core.repair.text import write
from rowleak.core.repair.training import train_privately
from rowleak.core.result import Repair, TrainingRecord
from rowleak.core.runtime.names import listing
from rowleak.core.table.columns import require
from rowleak.core.table.dummies import Dummies, with_dummies
from rowleak.core.table.prepared import Prepared
from rowleak.core.table.roles import read_columns
from rowleak.core.thresholds import Thresholds
from rowleak.errors import InputError

# The progress shown when training starts, and when it ends.
TRAINING_START, TRAINING_END = 0.45, 0.55


@dataclass(frozen=True)
class Repaired:
    """A finished repair."""

    # The model, in LightGBM's text format.
    text: str
    # The audit of the repaired model, with `result.repair` filled in.
    audit: Audit
    # Identifies the training rows. It is for the service's own record, and is not private.
    fingerprint: str


def repair(
    model: object | None,
    table: pd.DataFrame,
    options: RepairOptions | None = None,
    *,
    thresholds: Mapping[str, float] | None = None,
    progress: Progress | None = None,
    provenance: Provenance | None = None,
    by_cell: pd.DataFrame | None = None,
    history: History | None = None,
    **arguments: Any,
) -> Repaired:
    """Train a differentially private replacement for `model` on the members of `table`.

    No attack on it can reach the risk `below`, which is "high" unless `mu` is given instead. Give
    `options` whole, or its fields as keywords. The other arguments are those of `audit`.
    Every call draws new noise and spends its μ again.
    `by_cell` is the same table with each cell read on its own, where it came from a file.
    """
    limits = Thresholds.of(thresholds or {})
    # The settings that the audits before and after have in common.
    resources = arguments.keys() & {"cores", "parallel_map", "store"}
    shared: dict[str, Any] = {name: arguments.pop(name) for name in resources}
    options = options or build(RepairOptions, **arguments)
    guarantee = guarantee_of(options.mu or mu_below(options.below or "high", limits))
    if options.prediction_columns and not options.feature_columns:
        raise InputError(
            "With prediction_columns, a repair needs feature_columns. Guessing them from the rows "
            "would void the guarantee."
        )
    original = None if model is None else with_dummies(adapt_any(model), table, options)
    table = table.rename(columns=str).reset_index(drop=True)
    collected = options.collected_columns or []
    require(table, collected, "collected_columns")
    provenance = provenance or Provenance()

    def stages(prefix: str, start: float, end: float) -> Progress:
        report = progress or (lambda stage, done: None)
        return lambda stage, done: report(prefix + stage, start + (end - start) * done)

    answered: list[Prepared] = []
    shared |= {"thresholds": thresholds, "on_answers": answered.append}
    auditing = stages("before: ", 0, TRAINING_START)
    before = audit(
        original,
        table,
        options,
        progress=auditing,
        provenance=provenance,
        history=history and _without_original(history, provenance),
        **shared,
    )
    if before.result.search_notice:
        if not options.prediction_columns:
            raise InputError(
                "This model cannot be run, so a repair has nothing to compare its replacement "
                "with. Put the model's predictions in the table, and give prediction_columns and "
                "feature_columns."
            )
        # Its predictions stand for it.
        original = None
    columns = read_columns(original, table, options)
    training = stages("training", TRAINING_START, TRAINING_END)
    classifies = before.result.model["task"] == "classification"
    table = table if by_cell is None else by_cell
    rows = training_rows(original, table, options, classifies=classifies, collected=collected)
    pairing = before.result.model.get("class_of_label", {})
    constraints = read_constraints(original, original_inputs(original, table, options), pairing)
    intent = read_intent(original)
    answers = read_answers(answered[0], columns, intent.threshold)
    if intent.names_a_class and answers.numbered_out_of_order:
        # The audit found the pairing from the exact rows, so it must not steer the training.
        raise InputError(
            "The model weights its classes or has a threshold, and it numbers them in another "
            "order than the labels sort in, so a repair would favour the wrong class. Give the "
            "label as the numbers that it was trained on."
        )
    private, copies = train_privately(
        rows,
        guarantee.mu,
        classifies=classifies,
        progress=lambda done: training("", done),
        monotone=constraints.directions,
    )
    decisions = decide(private, intent)
    text = write(
        weighted(private, decisions.class_weights),
        class_weights=decisions.class_weights,
        threshold=decisions.threshold,
    )

    repaired, digest = RepairedModel(text), hashlib.sha256(text.encode()).hexdigest()
    kept = options.model_copy(update=dict.fromkeys(OF_THE_ORIGINAL))
    fingerprint = read_columns(repaired, table, kept).fingerprint()
    assert fingerprint is not None
    after = audit(
        repaired,
        table,
        kept,
        progress=stages("after: ", TRAINING_END, 1),
        provenance=replace(provenance, hashes={**provenance.hashes, "repaired_model": digest}),
        guarantee=TrainingRecord(guarantee=guarantee, fingerprint=fingerprint),
        history=history,
        **shared,
    )
    by_id = None if columns.person is None else options.id_column
    comparison = Comparison(
        columns,
        Tested(before.result, answers),
        Tested(after.result, read_answers(answered[1], columns, decisions.threshold)),
        repaired.legend,
    )
    record = Repair(
        guarantee=guarantee,
        below=lowest_risk_avoided(guarantee, limits),
        person_column=options.person_column or by_id,
        summary="",
        unused_columns={column.name: column.unused for column in private.columns if column.unused},
        **comparison.figures(),
        **repaired.legend.model_dump(exclude={"mu"}),
    )
    notes = [*decisions.notes, *constraints.caveats(private.columns)]
    notes += _fit_notes(options)
    notes += _premises(collected, options.person_column, copies)
    if isinstance(original, Transformed | Dummies):
        notes.append("Check the serving code: give it raw rows, without the preprocessor.")
    record.summary = comparison.summary(record, notes)
    result = after.result.model_copy(update={"repair": record, "guarantee": guarantee})
    return Repaired(text, replace(after, result=result), fingerprint)


def _without_original(history: History, provenance: Provenance) -> History:
    """If the original was released, it is an earlier release to its repair, but not to itself."""
    own = provenance.hashes.get("model")
    others = [
        one
        for one in history.releases
        if not (
            own and one.result and not one.result.repair and one.result.hashes.get("model") == own
        )
    ]
    return replace(history, releases=others)


def _fit_notes(options: RepairOptions) -> Iterator[str]:
    """Sentences for the summary on what became of the weights, the exposure and the offset."""
    if options.weight_column:
        yield (
            f"The weights in {options.weight_column!r} were not used: the proof needs every person "
            "to count alike. The new model and the figures describe the unweighted rows."
        )
    if options.exposure_column:
        yield (
            f"The exposure {options.exposure_column!r} is an input of the new model, so do not "
            "multiply its answers by it."
        )
    if options.offset_column:
        yield (
            f"The offset {options.offset_column!r} was not used, since it may have been fitted to "
            "these people. Do not add it to the new model's answers."
        )


def _premises(collected: list[str], person_column: str | None, copies: int) -> Iterator[str]:
    """Sentences for the summary on what the guarantee assumes about the rows."""
    if collected:
        yield (
            f"The ceiling rests on your word that nothing was fitted in {listing(collected)}, and "
            "that rows which are alike there are not one person's or made from one another."
        )
    if person_column:
        yield f"The ceiling rests on your word that {person_column!r} says whose each row is."
    if copies:
        yield (
            f"Rows left out as copies of others: {copies:,}. If they are different people, name a "
            "column that says so in person_column."
        )
