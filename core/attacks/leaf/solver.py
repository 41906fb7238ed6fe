"""From a description of leaves to each row's log-odds of membership.

Exact counts and thresholds go through belief propagation. What that leaves open is the prior for
the leaves' sums, which are linear equations in the memberships.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import expit

from rowleak.core.attack import Context, Finding
from rowleak.core.attacks.leaf.belief.propagation import Beliefs
from rowleak.core.attacks.leaf.budget import Budget
from rowleak.core.attacks.leaf.linear import Solution, solve
from rowleak.core.attacks.leaf.linear.equations import Equations, spread, tree_equations
from rowleak.core.attacks.leaf.linear.unknowns import Weighting
from rowleak.core.attacks.leaf.linear.weighting import plain_weightings
from rowleak.core.attacks.leaf.log_odds import compressed
from rowleak.core.leaves.description import Ensemble
from rowleak.core.model import Floats, Ints
from rowleak.errors import NotApplicableError

# The reference attack's log-ratios count in part, since the leaves hold much the same evidence.
REFERENCE_WEIGHT = 0.5
# What the tallies count for where the equations repeat them.
TALLIES_BESIDE_SUMS = 0.25
# What unweighted sums count for beside the weighted sums of the same leaves, which overlap them.
UNWEIGHTED_BESIDE_WEIGHTED = 1.0
# Above this noise, a family of equations has lost much of its power.
LOOSE_NOISE = 1e-3
CUT_SHORT = "The leaf attack was cut short for time. Raise time_budget_seconds."


def solve_leaves(
    ensemble: Ensemble, classes: Ints, prior: Floats, members: int, budget: Budget, context: Context
) -> Finding:
    """Updates the rows' `prior` log-odds with all that one tree model records."""
    plain = plain_weightings(ensemble, members=members, rows=len(prior), classes=classes.max() + 1)
    # Many trees would blow the hint's noise up among rows that are alike, so they do not see it.
    hint, lone = _reference_hint(context), ensemble.trees_read == 1
    beliefs = Beliefs(prior + hint * lone, absent=plain[0].absent, most_kept=budget.trees_kept)
    parts, unweighted = [], []
    entries = budget.entries // ensemble.trees_read
    for index, tree in enumerate(ensemble.trees):
        beliefs.add(tree)
        if tree.sums:
            parts.append(tree_equations(tree, most_entries=entries))
        if ensemble.weighted and tree.unweighted:
            unweighted.append(
                tree_equations(replace(tree, sums=tree.unweighted), most_entries=entries)
            )
        context.progress(0.4 * index / ensemble.trees_read)
    available = sum(map(len, parts))
    if not available and not beliefs.trees and not sum(map(len, unweighted)):
        raise NotApplicableError(
            "Nothing in this model's leaves can be tied to the table's rows within the time budget."
        )
    rng = np.random.default_rng(context.seed)
    log_odds = compressed(beliefs.propagate(rng, context.parallel_map))
    if available and beliefs.tallies > 1:
        # The equations repeat these tallies, and judge their overlap better.
        log_odds = prior + TALLIES_BESIDE_SUMS * (log_odds - prior)
    log_odds += hint * (not lone)

    if sum(map(len, unweighted)):
        # Sums that ignore the weights are exact, so they go first and become the others' prior.
        budget = replace(budget, solving_seconds=budget.solving_seconds / 2)
        exact = replace(ensemble, weighted=False)
        equations = spread(unweighted, _equations_wanted(exact, plain, len(prior), budget))
        silent = replace(context, progress=lambda done: None)
        found = _solve_sums(equations, exact, plain, classes, log_odds, budget, silent).log_odds
        log_odds += UNWEIGHTED_BESIDE_WEIGHTED * (found - log_odds)

    solution, used = Solution(log_odds, plain[0], noise={}, sweeps=0, finished=True), 0
    if available:
        equations = spread(parts, _equations_wanted(ensemble, plain, len(prior), budget))
        parts.clear()
        used = len(equations)
        solution = _solve_sums(equations, ensemble, plain, classes, log_odds, budget, context)
    cut = (
        ensemble.trees_read < ensemble.trees_in_model
        or budget.side == used < available
        or not solution.finished
    )
    parameters = {
        "trees": ensemble.trees_in_model,
        "trees_read": ensemble.trees_read,
        "equations_available": available,
        "equations": used,
        "sweeps": solution.sweeps,
        "noise": {name: float(f"{noise:.2g}") for name, noise in solution.noise.items()},
        "reference_prior": "reference" in context.earlier,
        "cut_to_fit": cut,
    }
    notes = tuple(_notes(ensemble, solution, members, cut))
    hurried = (CUT_SHORT,) if cut and budget.is_short else ()
    return Finding(solution.log_odds, parameters, notes, (*ensemble.gaps, *hurried))


def _reference_hint(context: Context) -> Floats | float:
    if "reference" not in context.earlier:
        return 0.0
    return REFERENCE_WEIGHT * np.clip(context.earlier["reference"].scores, -4, 4)


def _notes(ensemble: Ensemble, solution: Solution, members: int, cut: bool) -> Iterator[str]:
    yield from ensemble.notes
    expected = LOOSE_NOISE + 3 * ensemble.draw_variance
    if solution.weighting.absent:
        yield (
            f"The model seems to have been trained on about {ensemble.trained_on:,.0f} rows, and "
            f"{members:,} are in the table."
        )
    elif loose := [name for name, noise in solution.noise.items() if noise > expected]:
        yield (
            f"The leaves' {' and '.join(loose)} equations do not fit this table exactly, and "
            "counted for less."
        )
    if cut:
        yield "The work was cut to fit time and memory."


def _equations_wanted(ensemble: Ensemble, plain: list[Weighting], rows: int, budget: Budget) -> int:
    if rows > budget.side:
        return budget.side
    # A few exact equations for each row fix it. Noisy ones go on adding up.
    exact = len(plain) == 1 and not ensemble.draw_variance
    return max(3 * rows, 3000) if exact else 10 * budget.side


def _solve_sums(
    equations: Equations,
    ensemble: Ensemble,
    plain: list[Weighting],
    classes: Ints,
    prior: Floats,
    budget: Budget,
    context: Context,
) -> Solution:
    if ensemble.weighted:
        equations = equations.rescaled(ensemble.draws * expit(prior))
        plain = [Weighting(np.full_like(plain[0].scales, ensemble.draws))]
    weighted = ensemble.weighted
    if weighted is None and ensemble.trained_on and len(plain) == 1:
        # Whole-number weights that add up to the number of members are all one.
        weighted = False
    own = replace(
        context,
        budget_seconds=budget.solving_seconds,
        progress=lambda done: context.progress(0.4 + 0.6 * done),
    )
    return solve(
        equations,
        prior,
        own,
        classes=classes,
        plain=plain,
        weighted=weighted,
        draw_variance=ensemble.draw_variance,
    )
