"""Expectation propagation over the leaves' sums.

Each unknown is stood in for by a Gaussian. A sweep conditions them all on the equations, learns
what that says of each one apart from its own Gaussian, weighs this against its being a whole
number of members, and fits the Gaussian anew. Unknowns that become certain leave the system.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import expit

from rowleak.core.attack import Context
from rowleak.core.attacks.leaf.linear import gaussian
from rowleak.core.attacks.leaf.linear.equations import Equations
from rowleak.core.attacks.leaf.linear.noise import SLIGHT, Noise
from rowleak.core.attacks.leaf.linear.unknowns import Posterior, Unknowns, Weighting
from rowleak.core.attacks.leaf.linear.weighting import best_weighting
from rowleak.core.model import Floats

# Caps on the work where the sweeps never settle, as under noisy equations.
MOST_SWEEPS = 12
MOST_RETRIES = 6
# Sweeps stop when the rows' chances move less than this on average.
SETTLED = 0.005
# A sweep whose equations fit this much worse than their noise allows is not believed.
MISFIT = 5.0
# Variances below are in units of a member's squared weight.
# Added to what the equations say before it is passed on. Without it, rows that share a small leaf
# talk each other into certainty, and the sweeps diverge.
DOUBT = 0.05
# An unknown with less variance than this is 30 standard deviations from any other whole number.
# Where there are few sweeps, 14 will do, which gains 0.002 of AUC.
CERTAIN, HASTILY_CERTAIN = 1e-3, 5e-3
# A Gaussian that stands in for two likely values can be infinitely wide. It is held to this many
# times the prior's variance.
WIDEST = 4
# The usual damping: half a step.
STEP_BACK = 0.5
# Where there is time for only a few sweeps, they are refined. On adult and phoneme that makes
# three as strong as four or five. Before many more sweeps, it makes rows falsely sure.
FEW_SWEEPS = 6
REFINEMENTS, REFINING_STEP, LEAST_SCALE = 4, 0.6, 0.5


@dataclass(frozen=True)
class Solution:
    """Log-odds of membership, and what was learnt of the equations on the way."""

    log_odds: Floats
    weighting: Weighting
    noise: dict[str, float]
    sweeps: int
    # False when the allowance of work ran out first.
    finished: bool


def propagate(
    equations: Equations,
    unknowns: Unknowns,
    plain: list[Weighting],
    *,
    weighted: bool | None,
    noise: Noise,
    rng: np.random.Generator,
    context: Context,
) -> Solution:
    """Each unknown's log-odds. One sweep is made whatever it costs; more, as the budget allows."""
    seconds = context.budget_seconds
    weighting = plain[0]
    belief = unknowns.prior(weighting)
    means, variances = belief.means.copy(), belief.variances.copy()
    seen, seen_variances = np.zeros(len(means)), np.full(len(means), 1e30)
    moved = np.zeros(len(means))
    free = np.ones(len(means), dtype=bool)
    spent, sweeps, retries, settled, sound = 0.0, 0, 0, False, False
    while sweeps < MOST_SWEEPS and not settled:
        matrix = equations.matrix if free.all() else equations.matrix[:, free]
        cost = gaussian.seconds(matrix)
        hurried = seconds < FEW_SWEEPS * cost
        # The first sweep settles most unknowns, after which the long equations cost little.
        opening = not (sweeps or hurried) and noise.is_slight()
        if sweeps and spent + cost > seconds:
            break
        spent += cost
        totals = equations.totals - equations.matrix @ np.where(free, 0, means)
        heard = np.where(opening and gaussian.can_wait(matrix), np.inf, noise.variances())
        system = gaussian.Conditioned(matrix, totals, heard, variances[free], rng, context.cores)
        cavity = system.cavity(means[free])
        misfit = noise.update(cavity)
        errors = cavity.variances * (misfit if misfit > MISFIT else 1)
        spoilt = misfit > MISFIT and np.median(errors) > CERTAIN
        if spoilt and retries < MOST_RETRIES and spent + cost <= seconds:
            retries += 1
            del system
            continue
        if spoilt and sound:
            # As after an unknown has left by mistake. This sweep would erase what the last found.
            break
        sweeps, sound, fit = sweeps + 1, not spoilt, noise.by_family()
        seen[free], seen_variances[free] = cavity.means, errors
        if sweeps <= 3:
            fitted = means.copy()
            fitted[free] = cavity.fitted
            # Weights leave the equations exact, which tells them from absent members.
            may_weigh = weighted or (weighted is None and min(fit.values()) < SLIGHT)
            weighting = best_weighting(
                plain, unknowns, seen, seen_variances, fitted=fitted if may_weigh else None
            )

        unit = weighting.scales[unknowns.classes] ** 2
        doubt = DOUBT * unit * (1 - weighting.spread) ** 2
        if misfit <= MISFIT and hurried:
            believe = partial(unknowns.take(free).posterior, weighting)
            seen[free], seen_variances[free] = _refined(
                system, cavity, believe, stand_ins=(means[free], variances[free]), doubt=doubt[free]
            )
        # Its factor must be gone before the next one is made.
        del system
        doubted = seen_variances + doubt
        earlier, belief = belief, unknowns.posterior(weighting, seen, doubted)
        moved_before, moved = moved, expit(belief.log_odds) - expit(earlier.log_odds)
        # Unknowns that swing back are overshooting each other.
        step = np.where(moved * moved_before < 0, STEP_BACK, 1.0)
        widest = WIDEST * unknowns.prior(weighting).variances
        new_means, new_variances = _stand_in(belief, seen, doubted, 1e-8 * unit, widest)
        means += step * (new_means - means)
        variances = (step * np.sqrt(new_variances) + (1 - step) * np.sqrt(variances)) ** 2

        sure = unknowns.posterior(weighting, seen, seen_variances)
        certain = HASTILY_CERTAIN if hurried else CERTAIN
        free = np.maximum(seen_variances, belief.variances) > certain * unit
        means[~free] = sure.means[~free]
        settled = not free.any() or (np.abs(moved).mean() < SETTLED and sweeps > 1)
        context.progress(min(max(spent / seconds, sweeps / MOST_SWEEPS), 1.0))
    finished = settled or sweeps == MOST_SWEEPS
    return Solution(sure.log_odds, weighting, fit, sweeps, finished)


def _refined(
    system: gaussian.Conditioned,
    cavity: gaussian.Cavity,
    believe: Callable[[Floats, Floats], Posterior],
    *,
    stand_ins: tuple[Floats, Floats],
    doubt: Floats,
) -> tuple[Floats, Floats]:
    """The cavity's means and variances after a few cheap steps, which refit only the means."""
    means, variances = stand_ins
    scale, first = 1.0, max(cavity.surprise, 1)
    for _ in range(REFINEMENTS):
        errors = scale * cavity.variances + doubt
        believed = believe(cavity.means, errors).means
        wanted = believed + scale * variances * (believed - cavity.means) / errors
        means = means + REFINING_STEP * (wanted - means)
        trial = system.cavity(means)
        if trial.surprise > cavity.surprise:
            break
        # Better means err less, all by about the same factor.
        cavity, scale = trial, max(trial.surprise / first, LEAST_SCALE)
    return cavity.means, scale * cavity.variances


def _stand_in(
    belief: Posterior, seen: Floats, errors: Floats, narrowest: Floats, widest: Floats
) -> tuple[Floats, Floats]:
    """The Gaussian that, together with what was seen, has the belief's mean and variance."""
    precisions = 1 / np.maximum(belief.variances, narrowest) - 1 / errors
    variances = 1 / np.maximum(precisions, 1 / widest)
    return belief.means + variances * (belief.means - seen) / errors, variances
