"""Measures how well scores pick a group of people out from those that it is compared with."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache

import numpy as np
from scipy.stats import gamma

from rowleak.core import criteria
from rowleak.core.assessments.interface import Case
from rowleak.core.assessments.membership.risk import read
from rowleak.core.assessments.versions.pairs import Pair
from rowleak.core.runtime.arrays import Bools, Floats, Ints
from rowleak.core.statistics.baseline import Baseline
from rowleak.core.statistics.curve import Curve
from rowleak.core.statistics.figures import Figures
from rowleak.core.statistics.truth import Truth
from rowleak.core.table.people import pooled
from rowleak.core.thresholds import AUC, CHANCE, FPR, HIGH, LOW, MEDIUM, NONE, TPR


@dataclass(frozen=True)
class Measured:
    """What one attack shows of one group."""

    # The level of risk that is shown, and the one that it looks like before any doubt.
    level: int
    apparent: int
    auc: float
    # The pair's rows of the people whom it names, and how many people those are.
    named: Ints
    people_named: int
    # The rates and bounds of a `Cohort`. Empty for a group too small for rates.
    figures: Mapping[str, object] = field(default_factory=dict)
    # Whether there were enough others for someone at the very top to be beyond chance.
    can_tell: bool = True
    # Whether it stands out, and the upper bounds of its rates reach `high`.
    may_be_high: bool = False
    # Whether the people are named for what the files show of them, though their ranks are not high.
    in_a_crowd: bool = False

    @property
    def strength(self) -> tuple[int, bool, float]:
        """Orders the attacks on one group by how much they show."""
        return self.level, not self.in_a_crowd, self.auc


def measure(
    case: Case,
    pair: Pair,
    scores: Floats,
    group: Bools,
    others: Bools,
    alpha: float,
    shown: Bools | None = None,
) -> Measured | None:
    """None unless both sides have a scored row. A claim is false with a chance of `alpha`.

    `shown` has the rows whose change the files prove, which takes no test of significance.
    """
    rows = (group | others) & ~np.isnan(scores)
    if not (rows & group).any() or not (rows & others).any():
        return None
    _, first, people = np.unique(pair.people[rows], return_index=True, return_inverse=True)
    scores = pooled(scores[rows], people) if len(first) < rows.sum() else scores[rows]
    scores, inside = scores[first], group[rows][first]
    rest = np.sort(scores[~inside])
    # How many of the others score at least as high as each person.
    rivals = len(rest) - np.searchsorted(rest, scores)
    top = inside & (rivals <= FPR[TPR] * len(rest))
    curve, least = Curve.of(scores, inside), case.thresholds.min_people
    can_tell = (len(rest) + 1) * max(alpha, FPR[TPR]) >= 1
    in_a_crowd = False

    if inside.sum() < least:
        level = NONE
        if _chance_of(rivals[inside], len(rest)) <= alpha:
            # Someone who hides among fewer than `min_people` is singled out.
            level = HIGH if (rivals[top] + 1 < least).any() else MEDIUM if top.any() else LOW
        if shown is not None and (proven := np.isin(pair.people, pair.people[shown & group])).any():
            proven = proven[rows][first]
            if (singled_out := proven & (rivals + 1 < least)).any():
                level, top = HIGH, top | singled_out
            elif level < MEDIUM:
                level, top, in_a_crowd = MEDIUM, proven, True
        can_tell = _chance_of(0 * rivals[inside], len(rest)) <= alpha and can_tell
        apparent, figures, names = level, {}, level >= MEDIUM
        may_be_high = False
    else:

        @cache
        def blind_reach() -> Mapping[str, float]:
            return _blind_reach(case, pair, rows, Truth(group[rows], None, people))

        measured = Figures(curve)
        reading = read(
            "", None, measured, alpha=alpha, blind_reach=blind_reach, thresholds=case.thresholds
        )
        level, apparent = reading.level, reading.apparent
        figures = measured.brief() | {"lower_bounds": reading.bounds}
        names = level >= MEDIUM and reading.bounds.get(TPR, 0) > blind_reach()[TPR]
        stands_out = level >= LOW or measured.intervals[AUC][0] > CHANCE[AUC]
        may_be_high = stands_out and reading.may_be_high
    named = np.flatnonzero(rows)[top[people] & names]
    people_named = int(top.sum()) * names
    return Measured(
        level, apparent, curve.auc, named, people_named, figures, can_tell, may_be_high, in_a_crowd
    )


def _chance_of(rivals: Ints, others: int) -> float:
    """The chance that people picked at random would rank so high, by Fisher's method."""
    return float(gamma.sf(-np.log((rivals + 1) / (others + 1)).sum(), len(rivals)))


def _blind_reach(case: Case, pair: Pair, rows: Bools, truth: Truth) -> Mapping[str, float]:
    """The figures that could be had with no model, because the group differs from the others."""
    evidence = pair.new.evidence
    assert evidence is not None
    if min(truth.member.sum(), (~truth.member).sum()) < criteria.BASELINE_MIN_ROWS:
        return CHANCE
    evidence = evidence.take(rows[pair.new.known], members=int(truth.member.sum()))
    alike = np.arange(len(truth.member))
    return Baseline(evidence, truth, alike, case.options.seed, fit_outside=None).reach(None)
