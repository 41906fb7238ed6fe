"""Computes each row's log-odds of membership from the leaves of one tree model.

Exact counts and thresholds go through belief propagation. Its result is the prior for the leaves'
sums, which are linear equations in the memberships and go through expectation propagation. If each
tree drew only some of the members, the draws are then searched for, and the equations are solved
again with what they show.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
from scipy.special import expit

from rowleak.core.attacks.interface import Context, Finding
from rowleak.core.attacks.leaf.budget import LeafBudget
from rowleak.core.attacks.leaf.draws import Draws
from rowleak.core.attacks.prior import hint_sources, reference_hint
from rowleak.core.contents.leaves.description import Ensemble, Tree
from rowleak.core.runtime.arrays import Bools, Floats, Ints
from rowleak.core.solvers.belief.propagation import Beliefs
from rowleak.core.solvers.linear import Solution, solve
from rowleak.core.solvers.linear.equations import Equations, spread, tree_equations
from rowleak.core.solvers.linear.expectation import MOST_SWEEPS
from rowleak.core.solvers.linear.unknowns import Weighting
from rowleak.core.solvers.linear.weighting import plain_weightings
from rowleak.core.solvers.log_odds import compressed
from rowleak.core.table.evidence import Evidence
from rowleak.errors import NotApplicableError

# The weight of the tallies' evidence where the equations repeat it. Full weight is overconfident.
TALLIES_BESIDE_SUMS = 0.25
# The limit on the bin edges' evidence about one row, in nats, since they may come from other rows.
THRESHOLDS_LIMIT = 4.0
# Above this noise, a family of equations has lost much of its power.
LOOSE_NOISE = 1e-3
# The deepest search for draws before the equations are first solved, and before each later time.
FIRST_DEPTH, LATER_DEPTHS = 14, (16, 18)
# Subsampling's noise leaves little for further sweeps to find.
SUBSAMPLED_SWEEPS = 2
# The equations are too noisy to change a row's log-odds of this size, once the draws give them.
SETTLED = 5.0
# The share of the time that reading the trees takes, for the progress shown.
READING_BEFORE_SUMS, READING_BEFORE_COUNTS = 0.15, 0.5
CUT_SHORT = "The leaf attack was cut short for time. Raise time_budget_seconds."


class Solver:
    """Solves one tree model."""

    def __init__(
        self,
        ensemble: Ensemble,
        classes: Ints,
        evidence: Evidence,
        budget: LeafBudget,
        context: Context,
    ) -> None:
        members, self._alternatives = evidence.member_count, evidence.alternatives
        self._ensemble, self._classes, self._members = ensemble, classes, members
        self._budget, self._context = budget, context
        rows, n_classes = len(classes), classes.max() + 1
        self._plain = plain_weightings(ensemble, members=members, rows=rows, classes=n_classes)
        self._sums: list[Equations] = []
        self._unweighted: list[Equations] = []
        self._draws = Draws(
            rows, seconds=budget.drawing_seconds / 2, most_entries=budget.entries // 4
        )
        # Whether a tree was grown on fewer rows than there are members, each counted once.
        fewer = ensemble.trained_on * ensemble.draws
        self._may_draw = 0 < fewer < 0.99 * members and not ensemble.weighted

    def finding(self, prior: Floats) -> Finding:
        """Updates the rows' `prior` log-odds with all that the model records."""
        ensemble, budget = self._ensemble, self._budget
        log_odds, seconds = self._read(prior), budget.solving_seconds
        if sum(map(len, self._unweighted)):
            # Sums that ignore the weights are exact, so they go first, as the others' prior.
            seconds /= 2
            exact = spread(self._unweighted, self._equations_wanted())
            log_odds = self._solve(exact, log_odds, seconds, weighted=False).log_odds

        solution = Solution(log_odds, self._plain[0], noise={}, sweeps=0, finished=True)
        available, used = sum(map(len, self._sums)), 0
        if available:
            equations = spread(self._sums, self._equations_wanted())
            self._sums.clear()
            used = len(equations)
            if self._may_draw:
                solution = self._with_draws(equations, log_odds, seconds)
            else:
                solution = self._solve(equations, log_odds, seconds, weighted=ensemble.weighted)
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
            "leaves_with_known_draws": self._draws.solved,
            "reference_prior": bool(hint_sources(self._context)),
            "cut_to_fit": cut,
        }
        gaps = (*ensemble.gaps, *[CUT_SHORT] * (cut and budget.is_short))
        return Finding(solution.log_odds, parameters, tuple(self._notes(solution, cut)), gaps)

    def _read(self, prior: Floats) -> Floats:
        """Collects the trees' equations, and returns the log-odds on everything else."""
        ensemble, context = self._ensemble, self._context
        # Many trees would amplify the hint's noise among similar rows, so then it is added last.
        hint, single_tree = reference_hint(context), ensemble.trees_read == 1
        beliefs = self._beliefs(prior + hint * single_tree, ())
        entries = self._budget.entries // ensemble.trees_read
        for index, tree in enumerate(ensemble.trees):
            beliefs.add(tree)
            if tree.sums:
                self._sums.append(tree_equations(tree, most_entries=entries))
            if tree.sums and self._may_draw:
                self._draws.add(tree)
            if tree.unweighted and ensemble.weighted:
                apart = replace(tree, sums=tree.unweighted)
                self._unweighted.append(tree_equations(apart, most_entries=entries))
            share = READING_BEFORE_SUMS if self._sums else READING_BEFORE_COUNTS
            context.progress(share * index / ensemble.trees_read)
        if not beliefs.trees and not any(map(len, (*self._sums, *self._unweighted))):
            raise NotApplicableError("Nothing in this model's leaves can be tied to the table.")
        log_odds = beliefs.with_positions(ensemble.drawn, self._propagated(beliefs))
        if any(map(len, self._sums)) and beliefs.tallies > 1:
            # The equations repeat these tallies, and judge their overlap better.
            log_odds = prior + TALLIES_BESIDE_SUMS * (log_odds - prior)
        if (edges := self._beliefs(log_odds, ensemble.thresholds)).trees:
            log_ratios = self._propagated(edges) - compressed(log_odds)
            log_odds += log_ratios.clip(-THRESHOLDS_LIMIT, THRESHOLDS_LIMIT)
        return np.asarray(log_odds + hint * (not single_tree))

    def _with_draws(self, equations: Equations, prior: Floats, seconds: float) -> Solution:
        """Alternately searches for the trees' draws, and solves the equations given those."""
        ensemble, draws = self._ensemble, self._draws
        share = ensemble.draws if ensemble.draw_variance else ensemble.trained_on / self._members
        # The easy leaves come first, since each row that they settle makes the equations cheaper.
        draws.search(prior, share, depth=FIRST_DEPTH)
        if draws.differ:
            sharper, used = self._given_draws(prior, share), draws.solved
            solution = self._solve_unsettled(equations, sharper, seconds, quiet=False)
        else:
            solution, used = self._solve(equations, prior, seconds, weighted=ensemble.weighted), 0
        if min(solution.noise.values()) <= LOOSE_NOISE:
            return solution
        for depth in LATER_DEPTHS:
            draws.search(solution.log_odds, share, depth=depth)
            if draws.solved == used:
                continue
            before = sharper if used else compressed(prior)
            sharper, used = self._given_draws(prior, share), draws.solved
            if not solution.finished:
                # There is no time to solve again, so the new draws' evidence is simply added.
                return replace(solution, log_odds=compressed(solution.log_odds + sharper - before))
            seconds = self._budget.drawing_seconds / 2 / len(LATER_DEPTHS)
            again = self._solve_unsettled(equations, sharper, seconds, quiet=True)
            solution = replace(again, finished=True)
        return solution

    def _given_draws(self, prior: Floats, share: float) -> Floats:
        """The log-odds given the draws that were found."""
        # XGBoost does not record that it subsampled, and the draws have now shown it.
        self._ensemble = replace(self._ensemble, draws=share, draw_variance=share * (1 - share))
        self._plain = [Weighting(np.full_like(self._plain[0].scales, share))]
        return self._draws.tempered(
            self._propagated(self._beliefs(prior, self._draws.trees(share)))
        )

    def _solve_unsettled(
        self, equations: Equations, prior: Floats, seconds: float, *, quiet: bool
    ) -> Solution:
        """Solves only for the rows that are still in doubt. The others keep their `prior`."""
        unsettled = np.abs(prior) < SETTLED
        # A candidate's chance depends on those of its alternatives, so all of them stay.
        if self._alternatives or not unsettled.any():
            unsettled[:] = True
        known = self._ensemble.draws * expit(prior) * ~unsettled
        rest = replace(
            equations,
            matrix=equations.matrix[:, unsettled],
            totals=equations.totals - equations.matrix @ known,
        )
        solution = self._solve(rest, prior, seconds, weighted=False, quiet=quiet, rows=unsettled)
        log_odds = prior.copy()
        log_odds[unsettled] = solution.log_odds
        return replace(solution, log_odds=log_odds)

    def _beliefs(self, prior: Floats, trees: Iterable[Tree]) -> Beliefs:
        absent, most_kept = self._plain[0].absent, self._budget.trees_kept
        beliefs = Beliefs(
            prior, absent=absent, most_kept=most_kept, alternatives=self._alternatives
        )
        for tree in trees:
            beliefs.add(tree)
        return beliefs

    def _propagated(self, beliefs: Beliefs) -> Floats:
        rng = np.random.default_rng(self._context.seed)
        return compressed(beliefs.propagate(rng, self._context.parallel_map))

    def _equations_wanted(self) -> int:
        rows, side = len(self._classes), self._budget.side
        if rows > side:
            return side
        # A few exact equations for each row fix it. Noisy ones go on adding up.
        exact = len(self._plain) == 1 and not self._ensemble.draw_variance
        return max(3 * rows, 3000) if exact else 10 * side

    def _solve(
        self,
        equations: Equations,
        prior: Floats,
        seconds: float,
        *,
        weighted: bool | None,
        quiet: bool = False,
        rows: Bools | slice = slice(None),
    ) -> Solution:
        ensemble, plain = self._ensemble, self._plain
        quiet = quiet or bool(ensemble.weighted and not weighted)
        if weighted:
            equations = equations.rescaled(ensemble.draws * expit(prior))
            plain = [Weighting(np.full_like(plain[0].scales, ensemble.draws))]
        if weighted is None and ensemble.trained_on and len(plain) == 1:
            # Whole-number weights that add up to the number of members are all one.
            weighted = False
        rest = 0 if quiet else 1 - READING_BEFORE_SUMS

        def progress(done: float) -> None:
            self._context.progress(READING_BEFORE_SUMS + rest * done)

        own = replace(self._context, budget_seconds=seconds, progress=progress)
        return solve(
            equations,
            prior[rows],
            own,
            classes=self._classes[rows],
            plain=plain,
            weighted=weighted,
            draw_variance=ensemble.draw_variance,
            alternatives=self._alternatives,
            noisy_sweeps=SUBSAMPLED_SWEEPS if self._may_draw else MOST_SWEEPS,
        )

    def _notes(self, solution: Solution, cut: bool) -> Iterator[str]:
        ensemble = self._ensemble
        yield from ensemble.notes
        expected = LOOSE_NOISE + 3 * ensemble.draw_variance
        loose = [name for name, noise in solution.noise.items() if noise > expected]
        if solution.weighting.absent:
            yield (
                f"The model seems to have been trained on about {ensemble.trained_on:,.0f} rows, "
                f"and {self._members:,} are in the table."
            )
        elif loose and not self._draws.solved:
            yield (
                f"The leaves' {' and '.join(loose)} equations do not fit this table exactly, and "
                "counted for less."
            )
        if cut:
            yield "The work was cut to fit time and memory."
