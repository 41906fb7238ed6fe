"""Count equal rows as one person, unless `person_column` says that they are several.

A copy of a row, as after oversampling, cannot be told from another person who is alike. So the
learner gets a set of records, and one person adds at most one record to that set, however often
their rows were copied. The refusals here play no part in that proof, which docs/privacy.md gives.
"""

import numpy as np
import pandas as pd

from rowleak.core.repair.rows import TrainingRows
from rowleak.core.repair.spelling import combinations, numbered
from rowleak.core.runtime.arrays import Bools, Floats, Ints
from rowleak.errors import InputError

# A row that would recur by chance with a higher probability than this may be several people's.
PLAUSIBLE_REPEAT = 0.1
# The share of the rows that may be left out, where they could be alike people.
MOST_LOST = 0.1
# A row that would recur by chance with a lower probability than this was probably copied.
COINCIDENCE = 0.01
# A class is too small to show that it was copied below this many people.
SMALLEST_CLASS = 20


def without_copies(rows: TrainingRows, *, classifies: bool) -> TrainingRows:
    """The rows with each record once. A table that this would distort is refused."""
    columns = [numbered(column) for _, column in rows.features.items()]
    labels = numbered(rows.label)
    whole = combinations([*columns, labels], len(labels))
    people = np.arange(len(labels)) if rows.people is None else rows.people
    named = np.zeros(len(labels), bool) if rows.named is None else rows.named
    distinct = ~pd.DataFrame({"row": whole, "person": people}).duplicated().to_numpy()
    kept = named.copy()
    unnamed = np.flatnonzero(distinct & ~named)
    kept[unnamed] = _first_with_record(whole[unnamed], people[unnamed])

    first = np.unique(whole, return_index=True)[1]
    recurrences = len(labels) * _chances([column[first] for column in columns])[whole]
    alike = np.sum(distinct & ~kept & (recurrences > PLAUSIBLE_REPEAT))
    if alike > MOST_LOST * len(labels):
        raise _refusal(
            f"{alike:,} of the {len(labels):,} training rows equal another in their inputs and "
            "label, and nothing shows whether they are copies or alike people. Counting them once "
            "would distort the model, and counting each would void the guarantee for copies."
        )
    if np.any(kept & ~named & (np.bincount(whole, kept)[whole] > 1)):
        raise _refusal(
            "Some training rows are equal but cannot be counted once: their ids also have other "
            "rows, or person_column is blank for only some of them. They may be copies."
        )
    own = distinct & named
    if classifies and _class_is_copied(whole[own], labels[own], recurrences[own] < COINCIDENCE):
        raise _refusal(
            "Most rows of one class look like copies of one another, though person_column gives "
            "them to different people. The guarantee would count each copy as a person."
        )
    return rows.take(np.flatnonzero(kept))


def _first_with_record(rows: Ints, people: Ints) -> Bools:
    """Whether each row's person is the first with their record, which is the set of their rows."""
    alone = np.bincount(people)[people] == 1
    first = np.empty(len(rows), bool)
    first[alone] = ~pd.Series(rows[alone]).duplicated()
    records = pd.Series(rows[~alone]).groupby(people[~alone], sort=False).agg(frozenset)
    first[~alone] = np.isin(people[~alone], records.drop_duplicates().index)
    return first


def _chances(columns: list[Ints]) -> Floats:
    """The probability of each distinct row, if its cells were independent."""
    return np.asarray(np.exp(sum(np.log(np.bincount(one)[one] / len(one)) for one in columns)))


def _class_is_copied(rows: Ints, labels: Ints, unlikely: Bools) -> bool:
    """Whether most of one class share unlikely rows, while few of the most varied class do."""
    copied = unlikely & (np.bincount(rows)[rows] > 1)
    classes = (
        pd.DataFrame({"row": rows, "copied": copied})
        .groupby(labels)
        .agg(people=("row", "size"), variety=("row", "nunique"), copied=("copied", "mean"))
    )
    classes = classes[classes["people"] >= SMALLEST_CLASS].sort_values("variety")
    return bool((classes["copied"] > 1 / 2).any() and classes["copied"].iloc[-1] < 1 / 4)


def _refusal(problem: str) -> InputError:
    return InputError(
        f"{problem} Name in person_column a column that says whose each row is, and that was there "
        "before any row was copied. Row numbers will do only if no row was copied: give the rows "
        "as they were collected, since class weights balance the classes without copies.",
        code="cannot_be_private",
    )
