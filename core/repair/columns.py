"""Turn each column into a few ordered bins, or say why it cannot be used."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from rowleak.core.model import Floats, Ints
from rowleak.core.repair.budget import Budget
from rowleak.core.repair.categories import Categories, Search
from rowleak.core.repair.numbers import Histogram, find_histogram

TIMES = "LightGBM takes no dates or times. Turn it into numbers, such as a year or an age."
NO_CATEGORY = "No text or number in it is shared by enough people, as with free text and ids."
NO_NUMBERS = "Too few people have a number in it."
# A category must clear five deviations of noise to be listed, and a cut need not.
TEXT_WEIGHT = 2.0
# A large table can spare this much, and may have a column of many small categories.
LEAST_FOR_TEXTS = 0.1
# The first pass has only to find the commonest categories.
FIRST_PASS = 0.35


@dataclass(frozen=True)
class BinnedColumn:
    """What the model knows of one input column. All of it is public or released."""

    name: str
    binning: Histogram | Categories
    # Why the model does not use the column, if it does not.
    unused: str = ""

    def bins(self, cells: "pd.Series[Any]") -> Ints:
        """The bin of each cell. The last is that of missing values."""
        if isinstance(self.binning, Histogram):
            return self.binning.bins(as_floats(cells))
        return self.binning.bins(cells)


def as_floats(cells: "pd.Series[Any]") -> Floats:
    """A column of numbers, with NaN where one is missing."""
    return cells.to_numpy(dtype=np.float64, na_value=np.nan)


def find_columns(
    features: pd.DataFrame, people: float, budget: Budget, share: float
) -> list[BinnedColumn]:
    """Spend about `share`, which is under half of what is left, on the bins of all columns.

    A column's type alone decides whether it holds numbers or categories.
    """
    kinds = {str(name): cells.dtype.kind for name, cells in features.items()}
    numbers = [name for name, kind in kinds.items() if kind in "biuf"]
    texts = [name for name, kind in kinds.items() if kind not in "biufmM"]
    each = share / max(len(numbers) + TEXT_WEIGHT * len(texts), 1)
    found = {name: BinnedColumn(name, Categories((), np.zeros(0)), TIMES) for name in kinds}
    for name in numbers:
        histogram = find_histogram(as_floats(features[name]), people, budget, each, recounts=3)
        found[name] = BinnedColumn(name, histogram, "" if len(histogram.edges) else NO_NUMBERS)
    if texts:
        search = Search([features[name] for name in texts])
        for_texts = max(TEXT_WEIGHT * each * len(texts), min(LEAST_FOR_TEXTS, budget.left / 2))
        search.run(budget, FIRST_PASS * for_texts)
        for name, listed in zip(
            texts, search.run(budget, (1 - FIRST_PASS) * for_texts), strict=True
        ):
            found[name] = BinnedColumn(name, listed, "" if listed.values else NO_CATEGORY)
    return list(found.values())
