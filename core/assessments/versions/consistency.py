"""Checks that the two tables show every change between two versions.

An erased person's row is often gone from every copy of the table, so the old model is handed over
with today's rows. The comparison would then find nobody removed, although the two models give that
person away. Each model's own checks allow for a few missing rows, so the pair is checked here.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from rowleak.core import criteria
from rowleak.core.assessments.interface import Case
from rowleak.core.assessments.versions.matching import Match
from rowleak.core.attacks.leaf.attack import known_labels
from rowleak.core.attacks.running import within
from rowleak.core.checks.retraining import outputs_of, retrained
from rowleak.core.runtime.arrays import Bools
from rowleak.core.runtime.deadline import OutOfTimeError
from rowleak.core.runtime.faults import log_fault
from rowleak.core.table.dummies import with_dummies
from rowleak.core.table.evidence import Evidence
from rowleak.core.table.matched.gather import contents, quietly
from rowleak.core.table.matched.weighting import leaf_readers
from rowleak.core.table.roles import prepare_rows, read_columns
from rowleak.errors import NotApplicableError, RowleakError

# The share of the time budget for training both recipes again.
RETRAINING_SHARE = 0.25
ADVICE = (
    "Whoever changed between them may be given away. Give each version the very rows that trained "
    "it, those of people who have since been erased included, or release a repaired model."
)
OTHER_COUNT = (
    "The file of {name} records {count:,} training rows, and its table has {members:,}, though the "
    "two agree for {other}."
)
UNEXPLAINED = (
    "This version and {name} are given the same training rows, but they differ by far more than "
    "their recipes or chance explain."
)


def hidden_change(case: Case, match: Match) -> str | None:
    """Why the tables cannot both be those that trained the two versions, if that shows."""
    try:
        return _hidden_change(case, match)
    except Exception as error:
        # A fault here must not cost the audit its other findings, nor let it pass.
        fault = log_fault("Checking two versions' tables", error)
        return f"Checking the rows of {match.release.name} failed with {fault}. Please report it."


def _hidden_change(case: Case, match: Match) -> str | None:
    new, release = case.given, match.release
    if release.model is None or new.evidence.model is None or new.member is None:
        return None
    # The comparison itself reports a release that cannot be run on its table.
    with suppress(RowleakError, OutOfTimeError), quietly():
        model = with_dummies(release.model(), match.table, match.options)
        # Another seed puts the rows in another order, as another training run may have.
        old = prepare_rows(
            model, read_columns(model, match.table, match.options), case.options.seed + 1
        )
        then = match.member[old.rows]
        versions = (release.name, old.evidence, then), ("this version", new.evidence, new.member)
        if fault := _miscount(*versions):
            return f"{fault} {ADVICE}"
        is_added = new.member & ~match.trained[new.rows]
        is_unchanged = not (len(match.removed) or match.is_edited or is_added.any())
        if is_unchanged and _differ_unexplained(case, old.evidence, then):
            return f"{UNEXPLAINED.format(name=release.name)} {ADVICE}"
    return None


def _miscount(*versions: tuple[str, Evidence, Bools]) -> str | None:
    """A row count that is right in one file, and slightly off in the same part of the other."""
    counted = [(name, _counts(evidence), int(member.sum())) for name, evidence, member in versions]
    for (name, counts, members), (other, theirs, their_members) in (counted, counted[::-1]):
        for part, count in counts.items():
            is_off = 0 < abs(count - members) < criteria.VERSIONS_MAX_MISCOUNT * members
            if is_off and theirs.get(part) == their_members:
                return OTHER_COUNT.format(name=name, count=count, members=members, other=other)
    return None


def _counts(evidence: Evidence) -> dict[str, int]:
    """The number of training rows, by each part of the file that records it exactly."""
    if not evidence.has_file:
        return {}
    counts = {
        part.name: part.trained_on
        for part in contents(evidence)
        if part.trained_on and part.share == 1 and not (part.guessed or part.altered)
    }
    with suppress(NotApplicableError):
        for place, read in enumerate(leaf_readers(evidence, known_labels(evidence)[0])):
            trees = read(1)
            if trees.trained_on and not (trees.trained_on_error or trees.sizes_are_weights):
                counts[f"trees {place}"] = round(trees.trained_on)
    return counts


def _differ_unexplained(case: Case, old: Evidence, then: Bools) -> bool:
    """Whether the two models differ, and their recipes give one model when both are run again."""
    new, now = case.given.evidence, case.given.member
    assert old.model is not None and now is not None
    if list(old.features.columns) != list(new.features.columns):
        return False
    answers, before = new.predictions.values, outputs_of(old.model, new)
    if before.shape != answers.shape:
        return False
    apart = np.linalg.norm(answers - before)
    if apart <= criteria.VERSIONS_SAME_ANSWERS * np.linalg.norm(answers - answers.mean(axis=0)):
        return False
    other_seed = replace(case.context, seed=case.context.seed + 1)
    with within(RETRAINING_SHARE * case.context.budget_seconds):
        again = outputs_of(retrained(new, now, case.context), new)
        again_before = outputs_of(retrained(old, then, other_seed), new)
    return bool(np.linalg.norm(again - again_before) < criteria.VERSIONS_MIN_EXPLAINED * apart)
