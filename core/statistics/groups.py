"""Split the table by class or by a column, into groups large enough to hide each person."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from rowleak.core import criteria
from rowleak.core.runtime.arrays import Ints
from rowleak.core.runtime.text import as_text
from rowleak.core.statistics.truth import Truth
from rowleak.core.table.columns import comparable
from rowleak.core.table.people import may_be_named

BANDS = ("lowest fifth", "second fifth", "middle fifth", "fourth fifth", "highest fifth")
BLANK, REST = "(blank)", "(rarer values)"


@dataclass(frozen=True, eq=False)
class Group:
    """One class, or the rows with one value of a group column."""

    column: str
    name: str
    # Ascending positions in the evidence.
    rows: Ints


@dataclass(frozen=True)
class Grouping:
    """A column's groups, which together hold every row. There are none if it cannot give two."""

    column: str
    groups: list[Group]
    # Values with too few people to measure: the names that may be given, and how many there are.
    small: list[str]
    small_count: int
    # Why there are no groups, or why they are not named.
    note: str | None = None


def split(column: pd.Series, truth: Truth, *, is_label: bool) -> Grouping:
    """The groups of rows by this column's values, or by its quintiles if it has many numbers.

    `column` is in the order of the evidence. Values with too few people are pooled.
    """
    banded = not is_label and is_banded(column)
    codes, names = _bands(column) if banded else _values(column)
    counted = truth.is_counted(np.arange(len(codes)))
    if truth.people is not None:
        counted &= ~pd.Series(truth.people * len(names) + codes).duplicated().to_numpy()
    sizes = np.bincount(codes[counted], minlength=len(names))
    members = np.bincount(codes[counted & truth.member], minlength=len(names))
    is_large = np.minimum(members, sizes - members) >= criteria.GROUP_MIN_PEOPLE
    by_size = np.argsort(-sizes, kind="stable")
    quotable = banded or may_be_named(column, is_label=is_label)
    measured = by_size[is_large[by_size]][: criteria.GROUP_MAX_COUNT]
    measured = np.sort(measured) if quotable else measured
    titles = [
        str(names[code]) if quotable else f"unnamed value {place}"
        for place, code in enumerate(measured, 1)
    ]
    small = by_size[~is_large[by_size] & (sizes[by_size] > 0)]
    # A class is the model's own public output. A rare value of another column may be one person's.
    named = small[quotable & (is_label | (sizes[small] >= criteria.GROUP_MIN_PEOPLE))]
    small_names = [str(names[code]) for code in named]

    rest_members = members.sum() - members[measured].sum()
    rest_others = sizes.sum() - sizes[measured].sum() - rest_members
    home_of_rest = len(titles)
    if min(rest_members, rest_others) >= criteria.GROUP_MIN_PEOPLE:
        titles.append(REST)
    elif rest_members + rest_others and titles:
        # Left out, these few could be worked out from the totals. They join the smallest group.
        home_of_rest = int(sizes[measured].argmin())
        titles[home_of_rest] += " and rarer values"
    groups = []
    if len(titles) > 1:
        group_of = np.full(len(names), home_of_rest, np.uint8)
        group_of[measured] = np.arange(len(measured))
        of_row = group_of[codes]
        parts = np.split(np.argsort(of_row, kind="stable"), np.cumsum(np.bincount(of_row))[:-1])
        groups = [Group(str(column.name), *pair) for pair in zip(titles, parts, strict=True)]
    note = None
    if not groups:
        note = f"There are no figures by {column.name!r}. {_why_none(int(np.sum(sizes > 0)))}"
    elif not quotable:
        note = f"The values of {column.name!r} are not named, since they may identify people."
    return Grouping(str(column.name), groups, small_names, len(small), note)


def _why_none(values: int) -> str:
    if values <= 1:
        return "All the rows have the same value."
    least = criteria.GROUP_MIN_PEOPLE
    return (
        f"Its {values:,} values do not make two groups that each have {least} members and {least} "
        "others. Give a coarser column."
    )


def is_banded(column: pd.Series) -> bool:
    """Whether the column has so many numbers or dates that it is grouped by quintile."""
    return column.dtype.kind in "iufmM" and column.nunique() > criteria.GROUP_MAX_DISTINCT_NUMBERS


def _bands(column: pd.Series) -> tuple[Ints, "pd.Index[str]"]:
    """Each row's quintile, and their names. The edges are people's values, so are not shown."""
    places = (column.rank().to_numpy(np.float64, na_value=np.nan) - 0.5) / column.count()
    codes = np.nan_to_num(places * len(BANDS), nan=len(BANDS)).astype(np.intp)
    return codes, pd.Index([*BANDS, BLANK])


def _values(column: pd.Series) -> tuple[Ints, "pd.Index[str]"]:
    """Each row's value as a code. Blank cells have the last one."""
    codes, values = pd.factorize(comparable(column), sort=True)
    return np.where(codes < 0, len(values), codes), as_text(values).append(pd.Index([BLANK]))
