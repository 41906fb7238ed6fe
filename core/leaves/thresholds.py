"""What the thresholds of a histogram booster say. Its bins are cut once, from all training rows."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np

from rowleak.core.leaves.description import Borders, Tally, Tree
from rowleak.core.model import Floats

# Cells of the table that are sorted or searched. The features with most thresholds go first.
MOST_CELLS = 3_000_000
MOST_FEATURES = 50
# The rows looked at on each side of a threshold. Among more, one is all but sure to be a member.
NEAREST = 20
# Other methods put thresholds between values, and then few of them are in the table.
SHARE_IN_TABLE = 0.8

Thresholds = Mapping[int, set[float]]
Column = Callable[[int], Floats]


def held_by_members(thresholds: Thresholds, column: Column, rows: int) -> Iterator[Tree]:
    """For thresholds that are training values, as XGBoost's are: some member holds each."""
    tallies = []
    for values, cuts in _richest(thresholds, column, rows):
        places = np.searchsorted(cuts, values).clip(max=len(cuts) - 1)
        groups = np.where(cuts[places] == values, places, -1)
        tallies.append((groups, np.bincount(groups[groups >= 0], minlength=len(cuts))))
    if not tallies or np.mean(np.concatenate([sizes for _, sizes in tallies]) > 0) < SHARE_IN_TABLE:
        return
    for groups, sizes in tallies:
        rare = (groups >= 0) & (sizes[groups] <= NEAREST)
        if rare.any():
            tally = Tally(np.where(rare, groups, -1), np.ones_like(sizes), at_least=True)
            # A share of zero keeps the other rows from being ruled out.
            yield Tree(groups, tally=tally, share=rare.astype(np.float64))


def between_members(thresholds: Thresholds, column: Column, rows: int) -> Iterator[Tree]:
    """For thresholds midway between neighbouring training values, as LightGBM's are."""
    for values, cuts in _richest(thresholds, column, rows):
        order = np.argsort(values)[: np.isfinite(values).sum()]
        places = np.searchsorted(values[order], cuts)[:, None] + np.arange(-NEAREST, NEAREST)
        splits, _ = inside = np.nonzero((places >= 0) & (places < len(order)))
        near = order[places[inside]]
        if len(near):
            yield Tree(
                np.zeros(rows, dtype=np.intp),
                borders=Borders.of(near, splits, values[near] - cuts[splits]),
            )


def _richest(thresholds: Thresholds, column: Column, rows: int) -> Iterator[tuple[Floats, Floats]]:
    ranked = sorted(thresholds, key=lambda feature: -len(thresholds[feature]))
    for feature in ranked[: min(MOST_CELLS // rows, MOST_FEATURES)]:
        # One threshold nearly always parts the two values of a flag.
        if len(thresholds[feature]) > 1:
            yield column(feature), np.array(sorted(thresholds[feature]))
