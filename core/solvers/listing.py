"""Lists the likeliest subsets of some rows, with each subset's sums.

Rows of one kind are alike, so a subset is a count for each kind. Its cost is its negative log
probability, relative to the likeliest subset. A few kinds are listed in full. More are split in
two, and the cheapest pairs from the two lists are kept.
"""

import math
from functools import lru_cache
from typing import Protocol

import numpy as np

from rowleak.core.runtime.arrays import Floats, Ints

MOST_IN_FULL = 512
# A list is made from two that are this many times shorter. Their later entries are seldom needed.
SHORTER = 6
# Costs are counted in bins, to find how high they may go. Subsets beyond the last are not listed.
BINS_PER_NAT, BINS = 8, 240


class Listing(Protocol):
    """Some subsets, with their `costs` of shape (n_subsets,) and `sums` of (n_sums, n_subsets)."""

    costs: Floats
    sums: Floats

    def write_counts(self, subsets: Ints, counts: Floats) -> None:
        """Fills its own kinds' columns of `counts`, which has a row for each of `subsets`."""


def likeliest(kinds: Ints, sizes: Ints, costs: Floats, terms: Floats, most: int) -> Listing:
    """About `most` subsets of `kinds`, which index the other arrays.

    `sizes` has each kind's number of rows, `costs[kind, count]` the cost of drawing that many, and
    `terms`, of shape (n_sums, n_kinds), what one row adds to each sum.
    """
    shape = tuple((sizes[kinds] + 1).tolist())
    if len(kinds) <= 1 or math.prod(shape) <= MOST_IN_FULL:
        return _InFull(kinds, _every_count(shape), costs, terms)
    fewer = min(most, max(most // SHORTER, MOST_IN_FULL))
    first, second = (likeliest(kinds[at::2], sizes, costs, terms, fewer) for at in (0, 1))
    return _Paired(first, second, most)


class _InFull:
    def __init__(self, kinds: Ints, counts: Ints, costs: Floats, terms: Floats) -> None:
        self._kinds, self._counts = kinds, counts
        self.costs: Floats = costs[kinds[:, None], counts].sum(axis=0)
        self.sums: Floats = terms[:, kinds] @ counts

    def write_counts(self, subsets: Ints, counts: Floats) -> None:
        counts[:, self._kinds] = self._counts[:, subsets].T


class _Paired:
    def __init__(self, first: Listing, second: Listing, most: int) -> None:
        bins = [np.minimum(p.costs * BINS_PER_NAT, BINS).astype(np.uint8) for p in (first, second)]
        here, there = (np.bincount(each, minlength=BINS)[:BINS].astype(float) for each in bins)
        # The first bin of summed costs at which there are enough pairs.
        last = min(int(np.convolve(here, there).cumsum().searchsorted(most)), BINS - 1)
        # Each entry of the first list is paired with this many of the second's cheapest.
        by_bin = np.zeros(BINS + 1, dtype=np.intp)
        by_bin[: last + 1] = there.cumsum()[last::-1]
        partners = by_bin.take(bins[0])
        # Where the costs are all alike, one bin can hold far too many.
        if (pairs := partners.sum()) > 2 * most:
            partners = np.ceil(partners * (most / pairs)).astype(np.intp)
        self._ends = partners.cumsum()
        places = np.arange(self._ends[-1]) - (self._ends - partners).repeat(partners)
        self._seconds = bins[1].argsort(kind="stable").take(places)
        self._first, self._second = first, second
        self.costs: Floats = first.costs.repeat(partners) + second.costs.take(self._seconds)
        self.sums: Floats = first.sums.repeat(partners, axis=1)
        self.sums += second.sums.take(self._seconds, axis=1)

    def write_counts(self, subsets: Ints, counts: Floats) -> None:
        self._first.write_counts(self._ends.searchsorted(subsets, side="right"), counts)
        self._second.write_counts(self._seconds[subsets], counts)


@lru_cache(maxsize=256)
def _every_count(shape: tuple[int, ...]) -> Ints:
    """Shape (n_kinds, n_subsets)."""
    return np.indices(shape).reshape(len(shape), math.prod(shape))
