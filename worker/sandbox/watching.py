"""A child as the zygote sees it: started, held to its memory limit, and ended with its forks."""

import multiprocessing
import os
import signal
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path

import psutil

from rowleak.worker.jobs import KINDS
from rowleak.worker.sandbox.child import carry_out
from rowleak.worker.sandbox.confinement import die_with_parent
from rowleak.worker.sandbox.exchange import Exchange, Order
from rowleak.worker.sandbox.host import OUT_OF_MEMORY


class WatchedChild:
    """A job's child, forked at once. It closes `private`, by which it could reach other jobs."""

    def __init__(self, folder: Path, private: Sequence[Connection | socket.socket]) -> None:
        exchange = Exchange(folder)
        order = exchange.read(Order)

        def start() -> None:
            die_with_parent()
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            for connection in private:
                connection.close()
            os.setpgid(0, 0)
            # An ordinary exit would wait for any thread whose work was given up half way.
            os._exit(carry_out(order, exchange, KINDS[order.kind].work))

        self._process = multiprocessing.get_context("fork").Process(target=start)
        self._process.start()
        assert self._process.pid is not None
        self._group, self.sentinel = self._process.pid, self._process.sentinel
        self._limit_bytes, self._too_large = order.max_memory_bytes, False

    def is_over(self) -> bool:
        """Whether the child has ended, or must be ended for its size."""
        if wait([self.sentinel], 0):
            return True
        # A stopped process would hold its job until the time limit, with the heartbeat going.
        self._signal(signal.SIGCONT)
        self._too_large = _uses_more_than(self._limit_bytes, self._group)
        return self._too_large

    def end(self) -> int:
        """Kill whatever is left, and return the exit code to report."""
        self._process.kill()
        self._signal(signal.SIGKILL)
        self._process.join()
        return OUT_OF_MEMORY if self._too_large else self._process.exitcode or 0

    def _signal(self, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._group, number)


def _uses_more_than(limit_bytes: int, process_group: int) -> bool:
    """Counts memory in use, and a shared page once.

    A resource limit would count address space, of which the libraries reserve far more than they
    ever touch, and would count each of the job's processes apart.
    """
    members = []
    for pid in psutil.pids():
        with suppress(OSError, psutil.NoSuchProcess):
            if os.getpgid(pid) == process_group:
                members.append(psutil.Process(pid))

    def total(size: Callable[[psutil.Process], int]) -> int:
        held = 0
        for process in members:
            with suppress(psutil.NoSuchProcess):
                held += size(process)
        return held

    # The resident size is an upper bound, and far cheaper to read.
    return total(_resident) > limit_bytes and total(_proportional) > limit_bytes


def _resident(process: psutil.Process) -> int:
    return process.memory_info().rss


def _proportional(process: psutil.Process) -> int:
    try:
        return int(process.memory_full_info().pss)
    # Only Linux has this figure.
    except (AttributeError, psutil.AccessDenied):
        return _resident(process)
