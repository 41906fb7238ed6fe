"""The attacks on two versions. None of them sees who changed, only how many did.

Comparing the answers follows Jagielski, Wu, Oprea, Ullman and Geambasu (2023), "How to Combine
Membership-Inference Attacks on Multiple Updated Machine Learning Models".
"""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np
from scipy import sparse

from rowleak.core.assessments.versions.equations import MOST_EQUATIONS, System
from rowleak.core.assessments.versions.pairs import Version
from rowleak.core.attacks.answers.design import Design
from rowleak.core.attacks.interface import Context
from rowleak.core.attacks.prior import prior_log_odds
from rowleak.core.attacks.stored_rows import stored_rows
from rowleak.core.attacks.sums.attack import ENTRIES_PER_SECOND, MOST_ENTRIES
from rowleak.core.runtime.arrays import Floats
from rowleak.core.runtime.cuts import Cut, note_cut
from rowleak.core.solvers.linear import Equations
from rowleak.core.solvers.linear.difference import Difference, solve_difference
from rowleak.core.table.evidence import Evidence
from rowleak.errors import NotApplicableError


def compare_answers(old: Version, new: Version) -> Difference:
    """A version errs less on its own rows. NaN for a row that either was not asked about."""
    gain = old.errors - new.errors
    return Difference(gain, -gain)


def compare_gradients(
    old: Version,
    new: Version,
    *,
    members: tuple[float, float],
    changed: int,
    seconds: float,
    is_edited: bool = False,
) -> Difference | None:
    """Treats both versions as linear models, from their answers alone. None if that cannot be done.

    Training leaves the members' residuals uncorrelated with each input, but for a penalty that is
    much the same in both versions. That gives an equation for each input.
    """
    like = new.evidence
    if like is None or not (old.known & new.known).all():
        return None
    then, now = _residuals(old, like), _residuals(new, like)
    if then is None or now is None or (design := Design.of(like.features, codes=False)) is None:
        return None
    inputs = sparse.hstack([np.ones((len(now), 1)), design.matrix], format="csc")
    outputs = max(then.shape[1], now.shape[1], 1)
    room = min(ENTRIES_PER_SECOND * seconds, MOST_ENTRIES) / outputs
    if room < min(inputs.nnz, MOST_ENTRIES / outputs):
        note_cut(Cut("the inputs whose gradients were compared", seconds))
    inputs = inputs[:, inputs.indptr[1:] <= room][:, : MOST_EQUATIONS // outputs]

    def equations(residuals: Floats) -> Equations:
        terms = sparse.hstack([sparse.diags_array(each) @ inputs for each in residuals.T])
        return Equations.of(terms, np.zeros(terms.shape[1]), errors=0.0, family="gradient")

    before, after = equations(then), equations(now)
    if not (len(before) and len(after)):
        return None
    return solve_difference(before, after, members=members, changed=changed, is_edited=is_edited)


def _residuals(version: Version, like: Evidence) -> Floats | None:
    """Shape (n_rows, n_outputs). Stored errors give them only where there are two classes."""
    if (own := version.evidence) is None:
        is_binary = len(like.predictions.classes) == 2
        return (version.errors * np.where(like.labels == 1, 1, -1))[:, None] if is_binary else None
    values = own.predictions.values
    if own.predictions.kind == "values":
        return np.asarray(own.labels - values)[:, None]
    return np.asarray((own.labels[:, None] == np.arange(values.shape[1])) - values)[:, 1:]


def compare_systems(
    old: Mapping[str, System], new: Mapping[str, System], changed: int, *, is_edited: bool = False
) -> dict[str, Difference]:
    """Solves the difference of each kind of equations that both files have."""
    return {
        kind: solve_difference(
            old[kind].whole(),
            new[kind].whole(),
            members=(old[kind].members, new[kind].members),
            changed=changed,
            is_edited=is_edited,
        )
        for kind in new
        if kind in old and old[kind].groups and new[kind].groups
    }


def compare_stored(old: Evidence, new: Evidence, context: Context) -> Difference | None:
    """The rows and values that one file stores and the other does not. None if there are none."""
    gain = _stored(new, context) - _stored(old, context)
    return Difference(gain, -gain) if np.ptp(gain) else None


def _stored(evidence: Evidence, context: Context) -> Floats:
    """The log likelihood ratio of each row's membership."""
    with suppress(NotApplicableError):
        return stored_rows(evidence, context).scores - prior_log_odds(evidence, context)[0]
    return np.zeros(len(evidence.labels))
