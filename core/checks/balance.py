"""Check that the counts and sums in a tree model's leaves match the given members.

With the true memberships, the members in each leaf add up to what the file records for it: the leaf
"balances". A refit on all rows, a forgotten scaler and a wrong label column all break that, so no
list of mistakes is needed. A tree may have been grown on a subsample of the members, but never on a
non-member.
"""

from contextlib import suppress
from itertools import islice

import numpy as np

from rowleak.core import criteria
from rowleak.core.attacks.leaf.attack import known_labels
from rowleak.core.checks.balance_arguments import other_arguments
from rowleak.core.checks.balance_leaves import Imbalance, LeafRecords
from rowleak.core.checks.lacking_weights import lacks_weights
from rowleak.core.checks.records import RecordsCheck
from rowleak.core.runtime.arrays import Bools
from rowleak.core.runtime.threads import one_thread
from rowleak.core.table.evidence import Evidence
from rowleak.core.table.matched.gather import contents, quietly
from rowleak.core.table.matched.weighting import read_as_fitted
from rowleak.errors import NotApplicableError

# A mistake in the inputs shows in every tree, so a few trees of a few models are enough.
MOST_MODELS = 3
MOST_TREES = 20
MOST_ROWS_TIMES_TREES = 1_000_000


def imbalance(evidence: Evidence, member: Bools) -> RecordsCheck:
    """The result of comparing the members with the counts and sums in the model's file."""
    model = evidence.model
    if model is None or not model.has_file:
        return RecordsCheck()
    labels, classes, unseen = known_labels(evidence)
    trees = int(np.clip(MOST_ROWS_TIMES_TREES // len(member), 2, MOST_TREES))
    verified = has_trees = lacking = False
    for read in islice(model.leaves(evidence.features, labels), MOST_MODELS):
        with np.errstate(all="ignore"), one_thread():
            try:
                ensemble = read_as_fitted(read, evidence.fit_arguments, trees)
            except NotApplicableError:
                continue
            records = LeafRecords(ensemble, member & ~unseen, labels, classes)
            found = records.imbalance()
            if found and not ensemble.approximate:
                return RecordsCheck(fault=found.value)
            if not ensemble.approximate:
                for other in other_arguments(read, evidence, member & ~unseen, classes, trees):
                    return RecordsCheck(fault=other)
                given = evidence.fit_arguments
                lacking |= ensemble.lacks_offsets
                if not lacking and records.shows_weights():
                    lacking = lacks_weights(read, given, member & ~unseen, classes, trees)
            has_trees = True
            verified |= not found and records.confirmed()
    lacking = lacking or _parts_lack_arguments(evidence, member & ~unseen)
    fault = None if has_trees else _by_row_count(evidence, member)
    return RecordsCheck(verified, fault.value if fault else None, lacks_weights=lacking)


def counts_only_members(evidence: Evidence, member: Bools) -> bool:
    """Whether the trees count a number of rows that is nearer to the members' than to all."""
    if evidence.model is None or not evidence.model.has_file:
        return False
    counts = []
    for read in islice(
        evidence.model.leaves(evidence.features, known_labels(evidence)[0]), MOST_MODELS
    ):
        with np.errstate(all="ignore"), one_thread(), suppress(NotApplicableError):
            ensemble = read(1)
            counts += [] if ensemble.sizes_are_weights else [ensemble.trained_on]
    return bool(0 < max(counts, default=0) < (member.sum() + len(member)) / 2)


def _parts_lack_arguments(evidence: Evidence, member: Bools) -> bool:
    """Whether a part that was fitted on all the members shows weights or offsets not given."""
    with quietly():
        return any(
            part.lacks_arguments(member, evidence.fit_arguments)
            for part in contents(evidence)
            if part.lacks_arguments and part.share == 1 and not part.altered
        )


def _by_row_count(evidence: Evidence, member: Bools) -> Imbalance | None:
    """The imbalance that the recorded number of training rows shows, for a model with no trees.

    Only the predictor's count is used, since a scaler may have been fitted before the split.
    """
    with quietly():
        parts = contents(evidence)
    recorded = min((one.trained_on for one in parts if one.trained_on and one.predicts), default=0)
    if recorded <= (1 + criteria.LEAVES_MAX_MISSING_SHARE) * member.sum():
        return None
    everyone = abs(recorded - len(member)) <= criteria.LEAVES_MAX_MISSING_SHARE * len(member)
    return Imbalance.ALL_ROWS if everyone else Imbalance.MORE_ROWS
