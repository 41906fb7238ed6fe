"""Refuse a class that was filled up with rows between its own, as by SMOTE or ADASYN.

Each such row is made from two people, and each person goes into many, so they would spend μ many
times. The trace is a row on the straight line between two of its neighbours, in one class far more
often than in another. Columns that follow from each other put rows in line in every class. Where
rows are too crowded for lines to show, the made rows still have more decimals than the real ones.
"""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.neighbors import NearestNeighbors

from rowleak.core.repair.budget import FEWEST_PEOPLE
from rowleak.core.repair.fitted import not_private
from rowleak.core.repair.spelling import LEAST_CODE, as_floats, numbered
from rowleak.core.runtime.arrays import Bools, Floats
from rowleak.core.runtime.names import listing

# How many rows of each class are tested, and among how many neighbours the line's ends are sought.
SAMPLE_ROWS, NEIGHBOURS = 1000, 16
# At most this many columns and classes are read: those with the most values, or rows.
MOST_COLUMNS, MOST_CLASSES = 24, 30
# A row is on a line only if a row between the same ends would be so near it less often than this.
# The first finds rows that were rounded, and the last a few exact ones where many are near lines.
COINCIDENCES = 1e-2, 1e-3, 1e-4
# A class is refused if its rows are on lines this many times as often as another class's.
EXCESS = 10
# A column with so few values may be a flag or a code, which SMOTENC does not interpolate.
FEWEST_VALUES = 20
# A class with this many values in a column shows how many decimals the column was recorded with.
ROWS_TO_SHOW_DECIMALS = 100
# The decimals are counted in a sample of this many rows.
ROWS_FOR_DECIMALS = 50_000
# The relative error of a number that has been through float32.
FLOAT32 = 2.5e-7


def refuse_interpolated(features: pd.DataFrame, label: "pd.Series[Any]") -> None:
    """Raise if many rows of one class lie between two others of that class."""
    numbers = pd.DataFrame({name: as_floats(column) for name, column in features.items()})
    if numbers.empty:
        return
    numbers = numbers.where(numbers.abs() < LEAST_CODE)
    values = numbers.loc[:, numbers.notna().mean() > 1 / 2].nunique().nlargest(MOST_COLUMNS)
    numbers = numbers[values.index[values > 1]]
    classes = pd.Series(numbered(label))
    if names := _with_long_decimals(numbers, classes) or _on_lines(numbers, classes):
        raise not_private(
            "Many training rows of one class look as if they were made from two others, as by "
            f"SMOTE or ADASYN, in {listing(names)}. The people they were made from would each "
            "count many times. Give the rows as they were collected, and put the sampler in the "
            "model's pipeline or use class weights: a repair then balances the classes by weight."
        )


def _with_long_decimals(numbers: pd.DataFrame, classes: "pd.Series[int]") -> list[str]:
    """A column in which many values have at least two more decimals than a whole class has."""
    sample = np.random.default_rng(0).permutation(len(numbers))[:ROWS_FOR_DECIMALS]
    numbers, classes = numbers.iloc[sample], classes.iloc[sample]
    # A sampler leaves the largest class alone, and fills the others up to its size at most.
    sizes = classes.value_counts()
    for label in sizes.index[sizes >= 0.8 * sizes.max()][:MOST_CLASSES]:
        in_class = (classes == label).to_numpy()
        for name, column in numbers.items():
            own = column[in_class].dropna()
            if len(own) < ROWS_TO_SHOW_DECIMALS or own.nunique() <= 2:
                continue
            step = _rounding(own.to_numpy()[:, None])[0] / 10
            is_long = (column - step * (column / step).round()).abs() > FLOAT32 * column.abs()
            long = column[is_long].nunique()
            # A few long values, such as means of readings, may miss one class by chance.
            expected = long * len(own) / max(column.count() - len(own), 1)
            is_short = FLOAT32 < step / own.abs().max() < 1
            if is_short and min(long, expected) >= FEWEST_PEOPLE:
                return [str(name)]
    return []


def _on_lines(numbers: pd.DataFrame, classes: "pd.Series[int]") -> list[str]:
    """The columns in which one class has far more rows on lines than another, if there are any."""
    varied = numbers.loc[:, numbers.nunique() > FEWEST_VALUES]
    fractional = varied.loc[:, (varied % 1 > 0).any()]
    # Whole numbers may be codes, which are off the line, so the test is also run without them.
    for columns in {one.shape[1]: one for one in (numbers, varied, fractional)}.values():
        if columns.shape[1] < 2:
            continue
        groups = [rows.dropna().drop_duplicates() for _, rows in columns.groupby(classes)]
        groups = sorted((one for one in groups if len(one) > NEIGHBOURS), key=len)[-MOST_CLASSES:]
        if len(groups) < 2:
            continue
        # A sampler does not fill a class far beyond the size of the next largest.
        fillable = len(groups) - (len(groups[-1]) > 2 * len(groups[-2]))
        chances = [_chances_of_lines(one.to_numpy()) for one in groups[:fillable]]
        if all(np.sum(one < COINCIDENCES[0]) < FEWEST_PEOPLE for one in chances):
            continue
        chances += [_chances_of_lines(one.to_numpy()) for one in groups[fillable:]]
        if any(_stand_out(chances, level)[:fillable].any() for level in COINCIDENCES):
            return list(map(str, columns))
    return []


def _stand_out(chances: list[Floats], level: float) -> Bools:
    """For each class, whether it has far more rows on lines than another."""
    found, tested = np.transpose([(np.sum(one < level), len(one)) for one in chances])
    # A crowded class shows no lines at all, so it understates how many arise by chance.
    usual = max(min((found + 1) / tested), 2 * level)
    return np.asarray((found >= FEWEST_PEOPLE) & (found / tested > EXCESS * usual))


def _chances_of_lines(rows: Floats) -> Floats:
    """For a sample of the distinct `rows`, the chance of lying so exactly between two neighbours.

    It is 1 for a row that is on no such line.
    """
    # A column that is constant in this class, or repeats another, fits any line.
    varied = {column.tobytes(): column for column in rows.T if np.ptp(column)}
    rows = np.column_stack(list(varied.values()))
    sample = rows[np.random.default_rng(0).permutation(len(rows))[:SAMPLE_ROWS]]
    search = NearestNeighbors(n_neighbors=NEIGHBOURS + 1, algorithm="brute")
    centre = np.median(sample, axis=0)
    near = search.fit(rows - centre).kneighbors(sample - centre, return_distance=False)[:, 1:]
    # Shape (n_sample, n_neighbours, n_columns), in units of what rounding can move a cell by.
    offsets = (rows[near] - sample[:, None]) / _rounding(sample)
    least = np.ones(len(sample))
    for first in range(NEIGHBOURS - 1):
        start = offsets[:, [first]]
        line = offsets[:, first + 1 :] - start
        # Each column allows a stretch of the line: where the row is less than one unit from it.
        with np.errstate(all="ignore"):
            ends = (-start - 0.999) / line, (-start + 0.999) / line
        low = np.minimum(*ends).max(axis=2).clip(min=0)
        high = np.maximum(*ends).min(axis=2).clip(max=1)
        row, second = np.nonzero(low < high)
        along, line = (low[row, second] + high[row, second])[:, None] / 2, line[row, second]
        # In how many places a cell could have been between the ends. A coarse column has no room
        # there, so it is also judged by how few of the neighbours' cells are near the line.
        as_near = np.sum(np.abs(offsets[row] - (start[row] + (along * line)[:, None])) < 1, axis=1)
        by_neighbours = (NEIGHBOURS + 1) / (as_near + 1)
        room = np.maximum(np.abs(line) * np.minimum(along, 1 - along), by_neighbours)
        # One column only fixes the place on the line. Each of the others could have missed it.
        np.minimum.at(least, row, room.max(axis=1) / room.prod(axis=1))
    return least


def _rounding(rows: Floats) -> Floats:
    """For each column, the unit of its last decimal, or else the precision of float32."""
    unit = FLOAT32 * np.percentile(np.abs(rows), 99, axis=0) + np.finfo(np.float32).tiny
    for decimals in range(6, -1, -1):
        is_round = np.isclose(rows, rows.round(decimals), rtol=FLOAT32, atol=0).all(axis=0)
        unit = np.where(is_round, np.maximum(unit, 10.0**-decimals), unit)
    return np.asarray(unit)
