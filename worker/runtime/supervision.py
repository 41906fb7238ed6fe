"""Keeping the parts of a service running, each in a process of its own.

The supervisor does nothing else and has no thread, so it can fork safely at any time, and the parts
share what it has imported.
"""

import gc
import logging
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Mapping
from multiprocessing.process import BaseProcess

from rowleak.logs import log_crash

Parts = Mapping[str, Callable[[], None]]

STOP_SECONDS = 10
# A part that cannot start is tried again no faster than this.
RESTART_SECONDS = 0.5

log = logging.getLogger(__name__)


def supervise(parts: Parts) -> None:
    """Run the parts until SIGTERM or SIGINT, and restart any that ends.

    They stop with this process however it ends. It must hold no open database connection.
    """
    # Nothing is ever written. A part's read returns once this process is gone.
    watched, held = os.pipe()

    def stop_with_supervisor() -> None:
        os.read(watched, 1)
        stop_this_part()

    def run(name: str) -> None:
        os.close(held)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        threading.Thread(target=stop_with_supervisor, daemon=True).start()
        try:
            parts[name]()
        except KeyboardInterrupt:
            pass
        except Exception as error:
            log_crash(error)
            sys.exit(1)

    def start(name: str) -> None:
        running[name] = multiprocessing.get_context("fork").Process(target=run, args=[name])
        running[name].start()
        log.info("part started", extra={"part": name, "pid": running[name].pid})

    running: dict[str, BaseProcess] = {}
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Or each part's first collection would copy every page that it shares with this process.
    gc.freeze()
    try:
        for name in parts:
            start(name)
        while True:
            time.sleep(RESTART_SECONDS)
            for name, process in running.items():
                if not process.is_alive():
                    log.warning("part ended", extra={"part": name, "exit_code": process.exitcode})
                    start(name)
    except KeyboardInterrupt:
        _stop([process for process in running.values() if process.is_alive()])


def stop_this_part() -> None:
    """End as on SIGTERM, which hands back any job, or by force if that gets stuck."""
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(STOP_SECONDS)
    os.kill(os.getpid(), signal.SIGKILL)


def _stop(processes: list[BaseProcess]) -> None:
    for stop in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stop, signal.SIG_IGN)
    deadline = time.monotonic() + STOP_SECONDS
    for process in processes:
        process.terminate()
    # Not `join`, whose timeout does not hold for a part that has started another program.
    while any(process.is_alive() for process in processes) and time.monotonic() < deadline:
        time.sleep(0.02)
    for process in processes:
        process.kill()
