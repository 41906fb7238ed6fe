"""Clocks and gauges."""

import threading
import time
from contextlib import contextmanager, suppress

import psutil

MB = 10**6


def timed(action):
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


@contextmanager
def sampling(measure, *, every):
    """Yields a list, which fills with measurements until the block ends."""
    samples, errors, over = [], [], threading.Event()

    def sample():
        try:
            while not over.wait(every):
                samples.append(measure())
        except Exception as error:
            errors.append(error)

    thread = threading.Thread(target=sample)
    thread.start()
    try:
        yield samples
    finally:
        over.set()
        thread.join()
    if errors:
        raise errors[0]


def memory_mb(processes):
    """Proportional set size, which counts a page shared by forks once."""
    total = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total / MB
