"""Undoes subsampling, by finding which rows each tree drew.

As equations in the memberships, a subsampled leaf's sums are noisy. As equations in that tree's
draws they are exact. The smallest leaves are solved first. A row that was drawn is a member, and
one that is never drawn is not, which brings larger leaves within reach.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import expit

from rowleak.core.contents.leaves.description import Tally, Tree
from rowleak.core.runtime.arrays import Floats, Ints
from rowleak.core.solvers.knapsack import Knapsack, bits_by_kind
from rowleak.core.solvers.log_odds import SURE

# A sum's error as a share of its terms' sizes. The worst of 1,600 XGBoost leaves was near this.
TOLERANCE = 1.5e-7
# A larger leaf holds too many bits, however much is known of its rows.
MOST_ROWS = 400
# The search depths, cheapest first. A depth is log2 of the number of subsets listed for each half.
DEPTHS = (11, 14, 16, 18)
# A leaf is searched again once the bits listed, less its entropy, have grown by this much.
RETRY_BITS = 4
# Each half lists this many more bits than half of the leaf's entropy, if the depth allows.
SPARE_DEPTH = 4
# A search must promise to settle this much of the memberships' variance for each second.
LEAST_GAIN = 50
# Seconds on one core to rank a leaf's row, to search it, and to list a subset.
SECONDS_PER_ENTRY, SECONDS_PER_ROW, SECONDS_PER_SUBSET = 4e-8, 2e-5, 1.5e-7
# The most that the log-odds of a row may be, if it was never drawn by itself.
SHARED_LIMIT = 4.0
# A leaf is not worth solving once its rows' memberships have less variance than one coin's.
LEAST_VARIANCE = 0.25
# After this many consecutive failures the sums have probably been misread, and the search stops.
MOST_FAILURES = 40
# A false match can make a few rows seem drawn for only some trees.
FEWEST_DIFFERING = 30


class Draws:
    """The leaves that are small enough to solve, and the draws found in them so far."""

    def __init__(self, rows: int, *, seconds: float, most_entries: int) -> None:
        self._rows, self._seconds, self._room = rows, seconds, most_entries
        self._unsolved: dict[tuple[int, int], Knapsack] = {}
        # For each leaf, the listed bits less the entropy when it was last searched.
        self._reach: dict[tuple[int, int], float] = {}
        self._found: dict[int, list[tuple[Knapsack, Ints]]] = defaultdict(list)
        self._trees = 0
        # Whether each row is known to have been left out of some tree, and drawn for some tree.
        self._seen = np.zeros((2, rows), dtype=bool)
        # Whether it was among alike rows of which only some were drawn.
        self._in_part = np.zeros(rows, dtype=bool)

    @property
    def solved(self) -> int:
        """How many leaves' draws are known."""
        return sum(map(len, self._found.values()))

    @property
    def differ(self) -> bool:
        """Whether the trees are seen to draw different rows, unlike after a validation split."""
        return bool(self._seen.all(axis=0).sum() >= FEWEST_DIFFERING)

    def tempered(self, log_odds: Floats) -> Floats:
        """The log-odds, with less confidence in rows that were only drawn as one of several alike.

        Two rows that share every leaf give the same evidence in each tree: that one of them was
        drawn. Belief propagation counts it again each time, and ends up sure of the likelier row.
        """
        shared = self._in_part & ~self._seen[1]
        return np.where(shared, SHARED_LIMIT * np.tanh(log_odds / SHARED_LIMIT), log_odds)

    def add(self, tree: Tree) -> None:
        """Keeps the tree's small leaves, while there is room."""
        self._trees += 1
        sizes = np.bincount(tree.leaf_of_row)
        rows = np.flatnonzero(sizes[tree.leaf_of_row] <= MOST_ROWS)
        if not 0 < len(rows) <= self._room:
            return
        self._room -= len(rows)
        rows = rows[np.argsort(tree.leaf_of_row[rows], kind="stable")]
        leaves, starts = np.unique(tree.leaf_of_row[rows], return_index=True)
        for leaf, own in zip(leaves, np.split(rows, starts[1:]), strict=True):
            if knapsack := _knapsack(tree, leaf, own):
                self._unsolved[self._trees, leaf] = knapsack

    def search(self, log_odds: Floats, share: float, *, depth: int) -> None:
        """Solves the leaves that `depth` and the time allow, the most promising first.

        `log_odds` are those of membership, and `share` is the fraction of members that a tree
        draws.
        """
        log_odds, failures = log_odds.copy(), 0

        for level in (level for level in DEPTHS if level <= depth):
            solved = -1
            while solved < self.solved and self._seconds > 0 and failures < MOST_FAILURES:
                solved = self.solved
                for key in self._promising(log_odds, share, level):
                    if self._seconds <= 0 or failures >= MOST_FAILURES:
                        break
                    knapsack = self._unsolved[key]
                    memberships = expit(log_odds[knapsack.rows])
                    chances = _chances(memberships, share)
                    variance = float(memberships @ (1 - memberships))
                    if not (subsets := self._worth_listing(key, chances, variance, level)):
                        continue
                    counts = knapsack.solve(chances, subsets)
                    failures = failures + 1 if counts is None else 0
                    if counts is not None:
                        self._found[key[0]].append((self._unsolved.pop(key), counts))
                        evidence = _plain_evidence(knapsack, counts, share)
                        log_odds[knapsack.rows] += evidence
                        self._seen[:, knapsack.rows] |= [evidence < 0, evidence > 0]
                        self._in_part[knapsack.rows] |= evidence == 0

    def trees(self, share: float) -> Iterator[Tree]:
        """Yields the draws found as tallies, with a share of 0 for rows whose draw is unknown."""
        for found in self._found.values():
            groups, shares = np.full(self._rows, -1), np.zeros(self._rows)
            first = 0
            for knapsack, counts in found:
                drawn = counts[knapsack.kind_of_row]
                groups[knapsack.rows] = np.where(drawn > 0, first + knapsack.kind_of_row, -1)
                shares[knapsack.rows] = share * (drawn >= 0)
                first += len(counts)
            tally = Tally(groups, np.concatenate([counts for _, counts in found]))
            yield Tree(groups, tally=tally, share=shares)

    def _promising(self, log_odds: Floats, share: float, level: int) -> list[tuple[int, int]]:
        """The leaves that may be worth searching, the most informative for their cost first."""
        keys, items = list(self._unsolved), self._unsolved.values()
        if not keys:
            return []
        sizes = np.array([len(item.rows) for item in items])
        kinds = np.array([item.terms.shape[1] for item in items])
        first_rows, first_kinds = sizes.cumsum() - sizes, kinds.cumsum() - kinds
        kind_of_row = np.concatenate([item.kind_of_row for item in items])
        kind_of_row += first_kinds.repeat(sizes)
        memberships = expit(log_odds)[np.concatenate([item.rows for item in items])]
        self._seconds -= SECONDS_PER_ENTRY * len(memberships)
        by_kind = bits_by_kind(_chances(memberships, share), kind_of_row)
        bits = np.add.reduceat(by_kind, first_kinds)
        variances = np.add.reduceat(memberships * (1 - memberships), first_rows)
        depths = np.minimum(bits / 2 + SPARE_DEPTH, level)
        gains = variances / _seconds(sizes, depths)
        wanted = (2 * depths >= bits) & (gains >= LEAST_GAIN)
        return [keys[at] for at in np.argsort(-gains, kind="stable") if wanted[at]]

    def _worth_listing(
        self, key: tuple[int, int], chances: Floats, variance: float, level: int
    ) -> int:
        """How many subsets to list for each half, or 0 if that would fail or show too little."""
        knapsack = self._unsolved[key]
        if variance < LEAST_VARIANCE:
            return 0
        bits = knapsack.bits(chances)
        depth = min(bits / 2 + SPARE_DEPTH, level)
        reach, seconds = 2 * depth - bits, _seconds(len(chances), depth)
        if reach < self._reach.get(key, -RETRY_BITS) + RETRY_BITS:
            return 0
        if variance < LEAST_GAIN * seconds or bits > knapsack.capacity:
            return 0
        self._reach[key] = reach
        self._seconds -= seconds
        return int(2**depth)


def _chances(memberships: Floats, share: float) -> Floats:
    """Each row's chance of being drawn."""
    return np.asarray(np.maximum(share * memberships, 1e-3))


def _seconds(rows: Any, depth: Any) -> Any:
    """The time to search a leaf, or each of an array of leaves."""
    return SECONDS_PER_ROW * rows + SECONDS_PER_SUBSET * 2**depth


def _knapsack(tree: Tree, leaf: int, rows: Ints) -> Knapsack | None:
    """The leaf's subset-sum problem, or None if its sums are only counts or are not finite."""
    sums = [item for item in tree.sums if np.isfinite(item.totals[leaf])]
    terms = np.array([item.terms[rows] for item in sums]).reshape(len(sums), len(rows))
    parts = [0 if item.magnitudes is None else item.magnitudes[rows].sum() for item in sums]
    tolerances = TOLERANCE * (np.abs(terms).sum(axis=1) + parts) + 1e-300
    if not np.isfinite(terms).all() or not np.ptp(terms, axis=1).any():
        return None
    totals = np.array([item.totals[leaf] for item in sums])
    return Knapsack.of(rows, terms / tolerances[:, None], totals / tolerances)


def _plain_evidence(knapsack: Knapsack, counts: Ints, share: float) -> Floats:
    """Log likelihood ratios from the kinds that were drawn wholly or not at all."""
    whole = counts == np.bincount(knapsack.kind_of_row)
    by_kind: Floats = np.where(counts == 0, np.log(1 - share), SURE * whole)
    return by_kind[knapsack.kind_of_row]
