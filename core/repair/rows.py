"""Select the rows and columns that the private learner trains on.

They are the members' own cells, with nothing that the original model learnt. The choice of input
columns is public. A table whose cells or columns were derived from other rows is refused, since
noise that is calibrated to one row would not hide that.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from rowleak.core.models.model import Inputs, Model
from rowleak.core.options import FrameOptions
from rowleak.core.repair.budget import FEWEST_PEOPLE
from rowleak.core.repair.dummies import lone_columns, refuse_nearly_constant, with_sources
from rowleak.core.repair.fitted import refuse_fitted
from rowleak.core.repair.interpolated import refuse_interpolated
from rowleak.core.repair.keys import refuse_keys, refuse_respelt_ids, refuse_unnamed_people
from rowleak.core.repair.spelling import as_floats
from rowleak.core.runtime.arrays import Bools, Ints
from rowleak.core.table.columns import comparable, select_features
from rowleak.core.table.dummies import Dummies
from rowleak.core.table.people import number_people
from rowleak.core.table.roles import read_columns
from rowleak.errors import InputError

ROLES = "label_column", "member_column", "id_column", "person_column"


@dataclass(frozen=True)
class TrainingRows:
    """The members that have a label."""

    features: pd.DataFrame
    label: "pd.Series[Any]"
    # Numbers each row's person, or is None if each row is one.
    people: Ints | None = None
    # Whether `person_column` says whose each row is, or None if there is no such column.
    named: Bools | None = None
    # The columns that are 0 for some people and not for others, judged by the whole table.
    flags: Sequence[str] = ()
    # The columns that the user vouches for.
    collected: Collection[str] = ()

    def take(self, at: Ints) -> Self:
        """The rows at these positions."""
        people = None if self.people is None else number_people(pd.Series(self.people[at]))
        named = None if self.named is None else self.named[at]
        features, label = self.features.iloc[at], self.label.iloc[at]
        return replace(self, features=features, label=label, people=people, named=named)


def training_rows(
    original: Model | None,
    table: pd.DataFrame,
    options: FrameOptions,
    *,
    classifies: bool,
    collected: Collection[str] = (),
) -> TrainingRows:
    """The rows for training a replacement. The user vouches that `collected` columns are raw."""
    columns = read_columns(original, table, options)
    assert columns.member is not None and columns.label is not None
    rows = columns.member & ~columns.blank_label
    people = None if columns.person is None else number_people(columns.person)
    named = None
    if options.person_column:
        named = comparable(table[options.person_column]).notna().to_numpy()
    claimed = {getattr(options, role) for role in ROLES}
    free = [name for name in table.columns if name not in claimed]
    inputs = with_sources(original_inputs(original, table, options), table, free)
    if isinstance(original, Dummies):
        refuse_nearly_constant(table[list(original.families)])
    # An exposure is one more cell of a person's own row, so the proof allows it as an input.
    if options.exposure_column is not None and options.exposure_column not in inputs:
        inputs = [*inputs, options.exposure_column]
    unvouched = [name for name in inputs if name not in collected]
    lone = lone_columns(table[unvouched])
    if classifies:
        refuse_interpolated(table[unvouched][rows], columns.label[rows])
    unvouched += [name for name in [str(options.label_column)] if name not in collected]
    refuse_fitted(table[unvouched], columns.label, columns.member, people, named is not None)
    if original is None and not classifies:
        _refuse_stray_labels(columns.label[rows])
    if who := options.person_column or options.id_column:
        refuse_respelt_ids(table[who][rows])
    others = [name for name in free if name not in collected]
    cells = [*inputs, str(options.label_column)]
    of_members = None if people is None else people[rows]
    refuse_unnamed_people(table[rows], others, cells, of_members, named is not None)
    unnamed = rows if named is None else rows & ~named
    refuse_keys(table[inputs][unnamed], columns.label[unnamed], collected)
    everyone = TrainingRows(table[inputs], columns.label, people, named, lone, collected)
    return everyone.take(np.flatnonzero(rows))


def original_inputs(
    original: Model | None, table: pd.DataFrame, options: FrameOptions
) -> list[str]:
    """The table's columns that the original takes, in its order."""
    claimed = {getattr(options, role): role for role in ROLES}
    # Choosing from a table whose one row is its header shows which column each input is.
    inputs = select_features(
        pd.DataFrame([table.columns], columns=table.columns),
        replace(original.inputs if original else Inputs(), categories={}),
        chosen=options.feature_columns,
        claimed=claimed,
        groups=options.group_columns,
        given_to_fit=options.fit_columns().values(),
    ).iloc[0]
    return list(inputs)


def _refuse_stray_labels(label: "pd.Series[Any]") -> None:
    """Raise if all but a few labels are 0 or 1, so that a few people would decide the task."""
    if np.sum(~np.isin(as_floats(label), (0, 1))) < FEWEST_PEOPLE:
        raise InputError(
            "All but a few labels are 0 or 1, and those few would make this a regression. Correct "
            "them, leave them blank, or give the model file.",
            code="cannot_be_private",
        )
