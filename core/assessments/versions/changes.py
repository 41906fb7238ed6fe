"""Judges the people who were added or removed between a release and the audited version."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import get_args

import numpy as np
import pandas as pd

from rowleak.core import criteria
from rowleak.core.assessments.interface import Case, exposed_rows
from rowleak.core.assessments.verdict import RANK
from rowleak.core.assessments.versions.cohorts import Measured, measure
from rowleak.core.assessments.versions.comparing import (
    compare_answers,
    compare_gradients,
    compare_stored,
    compare_systems,
)
from rowleak.core.assessments.versions.counts import compare_counts
from rowleak.core.assessments.versions.equations import System, read_systems
from rowleak.core.assessments.versions.forgetting import was_forgotten
from rowleak.core.assessments.versions.matching import Match
from rowleak.core.assessments.versions.pairs import Pair, Version, pair_with
from rowleak.core.attacks.interface import Context
from rowleak.core.registry import Access
from rowleak.core.result import Cohort, Disclosure, DisclosureKind
from rowleak.core.runtime.arrays import Bools, Ints
from rowleak.core.runtime.cuts import looks
from rowleak.core.runtime.deadline import OutOfTimeError
from rowleak.core.runtime.faults import log_fault
from rowleak.core.solvers.linear.difference import Difference
from rowleak.core.table.matched.gather import quietly
from rowleak.core.thresholds import HIGH, LOW, MEDIUM, RISKS, Risk
from rowleak.errors import RowleakError

ACCESSES: tuple[Access, ...] = get_args(Access)
GROUPS = ("added", "removed")
BY_QUERY = ("answers", "gradients")
BY_TREES = ("leaves", "counts")
# What each attack compares, in the words of a disclosure.
COMPARED = {
    "answers": "answers",
    "gradients": "answers",
    "sums": "means and coefficients",
    "leaves": "leaves",
    "counts": "leaves' counts",
    "stored": "stored rows and values",
}


@dataclass(frozen=True)
class Changes:
    """What comparing the versions shows of the people who came and went."""

    # By the access that the audited version is released for. Each has "query" and "file", which
    # is never the lower risk. A cohort's risk already counts its disclosure.
    added: Mapping[Access, Cohort]
    removed: Mapping[Access, Cohort]
    disclosures: Sequence[Disclosure] = ()
    forgotten: bool | None = None
    exposed: pd.DataFrame | None = None
    # By access, sentences for the summary that say why a cohort is inconclusive.
    doubts: Mapping[Access, Sequence[str]] = field(default_factory=dict)
    # By access, whether the attacks ran in full and the sample leaves no room for `high`.
    rules_out_high: Mapping[Access, bool] = field(default_factory=dict)


@dataclass(frozen=True)
class _Judged:
    """One group of one pair of versions, to an attacker with one kind of access."""

    match: Match
    group: str
    access: Access
    people: int
    # The attack that showed most, and the group's rows that it names, numbered as in their table.
    attack: str = "answers"
    measured: Measured | None = None
    named: Ints = field(default_factory=lambda: np.zeros(0, np.intp))
    # Why the group may be more exposed than was shown.
    doubt: str = ""

    @property
    def risk(self) -> Risk:
        level = self.measured.level if self.measured else 0
        return "inconclusive" if self.doubt and level < MEDIUM else RISKS[level]


def assess_changes(case: Case, matches: Sequence[Match]) -> Changes:
    """Compares the audited version with the releases in `matches`, the oldest first."""
    chosen = _worth_comparing(case, matches)
    judged: list[_Judged] = []
    exposed: list[pd.DataFrame] = []
    forgotten: list[bool | None] = []
    for match in chosen:
        # Each pair has two files to read.
        seconds = case.context.budget_seconds / (4 * len(chosen))
        context = Context(case.context.seed, seconds)
        try:
            with quietly():
                pair = pair_with(case, match)
                systems = _systems(pair.new, seconds)
                judged += _judge(case, pair, systems, context, criteria.CHANGES_ALPHA / len(chosen))
                answer, shown_by = (
                    (None, "query") if match.by_row else was_forgotten(case, pair, systems)
                )
        except OutOfTimeError:
            raise
        except Exception as error:
            # One release that cannot be read must not cost the audit its other findings.
            judged += _not_compared(case, match, error)
            answer, shown_by = None, "query"
        if len(match.removed) and not match.by_row:
            forgotten.append(answer)
            if answer is False:
                exposed.append(_old_rows(match, match.removed, "not_forgotten", shown_by))

    worst = {
        (group, access): max(
            (each for each in reversed(judged) if (each.group, each.access) == (group, access)),
            key=lambda each: RANK[each.risk],
            default=None,
        )
        for group in GROUPS
        for access in ACCESSES
    }
    # An attack on the answers is listed once, though the holder of the files has it too.
    naming = [e for e in judged if len(e.named) and (e.attack in BY_QUERY) == (e.access == "query")]
    exposed += [_exposed(case, each) for each in naming]
    doubts = {
        access: list(dict.fromkeys(e.doubt for e in judged if e.access == access and e.doubt))
        for access in ACCESSES
    }
    return Changes(
        added={access: _cohort(worst["added", access]) for access in ACCESSES},
        removed={access: _cohort(worst["removed", access]) for access in ACCESSES},
        disclosures=[_disclosure(e) for e in naming if e.measured and not e.measured.figures],
        forgotten=False if False in forgotten else (all(forgotten) and bool(forgotten)) or None,
        exposed=pd.concat(exposed).drop_duplicates(ignore_index=True) if exposed else None,
        doubts=doubts,
        rules_out_high={access: not doubts[access] for access in ACCESSES},
    )


def _changed_rows(case: Case, match: Match) -> dict[str, Ints]:
    """The added rows of the audited table, and the removed rows of the release's."""
    assert case.columns.member is not None
    return {"added": np.flatnonzero(case.columns.member & ~match.trained), "removed": match.removed}


def _worth_comparing(case: Case, matches: Sequence[Match]) -> list[Match]:
    """The releases to compare with person by person, and before them those to compare by row."""
    edits = [match.edits or match for match in matches]
    chosen = _closest(case, matches)
    # Among equal risks the last is reported, and that should be the one that counts people.
    return [*(each for each in _closest(case, edits) if each.by_row), *chosen]


def _closest(case: Case, matches: Sequence[Match]) -> list[Match]:
    """The latest release of each access, and of each the closest, if its members differ less."""
    sizes = [sum(map(len, _changed_rows(case, match).values())) for match in matches]
    chosen = set()
    for access in ACCESSES:
        if own := [at for at, match in enumerate(matches) if match.release.access == access]:
            closer = [at for at in reversed(own) if 0 < sizes[at] < sizes[own[-1]]]
            chosen |= {own[-1], min(closer, key=sizes.__getitem__, default=own[-1])}
    return [matches[at] for at in sorted(chosen) if sizes[at]]


def _systems(version: Version, seconds: float) -> dict[str, System]:
    return read_systems(version.evidence, seconds) if version.evidence and version.has_file else {}


def _judge(
    case: Case, pair: Pair, systems: Mapping[str, System], context: Context, alpha: float
) -> list[_Judged]:
    """Runs the attacks that the release's access allows, and measures each group with each."""
    attacks: dict[str, Difference] = {"answers": compare_answers(pair.old, pair.new)}
    members, changed = (pair.then.sum(), pair.now.sum()), int(np.sum(pair.then != pair.now))
    is_edited = pair.match.is_edited
    if gradients := compare_gradients(
        pair.old,
        pair.new,
        members=members,
        changed=changed,
        seconds=context.budget_seconds,
        is_edited=is_edited,
    ):
        attacks["gradients"] = gradients
    old, new, file_doubt = pair.old.evidence, pair.new.evidence, ""
    shown: dict[str, Bools] = {}
    if pair.match.release.access == "file" and old and new and old.has_file and new.has_file:
        if pair.old.has_file and pair.new.has_file:
            before = _systems(pair.old, context.budget_seconds)
            attacks |= compare_systems(before, systems, changed, is_edited=is_edited)
            if of_trees := [kind for kind in BY_TREES if kind in attacks]:
                change = pair.now.astype(np.intp) - pair.then
                counts = compare_counts(old, new, change, context.budget_seconds)
                attacks |= {kind: counts.narrow(attacks[kind]) for kind in of_trees}
                shown = dict(zip(GROUPS, counts.shown, strict=True))
            if stored := compare_stored(old, new, context):
                attacks["stored"] = stored
            if any(before[kind].is_cut or systems[kind].is_cut for kind in {*before} & {*systems}):
                file_doubt = "The two files keep more sums than could be compared in the budget."
        else:
            file_doubt = "The two files could not be compared, since their tables' columns differ."

    groups = {name: rows for name in GROUPS if (rows := getattr(pair, name)).any()}
    if "sums" in attacks and _may_be_corrections(case, pair):
        file_doubt = file_doubt or (
            "A few rows were corrected or replaced. The two files' sums can give away their old "
            "and new cells, even where no attack names the people."
        )
    alpha /= max(len(groups), 1) * len(attacks) * looks(has_file=True)
    judged = []
    for name, rows in groups.items():
        found = {}
        for attack, difference in attacks.items():
            scores = getattr(difference, name)
            proven = shown.get(name) if attack in BY_TREES else None
            if measured := measure(case, pair, scores, rows, pair.unchanged, alpha, proven):
                found[attack] = measured
        people = len(np.unique(pair.people[rows]))
        for access in ACCESSES:
            usable = {a: each for a, each in found.items() if access == "file" or a in BY_QUERY}
            doubt = _doubt(pair, name, usable) or (file_doubt if access == "file" else "")
            one = _Judged(pair.match, name, access, people, doubt=doubt)
            if usable:
                best = max(reversed(usable), key=lambda a: usable[a].strength)
                named = (pair.new_rows if name == "added" else pair.old_rows)[usable[best].named]
                one = replace(one, attack=best, measured=usable[best], named=named)
            # Many updated rows are a table's ordinary life, and count only where a leak is shown.
            is_routine = pair.match.by_row and people >= case.thresholds.min_people
            if not is_routine or one.risk in ("medium", "high"):
                judged.append(one)
    return judged


def _may_be_corrections(case: Case, pair: Pair) -> bool:
    """Whether a few rows came and a few went. The attacks miss two that nearly cancel."""
    counts = [len(np.unique(pair.people[rows])) for rows in (pair.added, pair.removed)]
    is_retrained = not np.array_equal(pair.old.errors, pair.new.errors)
    return is_retrained and all(0 < count < case.thresholds.min_people for count in counts)


def _doubt(pair: Pair, group: str, found: Mapping[str, Measured]) -> str:
    """Why the group may be more exposed than the attacks showed, if it may."""
    asked = (pair.old.known & pair.new.known)[getattr(pair, group)]
    if asked.mean() < 0.5:
        return (
            f"Most of the {group} people could not be compared, since one of the two versions has "
            "no answer for them. Each table needs the inputs of both versions, and an old endpoint "
            "needs its file."
        )
    if not any(each.can_tell for each in found.values()):
        return f"Too few people stayed the same to compare the {group} people with."
    if max(each.apparent for each in found.values()) > max(
        LOW, *(each.level for each in found.values())
    ):
        return (
            f"The {group} people stand out, but they also differ from the others in their cells, "
            "which could explain it."
        )
    if any(each.may_be_high for each in found.values()) and all(
        each.level < HIGH for each in found.values()
    ):
        return f"The {group} people stand out, and are too few to rule out a high risk."
    return ""


def _not_compared(case: Case, match: Match, error: Exception) -> list[_Judged]:
    if isinstance(error, RowleakError):
        # Its message may quote a cell.
        reason = f"its model could not be run on its table ({error.code})"
    else:
        reason = f"the comparison failed with {log_fault('Comparing two versions', error)}"
    doubt = f"The changes since {match.release.name} were not measured: {reason}."
    return [
        _Judged(match, group, access, len(rows), doubt=doubt)
        for group, rows in _changed_rows(case, match).items()
        for access in ACCESSES
        if len(rows)
    ]


def _cohort(judged: _Judged | None) -> Cohort:
    if judged is None:
        return Cohort(people=0)
    figures = judged.measured.figures if judged.measured else {}
    return Cohort.model_validate({**figures, "people": judged.people, "risk": judged.risk})


def _disclosure(judged: _Judged) -> Disclosure:
    assert judged.measured is not None
    found, is_sums = judged.measured.people_named, judged.attack == "sums"
    who = "the one person" if judged.people == 1 else f"{found} of the {judged.people} people"
    edited = " A corrected row counts as one removed and one added." * judged.match.by_row
    cells = " A difference of means is made of the changed people's own cells." * is_sums
    kind: DisclosureKind = "rows" if is_sums and judged.people == 1 else "identifiers"
    finding = "picks out"
    if judged.measured.in_a_crowd:
        kind, finding = "small_cells", "shows the branch or class of"
        cells = " Others share it, but whoever knows who changed learns it about them."
    return Disclosure(
        kind=kind,
        part="answers" if judged.attack in BY_QUERY else f"{judged.attack} of two versions",
        access=judged.access,
        people=found,
        risk="high" if judged.measured.level == HIGH else "medium",
        detail=(
            f"Comparing this version's {COMPARED[judged.attack]} with those of "
            f"{judged.match.release.name} {finding} {who} {judged.group} since.{edited}{cells} "
            "Gather more changes before the next release, or repair the model."
        ),
    )


def _exposed(case: Case, judged: _Judged) -> pd.DataFrame:
    if judged.group == "added":
        return exposed_rows(case.columns.ids, judged.named, "versions", "added", judged.access)
    return _old_rows(judged.match, judged.named, "removed", judged.access)


def _old_rows(match: Match, rows: Ints, about: str, access: Access) -> pd.DataFrame:
    """Like `exposed_rows`, for rows of the release's table. `release` says whose table that is."""
    ids = match.table.get(match.options.id_column)
    return exposed_rows(ids, rows, "versions", about, access).assign(release=match.release.name)
