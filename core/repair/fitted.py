"""Refuse columns that were transformed by a step fitted on all the rows.

After a `MinMaxScaler`, one income of five million shrinks every other income a hundredfold. Noise
that is calibrated to one row cannot hide that. Scaling, imputation, target encoding and ordinal
encoding leave exact traces, which are looked for here.
"""

import re
from typing import Any

import numpy as np
import pandas as pd

from rowleak.core.repair.budget import FEWEST_PEOPLE
from rowleak.core.repair.spelling import LEAST_CODE, as_floats, coded, combinations, numbered
from rowleak.core.runtime.arrays import Bools, Floats, Ints
from rowleak.core.runtime.text import as_text
from rowleak.errors import InputError

# The relative tolerance for equality, which allows for float32 rounding.
EXACT = 2e-7
# In standard errors. A natural mean and deviation are both this near 0 and 1 once in 10,000.
NEAR = 0.01
# Values recorded by hand have fewer decimals than this. Computed ones have more.
DECIMALS = 5
# What an export to three decimals can move a number by.
ROUNDING = 5.1e-4
# As pandas names a bin whose edge it found in the rows, such as "(18.499, 31.25]".
FOUND_BIN = re.compile(r"\((?!-0\.001,)(-?\d+\.\d{3,}, [-\d.]+|[-\d.]+, -?\d+\.\d{3,})\]")
GIVE_RAW_ROWS = (
    "Every cell then depends on the other rows, which the guarantee cannot cover. Give the rows as "
    "they were collected, and the fitted step as preprocessor."
)


def not_private(problem: str) -> InputError:
    """The error that refuses a column, with advice for a column that only looks transformed."""
    return InputError(
        f"{problem} If nothing was done to a column, name it in collected_columns.",
        code="cannot_be_private",
    )


def refuse_fitted(
    columns: pd.DataFrame, label: "pd.Series[Any]", members: Bools, people: Ints | None, named: bool
) -> None:
    """Raise if a column shows the trace of a fitted step.

    The step may have been fitted on the members or on all rows, before or after any rows were
    duplicated, so each of those populations is tested. `named` says that equal rows can be of
    different people.
    """
    for name, column in columns.items():
        _refuse_rounded_or_binned(str(name), column)
    codes, classes = coded(label)
    binary = len(classes) == 2
    targets = codes.astype(np.float64) if binary else as_floats(label)
    cells = {str(name): as_floats(column) for name, column in columns.items()}
    row_ids = combinations([numbered(column) for _, column in columns.items()], len(label))
    if people is None:
        people = np.arange(len(label)) if named else row_ids
    distinct = ~pd.Series(row_ids).duplicated().to_numpy()
    everyone = np.ones_like(members)
    populations = {one.tobytes(): one for one in (members, everyone, members & distinct, distinct)}
    for rows in populations.values():
        bounded = sum(_ends_at_one(numbers[rows]) for numbers in cells.values()) > 1
        # Where many people are alike, a value that is common can be in just one distinct row.
        counts_people = rows.all() or np.array_equal(rows, members)
        for name, numbers in cells.items():
            known = rows & np.isfinite(numbers)
            if known.sum() < 2 * FEWEST_PEOPLE:
                continue
            with np.errstate(all="ignore"):
                step = _scaling(numbers[known], bounded, len(cells)) or _imputation(numbers[known])
                if not step and name != label.name:
                    step = _encoding(numbers[known], targets[known], binary)
            if not step and counts_people and _is_ordinal(numbers[known], people[known]):
                step = "like categories or rows that were numbered, with a number for one person"
            if step:
                raise not_private(f"Column {name!r} looks {step}. {GIVE_RAW_ROWS}")


def _refuse_rounded_or_binned(name: str, column: "pd.Series[Any]") -> None:
    """Raise if the column holds long codes rounded to floats, or bins such as `qcut` makes."""
    sizes = np.abs(as_floats(column))
    rounded = as_text(column[(sizes >= 9 * LEAST_CODE) & (sizes < 2**64)])
    if rounded.str.contains("[.eE]").sum() >= FEWEST_PEOPLE:
        raise not_private(
            f"Column {name!r} holds long codes that were rounded, as pandas does to them all when "
            "one is blank. Read and save them as text, or with the dtype Int64."
        )
    texts = () if column.dtype.kind in "biufmM" else as_text(column.dropna().head(1000))
    if any(FOUND_BIN.fullmatch(text) for text in texts):
        raise not_private(f"Column {name!r} looks cut into bins by its own values. {GIVE_RAW_ROWS}")


def _scaling(numbers: Floats, others_bounded: bool, columns: int) -> str | None:
    """A description of the scaler that the numbers appear to have passed through, or None."""
    mean, spread = numbers.mean(), numbers.std()
    if np.array_equal(numbers, np.round(numbers)) or not 0 < spread < np.inf:
        return None
    long = np.abs(numbers - np.round(numbers, DECIMALS)) > EXACT * np.abs(numbers)
    off_unit = min(abs(spread - 1), abs(numbers.std(ddof=1) - 1))
    errors = max(abs(mean), off_unit) * np.sqrt(len(numbers))
    # In a wide table some column is that near by chance, so it must be nearer, unless rounding
    # explains the gap.
    is_unit = errors < NEAR and (
        errors < NEAR / np.sqrt(columns / 10) or not _is_mostly_long(numbers)
    )
    if is_unit or min(abs(mean), abs(mean - 1)) < EXACT * spread:
        return "standardised, centred or divided by its mean"
    lone_whole_ends = all(
        abs(end - round(end)) < EXACT * max(abs(end), 1) and np.sum(numbers == end) < FEWEST_PEOPLE
        for end in (numbers.min(), numbers.max())
    )
    by_one = _ends_at_one(numbers) and (long.any() or others_bounded or lone_whole_ends)
    if by_one or (lone_whole_ends and _is_mostly_long(numbers)):
        return "scaled by its largest value"
    low, median, high = np.percentile(numbers, [25, 50, 75])
    if abs(median) < EXACT and abs(high - low - 1) < EXACT and long.any():
        return "scaled by its quartiles"
    return None


def _is_mostly_long(numbers: Floats) -> bool:
    """Whether most values have over three decimals. Raw data can have a few, such as means."""
    values = np.unique(numbers)
    return bool(np.mean(np.abs(values - np.round(values, 3)) > EXACT * np.abs(values)) > 1 / 2)


def _ends_at_one(numbers: Floats) -> bool:
    """Whether the largest magnitude is 1 and few rows have it, as after dividing by the maximum."""
    sizes = np.abs(numbers[np.isfinite(numbers)])
    at_one = np.sum(np.abs(sizes - 1) < EXACT)
    has_fractions = bool(np.any((sizes > 0) & (sizes < 1 - EXACT)))
    return has_fractions and 0 < at_one < FEWEST_PEOPLE and sizes.max() < 1 + EXACT


def _imputation(numbers: Floats) -> str | None:
    """A description of the mean or median imputation that the numbers show, or None."""
    values, counts = np.unique(numbers, return_counts=True)
    if len(values) < 3:
        return None
    fractions, mean = np.where(values == np.round(values), 0, counts), numbers.mean()
    off = abs(values[fractions.argmax()] - mean)
    if fractions.max() > 1 and off < EXACT * (numbers.std() + abs(mean)):
        return "filled in with its mean"
    # A value that many share anyway, as 40 hours a week is, does not move with one person.
    commonest, next_most = counts.argmax(), np.sort(counts)[-2]
    lone = np.sum(counts == 1) > 0.5 * (len(numbers) - counts[commonest])
    if lone and counts[commonest] >= FEWEST_PEOPLE * max(next_most / 3, 1):
        if abs(counts[:commonest].sum() - counts[commonest + 1 :].sum()) <= next_most:
            return "filled in with its median"
        if abs(values[commonest] - mean) < min(1, NEAR * numbers.std()):
            return "filled in with its mean"
    return None


def _encoding(numbers: Floats, targets: Floats, binary: bool) -> str | None:
    """A description of the target or frequency encoding that the numbers show, or None."""
    values, which, counts = np.unique(numbers, return_inverse=True, return_counts=True)
    if len(values) < 2 or set(values[:3]) <= {0, 1}:
        return None
    means = np.bincount(which, targets) / counts
    for each in (means, 1 - means)[: 1 + binary]:
        if np.allclose(values, each, rtol=1e-6, atol=ROUNDING * min(targets.std(), 1) * 2):
            return "like the label's mean in each category"
    for total in (1, len(numbers)) if len(values) > 2 and values[0] > 0 else ():
        # Categories of one size have one value between them.
        alike = counts / (values * total)
        if np.isclose(np.median(alike), 1) and np.allclose(alike, np.maximum(np.round(alike), 1)):
            return "like the size of each category"
    return None


def _is_ordinal(numbers: Floats, people: Ints) -> bool:
    """Whether the column looks ordinal-encoded, with a code that only one person has.

    Removing that person would shift the codes of many others.
    """
    values = np.unique(numbers)
    if len(values) < 3 or values[0] not in (0, 1) or (np.diff(values) != 1).any():
        return False
    holders = pd.Series(people).groupby(numbers).nunique().to_numpy()
    # The long tail of a count has lone values too, but no common one above them.
    most_above = np.maximum.accumulate(holders[::-1])[::-1]
    return bool(((holders == 1) & (most_above >= FEWEST_PEOPLE)).any() or (holders == 1).all())
