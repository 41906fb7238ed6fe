"""Combines the assessments' verdicts into the audit's. The worst one decides."""

from collections.abc import Mapping, Sequence
from typing import get_args

from rowleak.core.assessments.interface import Outcome
from rowleak.core.registry import Access
from rowleak.core.result import Check, OverallVerdict, Verdict, pass_rests_on
from rowleak.core.thresholds import LOW, MEDIUM, SEVERITY

NOT_MEASURED = Verdict(
    risk="inconclusive",
    summary="No attack was measured, since that takes known members and non-members.",
)
# An inconclusive assessment spoils a pass, but a medium or high finding of another still stands.
RANK = SEVERITY | {"inconclusive": (LOW + MEDIUM) / 2}


def overall_verdict(outcomes: Mapping[str, Outcome], *, has_file: bool) -> OverallVerdict | None:
    """The verdicts on serving and on publishing. None if no assessment has one."""
    if not any(outcome.verdicts for outcome in outcomes.values()):
        return None
    by_access: dict[Access, Verdict] = {}
    for access in get_args(Access):
        verdicts = {
            name: outcome.verdicts.get(access, NOT_MEASURED)
            for name, outcome in outcomes.items()
            if outcome.verdicts or name == "membership"
        }
        by_access[access] = _worst(verdicts)
    # Whoever holds the file can also query it, so publishing is never the better of the two.
    overall = dict(by_access["file" if has_file else "query"])
    if RANK[overall["risk"]] <= LOW:
        fields = outcomes["membership"].fields
        proven = bool(fields.get("covered_by_guarantee"))
        overall["summary"] += " " + pass_rests_on(proven=proven, basis=fields.get("basis", "model"))
    if not has_file:
        overall["summary"] += " This is about serving the model: no file was judged."
    together = outcomes.get("versions", Outcome({})).fields.get("versions_together")
    if together and together.job_ids:
        others = {name: outcome for name, outcome in outcomes.items() if name != "versions"}
        alone = overall_verdict(others, has_file=has_file)
        overall["risk_alone"] = alone and alone.risk
    own = {name: dict(outcome.verdicts) for name, outcome in outcomes.items() if outcome.verdicts}
    return OverallVerdict(**overall, by_access=by_access, by_assessment=own)


def all_checks(outcomes: Sequence[Outcome]) -> list[Check]:
    """Every assessment's checks. One that fails anywhere is not also listed as passed."""
    checks = [
        check for outcome in outcomes for check in (*outcome.checks, *outcome.failed_for_serving)
    ]
    failed = {check.name for check in checks if not check.passed}
    return [check for check in checks if not check.passed or check.name not in failed]


def join_sentences(sentences: Sequence[str]) -> str:
    """One summary from these sentences. Empty ones are left out."""
    return " ".join(filter(None, sentences))


def _worst(verdicts: Mapping[str, Verdict]) -> Verdict:
    """Membership's verdict, whose attack and bounds are kept, raised to the worst risk of all."""
    decider = max(verdicts, key=lambda name: (RANK[verdicts[name].risk], name == "membership"))
    leaks_first = sorted(verdicts.values(), key=lambda verdict: RANK[verdict.risk] < MEDIUM)
    return verdicts["membership"].model_copy(
        update={
            "risk": verdicts[decider].risk,
            "assessment": decider,
            "group": verdicts[decider].group,
            "finding": verdicts[decider].finding,
            "bound": verdicts[decider].bound,
            "summary": join_sentences([verdict.summary for verdict in leaks_first]),
            "rules_out_high": all(verdict.rules_out_high for verdict in verdicts.values()),
            "gaps": [gap for verdict in verdicts.values() for gap in verdict.gaps],
        }
    )
