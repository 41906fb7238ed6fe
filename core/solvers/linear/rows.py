"""Solves equations for each row's log-odds, after merging the rows that they treat alike."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from rowleak.core.runtime.arrays import Floats, Ints
from rowleak.core.runtime.resources import Resources
from rowleak.core.solvers.linear.equations import Equations
from rowleak.core.solvers.linear.expectation import MOST_SWEEPS, Propagation, Solution
from rowleak.core.solvers.linear.noise import Noise
from rowleak.core.solvers.linear.unknowns import Weighting, mean_log_odds, merge_alike
from rowleak.core.solvers.log_odds import compressed
from rowleak.core.table.alternatives import LARGEST, Alternatives


def solve(
    equations: Equations,
    prior: Floats,
    context: Resources,
    *,
    classes: Ints | None = None,
    plain: list[Weighting] | None = None,
    weighted: bool | None = False,
    draw_variance: float = 0.0,
    alternatives: Alternatives | None = None,
    noisy_sweeps: int = MOST_SWEEPS,
) -> Solution:
    """Updates the rows' `prior` log-odds of membership, shape (n_rows,), within the budget.

    By default each member counts once in the sums. `plain` lists other candidates for how
    unweighted members count, the likeliest first. If `weighted` is True, or None for unknown, class
    weights and sample weights are tried as well. `draw_variance` is the noise that subsampling is
    expected to add. `alternatives` names the rows of which at most one is a member. The sweeps
    stop at `noisy_sweeps` if all the equations prove noisy.
    """
    rng = np.random.default_rng(context.seed)
    classes = np.zeros(len(prior), dtype=np.intp) if classes is None else classes
    unknowns, first, of_row = merge_alike(equations.matrix, classes, prior, rng)
    merged = replace(equations, matrix=equations.matrix.tocsc()[:, first])
    plain = plain or [Weighting(np.ones(classes.max() + 1))]
    noise = Noise(equations, guess=draw_variance * float(expit(prior).mean()))

    def given_siblings(log_ratios: Floats) -> Floats:
        assert alternatives is not None
        own = log_ratios[of_row].clip(-LARGEST, LARGEST)
        return mean_log_odds(alternatives.exclusive(prior + own) - own, of_row)

    reweigh = given_siblings if alternatives else None
    solution = Propagation(
        merged, unknowns, plain, weighted, noise, rng, context, reweigh, noisy_sweeps
    ).run()
    # Rows that share an unknown are told apart only by their priors.
    trained = compressed(prior + (solution.log_odds - unknowns.log_odds)[of_row])
    held_out = solution.weighting.held_out * np.exp(prior)
    return replace(solution, log_odds=np.log(np.exp(trained) * (1 + held_out) + held_out))
