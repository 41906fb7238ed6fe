"""Train the planned references, and combine their outputs into what the attack compares."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from math import ceil
from typing import TypeVar

import numpy as np

from rowleak.core.models.refit import Shape, refit_of
from rowleak.core.references import cost
from rowleak.core.references.comparison import References
from rowleak.core.references.control import ReferenceFit
from rowleak.core.references.encoding import Singles
from rowleak.core.references.signals import Signals
from rowleak.core.references.tasks import Supply, Task
from rowleak.core.references.work import Work
from rowleak.core.runtime.arrays import Bools, Floats

# The share of the attack that is done once the references are trained.
TRAINED = 0.95
# A slower reference is trained in a forked process, which can be killed at the deadline.
SHORT_SECONDS = 0.5

Read = TypeVar("Read")


class RefitError(Exception):
    """Too few references were trained. Holds only an error's type, as its text may quote cells."""


@dataclass(frozen=True)
class Trained:
    """The references that could be trained, and a record of the rest."""

    references: References
    fits: list[ReferenceFit]
    failures: list[str]
    # How many references an unlimited budget would have bought, and how many were in the store.
    wanted: int
    reused: int
    # The estimated seconds for one reference, and for all the training.
    each: float
    estimated_seconds: float
    # What choosing a stand-in would cost, under a budget that buys the usual number.
    choosing_seconds: float = 0.0


def train(
    tasks: Sequence[Task], supply: Supply, signals: Signals, shape: Shape, work: Work
) -> Trained:
    """Carry out a plan. Raises RefitError if too few of its references succeed."""

    def read(task: Task, outputs: Floats) -> tuple[Singles, ReferenceFit]:
        own = signals.own(outputs)
        return signals.read(own), ReferenceFit.of(own[0], outputs, task.recipe.labels, task.inside)

    kept = np.empty((len(tasks), *signals.target.shape), dtype=np.float32)
    inside: list[Bools] = []
    fits: list[ReferenceFit] = []
    failures: list[str] = []
    for task, result in zip(tasks, read_each(tasks, read, work, until=TRAINED), strict=True):
        if isinstance(result, str):
            failures.append(result)
        else:
            kept[len(fits)] = result[0]
            fits.append(result[1])
            inside.append(task.inside)
    if len(fits) < cost.FEWEST_REFERENCES:
        raise RefitError(failures[0])
    references = References(kept[: len(fits)], np.array(inside), signals.traits)
    each = tasks[0].seconds
    wanted = cost.reference_count(shape, each, np.inf)
    return Trained(references, fits, failures, wanted, len(supply.stored), each, len(tasks) * each)


def read_each(
    tasks: Sequence[Task], read: Callable[[Task, Floats], Read], work: Work, *, until: float
) -> Iterator[Read | str]:
    """Yields what `read` makes of each task's outputs, or the name of the error that stopped it."""

    def one(task: Task) -> Read | str:
        outputs = work.store.outputs(task) if work.store and task.key else task.train()
        return outputs if isinstance(outputs, str) else read(task, outputs)

    longest = max(task.seconds for task in tasks)
    estimators = (task.recipe.estimator for task in tasks)
    shared = [task for task in tasks if task.key and task.seconds >= cost.WORTH_SHARING_SECONDS]
    with work.store.sharing(shared) if work.store and shared else nullcontext():
        if longest < SHORT_SECONDS and all(refit_of(e).runs_in_threads(e) for e in estimators):
            yield from work.map_in_threads(one, tasks, until=until)
        else:
            yield from work.map(one, tasks, until=until, batch=ceil(0.1 / longest))
