"""Split the table by class or by a column, into groups large enough to hide each person."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from rowleak.core.model import Bools, Ints
from rowleak.core.prepare.columns import comparable

# Members, and non-members, that a group needs before it is named and measured.
FEWEST_ROWS = 10
MOST_GROUPS = 100
MOST_NUMBERS = 20
BANDS = ("lowest fifth", "second fifth", "middle fifth", "fourth fifth", "highest fifth")
BLANK, REST = "(blank)", "(rarer values)"
LONGEST_NAME = 60


@dataclass(frozen=True, eq=False)
class Group:
    column: str
    name: str
    # Ascending positions in the evidence.
    rows: Ints


def split(column: pd.Series, member: Bools, *, band_numbers: bool) -> list[Group]:
    """Groups that together hold every row, or none if the column cannot give two."""
    codes, names = _values(column, band_numbers)
    sizes = np.bincount(codes, minlength=len(names))
    members = np.bincount(codes[member], minlength=len(names))
    large = np.flatnonzero(np.minimum(members, sizes - members) >= FEWEST_ROWS)
    named = np.sort(large[np.argsort(-sizes[large], kind="stable")][:MOST_GROUPS])
    titles = [str(names[code])[:LONGEST_NAME] for code in named]
    rest_members = members.sum() - members[named].sum()
    rest_others = len(codes) - sizes[named].sum() - rest_members
    home_of_rest = len(titles)
    if min(rest_members, rest_others) >= FEWEST_ROWS:
        titles.append(REST)
    elif rest_members + rest_others and titles:
        # Left out, these few could be worked out from the totals. They join the smallest group.
        home_of_rest = int(sizes[named].argmin())
        titles[home_of_rest] += " and rarer values"
    if len(titles) < 2:
        return []
    group_of = np.full(len(names), home_of_rest, np.uint8)
    group_of[named] = np.arange(len(named))
    groups = group_of[codes]
    parts = np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups))[:-1])
    return [Group(str(column.name), *pair) for pair in zip(titles, parts, strict=True)]


def _values(column: pd.Series, band_numbers: bool) -> tuple[Ints, "pd.Index[str]"]:
    """Each row's value as a code. Blank cells have the last one."""
    if band_numbers and column.dtype.kind in "iufmM" and column.nunique() > MOST_NUMBERS:
        # Named by place, since the edge of a band is some person's value.
        places = (column.rank().to_numpy(np.float64, na_value=np.nan) - 0.5) / column.count()
        codes = np.nan_to_num(places * len(BANDS), nan=len(BANDS)).astype(np.intp)
        return codes, pd.Index([*BANDS, BLANK])
    codes, values = pd.factorize(comparable(column), sort=True)
    return np.where(codes < 0, len(values), codes), values.astype("str").append(pd.Index([BLANK]))
