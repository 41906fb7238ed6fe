"""A verdict in words: what was found, and what was tried."""

from collections.abc import Sequence

from rowleak.core.statistics.verdict import Judgement, Reading
from rowleak.core.thresholds import AUC, NONE, TPR


def summarise(judgement: Judgement, *, differing_columns: Sequence[str]) -> str:
    reading = judgement.reading
    if judgement.confounded:
        most = ", ".join(map(repr, differing_columns[:3]))
        return (
            f"{_finding(reading)} But members and non-members differ enough to explain that "
            f"without any leak{f', most in {most}' if most else ''}. Audit again with non-members "
            "drawn from the same population as the members."
        )
    if reading.level > NONE:
        doubt = " The sample cannot rule out a high risk." if judgement.too_small else ""
        return _finding(reading) + doubt
    if judgement.too_small:
        return (
            f"No leak was shown, but {reading.members:,} members and {reading.others:,} "
            "non-members are too few distinct rows to rule out a high risk."
        )
    return (
        f"No attack told training rows from others reliably better than chance (best AUC "
        f"{reading.figures[AUC]:.2f}). That does not prove anonymity."
    )


def coverage(ran: Sequence[str], missing: Sequence[str]) -> str:
    sentence = f"Tried: {', '.join(ran)}."
    if missing:
        sentence += f" Stronger attacks did not run, and may find more: {', '.join(missing)}."
    return sentence


def _finding(reading: Reading) -> str:
    auc, group = reading.figures[AUC], reading.group
    subject = f"Among rows where {group.column} is {group.name}, the" if group else "The"
    if TPR in reading.bounds:
        members, others = reading.named
        return (
            f"{subject} {reading.attack} attack identifies {members:,} of {reading.members:,} "
            f"training rows while wrongly naming {others:,} of {reading.others:,} others "
            f"(AUC {auc:.2f})."
        )
    return (
        f"{subject} {reading.attack} attack picks the training row from a pair "
        f"{auc:.1%} of the time, where a guess gets 50%."
    )
