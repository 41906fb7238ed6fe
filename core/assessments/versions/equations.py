"""The equations that one version's file gives, as many as two files can be compared on."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from rowleak.core.attacks.leaf.attack import known_labels
from rowleak.core.attacks.sums.attack import ENTRIES_PER_SECOND, MOST_ENTRIES
from rowleak.core.attacks.sums.blocks import affordable_blocks
from rowleak.core.contents.leaves.description import SIZES, Ensemble, Tally, Tree
from rowleak.core.models.sklearn.parts.moments import indicator
from rowleak.core.runtime.arrays import Floats
from rowleak.core.runtime.cuts import Cut, note_cut
from rowleak.core.solvers.linear import Equations, stack
from rowleak.core.solvers.linear.equations import tree_equations
from rowleak.core.table.evidence import Evidence
from rowleak.core.table.matched.gather import contents
from rowleak.core.table.matched.weighting import leaf_readers

# Comparing two systems of this order takes about half a second.
MOST_EQUATIONS = 1200
# Two boosters drift apart tree by tree, so their first trees are the ones that cancel.
MOST_TREES = 10
# Counts do not drift, so they are compared in many more trees. The sums of two give the labels.
MOST_COUNTED_TREES, TREES_FOR_LABELS = 100, 2
# How far from a whole number a count may be that was worked out from a sum, as a share of it.
ROUNDING = 1e-6


@dataclass
class System:
    """Equations of one kind, in a group for each part or tree."""

    members: float
    groups: list[Equations] = field(default_factory=list)
    # Whether some of the parts' equations did not fit the budget.
    is_cut: bool = False

    def whole(self) -> Equations:
        """All the groups, and the number of members."""
        ones, total = np.ones((self.groups[0].matrix.shape[1], 1)), np.array([self.members])
        return stack([Equations.of(ones, total, errors=0.0, family="members"), *self.groups])


def read_systems(evidence: Evidence, seconds: float) -> dict[str, System]:
    """The file's `sums`, `leaves` and `counts`. A kind that it lacks is left out."""
    entries = min(ENTRIES_PER_SECOND * seconds, MOST_ENTRIES)
    # Each kind has its own room for entries and equations, and uses it up.
    rooms = np.tile([float(entries), MOST_EQUATIONS], (3, 1))
    leaves = _leaves(evidence, rooms[0], most=MOST_TREES, in_full=MOST_TREES)
    systems = {"sums": _sums(evidence, rooms[1]), "leaves": leaves}
    counts = _leaves(evidence, rooms[2], most=MOST_COUNTED_TREES, in_full=TREES_FOR_LABELS)
    if entries < MOST_ENTRIES and rooms[:, 0].min() < len(evidence.labels):
        note_cut(Cut("the sums that were compared", seconds, needs_file=True))
    if len(counts.groups) > len(leaves.groups):
        systems["counts"] = counts
    return {name: system for name, system in systems.items() if system.groups or system.is_cut}


def _sums(evidence: Evidence, room: Floats) -> System:
    parts = [part for part in contents(evidence) if part.has_sums]
    # The table may hold only a sample of the training rows, and the totals are of them all.
    members = max((part.trained_on or 0 for part in parts), default=0) or evidence.member_count
    system, evidence = System(members), replace(evidence, member_count=members)
    # A scaler's sums are exact and cancel in full, so they go before the predictor's.
    for part in sorted(parts, key=lambda one: one.predicts):
        blocks, left_out = affordable_blocks(part, evidence, room)
        room -= [sum(block.sizes.sum() for block in blocks), sum(map(len, blocks))]
        system.is_cut |= left_out > 0 and room[1] > 0
        family = "predictor" if part.predicts else "preparation"
        if found := [
            Equations.of(b.terms, b.totals, errors=b.errors, family=family) for b in blocks
        ]:
            system.groups.append(stack(found))
    return system


def whole_trees(evidence: Evidence, most: int) -> Iterator[tuple[Ensemble, Iterator[Tree]]]:
    """Each tree model, with those of its first trees that were grown on every training row."""
    for read in leaf_readers(evidence, known_labels(evidence)[0]):
        ensemble = read(most)
        # Trees that each drew their own rows differ by far more than the people who changed.
        if not ensemble.draw_variance:
            yield ensemble, (tree for tree in ensemble.trees if np.all(tree.share == 1))


def counts_of(tree: Tree, weighted: bool | None) -> Tally | None:
    """The tree's exact counts. Any sum of equal terms gives them, as a first tree's Hessians do."""
    if tally := _exact_tally(tree):
        return tally
    for each in (*tree.unweighted, *(() if weighted else tree.sums)):
        if each.family in SIZES and each.terms[0] > 0 and not np.ptp(each.terms):
            # Some libraries number the inner nodes along with the leaves.
            is_leaf = np.bincount(tree.leaf_of_row, minlength=len(each.totals)) > 0
            counts = np.where(is_leaf, each.totals / each.terms[0], 0)
            if np.allclose(counts, np.rint(counts), rtol=ROUNDING):
                return Tally(tree.leaf_of_row, np.rint(counts).astype(np.intp))
    return None


def _exact_tally(tree: Tree) -> Tally | None:
    tally = tree.tally
    return tally if tally and not (tally.estimated or tally.at_least) else None


def _leaves(evidence: Evidence, room: Floats, *, most: int, in_full: int) -> System:
    """All the sums of the first `in_full` trees, and then only counts, up to `most` trees."""
    system = System(evidence.member_count)
    for ensemble, trees in whole_trees(evidence, most):
        if ensemble.counted:
            system.members = ensemble.trained_on
        for place, tree in enumerate(trees):
            if room.min() <= 0:
                return system
            read = tree
            if place >= in_full:
                read = Tree(tree.leaf_of_row, tally=counts_of(tree, ensemble.weighted))
                if read.tally is None:
                    break
            if found := _of_tree(read, ensemble.weighted, room):
                system.groups.append(found)
                room -= [found.matrix.nnz, len(found)]
    return system


def _of_tree(tree: Tree, weighted: bool | None, room: Floats) -> Equations | None:
    found, sums = [], (tree.unweighted or tree.sums) if weighted else (tree.sums or tree.unweighted)
    if tally := _exact_tally(tree):
        # The rows that the tree cannot have been grown on are a group with no members.
        counts = np.append(0.0, tally.counts)
        terms = indicator(tally.group_of_row + 1, len(counts))
        found.append(Equations.of(terms, counts, errors=0.0, family="count"))
        sums = tuple(each for each in sums if each.family != "count")
    if sums:
        found.append(tree_equations(replace(tree, sums=sums), most_entries=int(room[0])))
    if not found:
        return None
    equations = stack(found)
    return equations.take(np.arange(min(len(equations), int(room[1]))))
