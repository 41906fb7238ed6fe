"""What the attacks found, in words."""

from collections.abc import Sequence

from rowleak.core.names import listing
from rowleak.core.statistics.groups import Grouping
from rowleak.core.statistics.verdict import Judgement, Reading
from rowleak.core.thresholds import AUC, NONE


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


def unjudged(grouping: Grouping, too_small: Sequence[str]) -> str | None:
    """Names the classes or groups that could hide a high risk."""
    names = [*grouping.small, *too_small]
    unnamed = grouping.small_count - len(grouping.small)
    rare = f"{unnamed:,} rare value{'s' * (unnamed > 1)}"
    parts = [listing(names)] * bool(names) + [rare] * bool(unnamed)
    return (
        f"Too few rows to rule out a high risk in {grouping.column} {', and '.join(parts)}."
        if parts
        else None
    )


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
