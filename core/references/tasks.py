"""One reference as a task, and the store through which audits share and reuse such tasks."""

import platform
import sys
from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import Protocol

import joblib

from rowleak.core.references.trainer import Trainer, fresh_copy, nested
from rowleak.core.runtime.arrays import Bools, Floats

# Besides the libraries of the estimator's own steps, these decide what any training gives.
COMMON_LIBRARIES = ("numpy", "pandas", "scipy", "sklearn")


@dataclass(frozen=True)
class Task:
    """All that is needed to train one reference, in any process."""

    recipe: Trainer
    inside: Bools
    seed: int
    # The estimated time to train it.
    seconds: float
    # A hash of all that decides its outputs. It is empty if the task is not worth storing.
    key: str = ""

    def train(self) -> Floats | str:
        """The reference's outputs, or the name of the error that stopped it."""
        try:
            return self.recipe.outputs(self.inside, self.seed)
        except MemoryError:
            raise
        except Exception as error:
            return type(error).__name__

    def versions(self) -> dict[str, str]:
        """The software that this process would train it with."""
        steps = {type(step).__module__.partition(".")[0] for step in nested(self.recipe.estimator)}
        libraries = {
            name: str(getattr(sys.modules[name], "__version__", ""))
            for name in {*COMMON_LIBRARIES, *steps}
        }
        python = f"{platform.python_version()} on {platform.machine()}"
        return libraries | {"rowleak": version("rowleak"), "python": python}


@dataclass(frozen=True)
class Supply:
    """The help that an audit can count on."""

    # The keys of the tasks whose outputs are stored.
    stored: Collection[str] = ()
    # How many workers are free to train at once, the audit's own among them.
    workers: int = 1


class ReferenceStore(Protocol):
    """Keeps references' outputs between audits, and has other workers train some of them."""

    def look_up(self, keys: Sequence[str]) -> Supply:
        """Get ready to supply these tasks' outputs."""

    def sharing(self, tasks: Sequence[Task]) -> AbstractContextManager[None]:
        """Within the block, other workers may train these tasks, starting from the last."""

    def outputs(self, task: Task) -> Floats | str:
        """What `task.train()` gives: stored, from another worker, or trained here and stored."""


def with_keys(tasks: Sequence[Task]) -> list[Task]:
    """The tasks, which share one table, each with its key. They get none if they cannot be hashed.

    The key leaves out what training overrides, such as the model's own seed and thread count.
    """
    try:
        table = joblib.hash(replace(tasks[0].recipe, estimator=None), "sha1")
        keyed = []
        for task in tasks:
            estimator = fresh_copy(task.recipe.estimator, task.seed)
            parts = table, estimator, task.inside, task.seed, task.versions()
            keyed.append(replace(task, key=joblib.hash(parts, "sha1")))
    except MemoryError:
        raise
    # An estimator that cannot be cloned or pickled may raise anything.
    except Exception:
        return list(tasks)
    return keyed
