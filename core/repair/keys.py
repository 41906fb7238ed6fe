"""Refuse keys that would make one person look like several.

A key that was numbered after rows were copied makes each copy a distinct row. An id that is spelt
in two ways makes two people of one, and one that is not named leaves a person's rows apart. Each
time, that person would spend μ more than once.
"""

import re
from collections.abc import Collection
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from rowleak.core.repair.budget import FEWEST_PEOPLE
from rowleak.core.repair.fitted import not_private
from rowleak.core.repair.spelling import TEXT, combinations, information, kinds, numbered
from rowleak.core.runtime.arrays import Ints
from rowleak.core.runtime.names import listing
from rowleak.core.table.columns import comparable
from rowleak.core.table.keys import is_key
from rowleak.core.table.overlap import NO_ID
from rowleak.core.table.people_hashes import hash_ids, normalised_name
from rowleak.errors import InputError

# The name of a column that says whom a row is about, and not who served them, as `doctor_id` does.
WHOSE_ROW = re.compile(
    r"(user|cust|customer|client|patient|person|employee|member|student|subject|participant"
    r"|respondent)(id|uuid|no|number|key)"
)
# A column of another name is taken for people's ids if it has a value for every so many rows, and
# the rows with one value nearly all agree in inputs that are worth so many nats.
MOST_ROWS_FOR_EACH_ID, NEARLY_ALL, LEAST_IN_COMMON = 10, 0.9, 4


def refuse_respelt_ids(ids: "pd.Series[Any]") -> None:
    """Raise if two ids are the same to the total that is kept for each person.

    Joining them would be a guess, and joining two people would break the proof too.
    """
    spellings = comparable(ids).dropna().drop_duplicates()
    # The hashes are not kept, so any key will do.
    hashes = hash_ids(spellings, "0" * 16)
    if pd.Series(hashes[hashes != NO_ID]).duplicated().any():
        raise InputError(
            f"Some values of {ids.name!r} differ only in case, padding or how a number is written, "
            "as 7, 007 and 7.0 do. One person would count as several. Write each person's id in "
            "one way, and give different people ids that differ by more than that.",
            code="cannot_be_private",
        )


def refuse_unnamed_people(
    members: pd.DataFrame, others: list[str], cells: list[str], people: Ints | None, named: bool
) -> None:
    """Raise if one of the `others` columns says that rows which count apart are one person's.

    `cells` names the inputs and the label, which tell rows apart where there are no `people`. If
    the people were `named` by the user, only a column's name can contradict that.
    """
    codes = cache(lambda: [numbered(members[one]) for one in cells])
    for name in others:
        by_name = WHOSE_ROW.fullmatch(normalised_name(name))
        # An input's repeats are left to the test for near copies.
        if not (by_name or (not named and name not in cells and _holds_ids(members[name]))):
            continue
        if people is None:
            people = combinations(codes(), len(members))
        ids = numbered(members[name])
        first = pd.Series(np.arange(len(ids))).groupby(ids).transform("first").to_numpy()
        # A blank is numbered 0, and is nobody's id.
        apart = np.flatnonzero((ids > 0) & (people != people[first]))
        if len(apart) and (by_name or _have_much_in_common(codes(), apart, first[apart])):
            raise InputError(
                f"Column {name!r} repeats among different training rows, as after a join, and each "
                "would count as a person. Name it in person_column. If it does not say whose each "
                "row is, name it in collected_columns.",
                code="cannot_be_private",
            )


def _holds_ids(column: "pd.Series[Any]") -> bool:
    """Whether the column has many different texts or serial numbers, such as e-mail addresses."""
    distinct = comparable(column).dropna().drop_duplicates()
    if len(distinct) < len(column) / MOST_ROWS_FOR_EACH_ID:
        return False
    return bool(np.mean(kinds(distinct) == TEXT) > 1 / 2) or is_key(distinct)


def _have_much_in_common(columns: list[Ints], rows: Ints, partners: Ints) -> bool:
    """Whether nearly all these rows share with their partners enough to describe a person."""
    # A few namesakes could do so by chance.
    if len(rows) < FEWEST_PEOPLE:
        return False
    shared = (one for one in columns if np.mean(one[rows] == one[partners]) >= NEARLY_ALL)
    return sum(information(one)[rows].mean() for one in shared) >= LEAST_IN_COMMON


def refuse_keys(
    features: pd.DataFrame, label: "pd.Series[Any]", collected: Collection[str]
) -> None:
    """Raise if only a key among the inputs tells some rows apart, and it is not `collected`."""
    codes = {str(name): numbered(column) for name, column in features.items()}
    labels = numbered(label)
    first = np.unique(combinations([*codes.values(), labels], len(label)), return_index=True)[1]
    keys = [name for name in codes if name not in collected and is_key(features[name].iloc[first])]
    rest = [codes[name] for name in codes if name not in keys]
    if keys and combinations([*rest, labels], len(label)).max() + 1 < len(first):
        raise not_private(
            f"Some training rows differ only in {listing(keys)}, which looks like a key. If it was "
            "numbered after rows were copied, each copy would count as a person. Train the model "
            "without it, or name in person_column a column from before any row was copied."
        )
