"""From a model's leaves to each row's log-odds of membership.

Exact counts and thresholds go through belief propagation. What that leaves open is the prior for
the leaves' sums, which are linear equations in the memberships.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit, logit

from rowleak.core.attack import Context, Evidence, Finding
from rowleak.core.leaf.beliefs import Beliefs
from rowleak.core.leaf.budget import Budget
from rowleak.core.leaf.description import Ensemble
from rowleak.core.leaf.equations import Equations, spread, tree_equations
from rowleak.core.leaf.expectation import Solution, solve
from rowleak.core.leaf.extractors import extractor_for
from rowleak.core.leaf.noise import Noise
from rowleak.core.leaf.unknowns import Weighting, merge_alike
from rowleak.core.leaf.weighting import plain_weightings
from rowleak.core.model import Floats, Ints
from rowleak.errors import NotApplicableError

# Log-odds beyond this are compressed: they keep their order, but no model is that sure.
SURE = 8.0
# The reference attack's log-ratios count in part, since the leaves hold much the same evidence.
REFERENCE_WEIGHT = 0.4
# Above this noise, a family of equations says less than one tree's worth of counts.
USELESS_NOISE = 0.5


def leaf(evidence: Evidence, context: Context) -> Finding:
    if evidence.model is None:
        raise NotApplicableError("Predictions have no leaves to read. Supply the model's file.")
    internals = evidence.model.internals(evidence.features)
    extractor = extractor_for(internals.estimator)
    rows = len(evidence.labels)
    classes, labels = np.zeros(rows, dtype=np.intp), evidence.labels
    unseen = np.zeros(rows, dtype=bool)
    if evidence.predictions.kind != "values":
        unseen = labels < 0
        classes = labels = np.maximum(labels, 0).astype(np.intp)
    budget = Budget.of(rows=rows, seconds=context.budget_seconds)
    share = np.clip(evidence.member_count / max((~unseen).sum(), 1), 1e-7, 1 - 1e-7)
    prior = np.where(unseen, -30.0, logit(share))
    # A diverged model's gradients overflow. Equations that are not finite are left out.
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        ensemble = extractor(internals.estimator, internals.matrix, labels, budget.trees)
        finding = _solve(ensemble, classes, prior, evidence.member_count, budget, context)
    scores = np.where(unseen, min(finding.scores.min(), -SURE) - 1, finding.scores)
    context.progress(1.0)
    return replace(finding, scores=scores)


def _reference_hint(context: Context) -> Floats | float:
    """Added after belief propagation, which would blow its noise up among rows that are alike."""
    if "reference" not in context.earlier:
        return 0.0
    return REFERENCE_WEIGHT * np.clip(context.earlier["reference"].scores, -4, 4)


def _solve(
    ensemble: Ensemble, classes: Ints, prior: Floats, members: int, budget: Budget, context: Context
) -> Finding:
    plain = plain_weightings(ensemble, members=members, rows=len(prior), classes=classes.max() + 1)
    beliefs = Beliefs(prior, absent=plain[0].absent, most_kept=budget.trees_kept)
    parts = []
    for index, tree in enumerate(ensemble.trees):
        beliefs.add(tree)
        if tree.sums:
            parts.append(tree_equations(tree, most_entries=budget.entries // ensemble.trees_read))
        context.progress(0.4 * index / ensemble.trees_read)
    available = sum(map(len, parts))
    if not available and not beliefs.trees:
        raise NotApplicableError("This model's leaves record nothing about its training rows.")
    log_odds = _compressed(beliefs.propagate() + _reference_hint(context))
    parameters: dict[str, Any] = {
        "trees": ensemble.trees_in_model,
        "trees_read": ensemble.trees_read,
        "reference_prior": "reference" in context.earlier,
        "equations": 0,
    }
    notes = list(ensemble.notes)
    cut = ensemble.trees_read < ensemble.trees_in_model and not ensemble.notes
    if plain[0].absent and ensemble.weighted is False:
        notes.append(
            f"The model was trained on about {ensemble.trained_on:,.0f} rows, and {members:,} are "
            "in the table. Someone who holds them all would do better."
        )
    if available:
        equations = spread(parts, _equations_wanted(ensemble, plain, len(prior), budget))
        parts.clear()
        log_odds, solution = _solve_sums(
            equations, ensemble, plain, classes, log_odds, budget, context
        )
        parameters |= {
            "equations": len(equations),
            "equations_available": available,
            "sweeps": solution.sweeps,
            "noise": solution.noise,
        }
        cut |= not solution.finished or budget.side == len(equations) < available
        if doubted := [name for name, noise in solution.noise.items() if noise > USELESS_NOISE]:
            notes.append(
                f"The leaves' {' and '.join(doubted)} equations do not fit this table, and counted "
                "for little. Someone who knows how the model was trained may do better."
            )
    if cut:
        notes.append("The work was cut to fit time and memory. A longer attack may do better.")
    return Finding(log_odds, parameters | {"cut_to_fit": cut}, tuple(notes))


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
) -> tuple[Floats, Solution]:
    rng = np.random.default_rng(context.seed)
    if ensemble.weighted:
        equations = equations.rescaled(ensemble.draws * expit(prior))
        plain = [Weighting(np.full_like(plain[0].scales, ensemble.draws))]
    unknowns, first, of_row = merge_alike(equations.matrix, classes, prior, rng)
    solution = solve(
        replace(equations, matrix=equations.matrix[:, first]),
        unknowns,
        plain,
        weighted=ensemble.weighted,
        noise=Noise(equations, guess=ensemble.draw_variance * float(expit(prior).mean())),
        seconds=budget.solving_seconds,
        rng=rng,
        progress=lambda done: context.progress(0.4 + 0.6 * done),
    )
    # Rows that share an unknown are told apart only by their priors.
    trained = _compressed(prior + (solution.log_odds - unknowns.log_odds)[of_row])
    held_out = solution.weighting.held_out * np.exp(prior)
    return np.log(np.exp(trained) * (1 + held_out) + held_out), solution


def _compressed(log_odds: Floats) -> Floats:
    size = np.abs(log_odds)
    return np.asarray(
        np.sign(log_odds) * (np.minimum(size, SURE) + np.log1p((size - SURE).clip(0)))
    )
