"""Showing that a job is alive, and noticing when it is no longer ours to run."""

import threading
from collections.abc import Callable
from typing import Self

from rowleak.backend import Backend
from rowleak.store import lifecycle
from rowleak.store.lifecycle import Claim
from rowleak.worker.runtime.periodic import every

BEAT_SECONDS = 0.5


class StopRequestedError(Exception):
    """The job was cancelled or given to another worker, or this worker is shutting down."""


class Heartbeat:
    """Keeps a claim alive, from a thread, so also through a long download or a slow write."""

    def __init__(self, backend: Backend, claim: Claim, *, stopping: Callable[[], bool]) -> None:
        self._database, self._claim, self._stopping = backend.database, claim, stopping
        self._stage, self._progress = "starting", 0.0
        self._over = threading.Event()

    def __enter__(self) -> Self:
        every(BEAT_SECONDS, self._beat, until=self._over, at_once=False)
        return self

    def __exit__(self, *_: object) -> None:
        self._over.set()

    def report(self, stage: str, progress: float) -> None:
        """Note the progress for the next beat, and raise if the work should stop."""
        self._stage, self._progress = stage, min(max(self._progress, progress), 0.99)
        if self._over.is_set() or self._stopping():
            raise StopRequestedError

    def _beat(self) -> None:
        with self._database.write() as session:
            if not lifecycle.heartbeat(
                session, self._claim, stage=self._stage, progress=round(self._progress, 3)
            ):
                self._over.set()
