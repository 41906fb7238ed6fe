"""What an attack is given and what it returns.

`Evidence` has no member column, and its rows are ordered by a hash of their content, so an attack
can read neither the truth nor the order of the user's file.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from rowleak.core.model import Floats, Ints, Model, Predictions

# Calls a function on each item, perhaps on several cores, and yields the results in order.
ParallelMap = Callable[[Callable[[Any], Any], Sequence[Any]], Iterator[Any]]
# How many cores may be used at the moment.
Cores = Callable[[], int]


@dataclass(frozen=True)
class Evidence:
    # None when the table holds the predictions.
    model: Model | None
    features: pd.DataFrame
    # For a classifier, each row's position in `predictions.classes`, or -1 for a label that the
    # model never saw. For a regressor, the label itself.
    labels: Ints | Floats
    predictions: Predictions
    # How many of the rows trained the model.
    member_count: int


@dataclass(frozen=True)
class Finding:
    # One finite score for each row of the evidence; higher means more likely a member.
    scores: Floats
    # JSON values that record how the attack ran.
    parameters: Mapping[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    # Each reason why it did less than a verdict below medium needs, with the next step.
    gaps: tuple[str, ...] = ()


@dataclass(frozen=True)
class Context:
    seed: int = 0
    # An attack sizes its work to this from a cost estimate, never from a clock, so that the same
    # request gives the same scores on a busy machine.
    budget_seconds: float = 300.0
    parallel_map: ParallelMap = map
    # For threads, where the work shares one large array.
    cores: Cores = lambda: 1
    # Called with the share of this attack's work that is done.
    progress: Callable[[float], None] = lambda done: None
    # The findings of the attacks that ran before this one, by name.
    earlier: Mapping[str, Finding] = field(default_factory=dict)


# Raises NotApplicableError where it cannot run.
Attack = Callable[[Evidence, Context], Finding]
