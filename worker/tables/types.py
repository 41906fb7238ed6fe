"""What a table reader is told, and what it hands back."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from rowleak.core.model import Inputs


@dataclass(frozen=True)
class Hints:
    """What the request and the model already say about the table."""

    # Columns that the request names. Each must be present.
    required: tuple[str, ...] = ()
    # Columns that stay text however they look, such as ids with leading zeros.
    text: frozenset[str] = frozenset()
    inputs: Inputs | None = None
    label: str | None = None


@dataclass(frozen=True)
class Table:
    frame: pd.DataFrame
    # How many of the frame's rows came from each source, in order.
    file_rows: tuple[int, ...]
    # How the table was read, as JSON. It never holds a cell's value.
    reading: dict[str, Any]
