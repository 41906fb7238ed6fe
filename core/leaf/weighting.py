"""Works out how members enter the sums, which a model seldom records.

Either each training row counts once, though the table may lack some of them and some members may
have been held out; or rows carry weights, as under class weights, sample weights or subsampling.
"""

from dataclasses import replace

import numpy as np

from rowleak.core.leaf.description import Ensemble
from rowleak.core.leaf.unknowns import Unknowns, Weighting
from rowleak.core.model import Floats

SCALE_STEPS = np.exp(np.linspace(-0.2, 0.2, 9))
SPREADS = (0.02, 0.06, 0.15, 0.3, 0.6, 1.0)
SAMPLE = 3000
# In nats, for each figure that weights leave free.
COST_OF_A_PARAMETER = 8.0


def unweighted(ensemble: Ensemble, member_count: int, rows: int, classes: int) -> Weighting:
    scales = np.full(classes, ensemble.draws)
    surplus = ensemble.trained_on - member_count
    if not ensemble.trained_on or abs(surplus) < 0.5 / ensemble.draws + 1e-5 * member_count:
        return Weighting(scales)
    if surplus > 0:
        return Weighting(scales, absent=surplus / rows)
    odds = ensemble.trained_on / (rows - ensemble.trained_on)
    return Weighting(scales, shift=float(np.log(odds * (rows - member_count) / member_count)))


def best_weighting(
    plain: Weighting, unknowns: Unknowns, fitted: Floats, means: Floats, variances: Floats
) -> Weighting:
    """`plain`, unless weights explain the cavity `means` clearly better.

    `fitted` is the unknowns' current estimate, whose total in each class gives that class's scale.
    """
    classes = len(plain.scales)
    expected = unknowns.prior(Weighting(np.ones(classes))).means
    found, due = (np.bincount(unknowns.classes, x, minlength=classes) for x in (fitted, expected))
    scales = np.maximum((found + 1e-9) / (due + 1e-9), 1e-6)
    sample = slice(None, None, len(means) // SAMPLE + 1)
    unknowns, means, variances = unknowns.take(sample), means[sample], variances[sample]

    def evidence(weighting: Weighting) -> Floats:
        logs = unknowns.posterior(weighting, means, variances).log_evidence
        # A few rows that fit nothing, as near-duplicates may not, must not decide.
        logs = np.maximum(logs, -15 - 0.5 * np.log(variances) - unknowns.sizes)
        return np.asarray(np.bincount(unknowns.classes, logs, minlength=classes))

    best, best_evidence = plain, evidence(plain).sum() + COST_OF_A_PARAMETER * (classes + 1)
    for spread in SPREADS:
        candidate = Weighting(scales, spread)
        by_step = np.array(
            [evidence(replace(candidate, scales=scales * step)) for step in SCALE_STEPS]
        )
        if by_step.max(axis=0).sum() > best_evidence:
            best_evidence = by_step.max(axis=0).sum()
            best = replace(candidate, scales=scales * SCALE_STEPS[by_step.argmax(axis=0)])
    return best
