"""Several rows can belong to one person, who is then the unit of the audit."""

import re

import numpy as np
import pandas as pd

from rowleak.core import criteria
from rowleak.core.runtime.arrays import Bools, Floats, Ints
from rowleak.core.table.columns import comparable

# A column with more distinct values than this probably holds identifiers, and not categories.
MOST_NAMED_VALUES = 100
_PERSON = (
    "user|customer|client|patient|person|employee|member|account|student|subject|participant|"
    "respondent|owner|author|doctor|driver|agent"
)
_NAMES_PEOPLE = re.compile(
    rf"(.*(?:{_PERSON}|first|last|full|sur|nick))?(id|name)s?|.*(?:{_PERSON})(s|no|number|key)?"
    r"|.*(mail|phone)(address|number)?|ssn|who"
)


def number_people(column: pd.Series) -> Ints:
    """A number for each row's person, by first appearance. Each blank cell is a separate person."""
    codes, distinct = pd.factorize(comparable(column))
    blank = codes < 0
    codes[blank] = len(distinct) + np.arange(blank.sum())
    return np.asarray(pd.factorize(codes)[0], dtype=np.intp)


def on_both_sides(people: Ints, member: Bools) -> int:
    """How many people have rows among the members and among the others."""
    members = np.bincount(people, member)
    return int(np.sum((members > 0) & (members < np.bincount(people))))


def pooled(scores: Floats, people: Ints | None) -> Floats:
    """Each row's score replaced by its person's: the mean plus their rows' summed deviations."""
    if people is None:
        return scores
    centre = scores.mean()
    return np.asarray(centre + np.bincount(people, scores - centre)[people])


def may_be_named(column: pd.Series, *, is_label: bool = False) -> bool:
    """Whether a summary may quote the column's values. It must not if they identify people."""
    counts = comparable(column).value_counts()
    values = counts.index[counts > 0]
    title = re.sub(r"[^a-z]", "", str(column.name).casefold())
    # Two values under a title such as `student` or `phone` say whether, or of which kind.
    are_common = bool((counts[counts > 0] >= criteria.GROUP_MIN_PEOPLE).all())
    says_whether = len(values) <= 2 and (is_label or are_common)
    return not (
        len(values) > MOST_NAMED_VALUES
        or any("@" in str(value) for value in values)
        or (_NAMES_PEOPLE.fullmatch(title) and not says_whether)
    )
