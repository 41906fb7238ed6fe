"""A worker: one Celery consumer for each slot, and a parent that replaces any that ends.

Each consumer runs its tasks itself. In Celery's prefork pool, a process that is killed while idle
takes the pool's queue lock with it, and the worker then looks alive but runs nothing.
"""

import logging
import multiprocessing
import os
import signal
import threading
import time
from multiprocessing.process import BaseProcess
from pathlib import Path

from celery import signals

from rowleak.backend import Backend
from rowleak.queue import READ_COLUMNS, RUN_JOB
from rowleak.settings import Settings
from rowleak.worker.runtime.slot import Board, Slot
from rowleak.worker.sandbox.confinement import require_confinement

STOP_SECONDS = 10
# A slot that cannot start is tried again no faster than this.
REPLACE_SECONDS = 0.5

log = logging.getLogger(__name__)


def run_worker(settings: Settings, alive_file: Path | None) -> None:
    """Run until SIGTERM or SIGINT, which hand running jobs back to the queue."""
    # This refuses bad settings at once. It opens no connection, so none crosses a fork.
    Backend.connect(settings)
    if not settings.accept_weak_confinement:
        require_confinement(settings.folder("scratch"))
    board = Board(settings)

    def start(index: int) -> BaseProcess:
        arguments = settings, board, index, alive_file
        process = multiprocessing.get_context("fork").Process(target=_consume, args=arguments)
        process.start()
        return process

    slots: dict[int, BaseProcess] = {}
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        slots.update((index, start(index)) for index in range(board.slots))
        log.info("worker started", extra={"slots": board.slots, "cores": board.cores})
        while True:
            time.sleep(REPLACE_SECONDS)
            for index, process in slots.items():
                if not process.is_alive():
                    log.warning("a slot ended", extra={"exit_code": process.exitcode})
                    slots[index] = start(index)
    except KeyboardInterrupt:
        _stop(list(slots.values()))


def _stop(slots: list[BaseProcess]) -> None:
    for stop in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stop, signal.SIG_IGN)
    deadline = time.monotonic() + STOP_SECONDS
    for process in slots:
        process.terminate()
    for process in slots:
        process.join(max(0, deadline - time.monotonic()))
        process.kill()


def _consume(settings: Settings, board: Board, index: int, alive_file: Path | None) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    backend = Backend.connect(settings)
    slot = Slot(backend, board, index, alive_file=alive_file, restart=_stop_self)
    celery = backend.queue.celery

    def run_job(job_id: str) -> None:
        slot.run_job(job_id)

    def read_columns(dataset_id: str) -> None:
        slot.read_columns(dataset_id)

    celery.task(run_job, name=RUN_JOB, shared=False)
    celery.task(read_columns, name=READ_COLUMNS, shared=False)
    # Having a receiver keeps Celery from replacing our logging.
    signals.setup_logging.connect(lambda **_: None, weak=False)
    signals.worker_shutting_down.connect(lambda **_: slot.stop(), weak=False)
    celery.set_current()
    try:
        celery.Worker(
            pool_cls="solo",
            concurrency=1,
            quiet=True,
            redirect_stdouts=False,
            without_gossip=True,
            without_mingle=True,
            without_heartbeat=True,
        ).start()
    finally:
        slot.close()


def _stop_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    _stop_self()


def _stop_self() -> None:
    """Hand back any job and end, by force if Celery is stuck on its broker."""
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(STOP_SECONDS)
    os.kill(os.getpid(), signal.SIGKILL)
