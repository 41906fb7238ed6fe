"""The Celery worker: thin tasks, and the wiring of each pool process to its slot."""

from functools import cache
from pathlib import Path

from billiard.process import current_process
from celery import signals

from rowleak.backend import Backend
from rowleak.queue import READ_COLUMNS, RUN_JOB
from rowleak.settings import Settings
from rowleak.worker.slot import Board, Slot


def run_worker(settings: Settings, alive_file: Path | None) -> None:
    """Run until SIGTERM or SIGINT, which hand running jobs back to the queue."""
    # This refuses bad settings at once. It opens no connection, so none crosses the fork.
    celery = Backend.connect(settings).queue.celery
    board = Board(settings)

    @cache
    def slot() -> Slot:
        return Slot(settings, board, current_process().index, alive_file)

    def run_job(job_id: str) -> None:
        slot().run_job(job_id)

    def read_columns(dataset_id: str) -> None:
        slot().read_columns(dataset_id)

    def stop(**_: object) -> None:
        board.stopping.value = True

    celery.task(run_job, name=RUN_JOB, shared=False)
    celery.task(read_columns, name=READ_COLUMNS, shared=False)
    # Having a receiver keeps Celery from replacing our logging.
    signals.setup_logging.connect(lambda **_: None, weak=False)
    signals.worker_process_init.connect(lambda **_: slot(), weak=False)
    signals.worker_process_shutdown.connect(lambda **_: slot().close(), weak=False)
    signals.worker_shutting_down.connect(stop, weak=False)
    celery.conf.update(worker_proc_alive_timeout=60, worker_redirect_stdouts=False)
    celery.set_current()
    celery.Worker(
        pool_cls="prefork",
        concurrency=settings.slots,
        quiet=True,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    ).start()
