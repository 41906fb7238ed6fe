"""Which rows a model tends to treat alike: those that share leaves in trees grown on the table.

If a model is unusually sure of a row and of all the rows around it, the cause is more likely a
neighbour's membership, or chance, than the row's own.
"""

import warnings
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from rowleak.core.attacks.reference.encoding import Singles
from rowleak.core.model import Floats, Ints

Codes = NDArray[np.int32]

MOST_TRAINING_ROWS = 50_000


def tree_count(rows: int) -> int:
    return int(np.clip(4_000_000 // rows, 4, 24))


def grow_leaves(matrix: Singles, labels: Ints | Floats, seed: int) -> Codes:
    """The leaf of every row in one randomised tree."""
    rng = np.random.default_rng(seed)
    rows = rng.permutation(len(labels))[: min(len(labels) * 5 // 8, MOST_TRAINING_ROWS)]
    kind = DecisionTreeRegressor if labels.dtype.kind == "f" else DecisionTreeClassifier
    tree = kind(min_samples_leaf=3, max_features=0.3, max_depth=40, random_state=seed)
    # It warns of classes that are nearly as many as the rows.
    with warnings.catch_warnings(action="ignore"):
        tree.fit(matrix[rows], labels[rows])
    return np.asarray(tree.apply(matrix), dtype=np.int32)


@dataclass(frozen=True)
class Neighbours:
    # For each tree: each row's leaf, and its cell, which is the part of the leaf in its group.
    leaves: list[Codes]
    cells: list[Codes]

    @classmethod
    def within(cls, leaves: list[Codes], groups: Ints) -> "Neighbours":
        keys = (leaf.astype(np.int64) * (groups.max() + 1) + groups for leaf in leaves)
        return cls(leaves, [np.unique_inverse(key)[1].astype(np.int32) for key in keys])

    def split_mean(self, values: Floats) -> tuple[Floats, Floats]:
        """The mean over a row's neighbours, as the parts from its own group and from the others."""
        alike, unlike = np.zeros((2, len(values)))
        for leaf, cell in zip(self.leaves, self.cells, strict=True):
            weight = 1 / (np.maximum(np.bincount(leaf) - 1, 1) * len(self.leaves))[leaf]
            in_cell = np.bincount(cell, values)[cell]
            alike += weight * (in_cell - values)
            unlike += weight * (np.bincount(leaf, values)[leaf] - in_cell)
        return alike, unlike
