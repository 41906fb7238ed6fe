"""Whether a file's stored rows, row counts and sums bear out that the members trained it.

This is evidence for a check, so unlike an attack it is given the true memberships.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from rowleak.core.attack import Evidence
from rowleak.core.attacks.stored_rows.rows import match
from rowleak.core.attacks.sums.blocks import within
from rowleak.core.attacks.sums.fitting import joined, residuals
from rowleak.core.contents.gather import contents, quietly
from rowleak.core.model import Bools, Floats
from rowleak.core.parts import Part

# An example of the input may be saved with a model, and be drawn from any row.
MOST_EXAMPLE_ROWS = 10
# The share of stored rows that may match a non-member, as near copies of members do.
MOST_STRAYS = 0.01
# Fewer stored rows or equations than these could fit the members by chance.
FEWEST_ROWS, FEWEST_EQUATIONS = 30, 3
# The share of a model's rows that the table may lack, as when a few labels are blank.
MOST_MISSING = 0.05
# Squared residuals, against those of members drawn at random. They reach the first when one row in
# 400 is on the wrong side. Weights and an optimiser that stops early stay well under the second.
BALANCED, UNBALANCED = 0.01, 50.0
# Terms and equations read for each part. A mistake in the inputs shows in the first few.
ROOM = np.array([4e6, 500])

STORES_OTHERS = (
    "The file holds {count:,} rows that are given as non-members, in {name}. If the model was "
    "fitted on them, audit the one from before, or give all the rows as members to audit a twin. "
    "If they were only saved with it, save it without them."
)
OTHER_ROWS = (
    "Most of the rows that {name} stores are not in the table. Give the rows that trained the "
    "model, with the same column order, units, scaling and labels."
)
MORE_ROWS = (
    "{name} was fitted on {count:,} rows, and {members:,} are given as members. Give all of the "
    "model's training rows, and keep the non-members out of every step of it."
)
ALL_ROWS = (
    "The numbers in {name} fit all the rows together, as after a refit on all of them. Audit the "
    "model from before that refit, or give all the rows as members to audit a twin."
)
OTHER_FORM = (
    "The members do not add up to the numbers in {name}. Give the rows that trained the model, "
    "with the same column order, units, scaling and labels."
)


@dataclass(frozen=True)
class Testimony:
    """What the file's parts, other than its trees, say of the memberships."""

    # True where the predictor's own records fit these members, and would not have fitted others.
    verified: bool = False
    # The cause and the next step, where they show that the memberships are wrong.
    fault: str | None = None
    # The same where there may be an innocent cause, such as a scaler fitted before the split. It
    # counts unless something verifies the memberships.
    doubt: str | None = None


def testimony(evidence: Evidence, member: Bools) -> Testimony:
    """Sets the true memberships against each part of the file."""
    try:
        with quietly():
            heard = [one for part in contents(evidence) for one in _heard(part, evidence, member)]
    except Exception:
        # The file attacks and the inventory meet the same error, and fail their own checks.
        return Testimony()
    fault = next((one.fault for one in heard if one.fault), None)
    doubt = next((one.doubt for one in heard if one.doubt), None)
    return Testimony(not fault and any(one.verified for one in heard), fault, doubt)


def _heard(part: Part, evidence: Evidence, member: Bools) -> Iterator[Testimony]:
    name, members = f"{part.name} ({part.type})", int(member.sum())
    for stored in part.rows:
        matched = match(part, stored, evidence)
        surplus = np.bincount(matched.copies, matched.shares - member).clip(0).sum().round()
        if surplus > MOST_EXAMPLE_ROWS * (not part.predicts) + MOST_STRAYS * matched.found:
            yield Testimony(fault=STORES_OTHERS.format(count=int(surplus), name=name))
        if part.predicts and 2 * matched.found < min(stored.rows.shape[0], members):
            yield Testimony(doubt=OTHER_ROWS.format(name=name))
        due = max(stored.rows.shape[0], members * stored.complete)
        enough = max(FEWEST_ROWS, (1 - MOST_MISSING) * due)
        yield Testimony(verified=part.predicts and not part.guessed and matched.found >= enough)
    if part.guessed or part.altered or part.share < 1:
        return
    if part.trained_on and members < (1 - MOST_MISSING) * part.trained_on:
        more = MORE_ROWS.format(name=name, count=part.trained_on, members=members)
        yield Testimony(fault=more) if part.predicts else Testimony(doubt=more)
    elif part.sums and (part.predicts or part.trained_on):
        yield _sums_heard(replace(part, values=()), evidence, member, name)


def _sums_heard(part: Part, evidence: Evidence, member: Bools, name: str) -> Testimony:
    # Where every row is a member, the measure is what leaving a fifth of them out would do.
    chance = float(member.var()) or 0.2 * 0.8
    own = _squares(part, evidence, member) / chance
    if len(own) < FEWEST_EQUATIONS:
        return Testimony()
    if own.mean() < BALANCED:
        return Testimony(verified=part.predicts)
    if part.predicts:
        everyone = _squares(part, evidence, np.ones_like(member)) / chance
        if everyone.mean() < min(BALANCED, own.mean() / UNBALANCED):
            return Testimony(fault=ALL_ROWS.format(name=name))
    # A step's sums are exact, so one is enough. A predictor's depend on how it was optimised.
    worst = np.median(own) if part.predicts else own.max()
    return Testimony(doubt=OTHER_FORM.format(name=name) if worst > UNBALANCED else None)


def _squares(part: Part, evidence: Evidence, member: Bools) -> Floats:
    """Each equation's squared residual, had these rows trained the part."""
    supposed = replace(evidence, member_count=int(member.sum()))
    blocks = joined(within(part, supposed, ROOM)[0], supposed)
    return np.concatenate(
        [[], *(residuals(block, member.astype(np.float64)) ** 2 for block in blocks)]
    )
