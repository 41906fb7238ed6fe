"""The four questions on the report's first page, each answered for serving and for publishing."""

from collections.abc import Callable
from dataclasses import dataclass

from rowleak import wording
from rowleak.core.registry import Access
from rowleak.core.result import Result, Verdict

QUESTIONS = {
    "membership": "Can it be told who was in the data?",
    "disclosure": "Whose data shows outright?",
    "secrets": "Whose secrets can be worked out?",
    "versions": "What do earlier releases add?",
}
LEAKS = ("medium", "high")
NO_FILE = "No file was given.", "Audit the model's file."
NO_ANSWERS = "The model could not be run, and no predictions were given.", wording.SERVING_STEP[1]
OLDER = "An older version of rowleak made this result.", "Audit again."
NOT_ATTACKED = "No attack can read the file of a model that cannot be run."
NO_MEMBERS = (
    "The audit had no known members and non-members.",
    "Audit again with the training rows and others, each marked as such.",
)
IN_SUMMARY = "The figures are in the verdict below."
WOULD_COUNT = {
    "query": "One answer that is the mean label of very few people would have counted.",
    "file": "One person's row or id, or one very small group, would have counted.",
}
NOTHING_TO_DO = "Nothing, until the model is trained again."


@dataclass(frozen=True)
class Answer:
    """One question's answer for one decision. `risk` is None if it was not assessed."""

    risk: str | None
    finding: str
    step: str
    bound: str = ""


def answer(result: Result, assessment: str, access: Access) -> Answer:
    """What one assessment found for serving or for publishing, or why it found nothing."""
    verdict = _verdict(result, assessment, access)
    if assessment == "disclosure":
        verdict = _with_versions(result, access, verdict)
    # Whoever holds the file can also query it, so a leak in the answers counts without a file.
    if not (verdict and verdict.risk in LEAKS):
        missing = _missing(result, assessment, access) or NOT_ASSESSED[assessment](result)
        if missing:
            return Answer(None, *missing)
    if assessment == "disclosure" and not (verdict and verdict.risk in LEAKS):
        return _nobody_shown(result, access)
    assert verdict is not None
    if access == "file" and result.search_notice and verdict.risk not in LEAKS:
        verdict = Verdict(risk="inconclusive", summary="", finding=NOT_ATTACKED)
    finding = " ".join([verdict.finding or IN_SUMMARY, *verdict.gaps])
    # An older result's pass was made without today's checks, and clears nothing.
    risk = "inconclusive" if result.is_outdated() and verdict.risk not in LEAKS else verdict.risk
    source = "versions" if verdict.assessment == "versions" else assessment
    step = _step(result, source, access, verdict)
    return Answer(risk, wording.quote_secrets(finding, result), step, verdict.bound)


def deciding_step(result: Result, access: Access) -> str:
    """What to do about the assessment that decided this verdict."""
    assert result.verdict is not None
    return answer(result, result.verdict.by_access[access].assessment, access).step


def _verdict(result: Result, assessment: str, access: Access) -> Verdict | None:
    if result.verdict is None:
        return None
    if not result.verdict.by_assessment:
        # An older result has the verdicts of membership alone.
        return result.verdict.by_access.get(access) if assessment == "membership" else None
    own = {str(name): each for name, each in result.verdict.by_assessment.items()}
    return own.get(assessment, {}).get(access)


def _with_versions(result: Result, access: Access, own: Verdict | None) -> Verdict | None:
    """Comparing two versions can show people outright, where neither does by itself."""
    shown = [one for one in result.disclosures or () if one.risk and access in ("file", one.access)]
    if not shown or (own and own.risk == shown[0].risk):
        return own
    assert shown[0].risk is not None
    return Verdict(risk=shown[0].risk, assessment="versions", summary="", finding=shown[0].detail)


def _missing(result: Result, assessment: str, access: Access) -> tuple[str, str] | None:
    """Why nothing could be assessed for this access, and how to mend that."""
    is_older = result.verdict is not None and not result.verdict.by_assessment
    if assessment != "membership" and (is_older or assessment in result.lacks):
        return OLDER
    read_a_file = any(attack.access == "file" for attack in result.attacks.values())
    if access == "file" and result.file_parts is None and not read_a_file:
        return NO_FILE
    return NO_ANSWERS if access == "query" and not result.attacks else None


def _members_unknown(result: Result) -> tuple[str, str] | None:
    return None if _verdict(result, "membership", "query") else NO_MEMBERS


def _no_secrets(result: Result) -> tuple[str, str] | None:
    if result.secrets:
        return None
    if result.search_notice:
        return "That takes a model that can be run.", "Serve the model, and audit its endpoint."
    return "No column was named as a secret.", (
        "Audit again, and name a column such as a diagnosis in secret_columns."
    )


def _no_releases(result: Result) -> tuple[str, str] | None:
    together = result.versions_together
    if together and together.job_ids:
        return None
    if together:
        return " ".join(wording.not_counted(result)), "Put that right, and audit again."
    return "No earlier release is on record.", (
        "If there was one, record the decision on its audit or name it in earlier_job_ids, and "
        "audit again."
    )


# By assessment: why it was not made, and how to make it. None if it was.
NOT_ASSESSED: dict[str, Callable[[Result], tuple[str, str] | None]] = {
    "membership": _members_unknown,
    "disclosure": lambda result: None,
    "secrets": _no_secrets,
    "versions": _no_releases,
}


def _nobody_shown(result: Result, access: Access) -> Answer:
    """A search that found nobody counts only if it had the right rows, and all of the file."""
    # Small groups are counted among the members, so those must be known.
    if _members_unknown(result):
        return Answer(None, *NO_MEMBERS)
    failed = {check.name for check in wording.failed_checks(result)}
    unread = any(not part.accounted_for for part in result.file_parts or ())
    unread = access == "file" and unread and not wording.guarantee_clears_file(result)
    people = f"{result.people:,} people" if result.people else f"{result.rows:,} rows"
    found = f"Nobody was found among the table's {people}"
    if unread or (access == "file" and "whole_file" in failed):
        step = _step(result, "membership", access, Verdict(risk="inconclusive", summary=""))
        return Answer("inconclusive", f"{found}, but part of the file was not read.", step)
    if failed - {"whole_file"}:
        return Answer("inconclusive", f"{found}, but a check failed.", wording.CHECK_STEP[0])
    step = wording.USELESS_STEP[0] if wording.is_useless(result) else NOTHING_TO_DO
    return Answer("none_found", f"{found}.", step, WOULD_COUNT[access])


def _step(result: Result, assessment: str, access: Access, verdict: Verdict) -> str:
    together = result.versions_together
    if wording.is_useless(result):
        return wording.USELESS_STEP[0]
    own_step = together.next_step if together and assessment == "versions" else None
    if own_step and verdict.risk not in wording.PASSES:
        return own_step
    if verdict.risk in LEAKS:
        return _against_leak(result, assessment, access)
    if result.is_outdated():
        return OLDER[1]
    if verdict.risk == "inconclusive":
        if access == "file" and result.search_notice:
            return " ".join(wording.KEEP_FILE_STEP)
        return " ".join(wording.step_to_verdict(result) or wording.GAP_STEP)
    if wording.is_proven(result):
        return "Decide whether the proven ceiling is acceptable."
    if verdict.risk == "low" or verdict.gaps:
        return "Decide whether that is acceptable, or repair the model to get a proof."
    return NOTHING_TO_DO


def _against_leak(result: Result, assessment: str, access: Access) -> str:
    steps = [wording.DISCLOSURE_STEP] * (assessment == "disclosure")
    if access == "file" and assessment == "membership":
        steps += [step for step, _ in wording.without_optimiser(result)]
    if wording.needs_repair(result):
        steps.append("Or repair the model." if steps else wording.REPAIR_STEP)
    elif result.attacks and not result.guarantee:
        steps.append(wording.LABEL_STEP)
    elif result.guarantee:
        steps.append("Repair the original again, with a smaller μ.")
    if other := wording.LEAKS[assessment].step:
        steps.append(other[0])
    if access == "file" and wording.passes(result, "query"):
        steps.append("Or serve it, and keep its file private.")
    return " ".join(steps) or wording.KEEP_FILE_STEP[0]
