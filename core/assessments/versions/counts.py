"""Subtracts two files' counts of training rows, wherever both count the same set of rows.

This is the differencing attack of statistical disclosure control. The two versions' trees need not
be alike. Leaves that share a row are joined, and each resulting cell is a whole number of leaves in
both trees, so both files give its count. Where the trees are alike, the cells are their leaves.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from rowleak.core.assessments.versions.equations import MOST_COUNTED_TREES, counts_of, whole_trees
from rowleak.core.attacks.sums.attack import ENTRIES_PER_SECOND
from rowleak.core.contents.leaves.description import Tally
from rowleak.core.runtime.arrays import Bools, Ints
from rowleak.core.runtime.cuts import Cut, note_cut
from rowleak.core.solvers.linear.difference import Difference
from rowleak.core.table.evidence import Evidence


@dataclass(frozen=True)
class Counts:
    """What the differences of counts show. Each array has shape (2, n_rows): added, and removed."""

    # The rows that cannot have changed. An attacker can work this out.
    ruled_out: Bools
    # The rows that did change, in a cell whose count shows it. This takes the true members.
    shown: Bools

    def narrow(self, found: Difference) -> Difference:
        """The same scores, with the rows that are ruled out ranked last."""
        scores = np.array([found.added, found.removed])
        return Difference(*(scores - self.ruled_out * (np.ptp(scores) + 1)))


def compare_counts(old: Evidence, new: Evidence, change: Ints, seconds: float) -> Counts:
    """`change` is 1 for each row that was added, -1 for each that was removed, and otherwise 0."""
    ruled_out, shown = np.zeros((2, 2, len(change)), bool)
    signs, changed = np.array([[1], [-1]]), np.count_nonzero(change)
    trees = int(np.clip(ENTRIES_PER_SECOND * seconds / len(change), 1, MOST_COUNTED_TREES))
    if trees < MOST_COUNTED_TREES and any(
        ensemble.trees_in_model > trees for ensemble, _ in whole_trees(new, 1)
    ):
        note_cut(Cut("the trees whose counts were compared", seconds, needs_file=True))
    for before, after in zip(_tallies(old, trees), _tallies(new, trees), strict=False):
        if before is None or after is None:
            continue
        cells, then, now = _shared_cells(before, after)
        # A cell of all the training rows says only how many there are.
        if np.count_nonzero(then + now) < 2:
            continue
        moved = np.sign(now - then)[cells] == signs
        is_true = now - then == np.bincount(cells, change, len(now))
        shown |= moved & is_true[cells] & (change == signs)
        # If the differences account for every change, none has cancelled out within a cell.
        if np.abs(now - then).sum() == changed:
            ruled_out |= ~moved
    return Counts(ruled_out, shown)


def _tallies(evidence: Evidence, trees: int) -> Iterator[Tally | None]:
    for ensemble, whole in whole_trees(evidence, trees):
        yield from (counts_of(tree, ensemble.weighted) for tree in whole)


def _shared_cells(old: Tally, new: Tally) -> tuple[Ints, Ints, Ints]:
    """Each row's cell, and each cell's count in the old file and in the new one."""
    rows, first = np.arange(len(old.group_of_row)), len(old.counts)
    groups = first + len(new.counts)
    # The graph links each row to its group in each tree, unless that has no training rows.
    ends = np.concatenate([old.group_of_row, new.group_of_row + first])
    linked = np.concatenate([np.append(t.counts, 0)[t.group_of_row] > 0 for t in (old, new)])
    links = (groups + np.tile(rows, 2)[linked], ends[linked])
    graph = sparse.coo_array((np.ones(linked.sum()), links), shape=(groups + len(rows),) * 2)
    size, cells = connected_components(graph, directed=False)
    then = np.bincount(cells[:first], old.counts, size)
    now = np.bincount(cells[first:groups], new.counts, size)
    return cells[groups:], then.astype(np.intp), now.astype(np.intp)
