"""The rows that the learner is given: each member's own cells, and nothing that the model learnt.

Which column is an input, and of what type, is public. Within a type, no row may decide how
another's cell is spelt, or the file's lists would show that row through any noise.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from rowleak.core.model import Inputs, Ints, Model
from rowleak.core.options import FrameOptions
from rowleak.core.prepare.columns import select_features
from rowleak.core.prepare.labels import read_numbers
from rowleak.core.prepare.people import number_people
from rowleak.core.prepare.table import read_columns
from rowleak.core.repair.budget import FEWEST_PEOPLE
from rowleak.core.repair.columns import as_floats
from rowleak.core.repair.model import typed


@dataclass(frozen=True)
class TrainingRows:
    """The members that have a label."""

    features: pd.DataFrame
    label: "pd.Series[Any]"
    # Numbers each row's person, or is None if each row is one.
    people: Ints | None

    def rare_flags(self) -> int:
        """How many columns are 0 for all but a few people, as the dummy of a rare value is.

        This count is exact, so it is for the owner and never for the file.
        """
        people = np.arange(len(self.label)) if self.people is None else self.people
        count = 0
        for _, cells in self.features.select_dtypes(["number", "bool"]).items():
            numbers = np.nan_to_num(as_floats(cells))
            if np.isin(numbers, (0, 1)).all():
                count += 0 < len(np.unique(people[numbers == 1])) < FEWEST_PEOPLE
        return count


def training_rows(
    original: Model | None, table: pd.DataFrame, options: FrameOptions, *, classifies: bool
) -> TrainingRows:
    """What a replacement for `original` learns from."""
    columns = read_columns(original, table, options)
    assert columns.member is not None and columns.label is not None
    rows = columns.member & ~columns.blank_label
    if classifies:
        # One blank cell makes a reader give 0 and 1 for a column's False and True.
        label = columns.label[rows].astype(object).map(_flag_as_number)
    else:
        label = pd.Series(read_numbers(columns.label, "label"))[rows]
    people = None if columns.person is None else number_people(columns.person[rows])
    return TrainingRows(_features(original, table, options)[rows], label, people)


def _flag_as_number(cell: Any) -> Any:
    return int(cell) if isinstance(cell, bool | np.bool_) else cell


def _features(original: Model | None, table: pd.DataFrame, options: FrameOptions) -> pd.DataFrame:
    """The original's inputs as the table has them. Only their names and types are the model's."""
    inputs = original.inputs if original else Inputs()
    roles = "label_column", "member_column", "id_column", "person_column"
    # Choosing from a table whose one row is its header shows which column each input is.
    sources = select_features(
        pd.DataFrame([table.columns], columns=table.columns),
        replace(inputs, categories={}),
        chosen=options.feature_columns,
        claimed={getattr(options, role): role for role in roles},
        groups=options.group_columns,
    ).iloc[0]
    categories = {
        sources[title]: values for title, values in inputs.categories.items() if title in sources
    }
    numbers = {
        name for title, name in sources.items() if inputs.all_numbers or title in inputs.numbers
    }
    return typed(table[list(sources)], numbers=numbers - set(categories), categories=categories)
