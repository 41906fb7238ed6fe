"""What the releases together give away, and what to do about it, in words."""

import math
from collections.abc import Mapping, Sequence

from rowleak.core.assessments.membership.summary import deciding_bounds, summarise, upper_bounds
from rowleak.core.assessments.versions.kept import ENOUGH_OTHERS, UNASKED, Kept
from rowleak.core.result import Cohort
from rowleak.core.statistics.ceilings import largest_mu
from rowleak.core.thresholds import NONE, SEVERITY, Thresholds

ALONE = "This version was judged alone: no earlier release was counted."
NOT_FORGOTTEN = "This version has not forgotten the removed people: they still look like members."
MOST_NAMED = 3
LEAKS = ("medium", "high")


def counted(releases: int) -> str:
    """Says how many releases were counted."""
    plural = "s" * (releases > 1)
    return f"Judged together with {releases:,} earlier release{plural}." if releases else ALONE


def left_out(not_counted: Mapping[str, str]) -> str:
    """Names the releases that were not counted, with the reasons."""
    by_reason: dict[str, list[str]] = {}
    for name, why in not_counted.items():
        by_reason.setdefault(why.rstrip("."), []).append(name)
    return " ".join(f"Not counted: {', '.join(names)}. {why}." for why, names in by_reason.items())


def of_kept(kept: Kept, thresholds: Thresholds, *, by_person: bool) -> str:
    """What was found of the people who stayed, or why they could not be measured."""
    judgement, risk = kept.judgement, kept.cohort.risk
    who = f"the {_people(kept.cohort.people)} who trained"
    if judgement is None:
        doubts = " ".join(kept.doubts)
        return f"The risk to {who} every version could not be measured: {doubts}" if doubts else ""
    sentences = [f"For {who} {kept.versions} versions, the risk is {_words(risk)}."]
    if judgement.reading.apparent > NONE or judgement.too_small:
        finding = summarise(judgement, by_person=by_person)
        sentences.append(f"With their scores added up, {finding[0].lower()}{finding[1:]}")
    if judgement.confounded:
        sentences.append("They differ enough from the non-members to explain that without a leak.")
    elif risk in LEAKS:
        sentences.append(bound(kept.cohort, thresholds))
    return " ".join([*sentences, *kept.doubts[-MOST_NAMED:]])


def of_change(cohort: Cohort, verb: str) -> str:
    """What was found of the people who were kept, added or removed, as `verb` says."""
    if cohort.risk is None:
        return ""
    rate = "" if cohort.auc is None else f" (AUC {cohort.auc:.2f})"
    return f"For the {_people(cohort.people)} {verb}, the risk is {_words(cohort.risk)}{rate}."


def bound(cohort: Cohort, thresholds: Thresholds) -> str:
    """What decided one group's risk."""
    least = thresholds.min_people
    if cohort.risk not in SEVERITY or (cohort.auc is None and cohort.people >= least):
        return ""
    if cohort.auc is None:
        return (
            f"Fewer than {least} people give no rates, so each is judged by their rank. The risk "
            f"is high if one of them hides among fewer than {least}."
        )
    if level := SEVERITY[cohort.risk]:
        return deciding_bounds(cohort.lower_bounds, level, thresholds)
    return upper_bounds(cohort.intervals, thresholds)


def next_step(
    kept: Kept, changed: Sequence[Cohort], thresholds: Thresholds, *, forgotten: bool | None
) -> str | None:
    """What would lower the risk, or let it be measured."""
    steps, least = [], thresholds.min_people
    if forgotten is False:
        steps.append("Train again from scratch, and not from the earlier version.")
    if leaking := [each.people for each in changed if each.risk in LEAKS]:
        if (count := min(leaking)) < least:
            steps.append(
                f"Hold this version back until at least {least} people have been added, or none, "
                f"and likewise removed: that is {least - count} more. Then audit it again."
            )
        else:
            steps.append(
                f"A change of {_people(count)} still shows. Gather at least {2 * count:,} before "
                "the next release and audit again, or release a repaired model."
            )
    elif any(each.risk == "inconclusive" for each in changed):
        steps.append(
            "Give both tables every input of both versions, under the names that each takes. If "
            "they have them, gather more changes before the next release, or repair the model."
        )
    if kept.cohort.risk in LEAKS and kept.judgement:
        steps.append("Each new training run adds evidence on the people who stayed.")
        # Once rows come and go, the same seed draws other samples of them.
        if not any(each.people for each in changed):
            steps.append("While the rows stay the same, keep the seed and their order.")
        steps.append("Release less often.")
        if mu := math.floor(100 * largest_mu("high", thresholds) / math.sqrt(kept.versions)) / 100:
            steps.append(
                f"Or release repaired models: {kept.versions} of them with `mu` {mu:g} stay below "
                "high together, although what is already released cannot be taken back."
            )
    elif kept.cohort.risk == "inconclusive" and any(UNASKED in each for each in kept.doubts):
        steps.append("Keep the earlier versions' inputs in the table, under their old names.")
    elif kept.cohort.risk == "inconclusive":
        steps.append(
            f"Keep one random hold-out, of at least {ENOUGH_OTHERS} people and ideally "
            f"{10 * ENOUGH_OTHERS:,}, out of every version, and give it to every audit."
        )
    return " ".join(steps) or None


def _people(count: int) -> str:
    return "1 person" if count == 1 else f"{count:,} people"


def _words(risk: str | None) -> str:
    return "not shown by any attack" if risk == "none_found" else str(risk)
