"""Which of the model's classes each row's label stands for."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from rowleak.core.model import Floats, Ints, Label, Predictions
from rowleak.core.prepare.columns import listing
from rowleak.errors import MismatchError, TableError, row_name

UNSEEN = -1
# A label that the model lacks beside a class that the table lacks is a rare class on each side, or
# else another coding, such as 1/2 against 0/1. Past this share of the rows it is the coding.
RARE = 0.02
# How many standard errors better another pairing must fit before the usual one is doubted.
CONVINCING = 5.0


@dataclass(frozen=True)
class Classes:
    """A label column: its distinct labels, ascending, and each row's position among them."""

    names: tuple[Label, ...]
    codes: Ints


def meaning(label: object) -> float | str:
    """One value for the spellings of a label: 1, 1.0, "1", True and "TRUE" are all 1."""
    text = str(label).strip().casefold()
    if text in ("true", "false"):
        return int(text == "true")
    try:
        number = float(text)
    except ValueError:
        return text
    return number if math.isfinite(number) else text


def read_classes(column: pd.Series, role: str = "label") -> Classes:
    codes, distinct = pd.factorize(column)
    names = [v if isinstance(v, str | int | float) else str(v) for v in distinct.tolist()]
    blank = np.array([name == "" for name in names] + [True])[codes]
    if blank.any():
        where = row_name(int(blank.argmax()))
        raise TableError(f"The {role} column {column.name!r} is blank in {where}.")
    numeric = not any(isinstance(meaning(name), str) for name in names)
    keys: list[float] | list[str]
    keys = [float(meaning(n)) for n in names] if numeric else [str(n) for n in names]
    order = np.argsort(keys, kind="stable")
    return Classes(tuple(names[i] for i in order), np.argsort(order)[codes])


def read_numbers(column: pd.Series, role: str) -> Floats:
    numbers = pd.to_numeric(column, errors="coerce").to_numpy(dtype=np.float64, na_value=np.nan)
    finite = np.isfinite(numbers)
    if not finite.all():
        raise TableError(
            f"The {role} column {column.name!r} must hold numbers, but is blank, NaN, infinite or "
            f"text in {row_name(int(finite.argmin()))}."
        )
    return numbers


def match(labels: Sequence[Label], classes: Sequence[Label]) -> Ints:
    """Each label's position among the classes: by its spelling, or failing that its meaning."""
    spelt = {str(name): position for position, name in enumerate(classes)}
    meant: dict[float | str, int] = {}
    for position, name in enumerate(classes):
        meant[meaning(name)] = UNSEEN if meaning(name) in meant else position
    found = [spelt.get(str(label), meant.get(meaning(label), UNSEEN)) for label in labels]
    return np.array(found, dtype=np.intp)


def align(labels: Classes, predictions: Predictions) -> tuple[Ints, list[str]]:
    """The class of each distinct label, and notes on any pairing that had to be worked out."""
    positions = match(labels.names, predictions.classes)
    count = len(predictions.classes)
    if not predictions.classes_named and UNSEEN in positions and len(labels.names) == count:
        positions = best_pairing(labels.codes, predictions.values)
        in_order = bool((positions == np.arange(count)).all())
        how = "in ascending order" if in_order else "by its predictions, not in ascending order"
        return positions, [
            f"The model numbers its classes without naming them. Labels were paired with them "
            f"{how}: {listing(labels.names[i] for i in np.argsort(positions))}."
        ]
    absent = np.setdiff1d(np.arange(count), positions)
    unseen_share = np.mean(positions[labels.codes] == UNSEEN)
    absent_share = predictions.values.mean(axis=0)[absent].sum()
    recoded = unseen_share > 0 and len(absent) > 0 and max(unseen_share, absent_share) > RARE
    if unseen_share == 1 or recoded:
        raise MismatchError(
            f"The table's labels are {listing(labels.names)}, but the model's classes are "
            f"{listing(predictions.classes)}. Check label_column, and spell the labels as they "
            "were spelt in training."
        )
    return positions, []


def best_pairing(codes: Ints, probabilities: Floats) -> Ints:
    """Label i goes with column i, unless the predictions clearly fit another pairing better."""
    rows, count = probabilities.shape
    usual = np.arange(count)
    # Centred, so that a model which favours the commonest class is not taken for a swapped one.
    centred = probabilities - probabilities.mean(axis=0)
    fit = np.column_stack([np.bincount(codes, column, count) for column in centred.T])
    best: Ints = linear_sum_assignment(fit, maximize=True)[1]
    gain = centred[np.arange(rows), best[codes]] - centred[np.arange(rows), codes]
    noise = max(math.sqrt(np.sum(gain**2)), 1e-6)
    return best if gain.sum() > CONVINCING * noise else usual
