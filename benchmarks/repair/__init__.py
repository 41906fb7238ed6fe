"""The repair's accuracy, speed and privacy, measured."""

import time

import numpy as np
import pandas as pd

from rowleak.core.repair.rows import TrainingRows
from rowleak.core.repair.text import write
from rowleak.core.repair.training import train_privately


def timed_training(
    table: pd.DataFrame, mu: float, *, classifies: bool, named: bool = False
) -> tuple[str, float]:
    """The file for a table whose label is `target`, as a repair trains it, and the CPU seconds.

    With `named`, each row is a person, as if a `person_column` said so.
    """
    rows = TrainingRows(
        table.drop(columns="target"), table["target"], named=np.full(len(table), named)
    )
    start = time.process_time()
    model, _ = train_privately(rows, mu, classifies=classifies)
    return write(model), time.process_time() - start
