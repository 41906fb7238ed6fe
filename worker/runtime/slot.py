"""One process of a worker, which runs one job at a time and sweeps beside it."""

import ctypes
import gc
import logging
import multiprocessing
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import joblib

from rowleak.backend import Backend
from rowleak.settings import Settings
from rowleak.store import lifecycle, slots
from rowleak.store.tables import new_id
from rowleak.worker.runner import Runner
from rowleak.worker.runtime.periodic import attempt, every
from rowleak.worker.runtime.scratch import prune_scratch
from rowleak.worker.sandbox.host import Sandbox
from rowleak.worker.scheduling.upkeep import requeue_abandoned, resend_overdue

SWEEP_SECONDS = 1

log = logging.getLogger(__name__)


def cores_of(settings: Settings) -> int:
    """How many cores a worker shares among its jobs. joblib follows a container's quota."""
    return settings.cores or int(joblib.cpu_count())


class Board:
    """Which of a worker's slots are busy, in memory that they share."""

    def __init__(self, settings: Settings) -> None:
        self.cores = cores_of(settings)
        self.slots = min(self.cores, settings.max_slots)
        self.busy = multiprocessing.RawArray(ctypes.c_bool, self.slots)

    def cores_for(self, index: int) -> int:
        """The busy slots divide the cores, and together never use more than there are."""
        busy = [slot for slot, flag in enumerate(self.busy[:]) if flag or slot == index]
        return len(range(busy.index(index), self.cores, len(busy)))


class Slot:
    def __init__(
        self,
        backend: Backend,
        board: Board,
        index: int,
        *,
        alive_file: Path | None,
        restart: Callable[[], None],
    ) -> None:
        self._backend, self._board, self._index = backend, board, index
        self._id, self._alive_file, self._restart = new_id(), alive_file, restart
        self._in_use, self._stopping = threading.Lock(), threading.Event()
        self._runner = Runner(
            backend, Sandbox(), cores=lambda: board.cores_for(index), stopping=self._stopping.is_set
        )
        # When the broker last delivered anything.
        self._last_heard = time.monotonic()
        self._patience = backend.settings.heartbeat_timeout_seconds
        board.busy[index] = False
        # Writing scores sets off collections, which need not walk over all that was imported.
        gc.freeze()
        every(self._patience / 5, self._check_in, until=self._stopping)
        every(SWEEP_SECONDS, self._sweep, until=self._stopping)
        every(SWEEP_SECONDS, self._work_unprompted, until=self._stopping)
        every(60, lambda: prune_scratch(backend.settings), until=self._stopping)

    def run_job(self, job_id: str) -> None:
        self._on_message(lambda: self._runner.run_job(job_id, via="broker"))

    def read_columns(self, dataset_id: str) -> None:
        self._on_message(lambda: self._runner.read_columns(dataset_id))

    def stop(self) -> None:
        """Have the running job handed back, and take no other."""
        self._stopping.set()

    def close(self) -> None:
        self.stop()
        with self._in_use:
            self._runner.sandbox.close()
        attempt(self._check_out)

    def _on_message(self, work: Callable[[], None]) -> None:
        self._last_heard = time.monotonic()
        with self._occupied():
            attempt(work)
            self._last_heard = time.monotonic()

    @contextmanager
    def _occupied(self) -> Iterator[None]:
        with self._in_use:
            self._board.busy[self._index] = True
            try:
                yield
            finally:
                self._board.busy[self._index] = False

    def _is_free(self) -> bool:
        return not self._in_use.locked() and not self._stopping.is_set()

    def _check_in(self) -> None:
        """An idle slot counts as alive only once its sandbox is ready for a job."""
        while self._in_use.acquire(blocking=False):
            try:
                if self._stopping.is_set():
                    return
                if self._runner.sandbox.is_warm():
                    break
            finally:
                self._in_use.release()
            time.sleep(0.1)
        with self._backend.database.write() as session:
            slots.check_in(session, self._id)
        if self._alive_file:
            self._alive_file.touch()

    def _check_out(self) -> None:
        with self._backend.database.write() as session:
            slots.check_out(session, self._id)

    def _sweep(self) -> None:
        requeue_abandoned(self._backend)
        # While every slot is busy, a waiting job is no sign of a lost message.
        if self._is_free():
            resend_overdue(self._backend)

    def _work_unprompted(self) -> None:
        """Take jobs straight from the database while the broker delivers none."""
        while self._is_free() and time.monotonic() - self._last_heard > self._patience:
            with self._backend.database.read() as session:
                job_id = lifecycle.longest_waiting(session, at_least_seconds=self._patience)
            if job_id is None:
                return
            # A consumer can look connected and hear nothing. Only a new one cures that.
            deaf = self._backend.queue.is_reachable()
            heard = self._last_heard
            with self._occupied():
                self._runner.run_job(job_id, via="database")
            if deaf and heard == self._last_heard:
                log.warning("the broker answers but delivers nothing, so this slot restarts")
                self._restart()
