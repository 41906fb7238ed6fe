"""Turns the disclosures that were found into verdicts. They need no hold-out and no statistics."""

from collections.abc import Sequence
from typing import get_args

from rowleak.core import criteria
from rowleak.core.assessments.disclosure.people import People
from rowleak.core.assessments.disclosure.search import Disclosed, find_disclosures
from rowleak.core.assessments.interface import Case, Outcome
from rowleak.core.registry import Access
from rowleak.core.result import Check, Disclosure, DisclosureKind, Verdict

# Further disclosures are only counted in a summary.
MOST_IN_SUMMARY = 3
SHOWN = {
    "rows": "the rows of",
    "identifiers": "ids or own texts of",
    "values": "own numbers of",
    "small_cells": "very small groups that hold",
}
RULES = {
    "rows": "One person's row makes the risk high.",
    "identifiers": f"One id, or {criteria.DISCLOSURE_MIN_PEOPLE} people's own texts, make it high.",
    "values": f"{criteria.DISCLOSURE_MIN_PEOPLE} people's own numbers make the risk medium.",
    "small_cells": "One group of fewer than {least} people makes the risk medium.",
}
FAILED = (
    "The search for people's data failed with {}. This is a fault in rowleak, and the log says "
    "where. Please report it."
)


def assess(case: Case) -> Outcome:
    """Searches the real model's file and answers for every row, even where a twin is audited."""
    rows, least = case.searched or case.given, case.thresholds.min_people
    disclosed = find_disclosures(People.of(rows, case.options, least))
    fields = {"disclosures": disclosed.found}
    if not disclosed.failed and not any(one.risk for one in disclosed.found):
        return Outcome(fields)
    checks = [
        Check(
            name="attacks" if access == "query" else "whole_file",
            passed=False,
            detail=FAILED.format(error),
        )
        for access, error in disclosed.failed.items()
    ]
    verdicts = {each: _verdict(disclosed, each, least) for each in get_args(Access)}
    return Outcome(fields, verdicts, checks)


def _verdict(disclosed: Disclosed, access: Access, least: int) -> Verdict:
    """Whoever holds the file can also query it, so the verdict on publishing counts everything."""
    found = [one for one in disclosed.found if one.risk and access in ("file", one.access)]
    errors = [error for failed, error in disclosed.failed.items() if access in ("file", failed)]
    sentences = [one.detail for one in found[:MOST_IN_SUMMARY]]
    if len(found) > MOST_IN_SUMMARY:
        sentences.append(f"The result lists {len(found) - MOST_IN_SUMMARY} more disclosures.")
    sentences += map(FAILED.format, errors[:1])
    risk = (found and found[0].risk) or ("inconclusive" if errors else "none_found")
    rule = RULES[found[0].kind].format(least=least) if found else ""
    return Verdict(
        risk=risk,
        summary=" ".join(sentences),
        finding=_people_shown(found),
        bound=f"{rule} It is a count, and needs no statistics." * bool(found),
        rules_out_high=risk != "high" and not errors,
    )


def _people_shown(found: Sequence[Disclosure]) -> str:
    """Two disclosures may be about the same people, so each kind gives its largest count."""
    most: dict[DisclosureKind, int] = {}
    for one in found:
        most[one.kind] = max(one.people, most.get(one.kind, 0))
    shown = (
        f"{SHOWN[kind]} at least {count:,} {'person' if count == 1 else 'people'}"
        for kind, count in most.items()
    )
    return f"It shows {', and '.join(shown)}." if most else ""
