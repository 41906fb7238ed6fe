"""Finds exactly which rows of one leaf a subsampled tree drew, by solving a subset-sum problem.

A row's gradient and Hessian are known whether or not it was drawn, and the leaf records their sums
to about seven digits each. Among a few dozen rows, only one subset has those sums. The search is
meet-in-the-middle: it lists the likeliest subsets of each half of the rows, and looks for a pair
that adds up. The more certain the memberships already are, the larger the leaves that it can solve.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rowleak.core.runtime.arrays import Bools, Floats, Ints
from rowleak.core.solvers.listing import likeliest

# A match is accepted if it is this many times likelier than all accidental matches together.
ODDS = 200.0
# Accidental matches are counted in a window this many times wider than the tolerance.
WIDER = 30.0
# With more candidate pairs than this, the search gives up.
MOST_PAIRS = 300_000


@dataclass(frozen=True)
class Knapsack:
    """The subset-sum problem of one leaf.

    Rows with identical terms are of one "kind". The sums reveal only how many rows of a kind were
    drawn, and not which.
    """

    rows: Ints
    kind_of_row: Ints
    # Shapes (n_sums, n_kinds) and (n_sums,). Each sum is in units of its own tolerance.
    terms: Floats
    totals: Floats

    @classmethod
    def of(cls, rows: Ints, terms: Floats, totals: Floats) -> "Knapsack":
        """Groups the rows into kinds. `terms` has shape (n_sums, n_rows)."""
        # Hash each row to one number, by weighting its terms with powers of pi.
        keys = np.pi ** np.arange(len(terms)) @ terms
        _, first, kind_of_row = np.unique(keys, return_index=True, return_inverse=True)
        return cls(rows, kind_of_row, terms[:, first], totals)

    @cached_property
    def _varying(self) -> Bools:
        """Shape (n_sums,): whether a sum's terms differ, so that it is more than a count."""
        return np.asarray(np.ptp(self.terms, axis=1) > 0)

    @cached_property
    def capacity(self) -> float:
        """Roughly how many bits of information the sums hold about the draw."""
        terms = self.terms[self._varying]
        return float(np.log2(np.linalg.svd(terms, compute_uv=False) / 2 + 1).sum())

    def bits(self, chances: Floats) -> float:
        """The entropy of the draw, given each row's chance of being drawn."""
        return float(bits_by_kind(chances, self.kind_of_row).sum())

    def solve(self, chances: Floats, most_subsets: int) -> Ints | None:
        """How many rows of each kind were drawn, or None if no match is convincing.

        `chances`, of shape (n_rows,), is each row's probability of being drawn. A kind on which the
        likely matches disagree gets -1.
        """
        # Pairs are found by the sum that tells most subsets apart, and tested on the others.
        lead = int(np.argmax(self.terms.std(axis=1)))
        tested = self._varying & (np.arange(len(self.totals)) != lead)
        window = 1 if tested.any() else WIDER
        tested[lead] = not tested.any()
        pairs = _Pairs(self, chances, most_subsets, lead, window)
        chance, searched = pairs.chances, pairs.searched
        errors = np.abs(pairs.sums() - self.totals[:, None])
        matches = errors.max(axis=0) <= 1
        if not matches.any():
            return None
        near = ~matches & (errors[~self._varying] <= 1).all(axis=0)
        false_match = _false_match_chance(errors[tested].max(axis=0)[near], chance[near])
        # Accidental matches matter only as far as the true subset may not have been listed.
        if chance[matches].sum() <= ODDS * false_match * (1 / searched - 1):
            return None
        counts, chance = pairs.counts(matches), chance[matches]
        best = counts[np.argmax(chance)]
        agreed = chance @ (counts != best) < chance.sum() / ODDS
        return np.where(agreed, best, -1).astype(np.intp)

    def matches(
        self, chances: Floats, most_subsets: int, *, lead: int = 0, window: float = 1
    ) -> tuple[Floats, Floats, float]:
        """The likeliest draws whose sum number `lead` is within `window` of its total.

        Returns their counts, in shape (draws, kinds), the chance of each, and the chance that the
        true draw is among those that were searched.
        """
        pairs = _Pairs(self, chances, most_subsets, lead, window)
        return pairs.counts(slice(None)), pairs.chances, pairs.searched


def bits_by_kind(chances: Floats, kind_of_row: Ints) -> Floats:
    """The entropy of each kind's count, given each row's chance of being drawn."""
    by_row = -(chances * np.log2(chances) + (1 - chances) * np.log2(1 - chances))
    variances = np.bincount(kind_of_row, chances * (1 - chances))
    as_a_count = np.log2(2 * np.pi * np.e * (variances + 1 / 12)) / 2
    return np.asarray(np.minimum(np.bincount(kind_of_row, by_row), as_a_count))


class _Pairs:
    """The pairs of subsets, one from each half of the kinds, that add up in the sum `lead`."""

    def __init__(
        self, problem: Knapsack, chances: Floats, most: int, lead: int, window: float
    ) -> None:
        self._sizes = sizes = np.bincount(problem.kind_of_row)
        pmf = _count_chances(chances, problem.kind_of_row, sizes)
        modes = pmf.max(axis=1)
        costs = np.log(modes[:, None] / np.maximum(pmf, 1e-300))
        # The least certain kinds go first, to each half in turn.
        order = np.argsort(modes, kind="stable")
        self._left, self._right = left, right = [
            likeliest(order[at::2], sizes, costs, problem.terms, most) for at in (0, 1)
        ]
        self._in_left, self._in_right = _pairs(
            left.sums[lead], right.sums[lead], problem.totals[lead], window
        )
        best = modes.prod()
        self.chances = best * np.exp(-left.costs[self._in_left] - right.costs[self._in_right])
        # The probability that the true draw is among the listed subsets.
        listed = best * np.exp(-left.costs).sum() * np.exp(-right.costs).sum()
        self.searched = min(float(listed), 1.0)

    def sums(self) -> Floats:
        """Shape (n_sums, n_pairs)."""
        left = self._left.sums.take(self._in_left, axis=1)
        return np.asarray(left + self._right.sums.take(self._in_right, axis=1))

    def counts(self, chosen: Bools | slice) -> Floats:
        """Shape (n_chosen, n_kinds): how many rows of each kind those pairs hold."""
        in_left = self._in_left[chosen]
        counts = np.zeros((len(in_left), len(self._sizes)))
        self._left.write_counts(in_left, counts)
        self._right.write_counts(self._in_right[chosen], counts)
        return counts


def _false_match_chance(errors: Floats, chances: Floats) -> float:
    """The probability of an accidental match, estimated from the density of near misses."""
    at = len(errors) // 20
    width = max(WIDER, np.partition(errors, at)[at]) if len(errors) else WIDER
    return float(chances[errors <= width].sum() / width)


def _count_chances(chances: Floats, kind_of_row: Ints, sizes: Ints) -> Floats:
    """Shape (n_kinds, most rows + 1): the Poisson binomial distribution of each kind's count."""
    pmf = np.zeros((len(sizes), sizes.max() + 1))
    # This is final for a kind of one row, as most are.
    pmf[kind_of_row, 0], pmf[kind_of_row, 1] = 1 - chances, chances
    for kind in np.flatnonzero(sizes > 1):
        own = np.ones(1)
        for chance in chances[kind_of_row == kind].tolist():
            own = np.correlate(own, (chance, 1 - chance), "full")
        pmf[kind, : len(own)] = own
    return pmf


def _pairs(left: Floats, right: Floats, total: float, window: float) -> tuple[Ints, Ints]:
    """Indices of the pairs whose sum is within `window` of `total`. Empty if there are too many."""
    by_left, by_right = np.argsort(-left), np.argsort(right)
    wanted, right = total - left[by_left], right[by_right]
    starts = np.searchsorted(right, wanted - window)
    # Most have no partner, and need no second search.
    found = np.flatnonzero(right.take(starts, mode="clip") < wanted + window)
    by_left, starts = by_left[found], starts[found]
    sizes = np.searchsorted(right, wanted[found] + window) - starts
    if sizes.sum() > MOST_PAIRS:
        sizes[:] = 0
    places = np.arange(sizes.sum()) + np.repeat(starts - np.cumsum(sizes) + sizes, sizes)
    return np.repeat(by_left, sizes), by_right[places]
