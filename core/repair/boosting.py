"""Train gradient-boosted trees under Gaussian differential privacy.

Each round draws a tree's structure (a grid) without looking at the rows. It releases noisy sums of
the gradients and Hessians in each leaf, and takes a damped Newton step. Every setting that depends
on the table's size uses a noisy count of people. docs/privacy.md has the privacy argument.

For boosting with random splits and Newton updates under differential privacy, see Maddock, Cormode,
Wang, Maple and Jha (2022), "Federated Boosted Decision Trees with Differential Privacy".
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike

from rowleak.core.models.model import Label
from rowleak.core.repair.budget import Budget
from rowleak.core.repair.columns import BinnedColumn, find_columns
from rowleak.core.repair.grids import Grid, Planner, bin_shares
from rowleak.core.repair.losses import Loss, find_classes, find_range
from rowleak.core.repair.monotone import MonotoneEffect
from rowleak.core.repair.numbers import Histogram
from rowleak.core.repair.spelling import as_floats
from rowleak.core.runtime.arrays import Floats, Ints

# These constants were tuned together with those in grids.py. The first is the share of μ² that is
# spent on counting the people.
PEOPLE_SHARE = 0.005
ROUNDS = 250
# The final model is the average of the models in this last share of the rounds.
AVERAGED = 0.3
# Leaves in each tree, and the sum of the learning rates, where `size` in `train` is 1.
LEAVES, TOTAL_RATE = 14, 32
# The share of the budget for binning is this times n_columns ** 0.25 / sqrt(n_people * μ).
COLUMNS_FACTOR = 2.3


@dataclass(frozen=True)
class GridTree:
    """A grid, and its leaf values, of shape (n_outputs, n_leaves)."""

    grid: Grid
    values: Floats


@dataclass(frozen=True)
class PrivateModel:
    """A trained model. All of it is public or follows from released sums."""

    mu: float
    columns: Sequence[BinnedColumn]
    # Empty for a regressor.
    classes: tuple[Label, ...]
    start: Floats
    trees: Sequence[GridTree]
    # The noisy number of people.
    people: float

    def scores(self, features: pd.DataFrame) -> Floats:
        """The raw scores (margins), of shape (n_outputs, n_rows)."""
        bins = _bins(self.columns, features)
        scores = np.repeat(self.start[:, None], len(features), axis=1)
        for tree in self.trees:
            scores += tree.values.take(tree.grid.leaves(bins), axis=1)
        return scores


def train(
    features: pd.DataFrame,
    label: "pd.Series[Any]",
    budget: Budget,
    rng: np.random.Generator,
    *,
    classifies: bool,
    progress: Callable[[float], None] = lambda done: None,
    monotone: Mapping[str, int] | None = None,
    precision: DTypeLike = np.float64,
) -> PrivateModel:
    """Spend the budget on a model. `rng` draws the trees' shapes, which need not be secret.

    `monotone` has 1 for each column of numbers that may only raise the scores, and -1 for each that
    may only lower them. `precision` is that of the rows' scores. The budget's margin for rounding
    assumes the default.
    """
    counted = budget.counts(PEOPLE_SHARE, np.zeros(len(label), np.intp), 1)
    people = max(float(counted.sums[0]), counted.deviation)
    # Bins need the noise to be small beside the count, so a large table spends little on them.
    relative_noise = 1 / math.sqrt(people * budget.mu)
    label_share = min(max(relative_noise, 0.005), 0.06)
    if classifies:
        loss = find_classes(label, people, budget, label_share)
    else:
        loss = find_range(as_floats(label), people, budget, label_share)
    columns_share = min(
        max(COLUMNS_FACTOR * features.shape[1] ** 0.25 * relative_noise, 0.01), 0.38
    )
    columns = find_columns(features, people, budget, columns_share * budget.left)

    # `size` is the effective sample size, in thousands of rows. Above μ = 1, sampling error limits
    # it more than the noise does.
    mu = budget.mu * math.sqrt(budget.left)
    size = people / 1000 * loss.information * mu / math.hypot(1, mu)
    effects = _monotone_effects(columns, monotone or {}, len(loss.start))
    most_leaves = min(max(LEAVES * size ** (1 / 3), 4), 64)
    planner = Planner(columns, len(loss.start), most_leaves, rng, apart=effects)
    rounds = ROUNDS + planner.opening_rounds if planner.opening_rounds else 0
    rate = min(TOTAL_RATE * math.sqrt(size) / ROUNDS, 0.8)

    bins = _bins(columns, features)
    scores = np.repeat(loss.start[:, None].astype(precision), len(label), axis=1)
    trees = []
    for done in range(rounds):
        loss.adapt(scores, done / rounds, budget)
        grid = planner.draw()
        leaves = grid.leaves(bins)
        steps, weights = _newton_steps(
            loss, scores, leaves, math.prod(grid.shape), budget, budget.left / (rounds - done)
        )
        values, kept = rate * steps, min(1, (rounds - done) / (AVERAGED * rounds))
        position, groups = next(iter(grid.groups.items()))
        if position in effects:
            change = effects[position].step(values[:, groups], kept)
            scores += change.take(bins[position], axis=1)
            planner.learn(Grid({position: np.arange(len(groups))}), change, np.ones_like(change))
        else:
            scores += values.astype(precision).take(leaves, axis=1)
            planner.learn(grid, values, weights)
            trees.append(GridTree(grid, values * kept))
        progress((done + 1) / rounds)
    trees += [_one_column_tree(position, effect.final()) for position, effect in effects.items()]
    return PrivateModel(budget.mu, columns, loss.classes, loss.start, trees, people)


def _monotone_effects(
    columns: Sequence[BinnedColumn], directions: Mapping[str, int], outputs: int
) -> dict[int, MonotoneEffect]:
    return {
        position: MonotoneEffect(bin_shares(column), directions[column.name], outputs)
        for position, column in enumerate(columns)
        if directions.get(column.name)
        and isinstance(column.binning, Histogram)
        and not column.unused
    }


def _one_column_tree(position: int, effect: Floats) -> GridTree:
    """A tree with this value for each bin. Neighbours with the same value share a leaf."""
    starts = np.append(True, np.diff(effect).any(axis=0))
    return GridTree(Grid({position: np.cumsum(starts) - 1}), effect[:, starts])


def _newton_steps(
    loss: Loss, scores: Floats, leaves: Ints, size: int, budget: Budget, share: float
) -> tuple[Floats, Floats]:
    """Each leaf's Newton step and its noisy Hessian weight, both of shape (n_outputs, n_leaves)."""
    release = budget.sums(share, leaves, size, loss.derivatives(scores))
    gradients, hessians = np.split(release.sums, 2)
    hessians = np.maximum(hessians, 0)
    steps = loss.step() * gradients / (hessians + loss.padding * release.deviation)
    return steps, hessians + release.deviation / 3


def _bins(columns: Sequence[BinnedColumn], features: pd.DataFrame) -> list[Ints]:
    return [column.bins(features[column.name]) for column in columns]
