"""Check a file's stored rows, row counts and sums against the given members.

This covers every part but the trees, which `balance` checks. Stored rows must be members, recorded
row counts must match, and sums such as a scaler's means must be the members' sums.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rowleak.core import criteria
from rowleak.core.attacks.error_sort import row_errors
from rowleak.core.attacks.stored_rows.rows import match
from rowleak.core.attacks.sums.blocks import Block, affordable_blocks
from rowleak.core.attacks.sums.fitting import residuals
from rowleak.core.checks.balance_equations import Equations, Misfit
from rowleak.core.checks.retraining import is_reproduced, is_unlike_retrained
from rowleak.core.contents.parts import Part
from rowleak.core.runtime.arrays import Bools, Floats
from rowleak.core.table.evidence import Evidence
from rowleak.core.table.matched.gather import contents, quietly

# The most terms and equations that are read for each part. Wrong inputs show in the first few.
EQUATION_LIMITS = np.array([4e6, 500])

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
FIT_ADVICE = (
    "Check that the label column holds the labels used in training, and give as preprocessor the "
    "very scaler or encoder that was used then. Give the very rows that trained the model, with "
    "the same column order, units and scaling. If it was fitted with sample weights, an exposure "
    "or an offset, give the very same in weight_column, exposure_column or offset_column, and "
    "otherwise leave those out."
)
OTHER_FIT = f"The members and their labels do not add up to the numbers in {{name}}. {FIT_ADVICE}"
UNLIKE_RETRAINED = (
    f"Training the model again on the members gives clearly other answers. {FIT_ADVICE}"
)


@dataclass(frozen=True)
class RecordsCheck:
    """Whether a model's records confirm the memberships, contradict them, or cast doubt on them."""

    # True where the predictor's own records fit these members, and would not have fitted others.
    verified: bool = False
    # The cause and the next step, where they show that the memberships are wrong.
    fault: str | None = None
    # The same where there may be an innocent cause, such as a scaler fitted before the split. It
    # counts unless something verifies the memberships.
    doubt: str | None = None
    # True where the model had weights or offsets that were not given, which weakens the attacks.
    lacks_weights: bool = False
    # True where the sums balance, but too roughly or too few to confirm the members. That is still
    # a sharper test than calibration.
    nearly_balanced: bool = False


@dataclass(frozen=True)
class _PartCheck(RecordsCheck):
    """The result for one part of the file."""

    # True where a step before the predictor, such as a scaler, was fitted on exactly the members.
    confirms_rows: bool = False
    # True for a predictor whose equations need not hold, as after stochastic gradient descent.
    inexact: bool = False
    # True for a predictor whose equations should hold and do not.
    unbalanced: bool = False
    # The variance of row weights that would explain that gap with no class weights, and whether
    # weights could be the cause.
    variance: float = 0.0
    may_be_weighted: bool = False


def check_records(evidence: Evidence, member: Bools) -> RecordsCheck:
    """The combined result of checking each part of the file against the members."""
    results = _check_parts(evidence, member)
    fault = next((one.fault for one in results if one.fault), None)
    verified = not fault and any(one.verified for one in results)
    # Some recipes' equations hold only roughly, as with a hinge loss or shrinkage.
    in_doubt = not (fault or verified) and any(one.unbalanced for one in results)
    if in_doubt and is_reproduced(evidence, member):
        return RecordsCheck(verified=True)
    lacks_weights = False
    if any(one.confirms_rows for one in results):
        lacks_weights = in_doubt and any(one.may_be_weighted for one in results)
        results = [one for one in results if not one.may_be_weighted]
    doubt = next((one.doubt for one in results if one.doubt), None)
    untested = not (fault or verified or doubt) and any(one.inexact for one in results)
    if untested and is_unlike_retrained(evidence, member):
        doubt = UNLIKE_RETRAINED
    return RecordsCheck(verified, fault, doubt, lacks_weights)


def check_equations(part: Part, evidence: Evidence, member: Bools, *, doubt: str) -> RecordsCheck:
    """The result for a linear model's equations, when they were recovered from its predictions.

    The model may not have converged, so a mismatch is a doubt and never a fault.
    """
    result = _check_sums(part, evidence, member, part.name)
    if result.fault or result.variance > criteria.SERVED_TOLERATED_VARIANCE:
        return RecordsCheck(doubt=doubt)
    return RecordsCheck(verified=result.verified, nearly_balanced=result.nearly_balanced)


def _check_parts(evidence: Evidence, member: Bools) -> list[_PartCheck]:
    try:
        with quietly():
            # The predictor comes first, since its faults are more informative than a preprocessing
            # step's.
            parts = sorted(contents(evidence), key=lambda part: not part.predicts)
            return [one for part in parts for one in _check_part(part, evidence, member)]
    except Exception:
        # The file attacks and the inventory meet the same error, and fail their own checks.
        return []


def _check_part(part: Part, evidence: Evidence, member: Bools) -> Iterator[_PartCheck]:
    """The results for one part's stored rows, its row count and its sums."""
    name, members = f"{part.name} ({part.type})", int(member.sum())
    for stored in part.rows:
        matched = match(part, stored, evidence)
        surplus = np.bincount(matched.copies, matched.shares - member).clip(0).sum().round()
        examples = 0 if part.predicts else criteria.STORED_MAX_EXAMPLE_ROWS
        if surplus > examples + criteria.STORED_MAX_NON_MEMBER_SHARE * matched.found:
            yield _PartCheck(fault=STORES_OTHERS.format(count=int(surplus), name=name))
        if part.predicts and 2 * matched.found < min(stored.rows.shape[0], members):
            yield _PartCheck(doubt=OTHER_ROWS.format(name=name))
        expected = max(stored.rows.shape[0], members * stored.complete)
        enough = max(criteria.STORED_MIN_ROWS, (1 - criteria.STORED_MAX_MISSING_SHARE) * expected)
        yield _PartCheck(verified=part.predicts and not part.guessed and matched.found >= enough)
    if part.guessed or part.altered or part.share < 1:
        yield _PartCheck(inexact=part.predicts and part.altered and part.repeatable)
        return
    if part.trained_on and members < (1 - criteria.STORED_MAX_MISSING_SHARE) * part.trained_on:
        more = MORE_ROWS.format(name=name, count=part.trained_on, members=members)
        yield _PartCheck(fault=more) if part.predicts else _PartCheck(doubt=more)
    elif part.sums and (part.predicts or part.trained_on):
        yield _check_sums(replace(part, values=()), evidence, member, name)


def _check_sums(part: Part, evidence: Evidence, member: Bools, name: str) -> _PartCheck:
    """The result of comparing the members' sums with those that the part records."""
    # Residuals are scaled by the variance of membership. If every row is a member, that of an 80/20
    # split is used.
    variance_by_chance = float(member.var()) or 0.2 * 0.8
    blocks = _blocks(part, evidence, member)
    squares = _squares(blocks, member) / variance_by_chance
    if len(squares) < criteria.SUMS_MIN_EQUATIONS:
        return _PartCheck()
    if squares.mean() < criteria.SUMS_BALANCED_RATIO:
        return _PartCheck(verified=part.predicts, confirms_rows=not part.predicts)
    if not part.predicts:
        # A step's sums are exact, so one is enough.
        is_off = squares.max() > criteria.SUMS_UNBALANCED_RATIO
        return _PartCheck(doubt=OTHER_FORM.format(name=name) if is_off else None)

    plain, best = _misfits(blocks, evidence, member)
    if best.variance < criteria.EQUATIONS_TOLERATED_VARIANCE:
        # Fitted class weights would also absorb a column that was lost.
        return _PartCheck(nearly_balanced=plain.variance < criteria.EQUATIONS_TOLERATED_VARIANCE)
    everyone = np.ones_like(member)
    of_all = _misfits(_blocks(part, evidence, everyone), evidence, everyone)[1]
    far_better = best.variance / criteria.SUMS_UNBALANCED_RATIO
    if of_all.variance < min(criteria.EQUATIONS_TOLERATED_VARIANCE, far_better):
        return _PartCheck(fault=ALL_ROWS.format(name=name))
    # Weights that were given are in the equations already, and excuse nothing.
    weighted = evidence.fit_arguments.weights is None and not plain.rules_out(
        criteria.WEIGHTS_MAX_VARIANCE, criteria.WEIGHTS_ALPHA
    )
    doubt = OTHER_FIT.format(name=name)
    return _PartCheck(
        doubt=doubt, unbalanced=True, variance=plain.variance, may_be_weighted=weighted
    )


def _misfits(blocks: Sequence[Block], evidence: Evidence, member: Bools) -> tuple[Misfit, Misfit]:
    """The equations' misfit without class weights, and with the best-fitting ones."""
    equations = Equations(blocks, member, row_errors(evidence))
    plain = equations.misfit()
    if evidence.predictions.kind == "values":
        return plain, plain
    return plain, equations.misfit_by_class(evidence.labels[member].astype(np.intp))


def _blocks(part: Part, evidence: Evidence, member: Bools) -> list[Block]:
    """The part's equations, assuming that as many rows trained it as there are members."""
    return affordable_blocks(
        part, replace(evidence, member_count=int(member.sum())), EQUATION_LIMITS
    )[0]


def _squares(blocks: Sequence[Block], member: Bools) -> Floats:
    """Each equation's squared residual, assuming that the members trained the part."""
    weights = member.astype(np.float64)
    return np.concatenate([[], *(residuals(block, weights) ** 2 for block in blocks)])
