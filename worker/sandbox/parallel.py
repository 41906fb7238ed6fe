"""Spreading an attack's work over the cores that the worker can spare at the moment."""

import multiprocessing
import signal
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any

from rowleak.worker.sandbox.confinement import die_with_parent

# How soon a core that another job has left is put to use.
RECHECK_SECONDS = 0.25


def fork_map(
    function: Callable[[Any], Any], items: Sequence[Any], *, cores: Callable[[], int]
) -> Iterator[Any]:
    """Like `map`. Forking shares the table for free, and needs no program to be started."""
    waiting = deque(enumerate(items))
    running: dict[Any, tuple[int, BaseProcess]] = {}
    finished: dict[int, Any] = {}

    def advance() -> None:
        if not running and (len(waiting) == 1 or cores() == 1):
            index, item = waiting.popleft()
            finished[index] = function(item)
            return
        while waiting and len(running) < cores():
            index, item = waiting.popleft()
            pipe, process = _start(function, item)
            running[pipe] = index, process
        for ready in wait(running, timeout=RECHECK_SECONDS):
            index, process = running.pop(ready)
            finished[index] = _collect(ready, process)

    try:
        for position in range(len(items)):
            while position not in finished:
                advance()
            yield finished.pop(position)
    finally:
        # A confined process may signal no other. These forks end when they find nobody listening.
        for pipe in running:
            pipe.close()


def _start(function: Callable[[Any], Any], item: Any) -> tuple[Connection, BaseProcess]:
    receiver, sender = multiprocessing.Pipe(duplex=False)

    def work() -> None:
        die_with_parent()
        receiver.close()
        try:
            sender.send((function(item), None))
        except Exception as error:
            sender.send((None, error))

    process = multiprocessing.get_context("fork").Process(target=work)
    process.start()
    sender.close()
    return receiver, process


def _collect(pipe: Any, process: BaseProcess) -> Any:
    try:
        value, error = pipe.recv()
    except (EOFError, OSError):
        process.join()
        # End as it did. Carrying on without its share would give other scores than a retry.
        signal.raise_signal(-code if (code := process.exitcode or 0) < 0 else signal.SIGABRT)
        raise
    finally:
        pipe.close()
    process.join()
    if error is not None:
        raise error
    return value
