"""Measure each attack on the table and on its groups, and reach the verdicts."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rowleak.core.model import Floats
from rowleak.core.statistics.baseline import Baseline
from rowleak.core.statistics.figures import AUC, CHANCE, TPR, TPR_STRICT, Figures
from rowleak.core.statistics.groups import Group
from rowleak.core.statistics.summary import coverage, summarise
from rowleak.core.statistics.truth import Truth
from rowleak.core.statistics.verdict import (
    ALPHA,
    ALPHA_FOR_GROUPS,
    MEDIUM,
    Reading,
    Thresholds,
    corrected_bounds,
    judge,
    read,
)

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
    ) -> None:
        self.baseline, self.thresholds = baseline, thresholds
        self.figures = {
            attack: Figures(truth.curve(values), (AUC, TPR, TPR_STRICT))
            for attack, values in scores.items()
        }
        tests = sum(len(figures.estimates) for figures in self.figures.values())
        alpha = (ALPHA - ALPHA_FOR_GROUPS if groups else ALPHA) / tests
        self.whole = self._read(None, self.figures, alpha)
        self.groups: list[tuple[Group, list[Reading]]] = []
        for group in groups:
            within = {
                attack: Figures(truth.curve(values[group.rows], group.rows))
                for attack, values in scores.items()
            }
            tests = len(groups) * sum(len(figures.estimates) for figures in within.values())
            self.groups.append((group, self._read(group, within, ALPHA_FOR_GROUPS / tests)))

    def _read(
        self, group: Group | None, figures: Mapping[str, Figures], alpha: float
    ) -> list[Reading]:
        bounds = {attack: corrected_bounds(figures[attack], alpha) for attack in figures}
        rows = group.rows if group else None
        reach = self.baseline.reach(rows) if any(bounds.values()) else CHANCE
        return [
            read(attack, group, figures[attack], bounds[attack], reach, self.thresholds)
            for attack in figures
        ]

    def strongest(self) -> str:
        """The attack that did best on the whole table."""
        return max(self.whole, key=lambda reading: (reading.apparent, reading.strength)).attack

    def verdict(self, scope: Scope) -> dict[str, Any]:
        if not scope.ran:
            summary = f"{scope.gap} {coverage(['nothing'], scope.missing)}"
            return {"risk": "inconclusive", "attack": None, "confounded": False, "summary": summary}
        whole = _only(self.whole, scope.ran)
        in_groups = [each for _, readings in self.groups for each in _only(readings, scope.ran)]
        judgement = judge(whole + in_groups, sized_by=whole)
        reading, group = judgement.reading, judgement.reading.group
        sentences = [
            scope.gap,
            summarise(judgement, differing_columns=self.baseline.columns),
            coverage(scope.ran, scope.missing),
        ]
        return {
            "risk": "inconclusive" if scope.gap and reading.level < MEDIUM else judgement.risk,
            "attack": reading.attack,
            "confounded": judgement.confounded,
            "summary": " ".join(filter(None, sentences)),
            "lower_bounds": dict(reading.bounds),
            "group": {"column": group.column, "name": group.name} if group else None,
        }

    def breakdown(self, groups: Sequence[Group]) -> dict[str, Any]:
        """Where there are many groups, the most exposed are shown."""
        measured = [
            (group, readings, judge(readings, sized_by=readings))
            for group, readings in self.groups
            if any(group is wanted for wanted in groups)
        ]
        by_exposure = sorted(
            range(len(measured)),
            key=lambda i: (
                max(reading.level for reading in measured[i][1]),
                max(reading.apparent for reading in measured[i][1]),
                measured[i][2].reading.figures.intervals[AUC][0],
            ),
            reverse=True,
        )
        shown = [measured[i] for i in sorted(by_exposure[:MOST_GROUPS_SHOWN])]
        return {
            "groups": [
                {
                    "name": group.name,
                    "rows": len(group.rows),
                    "members": judgement.reading.figures.curve.member_count,
                    "risk": judgement.risk,
                    "attack": judgement.reading.attack,
                    "attacks": {reading.attack: reading.figures.brief() for reading in readings},
                }
                for group, readings, judgement in shown
            ],
            "not_shown": len(measured) - len(shown),
        }


def _only(readings: Sequence[Reading], attacks: Collection[str]) -> list[Reading]:
    return [reading for reading in readings if reading.attack in attacks]
