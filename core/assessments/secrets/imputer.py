"""Guesses a secret from the other cells alone, as anyone with a sample of the population could."""

import warnings

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from rowleak.core.attacks.interface import Context
from rowleak.core.references.encoding import encode
from rowleak.core.runtime.arrays import Floats, Ints
from rowleak.core.runtime.cuts import Cut, note_cut

FOLDS, TREES, SMALLEST_LEAF = 4, 25, 5
# The share of the columns that each split considers. The default is too few for one-hot columns.
COLUMNS_TRIED = 0.3
# The share of the budget for one secret that its imputer may use.
IMPUTING = 0.1
# Seconds for one tree to learn from one cell, and the limits on the rows that it learns from.
SECONDS_PER_CELL, FEWEST_ROWS, MOST_ROWS = 3e-7, 500, 10_000
# The weight of the values' overall shares in each guess, so that no value is ruled out.
SMOOTHING = 0.02


def assign_folds(alike: Ints, people: Ints | None) -> Ints:
    """Each row's fold. A person's rows share one, and so do rows with the same known cells.

    `alike` numbers the latter, and ascends. So the folds do not depend on any secret cell.
    """
    if people is not None:
        size = alike.max() + people.max() + 2
        links = (np.ones(len(alike)), (alike, people + alike.max() + 1))
        linked = connected_components(sparse.coo_array(links, (size, size)), directed=False)[1]
        alike = pd.factorize(linked[alike])[0]
    return alike % FOLDS


def shares(values: Ints, folds: Ints, count: int) -> Floats:
    """Shape (FOLDS, count): how common each value is outside each fold. None has a share of 0."""
    counts = np.array(
        [np.bincount(values[folds != fold], minlength=count) for fold in range(FOLDS)]
    )
    return np.asarray((counts + 0.5) / (counts + 0.5).sum(axis=1, keepdims=True))


def impute(known: pd.DataFrame, truth: Ints, folds: Ints, count: int, context: Context) -> Floats:
    """Shape (n_rows, count): the mean of a forest and a logistic regression on other folds."""
    beliefs = shares(truth, folds, count)[folds]
    matrix = encode(known) if known.size else np.empty((len(truth), 0), np.float32)
    if not matrix.size or np.ptp(folds) == 0:
        return beliefs
    per_row = FOLDS * TREES * SECONDS_PER_CELL * matrix.shape[1]
    most = int(np.clip(IMPUTING * context.budget_seconds / per_row, FEWEST_ROWS, MOST_ROWS))
    if most < min(MOST_ROWS, len(folds) - np.bincount(folds).min()):
        note_cut(Cut("the rows that a secret's imputer learnt from", context.budget_seconds))

    def predict(fold: int) -> Floats:
        own, others = folds == fold, np.flatnonzero(folds != fold)[:most]
        found = np.zeros((np.count_nonzero(own), count))
        if np.ptp(truth[others]) == 0:
            return np.asarray(beliefs[own])
        forest = RandomForestClassifier(
            TREES,
            min_samples_leaf=SMALLEST_LEAF,
            max_features=COLUMNS_TRIED,
            random_state=context.seed % 2**32,
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            for learner in (forest, LogisticRegression(max_iter=50)):
                learner.fit(matrix[others], truth[others])
                found[:, learner.classes_] += learner.predict_proba(matrix[own]) / 2
        return found

    used = np.unique(folds).tolist()
    for fold, found in zip(used, context.parallel_map(predict, used), strict=True):
        beliefs[folds == fold] = SMOOTHING * beliefs[folds == fold] + (1 - SMOOTHING) * found
    return beliefs
