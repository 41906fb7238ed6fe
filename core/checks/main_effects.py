"""Split a model's predictions into one part for each column that they lean on.

The parts are those of an additive model of the predictions, fitted by backfitting. Labels play no
part in it.
"""

import numpy as np
import pandas as pd

from rowleak.core import criteria
from rowleak.core.runtime.arrays import Floats, Ints
from rowleak.core.table.columns import comparable

# A column of numbers is cut into this many ranges. Twice as many values are kept as they are.
RANGES = 8
MOST_COLUMNS = 30
ROUNDS = 6


def main_effects(features: pd.DataFrame, outputs: Floats) -> dict[str, Floats]:
    """The part of `outputs` that each important column explains, given the others.

    `outputs` and each part have shape (n_rows, n_outputs).
    """
    rest = outputs - outputs.mean(axis=0)
    least = criteria.CALIBRATION_MIN_EFFECT * np.linalg.norm(rest)
    bins = {str(name): _bins(comparable(cells)) for name, cells in features.items()}
    alone = {name: np.linalg.norm(_bin_means(rest, codes)) for name, codes in bins.items()}
    strongest = sorted(bins, key=lambda name: -alone[name])[:MOST_COLUMNS]
    effects = {name: np.zeros_like(rest) for name in strongest}
    for name in ROUNDS * strongest:
        rest = rest + effects[name]
        effects[name] = _bin_means(rest, bins[name])
        rest = rest - effects[name]
    return {name: effect for name, effect in effects.items() if np.linalg.norm(effect) > least}


def _bins(cells: pd.Series) -> Ints:
    """Each row's range or category, numbered from 0. The rarest categories are pooled."""
    if cells.dtype.kind in "biuf" and cells.nunique() > RANGES:
        cells = pd.Series(np.ceil(cells.rank(pct=True) * RANGES))
    codes = pd.factorize(cells, use_na_sentinel=False)[0]
    places = np.argsort(np.argsort(-np.bincount(codes), kind="stable"))
    return np.asarray(np.minimum(places[codes], 2 * RANGES))


def _bin_means(values: Floats, codes: Ints) -> Floats:
    totals = np.column_stack([np.bincount(codes, column) for column in values.T])
    return np.asarray((totals / np.bincount(codes)[:, None])[codes])
