"""Solves the audited file's leaves again, knowing what the earlier releases showed.

Versions of a tree model have many leaves in common. A sum of their scores counts each such leaf
once for every version, and its noise too. Taking the earlier scores as the prior counts only what
is new in this file.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rowleak.core.assessments.interface import Case
from rowleak.core.assessments.versions.scoring import Scored, evidence_of
from rowleak.core.attacks.running import try_attacks
from rowleak.core.runtime.arrays import Floats
from rowleak.core.runtime.cuts import recording_cuts
from rowleak.core.table.people import pooled

LEAF = "leaf"
# The earlier scores overlap each other too, so they count in part and up to a limit. The weight
# was chosen on another sample of adult than the benchmark's.
PRIOR_WEIGHT, PRIOR_LIMIT = 0.6, 4.0
# The part of the assessment's time budget that one solution may take.
SOLVING_SHARE = 0.4


def solved_together(versions: Sequence[Scored], case: Case) -> Floats | None:
    """Each row's log-odds, in the order of the evidence. The audited version comes first.

    None if no two versions have leaves to compare, or if the time is too short.
    """
    own, *earlier = versions
    membership = case.earlier["membership"]
    if LEAF not in own.scores or not any(LEAF in each.scores for each in earlier):
        return None
    assert membership.sides is not None
    prepared = membership.sides.prepared
    known = np.all([each.known[prepared.rows] for each in earlier], axis=0)
    evidence, prior = evidence_of(earlier, LEAF, prepared.rows[known]), np.zeros(len(known))
    # Log-odds include each audit's share of members, which is no evidence.
    prior[known] = PRIOR_WEIGHT * (evidence - np.median(evidence, axis=1)[:, None]).sum(axis=0)
    if (people := prepared.evidence.people) is not None:
        # A stored score is the total for all of a person's rows.
        prior /= np.bincount(people)[people]
    limited = prior.clip(-PRIOR_LIMIT, PRIOR_LIMIT)
    seconds = SOLVING_SHARE * case.context.budget_seconds
    context = replace(case.context, budget_seconds=seconds, from_releases=limited)
    # A solution that was cut is not used, so it is no reason for a second look.
    with recording_cuts() as cuts:
        attempts = try_attacks([LEAF], prepared, context, lambda *_: case.progress("versions", 0))
    if cuts or LEAF not in attempts.findings:
        return None
    return pooled(attempts.findings[LEAF].scores + prior - limited, people)
