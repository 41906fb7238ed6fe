"""What the attacks found, in words."""

import math
from collections.abc import Callable, Mapping, Sequence

from rowleak.core.assessments.membership.risk import Judgement, Reading
from rowleak.core.result import FilePart
from rowleak.core.runtime.names import listing
from rowleak.core.statistics.groups import Grouping
from rowleak.core.thresholds import AUC, HIGH, MEDIUM, NONE, RISKS, TPR, TPR_STRICT, Thresholds

METRICS = {AUC: "the AUC", TPR: "the TPR at 1% FPR", TPR_STRICT: "the TPR at 0.1% FPR"}
MOST_PARTS_NAMED = 3
NO_ATTACK = "No attack with this access ran, so nothing was measured."
NOTHING_SHOWN = (
    "The attacks showed nothing, but a check failed, so they could have missed any leak. Put it "
    "right, and audit again."
)


def summarise(judgement: Judgement, *, by_person: bool) -> str:
    """The figure that the judgement rests on, or why there is none."""
    reading = judgement.reading
    if reading.apparent > NONE:
        doubt = " The sample cannot rule out a high risk." if judgement.too_small else ""
        return _finding(reading, by_person) + doubt
    if judgement.too_small:
        return (
            f"No leak was shown, but {reading.members:,} members and {reading.others:,} "
            f"non-members are too few distinct {'people' if by_person else 'rows'} to rule out a "
            "high risk."
        )
    return (
        f"No attack told training rows from others reliably better than chance (best AUC "
        f"{reading.figures[AUC]:.2f}). That does not prove anonymity."
    )


def people_named(judgement: Judgement, *, by_person: bool) -> str:
    """`summarise`, with a number of people even where the attack names none."""
    reading, found = judgement.reading, summarise(judgement, by_person=by_person)
    if reading.named or judgement.too_small:
        return found
    unit = "people" if by_person else "training rows"
    return f"{found} The attacks single out none of the {reading.members:,} {unit}."


def deciding_bounds(bounds: Mapping[str, float], level: int, thresholds: Thresholds) -> str:
    """The lower bounds that set the level, beside the thresholds nearest to them."""
    shown = " and ".join(
        f"{METRICS[metric]} is at least {_rounded(bound, metric, math.floor)}"
        for metric, bound in bounds.items()
        if metric != TPR_STRICT or len(bounds) == 1
    )
    steps = _starts(max(level, MEDIUM), thresholds)
    if level == MEDIUM:
        steps += f", and high at {thresholds.high_auc:g} or {100 * thresholds.high_tpr:g}%"
    return f"The level goes by lower bounds, which allow for chance: {shown}. {steps}."


def upper_bounds(intervals: Mapping[str, Sequence[float]], thresholds: Thresholds) -> str:
    """How large a leak the sample leaves room for, where no lower bound is above chance."""
    shown = " and ".join(
        f"{METRICS[metric]} is at most {_rounded(intervals[metric][1], metric, math.ceil)}"
        for metric in (AUC, TPR)
        if metric in intervals
    )
    most = f" For the strongest attack, {shown}, with 95% confidence." * bool(shown)
    return f"No lower bound is above chance.{most} {_starts(HIGH, thresholds)}."


def _starts(level: int, thresholds: Thresholds) -> str:
    auc, tpr = (
        (thresholds.high_auc, thresholds.high_tpr)
        if level == HIGH
        else (thresholds.medium_auc, thresholds.medium_tpr)
    )
    return f"{RISKS[level].capitalize()} starts at an AUC of {auc:g} or a TPR of {100 * tpr:g}%"


def _rounded(bound: float, metric: str, outwards: Callable[[float], int]) -> str:
    """So that a bound just short of a threshold is not shown as reaching it."""
    if metric == AUC:
        return f"{outwards(bound * 1e3) / 1e3:.3f}"
    return f"{outwards(bound * 1e4) / 1e4:.2%}"


def source(attack: str, parts: Sequence[FilePart]) -> str:
    """Names the parts of the file that this attack read, if it reads any."""
    read = [f"{part.name} ({part.type})" for part in parts if attack in part.read_by]
    if not read:
        return ""
    more = len(read) - MOST_PARTS_NAMED
    names = ", ".join(read[:MOST_PARTS_NAMED]) + f" and {more} more" * (more > 0)
    return f"In the file, most is given away by what the {attack} attack reads in {names}."


def unjudged(grouping: Grouping, too_small: Sequence[str], *, proven: bool) -> str:
    """Names the classes or groups that could hide a high risk, unless a guarantee is `proven`."""
    names = [*grouping.small, *too_small]
    unnamed = grouping.small_count - len(grouping.small)
    rare = f"{unnamed:,} rare value{'s' * (unnamed > 1)}"
    parts = [listing(names)] * bool(names) + [rare] * bool(unnamed)
    if not parts:
        return ""
    which = f"{grouping.column} {', and '.join(parts)}"
    if proven:
        return f"Too few rows to measure the risk in {which}, but the proven ceiling covers them."
    return f"Too few rows to rule out a high risk in {which}. This verdict does not clear them."


def _finding(reading: Reading, by_person: bool) -> str:
    auc, group = reading.figures[AUC], reading.group
    subject = f"Among rows where {group.column} is {group.name}, the" if group else "The"
    if reading.named is None:
        return (
            f"{subject} {reading.attack} attack picks the "
            f"{'member' if by_person else 'training row'} from a pair {auc:.1%} of the time, where "
            "a guess gets 50%."
        )
    members, others = reading.named
    unit = "people in the training data" if by_person else "training rows"
    return (
        f"{subject} {reading.attack} attack identifies {members:,} of {reading.members:,} {unit} "
        f"while wrongly naming {others:,} of {reading.others:,} others (AUC {auc:.2f})."
    )
