"""Stored and shared references as the child sees them. Only the worker can reach the database.

Each reference's outputs are a file in the exchange's folder, which either side may write.
"""

import pickle
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, BinaryIO

from pydantic import BaseModel, Field

from rowleak.worker.sandbox.exchange import Exchange

if TYPE_CHECKING:
    from rowleak.core.references.tasks import Supply, Task
    from rowleak.core.runtime.arrays import Floats

POLL_SECONDS = 0.01
# The worker makes file names of these, so it must not take the child's word for them.
Name = Annotated[str, Field(pattern=r"^[0-9a-f]{32,40}$")]
Keys = Annotated[list[Name], Field(max_length=100)]


class Wanted(BaseModel):
    """The child asks for these references."""

    keys: Keys


class Found(BaseModel):
    """The worker's answer. The stored references' files are in place."""

    stored: list[str]
    # The slots beside this one, and how many of them are free.
    other_slots: int
    free_slots: int


class Offer(BaseModel):
    """The references that other workers may train now, and the name of the plan that has them."""

    plan: Name | None = None
    keys: Keys = []


class Elsewhere(BaseModel):
    """The references that other workers are training."""

    keys: set[str] = set()


@dataclass(frozen=True)
class ReferenceFiles:
    """Where the two sides leave things for each other."""

    folder: Path

    def outputs(self, key: str) -> Path:
        """A reference's answers for every row."""
        return self.folder / f"{key}.npy"

    def started(self, key: str) -> Path:
        """An empty file, which says that the child is training this reference itself."""
        return self.folder / f"{key}.started"

    def plan(self, name: str) -> Path:
        """A pickle of tasks, which only another confined child ever opens."""
        return self.folder / f"{name}.plan"

    def write(self, path: Path, fill: Callable[[BinaryIO], object]) -> None:
        """Make one of these files in one step."""
        draft = self.folder / f"{uuid.uuid4().hex}.draft"
        with draft.open("wb") as file:
            fill(file)
        draft.replace(path)


class ChildStore:
    """The child's `ReferenceStore`. `outputs` may be called from its forks and threads."""

    def __init__(self, exchange: Exchange) -> None:
        self._exchange, self._files = exchange, ReferenceFiles(exchange.folder)
        self._has_company = False

    def look_up(self, keys: Sequence[str]) -> "Supply":
        """Have the worker fetch those of these references that are stored."""
        from rowleak.core.references.tasks import Supply

        self._exchange.post(Wanted(keys=list(keys)))
        while (found := self._exchange.peek(Found)) is None:
            time.sleep(POLL_SECONDS)
        self._exchange.withdraw(Found)
        self._has_company = found.other_slots > 0
        return Supply(found.stored, workers=1 + found.free_slots)

    @contextmanager
    def sharing(self, tasks: Sequence["Task"]) -> Iterator[None]:
        """Offer the untrained tasks to other workers, all but the one that this starts with."""
        spare = [task for task in tasks if not self._files.outputs(task.key).exists()][1:]
        if self._has_company and spare:
            name, plan = uuid.uuid4().hex, {task.key: (task, task.versions()) for task in spare}
            self._files.write(self._files.plan(name), lambda file: pickle.dump(plan, file, 5))
            self._exchange.post(Offer(plan=name, keys=list(plan)))
        try:
            yield
        finally:
            self._exchange.post(Offer())

    def outputs(self, task: "Task") -> "Floats | str":
        """Wait for a reference only while some worker is training it. Otherwise train it here."""
        import numpy as np

        from rowleak.core.runtime.deadline import check_deadline

        path = self._files.outputs(task.key)
        while (
            not path.exists() and task.key in (self._exchange.peek(Elsewhere) or Elsewhere()).keys
        ):
            check_deadline()
            time.sleep(POLL_SECONDS)
        if path.exists():
            return np.asarray(np.load(path))
        self._files.started(task.key).touch()
        outputs = task.train()
        if not isinstance(outputs, str):
            self._files.write(path, lambda file: np.save(file, outputs))
        return outputs
