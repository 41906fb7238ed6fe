"""How much memory a job really uses.

A resource limit would count address space, of which the libraries reserve far more than they ever
touch, and would count each of the job's processes apart.
"""

import os
from collections.abc import Callable
from contextlib import suppress

import psutil


def uses_more_than(limit_bytes: int, *, process_group: int) -> bool:
    """Whether the group's processes hold more than this. A shared page counts once among them."""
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
