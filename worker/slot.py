"""One process of a worker's pool, which runs one job at a time and sweeps between them."""

import ctypes
import multiprocessing
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rowleak.backend import Backend
from rowleak.settings import Settings
from rowleak.store import lifecycle, slots
from rowleak.store.tables import new_id
from rowleak.worker.periodic import attempt, every
from rowleak.worker.runner import Runner
from rowleak.worker.sandbox.host import Sandbox
from rowleak.worker.scratch import prune_scratch
from rowleak.worker.upkeep import requeue_abandoned, resend_overdue

SWEEP_SECONDS = 1


class Board:
    """Memory that a worker's processes share. It is made before the pool is forked."""

    def __init__(self, settings: Settings) -> None:
        self._cores = settings.cores
        self.busy = multiprocessing.RawArray(ctypes.c_bool, settings.slots)
        self.stopping = multiprocessing.RawValue(ctypes.c_bool, False)

    def cores_for(self, index: int) -> int:
        """The busy slots divide the cores, and together never use more than there are."""
        busy = [slot for slot, flag in enumerate(self.busy[:]) if flag or slot == index]
        return len(range(busy.index(index), self._cores, len(busy)))


class Slot:
    def __init__(
        self, settings: Settings, board: Board, index: int, alive_file: Path | None
    ) -> None:
        self._backend, self._board, self._index = Backend.connect(settings), board, index
        self._runner = Runner(
            self._backend,
            Sandbox(),
            cores=lambda: board.cores_for(index),
            stopping=lambda: bool(board.stopping.value),
        )
        self._id, self._alive_file = new_id(), alive_file
        self._in_use = threading.Lock()
        self._closed = threading.Event()
        self._last_heard = time.monotonic()
        board.busy[index] = False
        every(settings.heartbeat_timeout_seconds / 5, self._check_in, until=self._closed)
        every(SWEEP_SECONDS, self._sweep, until=self._closed)
        every(SWEEP_SECONDS, self._work_unprompted, until=self._closed)
        every(60, lambda: prune_scratch(settings), until=self._closed)

    def run_job(self, job_id: str) -> None:
        with self._occupied():
            attempt(lambda: self._runner.run_job(job_id, via="broker"))
            self._last_heard = time.monotonic()

    def read_columns(self, dataset_id: str) -> None:
        with self._occupied():
            attempt(lambda: self._runner.read_columns(dataset_id))

    def close(self) -> None:
        self._closed.set()
        # Waits for a job that the sweep's thread is handing back.
        with self._in_use:
            self._runner.sandbox.close()
        with self._backend.database.write() as session:
            slots.check_out(session, self._id)

    @contextmanager
    def _occupied(self) -> Iterator[None]:
        with self._in_use:
            self._board.busy[self._index] = True
            try:
                yield
            finally:
                self._board.busy[self._index] = False

    def _check_in(self) -> None:
        """An idle slot counts as alive only while its sandbox is ready for a job."""
        while self._in_use.acquire(blocking=False):
            try:
                if self._closed.is_set():
                    return
                if self._runner.sandbox.is_warm(wait_seconds=0.2):
                    break
            finally:
                self._in_use.release()
            time.sleep(0.05)
        with self._backend.database.write() as session:
            slots.check_in(session, self._id)
        if self._alive_file:
            self._alive_file.touch()

    def _sweep(self) -> None:
        requeue_abandoned(self._backend)
        # While every slot is busy, a waiting job is no sign of a lost message.
        if not self._in_use.locked() and not self._board.stopping.value:
            resend_overdue(self._backend)

    def _work_unprompted(self) -> None:
        """Take jobs straight from the database while the broker delivers none.

        This covers a broker that is down, and a consumer that looks connected but hears nothing.
        """
        patience = self._backend.settings.heartbeat_timeout_seconds
        while (
            time.monotonic() - self._last_heard > patience
            and not self._in_use.locked()
            and not self._board.stopping.value
        ):
            with self._backend.database.read() as session:
                job_id = lifecycle.longest_waiting(session, at_least_seconds=patience)
            if job_id is None:
                return
            with self._occupied():
                self._runner.run_job(job_id, via="database")
