"""Runs a LightGBM booster of many classes a few trees at a time."""

from math import ceil
from typing import Any

import numpy as np
from scipy.special import softmax

from rowleak.core.runtime.arrays import Floats

# LightGBM takes each row through all the trees, which is much quicker if they stay in the cache.
TREES_AT_ONCE = 32


def class_probabilities(booster: Any, matrix: Any) -> Floats:
    """What `booster.predict` gives for summed trees under the objective `multiclass`."""
    step = ceil(TREES_AT_ONCE / booster.num_model_per_iteration())
    parts = (
        booster.predict(matrix, start, step, raw_score=True, num_threads=1)
        for start in range(0, booster.current_iteration(), step)
    )
    return np.asarray(softmax(sum(parts), axis=1))
