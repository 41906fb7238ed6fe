"""Refuse a table in which rows that count as different people seem to be one person's.

After a join, a person's own columns repeat while the joined ones differ. So they do in copies that
were later given a fold or a random number. Such rows share far more with each other than with any
other row, whichever columns those are.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from rowleak.core.repair.rows import TrainingRows
from rowleak.core.repair.spelling import as_floats, information, numbered
from rowleak.core.runtime.arrays import Floats, Ints
from rowleak.core.runtime.names import listing
from rowleak.errors import InputError

# Two rows' likeness is the information in the values that they share, in nats. A row has near
# copies if its likeness to a few rows is this much higher than to all the others.
LEAST_GAP = 6
# One shared value counts for at most this, since in a long table even a rare one recurs by chance.
MOST_IN_A_CELL = 5
# The share of the rows, or of the smallest class, that must have near copies. These limits were set
# on public tables, as collected and after a join or copying.
LEAST_SHARE = 0.1
LEAST_FOUND = 5
MOST_EQUAL_BY_NATURE = 0.4
# A larger set of alike rows is a group, such as a branch's customers, and not one person.
MOST_NEAR_COPIES = 200
# The gap must also exceed the spread of this many of the next most alike rows.
NEXT_ROWS = 10
# Each sampled row is compared with every cell, so a large table gets a smaller sample.
MOST_SAMPLED, FEWEST_SAMPLED, MOST_COMPARISONS = 200, 40, 1e8
ROWS_FOR_ORDER = 5000
MOST_NAMED = 6


def refuse_near_copies(rows: TrainingRows, *, classifies: bool) -> None:
    """Raise if many rows have near copies. Columns that the user vouches for are not compared."""
    names = _different_columns(rows.features.drop(columns=list(rows.collected), errors="ignore"))
    if not names:
        return
    labels = numbered(rows.label)
    cells = np.array([*(numbered(rows.features[name]) for name in names), labels], np.int32)
    people = np.arange(len(labels)) if rows.people is None else rows.people
    worth = np.array([information(one).clip(max=MOST_IN_A_CELL) for one in cells], np.float32).T
    size = int(np.clip(MOST_COMPARISONS / cells.size, FEWEST_SAMPLED, MOST_SAMPLED))
    usual = None
    for among in _populations(labels, classifies):
        sample = np.random.default_rng(0).permutation(among)[:size]
        most = min(MOST_NEAR_COPIES, len(among) // 4, len(labels) // 10)
        shared = np.zeros((len(sample), len(cells)), bool)
        for place, row in enumerate(sample):
            same = cells == cells[:, [row]]
            likeness = np.where(people == people[row], 0, worth[row] @ same)
            if _has_a_gap(likeness, most):
                shared[place] = same[:, likeness.argmax()]
        found, equal = shared.any(axis=1), shared.all(axis=1)
        # Some tables have many equal rows by nature, and a `person_column` says that they are
        # people. They count only where they are most of the table, or one class has far more.
        allowed = MOST_EQUAL_BY_NATURE if usual is None else 2 * usual
        usual = equal.mean()
        excess = found.sum() - min(equal.sum(), allowed * len(sample))
        if excess >= max(LEAST_FOUND, LEAST_SHARE * len(sample)):
            telling = (shared * worth[sample])[found, :-1].mean(axis=0)
            most_telling = pd.Series(telling, names).nlargest(MOST_NAMED)
            raise _refusal(list(most_telling.index[most_telling >= telling.max() / 2]), rows)


def _different_columns(features: pd.DataFrame) -> list[str]:
    """The columns, less those in the same order as an earlier one, as its logarithm is."""
    names: dict[bytes, str] = {}
    for name, column in features.items():
        numbers = as_floats(column.head(ROWS_FOR_ORDER))
        ranks = np.unique_inverse(numbers)[1] if np.isfinite(numbers).mean() > 1 / 2 else None
        names.setdefault(repr(name).encode() if ranks is None else ranks.tobytes(), str(name))
    return list(names.values())


def _populations(labels: Ints, classifies: bool) -> Iterator[Ints]:
    """All the rows, and then the smallest class, which is the one that gets copied."""
    yield np.arange(len(labels))
    sizes = np.bincount(labels)
    large_enough = np.flatnonzero(sizes >= 2 * LEAST_FOUND)
    if classifies and len(large_enough) > 1:
        yield np.flatnonzero(labels == large_enough[sizes[large_enough].argmin()])


def _has_a_gap(likeness: Floats, most: int) -> bool:
    """Whether up to `most` rows are far more alike than the rest."""
    count = most + NEXT_ROWS + 1
    if not most or count >= len(likeness):
        return False
    top = -np.sort(np.partition(-likeness, count)[:count])
    gaps, spreads = top[:most] - top[1 : most + 1], top[1 : most + 1] - top[NEXT_ROWS + 1 :]
    return bool(np.any(gaps - spreads > LEAST_GAP))


def _refusal(shared: list[str], rows: TrainingRows) -> InputError:
    advice = (
        "Name in person_column a column that says whose each row is"
        if rows.named is None
        else "If person_column was numbered after that, name one that was there before, or none"
    )
    return InputError(
        f"Many training rows that would count as different people have the same {listing(shared)} "
        f"as a few others, as after a join or after rows were copied. {advice}. If those columns "
        "describe a place, a time or a group and not a person, or are computed from one another, "
        "name them in collected_columns.",
        code="cannot_be_private",
    )
