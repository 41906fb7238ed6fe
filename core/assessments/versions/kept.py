"""Measures the people who trained every version, by adding up the versions' scores.

They are compared with the people who trained none. Only rows that every version has scored are
counted, since a missing score would itself tell a newcomer from a member.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, get_args

import numpy as np

from rowleak.core import criteria
from rowleak.core.assessments.interface import Case
from rowleak.core.assessments.membership.evaluation import Evaluation
from rowleak.core.assessments.membership.risk import Judgement
from rowleak.core.assessments.verdict import RANK
from rowleak.core.assessments.versions import scoring
from rowleak.core.assessments.versions.matching import Match
from rowleak.core.assessments.versions.scoring import Scored
from rowleak.core.assessments.versions.solving import LEAF, solved_together
from rowleak.core.attacks.error_sort import row_errors
from rowleak.core.registry import ATTACKS, Access
from rowleak.core.result import Cohort, RankingFigures
from rowleak.core.runtime.arrays import Bools, Floats
from rowleak.core.statistics.baseline import Baseline
from rowleak.core.statistics.ceilings import ceilings
from rowleak.core.statistics.figures import Figures
from rowleak.core.statistics.groups import Group, split
from rowleak.core.statistics.truth import Truth
from rowleak.core.table.dummies import with_dummies
from rowleak.core.thresholds import FPR, HIGH, MEDIUM, TPR
from rowleak.errors import InputError

# The fewest non-members that resolve a false-positive rate of 1%.
ENOUGH_OTHERS = round(1 / FPR[TPR])
# The part of the assessment's time budget that goes to releases which were never audited.
ATTACKING_SHARE = 0.8
# This group gets one of so many equal shares of the chance of a false claim. The people who were
# added or removed have the rest.
SHARES = math.ceil(criteria.VERDICT_ALPHA / (criteria.VERDICT_ALPHA - criteria.CHANGES_ALPHA))

NO_OTHERS = (
    "that takes people who trained none of the versions, drawn from the same population as the "
    "members, and this audit has {count}."
)
TWIN = "The scores of {name} are a twin's, which say nothing about the real model."
UNASKED = "could not score today's rows"
OTHER_PEOPLE = "The audit of {name} scored too few of today's non-members."


@dataclass(frozen=True)
class Kept:
    """What the versions together show of the people who stayed, for one kind of access."""

    cohort: Cohort
    rules_out_high: bool = False
    # None if nothing was measured.
    judgement: Judgement | None = None
    # How many versions the judgement is about, the audited one included.
    versions: int = 0
    # Why the group could not be measured, or a leak could have been missed.
    doubts: Sequence[str] = ()
    # For each version, its figures alone and together with those before it.
    chart: Sequence[Mapping[str, Any]] = field(default_factory=list)


class Stayers:
    """The audited table's rows, by which of the releases they trained."""

    def __init__(self, case: Case, matches: Sequence[Match], stored: Mapping[str, Scored]) -> None:
        """`stored` has the scores of the releases' own audits, by name."""
        assert case.columns.member is not None
        self._case, self._stored, member = case, stored, case.columns.member
        self._membership = case.earlier["membership"]
        # A release of other people says nothing about these, and must not hide those before it.
        least = case.thresholds.min_people
        sharing = [each for each in matches if self._count(member & each.trained) >= least]
        self._matches = sharing or matches
        trained = np.array([member, *(each.trained for each in reversed(self._matches))])
        # Row `n` has the people who trained the audited version and the last `n` releases.
        self._since = np.logical_and.accumulate(trained)
        self._others: Bools = np.asarray(
            ~np.any([member, *(each.trained for each in matches)], axis=0)
        )
        errors = np.full(len(self._others), np.nan)
        errors[case.given.rows] = row_errors(case.given.evidence)
        self._answers = Scored("this version", "query", {}, errors)
        self._on_twin = self._membership.fields["basis"] == "twin"
        self._baselines: dict[bytes, Baseline] = {}

    def assess(self) -> dict[Access, Kept]:
        """The findings if the audited version is served, and if it is published."""
        everyone, last = len(self._matches), self._since[1].sum()
        # In a table that grows or rolls on, few are in every version, and many in all recent ones.
        recent = max(n for n in range(1, everyone + 1) if 2 * self._since[n].sum() >= last)
        runs = [n for n in sorted({everyone, recent}, reverse=True) if self._since[n].any()]
        if not runs:
            return dict.fromkeys(get_args(Access), Kept(Cohort(people=0), rules_out_high=True))
        releases = self._releases(max(runs))
        found: dict[Access, Kept] = {}
        for access in get_args(Access):
            if access == "file" and not self._case.given.evidence.has_file:
                found[access] = found["query"]
                continue
            each = [self._measure(releases[-n:], access, tests=SHARES * len(runs)) for n in runs]
            # Whoever holds the file can also query it.
            worst = max([*each, *found.values()], key=lambda kept: RANK[kept.cohort.risk or ""])
            found[access] = replace(worst, rules_out_high=all(one.rules_out_high for one in each))
        return found

    def _releases(self, count: int) -> list[Scored]:
        """The best evidence that can be had from each of the last releases, the oldest first."""
        matches, shared, releases = self._matches[-count:], self._others.copy(), []
        enough = max(1, min(ENOUGH_OTHERS, int(self._others.sum())))
        seconds = ATTACKING_SHARE * self._case.context.budget_seconds / len(matches)
        for match in reversed(matches):
            scored = self._stored.get(match.release.name)
            if scored is None or self._on_twin or np.sum(shared & scored.known) < enough:
                scored = self._from_model(match, seconds)
            elif self._is_audited_model(match, scored):
                scored = self._as_audited(match)
            if scored.scores:
                shared &= scored.known
            releases.append(scored)
        return releases[::-1]

    def _from_model(self, match: Match, seconds: float) -> Scored:
        """The evidence of a release that has no stored scores for today's non-members."""
        release, case = match.release, self._case
        on_twin = release.result is not None and release.result.basis == "twin"
        doubt = (TWIN if on_twin else OTHER_PEOPLE).format(name=release.name)
        scored = replace(self._answers, name=release.name, errors=self._answers.errors * np.nan)
        try:
            if release.model is not None:
                model = with_dummies(release.model(), match.table, match.options)
                # This fails if the audited table lacks one of its inputs.
                scored = scoring.asked(case, match, model)
                if self._is_audited_model(match, scored):
                    return self._as_audited(match)
                if release.result is None and self._others.any() and not self._on_twin:
                    return scoring.attacked(case, match, model, self._others, seconds)
        except InputError as error:
            doubt = f"{release.name} {UNASKED}. {error.message}"
        # Errors alone can show a leak, but are too weak an attack to rule one out.
        return replace(scored, access=release.access, least=MEDIUM, doubt=doubt)

    def _is_audited_model(self, match: Match, scored: Scored) -> bool:
        """Whether the release gives an attacker nothing but what the audited version gives."""
        release, rows = match.release, scored.known & self._answers.known
        parts = release.result and release.result.file_parts
        # Two models that have both memorised their members answer alike for those.
        return (
            bool(np.any(rows & ~self._since[1]) or scored.known.all())
            and scored.answers_as(self._answers, rows)
            and (
                release.access == "query"
                or (bool(parts) and parts == self._membership.fields["file_parts"])
            )
        )

    def _as_audited(self, match: Match) -> Scored:
        same = self._answers if self._on_twin else scoring.audited(self._case, match.release.access)
        return replace(same, name=match.release.name, access=match.release.access)

    def _measure(self, releases: Sequence[Scored], access: Access, *, tests: int) -> Kept:
        case, sides = self._case, self._membership.sides
        assert sides is not None
        kept = self._since[len(releases)]
        people, alone = self._count(kept), self._membership.verdicts.get(access)
        unmeasured = Kept(Cohort(people=people, risk="inconclusive"))
        if alone is None or self._on_twin:
            doubts = [NO_OTHERS.format(count="only a twin's" if self._on_twin else "none")]
            if alone is None or any(each.least for each in releases):
                return replace(unmeasured, doubts=doubts)
            # Every release is the audited model again.
            return Kept(Cohort(people=people, risk=alone.risk), alone.rules_out_high)

        versions = [*releases, scoring.audited(case, access)]
        scored = [each for each in versions if each.scores]
        prepared = sides.prepared
        assert prepared.member is not None
        known = np.all([each.known for each in scored], axis=0)
        counted = ((kept | self._others) & known)[prepared.rows]
        counted &= True if sides.counted is None else sides.counted
        others = self._count(self._others & known)
        if self._count(kept & known) < case.thresholds.min_people:
            return replace(unmeasured, doubts=["too few of them have scores to measure rates."])
        if others < criteria.GROUP_MIN_PEOPLE or prepared.member[counted].all():
            return replace(unmeasured, doubts=[NO_OTHERS.format(count=f"{others or 'none'}")])

        truth = Truth(prepared.member, prepared.copies, prepared.evidence.people, counted)
        judgement, evaluation = self._judge(scored, truth, tests)
        if self._proven_below_high():
            judgement = replace(judgement, too_small=False)
        least = max(each.least for each in versions)
        risk = judgement.risk(least)
        attack = judgement.reading.attack
        whole = next(each for each in evaluation.whole if each.attack == attack)
        figures = RankingFigures(**whole.figures)
        earned = not least and not judgement.too_small
        return Kept(
            Cohort(
                people=people,
                risk=risk,
                lower_bounds=dict(judgement.reading.bounds),
                **dict(figures),
            ),
            rules_out_high=earned and risk not in ("high", "inconclusive"),
            judgement=judgement,
            versions=len(versions),
            doubts=[each.doubt for each in versions if each.doubt],
            chart=self._chart(scored, attack, truth, whole.figures),
        )

    def _judge(
        self, versions: Sequence[Scored], truth: Truth, tests: int
    ) -> tuple[Judgement, Evaluation]:
        """Judges the sum of each attack's scores, as membership judges one version's."""
        case, key = self._case, np.asarray(truth.counted).tobytes()
        if key not in self._baselines:
            evidence, alike = case.given.evidence, case.given.alike
            seed, fit = case.options.seed, self._membership.fit_outside
            self._baselines[key] = Baseline(evidence, truth, alike, seed, fit_outside=fit)
        attacks = [name for name in ATTACKS if any(name in each.scores for each in versions)]
        families = [{attack: self._sum(versions, attack, truth) for attack in attacks}]
        distinct = self._distinct(versions, truth)
        # The audited version is the last, and comes first only if it is published.
        if distinct[0] is versions[-1] and (solved := solved_together(distinct, case)) is not None:
            families.append({LEAF: solved})
        groups, baseline, found = self._groups(truth), self._baselines[key], []
        for scores in families:
            # Each set of scores gets an equal part of the chance of a false claim.
            shares = tests * sum(map(len, families)) / len(scores)
            evaluation = Evaluation(scores, truth, groups, baseline, case.thresholds, tests=shares)
            judgement = evaluation.judgement(scores)
            assert judgement is not None
            found.append((judgement, evaluation))
        # Solving does worse than the sum where many people changed sides between the versions.
        return max(found, key=lambda one: (RANK[one[0].risk()], one[0].reading.strength))

    def _sum(self, versions: Sequence[Scored], attack: str, truth: Truth) -> Floats:
        """The versions' evidence added up, in the order of the evidence."""
        distinct, rows = self._distinct(versions, truth), self._case.given.rows[truth.counted]
        total = np.zeros(len(truth.member))
        total[truth.counted] = scoring.evidence_of(distinct, attack, rows).sum(axis=0)
        return total

    def _distinct(self, versions: Sequence[Scored], truth: Truth) -> list[Scored]:
        """Each version once, the published before the served, and otherwise the newest first."""
        rows = self._case.given.rows[truth.counted]
        distinct: list[Scored] = []
        newest_first = versions[::-1]
        for version in sorted(newest_first, key=lambda each: each.access == "query"):
            repeats = (
                version.answers_as(other, rows)
                and (version.access == "query" or _same_scores(version, other))
                for other in distinct
            )
            if not any(repeats):
                distinct.append(version)
        return distinct

    def _groups(self, truth: Truth) -> list[Group]:
        columns, given = self._case.columns, self._case.given
        by = [(column, False) for _, column in columns.groups.items()]
        if columns.label is not None and given.evidence.predictions.kind != "values":
            by.append((columns.label, True))
        groupings = (split(each.take(given.rows), truth, is_label=label) for each, label in by)
        return [group for grouping in groupings for group in grouping.groups]

    def _chart(
        self, versions: Sequence[Scored], attack: str, truth: Truth, of_all: Mapping[str, Any]
    ) -> list[dict[str, Any]]:
        """`of_all` has the figures of all the versions together, which may be more than a sum's."""

        def rates(some: Sequence[Scored]) -> dict[str, float]:
            figures = Figures(truth.curve(self._sum(some, attack, truth)))
            return {
                metric: of_all[metric] if len(some) == len(versions) else estimate.value
                for metric, estimate in figures.estimates.items()
            }

        return [
            {"name": each.name, "access": each.access}
            | {"alone": rates([each]), "together": rates(versions[: place + 1])}
            for place, each in enumerate(versions)
        ]

    def _proven_below_high(self) -> bool:
        """Whether every version is a repair, and the ceiling of their total μ is below high."""
        results = [each.release.result for each in self._matches]
        proven = [self._membership.fields["guarantee"], *(r and r.guarantee for r in results)]
        if not all(proven):
            return False
        total = float(np.linalg.norm([each.mu for each in proven if each]))
        return self._case.thresholds.level(ceilings(total, repairs=len(proven))) < HIGH

    def _count(self, rows: Bools) -> int:
        """How many people these rows of the file belong to."""
        given = self._case.given
        among, people = rows[given.rows], given.evidence.people
        return int(among.sum()) if people is None else len(np.unique(people[among]))


def _same_scores(one: Scored, other: Scored) -> bool:
    return list(one.scores) == list(other.scores) and all(
        np.array_equal(scores, other.scores[name], equal_nan=True)
        for name, scores in one.scores.items()
    )
