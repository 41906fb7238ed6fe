"""Attacks each secret that the request names, and gives a verdict on them all."""

from dataclasses import dataclass, replace
from typing import get_args

import numpy as np
import pandas as pd

from rowleak.core import criteria
from rowleak.core.assessments.interface import Case, Outcome, exposed_rows
from rowleak.core.assessments.secrets.doubts import has_drifted, repeated_by
from rowleak.core.assessments.secrets.guessing import Guesses, guess
from rowleak.core.assessments.secrets.measuring import Measured, measure
from rowleak.core.assessments.secrets.summary import counts, deciding_bound, describe
from rowleak.core.assessments.verdict import RANK, join_sentences
from rowleak.core.attacks.running import within
from rowleak.core.checks.sides import Sides
from rowleak.core.registry import Access
from rowleak.core.result import Check, SecretResult, Verdict
from rowleak.core.runtime.arrays import Bools, Ints
from rowleak.core.runtime.cuts import looks
from rowleak.core.runtime.deadline import OutOfTimeError
from rowleak.core.runtime.faults import log_fault
from rowleak.core.runtime.names import listing
from rowleak.core.thresholds import HIGH, MEDIUM, NONE, RISKS, Thresholds
from rowleak.errors import InputError, NotApplicableError

NO_SIDES = "Measuring it takes known members and non-members."
STOPPED = "Its attack ran past its share of the time budget. Raise time_budget_seconds."
REPEATED = (
    "It can be read from {others}, so hiding it alone hides nothing. Give the model as a pipeline "
    "that takes the secret as one column, and derives the others from it."
)
DRIFTED = (
    "`{name}` is distributed differently among members and non-members, which can pass for a leak. "
    "Give non-members from the same population as the members."
)
FAILED = "The `{check}` check failed, so this does not settle the risk for `{name}`."
ON_TWIN = "The figures for `{name}` are those of a twin, which was trained like your model."

# Marks the members to count, and the non-members: one row of each person.
Counted = tuple[Bools, Bools]


@dataclass(frozen=True)
class _Judged:
    """One secret, under one access."""

    name: str
    access: Access
    result: SecretResult
    # Why the attack did too little to support a verdict below medium, if it did.
    gap: str | None = None
    exposed: pd.DataFrame | None = None


def assess(case: Case) -> Outcome:
    """Attacks the model that membership was measured on, which may be a twin."""
    names = list(dict.fromkeys(case.options.secret_columns))
    if not names:
        return Outcome({})
    sides = case.earlier["membership"].sides
    assert sides is not None
    accesses: list[Access] = list(get_args(Access)[: 1 + sides.prepared.evidence.has_file])
    counted = _one_row_each(sides)
    # All are guessed before any is measured, since work that is cut may bring a second look at all.
    guessed = {name: _guess(case, sides, counted, name, names) for name in names}
    alpha = criteria.VERDICT_ALPHA / len(names) / len(accesses)
    judged = [
        _judge(case, counted, name, access, guesses, alpha / looks(has_file=access == "file"))
        if isinstance(guesses, Guesses)
        else _not_assessed(name, access, guesses)
        for name, guesses in guessed.items()
        for access in accesses
    ]
    return _outcome(names, judged, case.thresholds)


def _outcome(names: list[str], judged: list[_Judged], thresholds: Thresholds) -> Outcome:
    results = {name: {e.access: e.result for e in judged if e.name == name} for name in names}
    verdicts = {
        access: _verdict(
            [each.result for each in judged if access in ("file", each.access)], thresholds
        )
        for access in get_args(Access)
    }
    gaps = " ".join(dict.fromkeys(each.gap for each in judged if each.gap))
    exposed = [each.exposed for each in judged if each.exposed is not None]
    return Outcome(
        {"secrets": results},
        verdicts,
        checks=[Check(name="attacks", passed=False, detail=gaps)] if gaps else (),
        exposed=pd.concat(exposed) if exposed else None,
    )


def _not_assessed(name: str, access: Access, why: str) -> _Judged:
    summary = f"`{name}` was not assessed. {why}"
    return _Judged(name, access, SecretResult(risk="inconclusive", summary=summary), gap=summary)


def _judge(
    case: Case, counted: Counted, name: str, access: Access, guesses: Guesses, alpha: float
) -> _Judged:
    """Measures the guesses, with a chance `alpha` of a false claim, and weighs the doubts."""
    membership = case.earlier["membership"]
    sides = membership.sides
    assert sides is not None
    found = measure(guesses, access, *counted, alpha=alpha, thresholds=case.thresholds)
    if membership.fields.get("covered_by_guarantee"):
        found = replace(found, too_small=False)
    # Each doubt has the level at which a finding stands in spite of it.
    doubts, gap = _failed_checks(membership, name, access), None
    if access in guesses.gaps:
        gap = f"`{name}`: {guesses.gaps[access]}"
        doubts[guesses.gaps[access]] = MEDIUM
    if found.level and has_drifted(guesses, *counted):
        doubts[DRIFTED.format(name=name)] = HIGH
    rows = _exposed(sides, found, doubts)
    people = len(np.unique(_units(sides)[rows]))
    result, exposed = _result(name, access, guesses, found, doubts, people), None
    # A twin's guesses say nothing about who is exposed by the real model.
    if membership.fields["basis"] == "twin":
        summary = f"{result.summary} {ON_TWIN.format(name=name)}"
        result = result.model_copy(update={"summary": summary})
    elif people:
        exposed = exposed_rows(case.columns.ids, sides.prepared.rows[rows], "secrets", name, access)
    return _Judged(name, access, result, gap, exposed)


def _guess(
    case: Case, sides: Sides, counted: Counted, name: str, names: list[str]
) -> Guesses | str:
    """The guesses at one of the secrets `names`, or why there are none."""
    index, count = names.index(name), len(names)
    prepared, seconds = sides.prepared, case.context.budget_seconds / count
    if prepared.member is None or prepared.member.all():
        return NO_SIDES
    column = None if name == case.options.label_column else name
    if column is not None:
        one_each = prepared.evidence.features[np.logical_or(*counted)]
        if others := repeated_by(one_each, column):
            return REPEATED.format(others=listing(others))
    context = replace(
        case.context,
        budget_seconds=seconds,
        progress=lambda done: case.progress("secrets", (index + done) / count),
    )
    context.progress(0)
    try:
        with within(seconds):
            return guess(prepared.evidence, column, context)
    except (NotApplicableError, InputError) as error:
        return error.message
    except OutOfTimeError:
        return STOPPED
    except MemoryError:
        raise
    except Exception as error:
        kind = log_fault("The attack on a secret", error)
        return f"Its attack failed with {kind}. This is a fault in rowleak. Please report it."


def _failed_checks(membership: Outcome, name: str, access: Access) -> dict[str, int]:
    """Membership's failed checks that bear on a secret too, each with the level that stands."""
    beside_the_point = {"attacks"} if access == "file" else {"attacks", "whole_file"}
    return {
        FAILED.format(check=check.name, name=name): criteria.LEVEL_THAT_STANDS[check.name]
        for check in membership.checks
        if not check.passed and check.name not in beside_the_point
    }


def _exposed(sides: Sides, found: Measured, doubts: dict[str, int]) -> Bools:
    """Marks each member's row that is given away. None is, unless a finding stands."""
    stands = found.level > NONE and found.level >= max(doubts.values(), default=NONE)
    assert sides.prepared.member is not None
    return found.exposed & sides.prepared.member & stands


def _units(sides: Sides) -> Ints:
    """Numbers the people. Without a person column, copies of a row are one person."""
    people = sides.prepared.evidence.people
    return sides.prepared.alike if people is None else people


def _one_row_each(sides: Sides) -> Counted:
    """Marks the members and the non-members to count. A person's rows, or copies, count once."""
    prepared = sides.prepared
    units = _units(sides)
    counted = np.zeros(len(units), dtype=bool)
    if prepared.member is None:
        return counted, counted
    counted[np.unique(2 * units + prepared.member, return_index=True)[1]] = True
    if sides.counted is not None:
        counted &= sides.counted
    return counted & prepared.member, counted & ~prepared.member


def _result(
    name: str,
    access: Access,
    guesses: Guesses,
    found: Measured,
    doubts: dict[str, int],
    people: int,
) -> SecretResult:
    undecided = found.level < max([*doubts.values(), MEDIUM if found.too_small else NONE])
    return SecretResult(
        **dict(found.accuracies),
        people=people,
        risk="inconclusive" if undecided else RISKS[found.level],
        rules_out_high=not (found.level == HIGH or found.too_small or doubts),
        rarest_value=found.rarest,
        recovery=found.recovery,
        values=guesses.imputer.shape[1],
        summary=" ".join([describe(name, access, found), *doubts]),
        notes=list(guesses.notes),
    )


def _verdict(results: list[SecretResult], thresholds: Thresholds) -> Verdict:
    """The worst of the secrets speaks for them all."""
    worst = max(results, key=lambda one: (RANK[one.risk], one.people or 0))
    rules_out_high = all(one.rules_out_high for one in results)
    return Verdict(
        risk=worst.risk,
        summary=worst.summary,
        finding=join_sentences([worst.summary, counts(worst)]),
        bound=deciding_bound(worst, thresholds),
        rules_out_high=rules_out_high,
    )
