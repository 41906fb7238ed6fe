"""Which rows a model tends to treat alike: those that share leaves in trees grown on the table.

If a model is unusually sure of a row and of all the rows around it, the cause is more likely a
neighbour's membership, or chance, than the row's own.
"""

import copy
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn import config_context
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from rowleak.core.models.sklearn.even_forest import make_tree
from rowleak.core.references.trainer import Trainer
from rowleak.core.runtime.arrays import Bools, Floats, Ints

Codes = NDArray[np.int32]

MOST_TRAINING_ROWS = 50_000


def tree_count(rows: int) -> int:
    """How many trees define the neighbours: fewer on a long table, to bound the memory."""
    return int(np.clip(4_000_000 // rows, 4, 24))


def columns_tried(columns: int) -> int:
    """The trees' `max_features`: 30% of the columns, and at most 50."""
    return int(np.clip(0.3 * columns, 1, 50))


class LeafGrower(Trainer):
    """Answers with each row's leaf. It is a `Trainer` so that it is stored as references are."""

    @classmethod
    def of(cls, plain: Trainer) -> Self:
        """A randomised tree on the same table."""
        labels = plain.labels
        n_classes = 0 if labels.dtype.kind == "f" else int(labels.max()) + 1
        tree = make_tree(
            DecisionTreeClassifier if n_classes > 1 else DecisionTreeRegressor,
            n_classes,
            min_samples_leaf=3,
            max_features=columns_tried(plain.matrix.shape[1]),
            max_depth=40,
        )
        return cls(tree, plain.matrix, labels, plain.kind, plain.classes)

    def outputs(self, inside: Bools, seed: int) -> Floats:
        """The leaf of every row, in one tree that is grown on the rows `inside`."""
        tree = copy.copy(self.estimator).set_params(random_state=seed)
        with config_context(skip_parameter_validation=True):
            tree.fit(self.matrix[inside], self.labels[inside], check_input=False)
        return np.asarray(tree.apply(self.matrix, check_input=False), dtype=np.float64)


def training_rows(rows: int) -> int:
    """How many rows each tree is grown on."""
    return min(rows * 5 // 8, MOST_TRAINING_ROWS)


class Neighbours:
    """Averages values over each row's neighbours: the other rows of its leaf, in each tree.

    A "cell" is the rows of one leaf that are in one group, such as one class.
    """

    def __init__(self, leaves: list[Codes], groups: Ints) -> None:
        width, cells, leaf_of_cell = int(groups.max()) + 1, [], []
        cells_before = leaves_before = 0
        for leaf in leaves:
            cell, keys = pd.factorize(leaf.astype(np.int64) * width + groups)
            cells.append(cell.astype(np.int32) + cells_before)
            leaf_of_cell.append(keys // width + leaves_before)
            cells_before, leaves_before = cells_before + len(keys), leaves_before + leaf.max() + 1
        places = np.column_stack(cells).ravel()
        starts = np.arange(0, len(places) + 1, len(leaves), dtype=np.int32)
        self._cells = sparse.csr_array((np.ones(len(places)), places, starts))
        self._leaves = np.concatenate(leaf_of_cell)
        others = self._in_leaf(np.bincount(places)) - 1
        self._weights = 1 / (np.maximum(others, 1) * len(leaves))
        self._own_weights = self._cells @ self._weights

    def split_mean(self, values: Floats) -> tuple[Floats, Floats]:
        """The mean over each row's neighbours, split into its own group's share and the rest."""
        in_cell = self._cells.T @ values
        alike = self._cells @ (self._weights * in_cell) - self._own_weights * values
        return alike, self._cells @ (self._weights * (self._in_leaf(in_cell) - in_cell))

    def _in_leaf(self, by_cell: Floats | Ints) -> Floats:
        return np.asarray(np.bincount(self._leaves, by_cell)[self._leaves], dtype=np.float64)
