"""Runs the attacks on the model, or on its twin if there is no fair hold-out, and judges them."""

from dataclasses import replace
from functools import partial

from rowleak.core.assessments import unrun
from rowleak.core.assessments.interface import Case, Outcome
from rowleak.core.assessments.membership.judging import Judge, Subject
from rowleak.core.assessments.membership.scores import score_tables
from rowleak.core.assessments.membership.twin import NO_HOLD_OUT, twin_instead, twin_of
from rowleak.core.attacks.error_sort import row_errors
from rowleak.core.attacks.running import Attempts, run_attacks, within
from rowleak.core.checks.inventory import file_parts
from rowleak.core.checks.proof import find_proof
from rowleak.core.checks.sides import Sides, separate_sides
from rowleak.core.models.model import REPAIRED, Description
from rowleak.core.registry import ATTACKS
from rowleak.core.result import AttackResult, strict_json
from rowleak.core.statistics.charts import chart_data
from rowleak.core.statistics.truth import count_duplicates
from rowleak.core.table.people import pooled
from rowleak.errors import InputError, NotApplicableError

PREDICTIONS = Description("columns", "predictions")


def assess(case: Case) -> Outcome:
    """Measures how well an attacker can tell members from non-members."""
    if case.searched is None:
        return _measure(case)
    return unrun.membership(case, None if case.given is case.searched else _measure(case))


def _measure(case: Case) -> Outcome:
    if case.first_look and case.first_look.outcome.resume:
        return case.first_look.outcome.resume(case)
    model, context = case.given.evidence.model, case.context
    repaired = model is not None and model.description.type == REPAIRED
    proof = find_proof(case.guarantee, case.columns, case.thresholds, repaired=repaired)
    chosen = [name for name in ATTACKS if name in (case.options.attacks or ATTACKS)]
    # The model and any twin share one time budget.
    with within(context.budget_seconds):
        if case.options.member_column is None and case.options.member_count is None:
            subject = replace(_twin_of_all_rows(case), proof=proof)
            return _attack(subject, chosen if subject.twin_notice else ["error_sort"], case)
        subject = Subject(separate_sides(case.given), proof=proof)
        outcome = _attack(subject, chosen, case)
        if twin := twin_instead(subject, case.given, outcome, context):
            nearly_done = replace(
                case, progress=lambda stage, _: case.progress(f"twin: {stage}", 1)
            )
            return _attack(replace(twin, proof=proof), chosen, nearly_done)
    return outcome


def _twin_of_all_rows(case: Case) -> Subject:
    """The twin to audit when no non-members were given.

    If none can be trained but another assessment has a verdict, the rows are only ranked.
    """
    try:
        return twin_of(case.given, NO_HOLD_OUT, case.context)
    except NotApplicableError as error:
        why = f"With no non-members a twin is audited, but none can be trained. {error.message}"
    if not any(outcome.verdicts for outcome in case.earlier.values()):
        raise InputError(f"{why} Give rows that the model never saw.", code="no_twin")
    return Subject(Sides(replace(case.given, member=None).noting(why)))


def _resume(subject: Subject, chosen: list[str], first: Attempts, case: Case) -> Outcome:
    """A second look at the same model or twin."""
    assert case.first_look is not None
    second = _attack(subject, chosen, case, first.settled(case.first_look.access))
    # This bound allows for one look, so the first one's is kept whatever the second shows.
    privacy = case.first_look.outcome.fields["privacy"]
    return replace(second, fields={**second.fields, "privacy": privacy})


def _attack(
    subject: Subject, chosen: list[str], case: Case, settled: Attempts | None = None
) -> Outcome:
    """Scores every row with each chosen attack, and judges the scores if the members are known."""
    prepared = subject.sides.prepared
    evidence, member, people = prepared.evidence, prepared.member, prepared.evidence.people
    attempts = run_attacks(chosen, prepared, case.context, case.progress, settled)

    case.progress("statistics", 1)
    scores = {name: pooled(found.scores, people) for name, found in attempts.findings.items()}
    parts = file_parts(evidence, attempts.findings) if evidence.has_file else None
    judge = None if member is None else Judge(subject, case, attempts, scores, parts or [])
    model = evidence.model.description if evidence.model else PREDICTIONS
    fields = {
        "rows": len(prepared.rows),
        "members": evidence.member_count,
        "people": None if people is None else int(people.max()) + 1,
        "basis": "twin" if subject.twin_notice else "model",
        "twin_notice": subject.twin_notice,
        "attacks": {
            name: AttackResult(
                access=ATTACKS[name].access,
                parameters=strict_json(found.parameters),
                notes=list(found.notes),
                **(judge.figures(name) if judge else {}),
            )
            for name, found in attempts.findings.items()
        },
        "skipped": attempts.skipped,
        # The last attack to run. If the members are known, the judge's choice replaces it.
        "strongest_attack": list(scores)[-1],
        "file_parts": parts,
        "guarantee": subject.proof.guarantee,
        "duplicates": None
        if prepared.copies is None
        else count_duplicates(prepared.copies, member),
        "notes": [*model.notes, *prepared.notes],
        "model": {"format": model.format, "type": model.type, "saved_with": dict(model.saved_with)}
        | prepared.record,
    }
    errors, seed = row_errors(evidence), case.options.seed
    charts = chart_data(errors, evidence.member_count, scores, member)
    return Outcome(
        fields | (judge.result_fields() if judge else {}),
        verdicts=judge.verdicts() if judge else {},
        checks=judge.checks if judge else (),
        failed_for_serving=judge.failed_for_serving() if judge else (),
        sides=subject.sides,
        fit_outside=judge.fit_outside if judge else None,
        parameters={"attacks": chosen},
        charts=charts | {"roc": judge.evaluation.roc if judge else {}},
        scores=score_tables(scores, prepared, errors=errors, ids=case.columns.ids, seed=seed),
        resume=partial(_resume, subject, chosen, attempts) if judge else None,
    )
