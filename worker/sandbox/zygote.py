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

from rowleak.worker.sandbox.child import carry_out
from rowleak.worker.sandbox.confinement import call_filter, die_with_parent
from rowleak.worker.sandbox.host import READY, STOP

# Imported lazily elsewhere, which here would mean once for every job.
PRELOADED = ("landlock", "lightgbm", "xgboost")


def serve(worker: Connection) -> None:
    for name in PRELOADED:
        # A missing or broken optional library is reported by the job that needs it.
        with suppress(Exception):
            importlib.import_module(name)
    call_filter()
    # Every thread pool here is already held to one thread, so there are none to look for. Looking
    # reads /proc/self/maps, which Landlock cannot grant to a process that is yet to be forked.
    ThreadpoolController._load_libraries = lambda self: None
    # Or each child's first collection would copy every page that it shares with this process.
    gc.freeze()
    worker.send_bytes(READY)
    with suppress(EOFError, ConnectionError):
        while True:
            if (message := worker.recv_bytes()) != STOP:
                exit_code = _run_child(Path(os.fsdecode(message)), worker)
                worker.send_bytes(str(exit_code).encode())


def _run_child(folder: Path, worker: Connection) -> int | None:
    def start() -> None:
        die_with_parent()
        worker.close()
        os.setpgid(0, 0)
        carry_out(folder)

    child = multiprocessing.get_context("fork").Process(target=start)
    child.start()
    # The worker speaks now only to stop the child, or by dying.
    wait([child.sentinel, worker])
    assert child.pid is not None
    child.kill()
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, signal.SIGKILL)
    child.join()
    return child.exitcode


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
