"""The groups of people whom the repaired model predicts worse than the original did.

A private model cannot learn what only a few people show, and a mean over the table hides that.
Members count here too, as a small group has too few held-out rows to show anything.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from rowleak.core import criteria
from rowleak.core.repair.held_out import Answers
from rowleak.core.result import GroupLoss
from rowleak.core.runtime.arrays import Bools, Ints
from rowleak.core.statistics.groups import BANDS, BLANK, is_banded
from rowleak.core.table.columns import comparable
from rowleak.core.table.people import may_be_named, number_people
from rowleak.core.table.roles import AuditColumns

MOST_SHOWN = 5
# How much further from the truth the repaired model must be: as a rate, and for a regressor in
# standard deviations of the label.
LEAST_RATE_LOST, LEAST_DEVIATIONS_LOST = 0.05, 0.1
# Standard errors by which its mean prediction must be off. It is high as many groups are tested.
CLEARLY_OFF = 3.0
# The share of rows in each tail group. A private model is least accurate where values are sparse.
TAIL = 0.02


def losing_groups(
    columns: AuditColumns,
    before: Answers,
    after: Answers,
    focus: int | None,
    *,
    names_classes: bool,
) -> list[GroupLoss]:
    """The groups whose mean prediction the repair made clearly worse, the worst first.

    A group is a value, a quintile or a tail of an input column or a group column.
    """
    rows = ~columns.blank_label
    person = columns.person
    people = np.arange(rows.sum()) if person is None else number_people(person[rows])
    about = list(range(after.outputs.shape[1])) if focus is None else [focus]
    truths = after.labels[:, None] == about if after.classes else after.labels[:, None]
    least = LEAST_RATE_LOST if after.classes else LEAST_DEVIATIONS_LOST * truths.std()
    figures = np.stack([truths, before.outputs[:, about], after.outputs[:, about]])
    found = []
    for title, column in (dict(columns.features.items()) | dict(columns.groups.items())).items():
        for name, inside in _groups(column[rows]):
            count = len(np.unique(people[inside]))
            if count < criteria.GROUP_MIN_PEOPLE:
                continue
            own = figures[:, inside]
            actual, was, now = own.mean(axis=1)
            spread = np.sqrt(now * (1 - now)) if after.classes else (own[0] - own[2]).std(axis=0)
            is_off = np.abs(now - actual) > CLEARLY_OFF * spread / np.sqrt(count)
            lost = (np.abs(now - actual) - np.abs(was - actual)) * is_off
            if lost[at := int(lost.argmax())] > least:
                group = GroupLoss(
                    column=str(title),
                    name=name,
                    rows=own.shape[1],
                    of_class=str(after.classes[about[at]]) if names_classes else None,
                    actual=actual[at],
                    before=was[at],
                    after=now[at],
                )
                found.append((lost[at], group))
    found.sort(key=lambda pair: -pair[0])
    return [group for _, group in found[:MOST_SHOWN]]


def _groups(column: "pd.Series[Any]") -> Iterator[tuple[str, Bools | Ints]]:
    """Each group's name and rows. Bands are named by rank, since an edge is some person's value."""
    yield BLANK, column.isna().to_numpy()
    if is_banded(column):
        places = (column.rank().to_numpy(np.float64, na_value=np.nan) - 0.5) / column.count()
        for band, name in enumerate(BANDS):
            yield name, np.floor(places * len(BANDS)) == band
        yield f"lowest {TAIL:.0%}", places < TAIL
        yield f"highest {TAIL:.0%}", places > 1 - TAIL
        return
    named, values = may_be_named(column), comparable(column)
    for value, inside in values.groupby(values, observed=True).indices.items():
        if len(inside) >= criteria.GROUP_MIN_PEOPLE:
            yield str(value) if named else "an unnamed value", np.asarray(inside)
