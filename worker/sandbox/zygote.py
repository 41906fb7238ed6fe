"""The warm process. For each folder that it is sent, it forks a child and reports how it ended."""

import gc
import importlib
import multiprocessing
import os
import signal
import sys
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path

from threadpoolctl import ThreadpoolController

from rowleak.core.registry import ATTACKS
from rowleak.worker.jobs import KINDS
from rowleak.worker.sandbox.child import carry_out
from rowleak.worker.sandbox.confinement import call_filter, die_with_parent
from rowleak.worker.sandbox.exchange import Exchange, Order
from rowleak.worker.sandbox.host import OUT_OF_MEMORY, READY, STOP
from rowleak.worker.sandbox.memory import uses_more_than

# Imported lazily elsewhere, which here would mean once for every job.
PRELOADED = (
    *("rowleak.examine", "rowleak.readers.models", "rowleak.worker.sandbox.remote"),
    *(f"rowleak.core.attacks.{name}" for name in ATTACKS),
)
PRELOADED_IF_INSTALLED = ("landlock", "lightgbm", "xgboost")
WATCH_SECONDS = 0.2


def serve(worker: Connection) -> None:
    """Warm up, and then run a child for each folder until the worker is gone."""
    for name in PRELOADED:
        importlib.import_module(name)
    for name in PRELOADED_IF_INSTALLED:
        # A missing or broken optional library is reported by the job that needs it.
        with suppress(Exception):
            importlib.import_module(name)
    call_filter()
    # Every thread pool here is already held to one thread, so there are none to look for. Looking
    # reads /proc/self/maps, which Landlock cannot grant to a process that is yet to be forked.
    ThreadpoolController._load_libraries = lambda self: None
    # Or each child's first collection would copy every page that it shares with this process.
    gc.freeze()
    # Libraries' warnings can quote cells, so from here on they never reach the log.
    os.dup2(sys.stdout.fileno(), sys.stderr.fileno())
    worker.send_bytes(READY)
    with suppress(EOFError, ConnectionError):
        while True:
            if (message := worker.recv_bytes()) != STOP:
                exit_code = _run_child(Path(os.fsdecode(message)), worker)
                worker.send_bytes(str(exit_code).encode())


def _run_child(folder: Path, worker: Connection) -> int | None:
    exchange = Exchange(folder)
    order = exchange.read(Order)

    def start() -> None:
        die_with_parent()
        worker.close()
        os.setpgid(0, 0)
        # An ordinary exit would wait for any thread whose work was given up half way.
        os._exit(carry_out(order, exchange, KINDS[order.kind].work))

    child = multiprocessing.get_context("fork").Process(target=start)
    child.start()
    assert child.pid is not None
    too_large = False
    # The worker speaks now only to stop the child, or by dying.
    while not too_large and not wait([child.sentinel, worker], timeout=WATCH_SECONDS):
        too_large = uses_more_than(order.max_memory_bytes, process_group=child.pid)
        # A stopped process would hold its job until the time limit, with the heartbeat going.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGCONT)
    child.kill()
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, signal.SIGKILL)
    child.join()
    return OUT_OF_MEMORY if too_large else child.exitcode


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
