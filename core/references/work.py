"""The seeds, cores and progress that the steps of training references share."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from rowleak.core.models.refit import Shape
from rowleak.core.references.subsets import draw_subsets
from rowleak.core.references.tasks import ReferenceStore
from rowleak.core.runtime.arrays import Bools, Ints
from rowleak.core.runtime.resources import Resources
from rowleak.core.runtime.threads import one_thread, thread_pool


@dataclass
class Work:
    """Hands out seeds, spreads calls over the cores with one thread each, and reports progress."""

    context: Resources
    rng: np.random.Generator
    people: Ints | None = None
    store: ReferenceStore | None = None
    done: float = 0.0

    def seeds(self, count: int) -> list[int]:
        """New seeds, in an order that does not depend on the number of cores."""
        return [int(seed) for seed in self.rng.integers(2**31 - 1, size=count)]

    def subsets(self, shape: Shape, count: int) -> Bools:
        """Shape (count, n_rows): each reference's training rows. A person's rows stay together."""
        if self.people is None:
            return draw_subsets(shape.rows, shape.members, count, self.rng)
        people = int(self.people.max()) + 1
        members = max(1, round(people * shape.members / shape.rows))
        return draw_subsets(people, members, count, self.rng)[:, self.people]

    def map(
        self, call: Callable[[Any], Any], items: Sequence[Any], *, until: float, batch: int = 1
    ) -> Iterator[Any]:
        """Yields `call(item)` for each item, while the progress advances to `until`.

        Each batch may cost a fork, so quick calls should be given a larger `batch`.
        """
        batches = [items[start : start + batch] for start in range(0, len(items), batch)]
        results = self.context.parallel_map(partial(on_one_thread, call), batches)
        return chain.from_iterable(self._counted(results, len(batches), until))

    def map_in_threads(
        self, call: Callable[[Any], Any], items: Sequence[Any], *, until: float
    ) -> Iterator[Any]:
        """Like `map`, for calls that are sure to be short.

        Threads start faster than processes, but cannot be killed at the deadline.
        """
        threads = thread_pool(self.context.cores)
        # Warnings may quote cells. Both settings are process-wide, so the threads must not set
        # them.
        with warnings.catch_warnings(action="ignore"), one_thread():
            try:
                yield from self._counted(threads.map(call, items), len(items), until)
            finally:
                threads.shutdown(cancel_futures=True)

    def _counted(self, results: Iterator[Any], count: int, until: float) -> Iterator[Any]:
        begun = self.done
        for finished, result in enumerate(results, 1):
            self.done = max(self.done, until - (until - begun) * (1 - finished / count))
            self.context.progress(self.done)
            yield result


def on_one_thread(call: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    """Calls it on each item, with no warnings, since those may quote cells."""
    with warnings.catch_warnings(action="ignore"), one_thread():
        return [call(item) for item in items]
