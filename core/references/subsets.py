"""Which rows each reference is trained on."""

import numpy as np

from rowleak.core.runtime.arrays import Bools


def draw_subsets(rows: int, members: int, count: int, rng: np.random.Generator) -> Bools:
    """Shape (count, rows): subsets of `members` rows, which include each row about equally often.

    Where nearly all rows are members the subsets are smaller, so that each row is also left out
    often enough to show how a model treats it as a non-member.
    """
    times_outside = 3 if count >= 8 else 2
    size = min(members, rows * (count - times_outside) // count)
    inside = np.zeros((count, rows), dtype=bool)
    uses = np.zeros(rows)
    for subset in inside:
        subset[np.argpartition(uses + rng.random(rows), size)[:size]] = True
        uses += subset
    return inside


def compared_with(shadow: int, inside: Bools) -> Bools:
    """For each row, the models with which number `shadow` may be compared. Shaped like `inside`.

    One model with the opposite membership is left out too. Otherwise the sizes of the two groups
    would reveal the row's membership, which they do not for the real target.
    """
    # Subsets are drawn in complementary pairs where the share allows: 0 and 1, 2 and 3...
    order = np.argsort(np.arange(len(inside)) ^ shadow)
    opposite = order[np.argmax(inside[order] != inside[shadow], axis=0)]
    counted = np.ones_like(inside)
    counted[shadow] = counted[opposite, np.arange(inside.shape[1])] = False
    return _equally_many(counted & inside) | _equally_many(counted & ~inside)


def _equally_many(chosen: Bools) -> Bools:
    """Gives nearly all rows equally many models, so that their number reveals no membership."""
    so_far = chosen.cumsum(axis=0, dtype=np.int8)
    return np.asarray(chosen & (so_far <= np.quantile(so_far[-1], 0.05, method="lower")))
