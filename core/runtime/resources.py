"""What a piece of work may spend: time and cores."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

# Calls a function on each item, perhaps on several cores, and yields the results in order.
ParallelMap = Callable[[Callable[[Any], Any], Sequence[Any]], Iterator[Any]]
# How many cores may be used at the moment.
Cores = Callable[[], int]


@dataclass(frozen=True)
class Resources:
    """The time and the cores for a piece of work, with its seed and a way to report progress."""

    seed: int = 0
    # Work is sized to this from a cost estimate, never from a clock, so that the same
    # request gives the same scores on a busy machine.
    budget_seconds: float = 300.0
    parallel_map: ParallelMap = map
    # The cores available for threads, which suit work that shares one large array.
    cores: Cores = lambda: 1
    # Called with the share of the work that is done.
    progress: Callable[[float], None] = lambda done: None
    # The request's whole time budget, of which `budget_seconds` is a share. Advice is given in it.
    whole_budget_seconds: float | None = None
