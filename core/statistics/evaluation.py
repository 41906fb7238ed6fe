"""Measure each attack on the table and on its groups, and reach the verdicts."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from rowleak.core.model import Floats
from rowleak.core.statistics.baseline import Baseline
from rowleak.core.statistics.charts import roc_points
from rowleak.core.statistics.doubts import SWAPPED, looks_swapped
from rowleak.core.statistics.figures import Figures
from rowleak.core.statistics.groups import Group
from rowleak.core.statistics.summary import coverage, summarise
from rowleak.core.statistics.truth import Truth
from rowleak.core.statistics.verdict import ALPHA, ALPHA_FOR_GROUPS, Reading, judge, read
from rowleak.core.thresholds import AUC, HIGH, MEDIUM, NONE, TPR, TPR_STRICT, Thresholds

MOST_GROUPS_SHOWN = 12


@dataclass(frozen=True)
class Scope:
    """The attacks that one verdict speaks for."""

    ran: Sequence[str]
    # Stronger attacks that did not run.
    missing: Sequence[str]
    # Why no finding below medium can be trusted here, if that is so.
    gap: str | None = None


class Evaluation:
    def __init__(
        self,
        scores: Mapping[str, Floats],
        truth: Truth,
        groups: Sequence[Group],
        baseline: Baseline,
        thresholds: Thresholds,
        doubt: str | None = None,
    ) -> None:
        self.baseline = baseline
        # What is wrong with the inputs, if something seems to be.
        self.doubt = doubt
        self.roc: dict[str, dict[str, Any]] = {}

        def measure(group: Group | None, alpha: float) -> list[Reading]:
            rows = group.rows if group else None
            reach, readings = cache(partial(baseline.reach, rows)), []
            for attack, values in scores.items():
                if group:
                    figures = Figures(truth.curve(values[group.rows], group.rows))
                else:
                    figures = Figures(truth.curve(values), (AUC, TPR, TPR_STRICT))
                    self.roc[attack] = roc_points(figures.curve)
                    if looks_swapped(figures.curve, attacks=len(scores)):
                        self.doubt = SWAPPED
                readings.append(
                    read(
                        attack,
                        group,
                        figures,
                        alpha=alpha / len(scores),
                        blind_reach=reach,
                        thresholds=thresholds,
                    )
                )
            return readings

        self.whole = measure(None, ALPHA - ALPHA_FOR_GROUPS if groups else ALPHA)
        self.groups = {group: measure(group, ALPHA_FOR_GROUPS / len(groups)) for group in groups}

    def strongest(self) -> str:
        """The attack that did best on the whole table."""
        return max(self.whole, key=lambda reading: (reading.apparent, reading.strength)).attack

    def verdict(self, scope: Scope) -> dict[str, Any]:
        if not scope.ran:
            summary = f"{scope.gap} {coverage(['nothing'], scope.missing)}"
            return {"risk": "inconclusive", "attack": None, "confounded": False, "summary": summary}
        whole = _only(self.whole, scope.ran)
        in_groups = [
            each for readings in self.groups.values() for each in _only(readings, scope.ran)
        ]
        judgement = judge(whole + in_groups, sized_by=whole)
        reading, group = judgement.reading, judgement.reading.group
        found = summarise(judgement, differing_columns=self.baseline.columns)
        sentences = [
            self.doubt,
            scope.gap,
            None if self.doubt and reading.apparent == NONE else found,
            coverage(scope.ran, scope.missing),
        ]
        # Wrong inputs hide the worst of a leak, so whatever still shows may be far too little.
        needed = HIGH if self.doubt else MEDIUM if scope.gap else NONE
        return {
            "risk": "inconclusive" if reading.level < needed else judgement.risk,
            "attack": reading.attack,
            "confounded": judgement.confounded,
            "summary": " ".join(filter(None, sentences)),
            "lower_bounds": dict(reading.bounds),
            "group": {"column": group.column, "name": group.name} if group else None,
        }

    def breakdown(self, groups: Sequence[Group]) -> dict[str, Any]:
        """Where there are many groups, the most exposed are shown."""
        exposed = sorted(groups, key=lambda group: _exposure(self.groups[group]), reverse=True)
        shown = [group for group in groups if group in exposed[:MOST_GROUPS_SHOWN]]
        return {
            "groups": [self._group_record(group) for group in shown],
            "not_shown": len(groups) - len(shown),
        }

    def _group_record(self, group: Group) -> dict[str, Any]:
        readings = self.groups[group]
        judgement = judge(readings, sized_by=readings)
        doubted = self.doubt and judgement.reading.level < HIGH
        return {
            "name": group.name,
            "rows": len(group.rows),
            "members": judgement.reading.members,
            "risk": "inconclusive" if doubted else judgement.risk,
            "attack": judgement.reading.attack,
            "attacks": {reading.attack: reading.figures for reading in readings},
        }


def _exposure(readings: Sequence[Reading]) -> tuple[int, int, float]:
    return max((each.level, each.apparent, each.figures["intervals"][AUC][0]) for each in readings)


def _only(readings: Sequence[Reading], attacks: Collection[str]) -> list[Reading]:
    return [reading for reading in readings if reading.attack in attacks]
