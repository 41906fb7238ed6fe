"""From figures to a level of risk, by lower bounds that allow for every figure looked at."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rowleak.core.statistics.figures import Figures
from rowleak.core.statistics.groups import Group
from rowleak.core.thresholds import AUC, CHANCE, FPR, HIGH, MEDIUM, RISKS, TPR, Thresholds

# The chance of claiming a leak where there is none, and the part of it spent on groups.
ALPHA = 0.05
ALPHA_FOR_GROUPS = 0.015


@dataclass(frozen=True)
class Reading:
    """What one attack showed on the whole table, or on one group.

    It keeps no curve: those of every attack on every group would outweigh the table.
    """

    attack: str
    group: Group | None
    figures: Mapping[str, Any]
    members: int
    others: int
    # Members and others that the attack names at 1% FPR.
    named: tuple[int, int]
    # The corrected lower bounds that lie above chance.
    bounds: Mapping[str, float]
    # Their level, and the level of those that the blind baseline cannot explain.
    apparent: int
    level: int
    # Whether the intervals leave room for a high risk.
    may_be_high: bool

    @property
    def strength(self) -> float:
        # Naming people with few mistakes matters as much as ranking them well on average.
        return float(self.figures[AUC] + self.bounds.get(TPR, 0))


def read(
    attack: str,
    group: Group | None,
    figures: Figures,
    *,
    alpha: float,
    blind_reach: Callable[[], Mapping[str, float]],
    thresholds: Thresholds,
) -> Reading:
    """`alpha` is shared among the figures."""
    lower = {
        metric: estimate.lower(alpha / len(figures.estimates))
        for metric, estimate in figures.estimates.items()
        if estimate.value > CHANCE[metric]
    }
    bounds = {metric: bound for metric, bound in lower.items() if bound > CHANCE[metric]}
    unexplained = {name: bound for name, bound in bounds.items() if bound > blind_reach()[name]}
    uppers = {TPR: 1.0} | {metric: upper for metric, (_, upper) in figures.intervals.items()}
    return Reading(
        attack=attack,
        group=group,
        figures=figures.brief() if group else figures.full(),
        members=figures.curve.member_count,
        others=figures.curve.other_count,
        named=figures.curve.named_at(FPR[TPR]),
        bounds=bounds,
        apparent=thresholds.level(bounds),
        level=thresholds.level(unexplained),
        may_be_high=thresholds.level(uppers) == HIGH,
    )


@dataclass(frozen=True)
class Judgement:
    risk: str
    # The reading that the risk rests on.
    reading: Reading
    confounded: bool
    # The sample is too small to rule out a high risk.
    too_small: bool


def judge(readings: Sequence[Reading], *, sized_by: Iterable[Reading]) -> Judgement:
    """A medium or high finding stands. Anything less must also rule out a high risk."""
    found = max(readings, key=lambda each: (each.level, not each.group, each.strength))
    apparent = max(readings, key=lambda each: (each.apparent, not each.group, each.strength))
    too_small = found.level < HIGH and any(reading.may_be_high for reading in sized_by)
    if found.level >= MEDIUM:
        return Judgement(RISKS[found.level], found, False, too_small)
    if apparent.apparent > found.level:
        return Judgement("inconclusive", apparent, True, False)
    return Judgement("inconclusive" if too_small else RISKS[found.level], found, False, too_small)
