"""Expectation propagation (EP) for linear equations in whole-number unknowns.

Each unknown's discrete prior is approximated by a Gaussian site. A sweep conditions all the sites
on the equations, and divides out each unknown's own site to get its cavity distribution. It
multiplies that by the discrete prior, and refits the site by matching moments. Unknowns that become
certain are fixed and leave the system.

See Minka (2001), "Expectation Propagation for Approximate Bayesian Inference".
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rowleak.core.runtime.arrays import Floats
from rowleak.core.runtime.resources import Resources
from rowleak.core.solvers.linear import gaussian
from rowleak.core.solvers.linear.equations import Equations
from rowleak.core.solvers.linear.gaussian import Cavity, Conditioned
from rowleak.core.solvers.linear.noise import SLIGHT, Noise
from rowleak.core.solvers.linear.sites import Reweigh, Sites
from rowleak.core.solvers.linear.unknowns import Unknowns, Weighting
from rowleak.core.solvers.linear.weighting import best_weighting

# Limits on the work where the sweeps never converge, as under noisy equations.
MOST_SWEEPS = 12
MOST_RETRIES = 6
# The weighting is chosen again in each of this many first sweeps.
WEIGHTING_SWEEPS = 3
# Sweeps stop when the rows' chances move less than this on average.
CONVERGED = 0.005
# A sweep is unreliable if its equations fit this many times worse than their noise allows.
MISFIT = 5.0
# An unknown with less variance than this, in units of a member's squared weight, is 30 standard
# deviations from any other whole number. Where there are few sweeps, 14 will do, which gains 0.002
# of AUC.
CERTAIN, HURRIED_CERTAIN = 1e-3, 5e-3
# With time for fewer sweeps than this, each is followed by `Sites.refine`. On adult and phoneme
# that makes three sweeps as strong as four or five. With many sweeps it causes overconfidence.
FEW_SWEEPS = 6
# With this much noise in every family, the equations fix no unknown, and later sweeps add little.
NOISY = 0.02


@dataclass(frozen=True)
class Solution:
    """The log-odds of membership, with the weighting and each family's noise that were learnt."""

    log_odds: Floats
    weighting: Weighting
    noise: dict[str, float]
    sweeps: int
    # False if the budget ran out, or an unreliable sweep ended the run early.
    finished: bool


@dataclass
class Propagation:
    """One run of expectation propagation. `rows.solve` explains its settings."""

    # The matrix has shape (n_equations, n_unknowns).
    equations: Equations
    unknowns: Unknowns
    plain: list[Weighting]
    weighted: bool | None
    noise: Noise
    rng: np.random.Generator
    context: Resources
    reweigh: Reweigh | None = None
    noisy_sweeps: int = MOST_SWEEPS

    def __post_init__(self) -> None:
        self._sites, self._sweeps = Sites(self.unknowns, self.plain[0], self.reweigh), 0
        # The equations that follow from the others, and are left out.
        self._implied = np.zeros(len(self.equations), dtype=bool)

    def run(self) -> Solution:
        """Each unknown's log-odds. The first sweep is made even if it exceeds the budget."""
        sites, seconds = self._sites, self.context.budget_seconds
        spent, retries, last_was_reliable, finished = 0.0, 0, False, False
        while not finished:
            matrix = self.equations.matrix
            matrix = matrix if sites.free.all() else matrix[:, sites.free]
            cost = gaussian.seconds(matrix)
            if self._sweeps and spent + cost > seconds:
                break
            spent, hurried = spent + cost, seconds < FEW_SWEEPS * cost
            system, cavity, misfit = self._condition(matrix, hurried=hurried)
            fits = misfit <= MISFIT
            errors = cavity.variances * (1 if fits else misfit)
            unreliable = not fits and np.median(errors) > CERTAIN
            if unreliable and retries < MOST_RETRIES and spent + cost <= seconds:
                # Try again with the noise that has just been learnt.
                retries += 1
                del system
                continue
            if unreliable and last_was_reliable:
                # An unknown may have been fixed at a wrong value. Keep the last sweep's result.
                break
            self._sweeps, last_was_reliable = self._sweeps + 1, not unreliable
            noise_levels = self.noise.by_family()
            sites.set_cavity(cavity.means, errors)
            if self._sweeps <= WEIGHTING_SWEEPS:
                self._choose_weighting(cavity, exact=min(noise_levels.values()) < SLIGHT)
            most = self.noisy_sweeps if min(noise_levels.values()) > NOISY else MOST_SWEEPS
            if fits and (hurried or most < FEW_SWEEPS):
                sites.refine(system, cavity)
            # Free this Cholesky factor before the next is allocated.
            del system
            moved = sites.refit(certain=HURRIED_CERTAIN if hurried else CERTAIN)
            converged = not sites.free.any() or (moved < CONVERGED and self._sweeps > 1)
            finished = converged or self._sweeps >= most
            self.context.progress(min(max(spent / seconds, self._sweeps / MOST_SWEEPS), 1.0))
        return Solution(sites.log_odds, sites.weighting, noise_levels, self._sweeps, finished)

    def _condition(self, matrix: Any, *, hurried: bool) -> tuple[Conditioned, Cavity, float]:
        """Conditions the free unknowns' sites on the equations, and updates the noise.

        Returns the conditioned system, its cavity distributions and the worst family's misfit.
        """
        sites, free = self._sites, self._sites.free
        # The first sweep fixes most unknowns, after which the long equations, those with many
        # nonzero coefficients, cost little.
        defer_long = not (self._sweeps or hurried) and self.noise.is_slight()
        left_out = self._implied | (defer_long and gaussian.can_wait(matrix))
        noise = np.where(left_out, np.inf, self.noise.variances())
        totals = self.equations.totals - self.equations.matrix @ np.where(free, 0, sites.means)
        variances, cores = sites.variances[free], self.context.cores
        system = gaussian.Conditioned(matrix, totals, noise, variances, self.rng, cores)
        cavity = system.cavity(sites.means[free])
        misfit = self.noise.update(cavity)
        # Once an implied equation has agreed with the others, it adds nothing while they fit.
        self._implied = (self._implied | ((noise < SLIGHT) & system.implied())) & (misfit <= MISFIT)
        return system, cavity, misfit

    def _choose_weighting(self, cavity: Cavity, *, exact: bool) -> None:
        """Gives the sites the weighting that best explains their cavity distributions."""
        sites, fitted = self._sites, None
        # Weights leave the equations exact, whereas members that the table lacks add noise.
        if self.weighted or (self.weighted is None and exact):
            fitted = sites.means.copy()
            fitted[sites.free] = cavity.fitted
        cavities = sites.cavity_means, sites.cavity_variances
        sites.weighting = best_weighting(self.plain, self.unknowns, *cavities, fitted=fitted)
