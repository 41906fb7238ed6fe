"""Measure how much predictions and labels depend on each column, cut into ranges."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from rowleak.core import criteria
from rowleak.core.runtime.arrays import Floats, Ints
from rowleak.core.table.columns import comparable

# A column of numbers is cut into this many ranges. Twice as many values are kept as they are.
RANGES = 8
MOST_COLUMNS = 30
ROUNDS = 6


def binned(features: pd.DataFrame) -> dict[str, Ints]:
    """Each row's range or category in each column, numbered from 0."""
    return {str(name): _bins(comparable(cells)) for name, cells in features.items()}


def main_effects(bins: Mapping[str, Ints], outputs: Floats) -> dict[str, Floats]:
    """The part of `outputs` that each important column explains, given the others.

    The parts are those of an additive model, fitted by backfitting. `outputs` and each part have
    shape (n_rows, n_outputs).
    """
    rest = outputs - outputs.mean(axis=0)
    least = criteria.CALIBRATION_MIN_EFFECT * np.linalg.norm(rest)
    alone = {name: np.linalg.norm(_bin_means(rest, codes)) for name, codes in bins.items()}
    strongest = sorted(bins, key=lambda name: -alone[name])[:MOST_COLUMNS]
    effects = {name: np.zeros_like(rest) for name in strongest}
    for name in ROUNDS * strongest:
        rest = rest + effects[name]
        effects[name] = _bin_means(rest, bins[name])
        rest = rest - effects[name]
    return {name: effect for name, effect in effects.items() if np.linalg.norm(effect) > least}


def ignored_column(bins: Mapping[str, Ints], outputs: Floats, truths: Floats) -> str | None:
    """The column that predicts the labels best, if the outputs follow it far less than others."""
    outputs, truths = outputs - outputs.mean(axis=0), truths - truths.mean(axis=0)
    explained, by_chance, followed = {}, {}, {}
    for name, codes in bins.items():
        pattern = _bin_means(truths, codes)
        explained[name] = np.sum(pattern**2)
        by_chance[name] = codes.max() * np.sum(truths**2) / len(truths)
        followed[name] = np.sum(pattern * outputs) / (explained[name] + 1e-12)
    best = max(bins, key=lambda name: explained[name] - by_chance[name], default=None)
    if best is None or explained[best] <= criteria.IGNORED_MIN_F * by_chance[best]:
        return None
    most = max(followed.values())
    return best if most > 1e-6 and followed[best] < criteria.IGNORED_MAX_SHARE * most else None


def _bins(cells: pd.Series) -> Ints:
    if cells.dtype.kind in "biuf" and cells.nunique() > RANGES:
        cells = pd.Series(np.ceil(cells.rank(pct=True) * RANGES))
    # The rarest categories are pooled.
    codes = pd.factorize(cells, use_na_sentinel=False)[0]
    places = np.argsort(np.argsort(-np.bincount(codes), kind="stable"))
    return np.asarray(np.minimum(places[codes], 2 * RANGES))


def _bin_means(values: Floats, codes: Ints) -> Floats:
    totals = np.column_stack([np.bincount(codes, column) for column in values.T])
    return np.asarray((totals / np.bincount(codes)[:, None])[codes])
