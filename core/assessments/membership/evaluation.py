"""Measures each attack's scores against the true members, overall and within each group."""

from collections.abc import Collection, Mapping, Sequence
from functools import cache, partial
from typing import Any

from rowleak.core import criteria
from rowleak.core.assessments.membership.risk import (
    Judgement,
    Reading,
    credited,
    judge,
    main_source,
    read,
)
from rowleak.core.registry import ATTACKS
from rowleak.core.result import Breakdown, GroupResult, RankingFigures
from rowleak.core.runtime.arrays import Floats
from rowleak.core.runtime.cuts import looks
from rowleak.core.statistics.baseline import Baseline
from rowleak.core.statistics.charts import roc_points
from rowleak.core.statistics.curve import Curve
from rowleak.core.statistics.figures import Figures
from rowleak.core.statistics.groups import Group
from rowleak.core.statistics.truth import Truth
from rowleak.core.thresholds import AUC, CHANCE, TPR, TPR_STRICT, Thresholds

MOST_GROUPS_SHOWN = 12


class Evaluation:
    """Every attack's reading on the whole table, and on each group."""

    def __init__(
        self,
        scores: Mapping[str, Floats],
        truth: Truth,
        groups: Sequence[Group],
        baseline: Baseline,
        thresholds: Thresholds,
        *,
        tests: float = 1,
    ) -> None:
        """`tests` is how many evaluations share the chance of a false claim."""
        self.truth, self.baseline = truth, baseline
        self.roc: dict[str, dict[str, Any]] = {}
        # Whether an attack would show a leak if members and non-members changed places.
        self.looks_swapped = False

        def measure(group: Group | None, alpha: float) -> list[Reading]:
            rows = group.rows if group else None
            reach, readings = cache(partial(baseline.reach, rows)), []
            for attack, values in scores.items():
                if group:
                    figures = Figures(truth.curve(values[group.rows], group.rows))
                else:
                    figures = Figures(truth.curve(values), (AUC, TPR, TPR_STRICT))
                    self.roc[attack] = roc_points(figures.curve)
                    self.looks_swapped |= _below_chance(figures.curve, attacks=len(scores))
                times = tests * looks(has_file=ATTACKS[attack].access == "file")
                readings.append(
                    read(
                        attack,
                        group,
                        figures,
                        alpha=alpha / len(scores) / times,
                        blind_reach=reach,
                        thresholds=thresholds,
                    )
                )
            return readings

        self.whole = measure(
            None,
            criteria.VERDICT_ALPHA - criteria.GROUPS_ALPHA if groups else criteria.VERDICT_ALPHA,
        )
        self.groups = {
            group: measure(group, criteria.GROUPS_ALPHA / len(groups)) for group in groups
        }

    def strongest(self) -> str:
        """The attack that did best on the whole table."""
        best = max(self.whole, key=lambda reading: (reading.apparent, reading.strength))
        return credited(best, self.whole).attack

    def source(self, reading: Reading) -> str:
        """The attack that found most of what this reading shows."""
        readings = self.groups[reading.group] if reading.group else self.whole
        return main_source(reading, readings).attack

    def judgement(self, attacks: Collection[str]) -> Judgement | None:
        """What these attacks showed, before any check. None if none of them ran."""
        whole = _only(self.whole, attacks)
        in_groups = [each for readings in self.groups.values() for each in _only(readings, attacks)]
        return judge(whole + in_groups, sized_by=whole) if whole else None

    def too_small(self, groups: Sequence[Group], attacks: Collection[str]) -> list[str]:
        """The names of the groups whose sample cannot rule out a high risk."""
        return [
            group.name
            for group in groups
            if any(reading.may_be_high for reading in _only(self.groups[group], attacks))
        ]

    def breakdown(self, groups: Sequence[Group], *, least_level: int) -> Breakdown:
        """The most exposed groups. A finding below `least_level` is inconclusive."""
        exposed = sorted(groups, key=lambda group: _exposure(self.groups[group]), reverse=True)
        shown = [group for group in groups if group in exposed[:MOST_GROUPS_SHOWN]]
        return Breakdown(
            groups=[self._group_result(group, least_level) for group in shown],
            not_shown=len(groups) - len(shown),
        )

    def _group_result(self, group: Group, least_level: int) -> GroupResult:
        readings = self.groups[group]
        judgement = judge(readings, sized_by=readings)
        return GroupResult(
            name=group.name,
            rows=len(group.rows),
            members=int(self.truth.member[group.rows].sum()),
            risk=judgement.risk(least_level),
            attack=judgement.reading.attack,
            attacks={each.attack: RankingFigures(**each.figures) for each in readings},
        )


def _below_chance(curve: Curve, *, attacks: int) -> bool:
    """Whether the attack is significantly worse than a guess, as when the sides are swapped."""
    estimates = Figures(Curve(curve.others, curve.members, curve.excess)).estimates
    alpha = criteria.SWAPPED_ALPHA / attacks / len(estimates)
    return any(
        estimate.value > CHANCE[metric] and estimate.lower(alpha) > CHANCE[metric]
        for metric, estimate in estimates.items()
    )


def _exposure(readings: Sequence[Reading]) -> tuple[int, int, float]:
    return max((each.level, each.apparent, each.figures["intervals"][AUC][0]) for each in readings)


def _only(readings: Sequence[Reading], attacks: Collection[str]) -> list[Reading]:
    return [reading for reading in readings if reading.attack in attacks]
