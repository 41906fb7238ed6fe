"""The repair's accuracy, speed and privacy, measured."""

import time

import numpy as np
import pandas as pd

from rowleak.core.repair import noise
from rowleak.core.repair.boosting import train
from rowleak.core.repair.budget import Budget
from rowleak.core.repair.text import write


def timed_training(table: pd.DataFrame, mu: float, *, classifies: bool) -> tuple[str, float]:
    """The file for a table whose label is `target`, as a repair trains it, and the CPU seconds."""
    features = table.drop(columns="target")
    start = time.process_time()
    budget = Budget(mu, None, noise.secure, np.random.default_rng())
    model = train(features, table["target"], budget, np.random.default_rng(), classifies=classifies)
    return write(model), time.process_time() - start
