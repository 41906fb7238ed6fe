"""Spreading an attack's work over the cores that the worker can spare at the moment."""

import gc
import multiprocessing
import signal
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import wait
from typing import Any

from rowleak.core.attack import Cores
from rowleak.worker.sandbox.confinement import die_with_parent

# How soon a core that another job has left is put to use.
RECHECK_SECONDS = 0.25


def fork_map(
    function: Callable[[Any], Any], items: Sequence[Any], *, cores: Cores
) -> Iterator[Any]:
    """Like `map`. Forking shares the table for free, and needs no program to be started."""
    waiting = deque(range(len(items)))
    running: list[_Fork] = []
    finished: dict[int, Any] = {}

    def call(position: int) -> Any:
        return function(items[position])

    def advance() -> None:
        if not running and (len(waiting) == 1 or cores() == 1):
            position = waiting.popleft()
            finished[position] = call(position)
            return
        while waiting and len(running) < cores():
            running.append(_Fork(call, siblings=running))
            running[-1].ask(waiting.popleft())
        ready: Any = wait(list[Any](running), timeout=RECHECK_SECONDS)
        for fork in ready:
            finished[fork.position] = fork.answer()
            if waiting and len(running) <= cores():
                fork.ask(waiting.popleft())
            else:
                running.remove(fork)
                fork.hang_up()
                fork.process.join()

    try:
        for position in range(len(items)):
            while position not in finished:
                advance()
            yield finished.pop(position)
    finally:
        for fork in running:
            fork.hang_up()


class _Fork:
    """Takes one item after another, as a new fork spends longer on copying pages than on a tree."""

    def __init__(self, call: Callable[[int], Any], *, siblings: Iterable["_Fork"]) -> None:
        questions, self._questions = multiprocessing.Pipe(duplex=False)
        self._answers, answers = multiprocessing.Pipe(duplex=False)

        def work() -> None:
            die_with_parent()
            # A collection would write to every inherited object, and so copy its page.
            gc.freeze()
            for fork in (self, *siblings):
                fork.hang_up()
            with suppress(EOFError, BrokenPipeError):
                while True:
                    position = questions.recv()
                    try:
                        answers.send((call(position), None))
                    except Exception as error:
                        answers.send((None, error))

        self.process = multiprocessing.get_context("fork").Process(target=work)
        self.process.start()
        questions.close()
        answers.close()

    def fileno(self) -> int:
        return self._answers.fileno()

    def ask(self, position: int) -> None:
        self.position = position
        # If the fork has died, `answer` finds out how.
        with suppress(BrokenPipeError):
            self._questions.send(position)

    def answer(self) -> Any:
        try:
            value, error = self._answers.recv()
        except (EOFError, OSError):
            self.process.join()
            # End as it did. Carrying on without its share would give other scores than a retry.
            code = self.process.exitcode or 0
            signal.raise_signal(-code if code < 0 else signal.SIGABRT)
            raise
        if error is not None:
            raise error
        return value

    def hang_up(self) -> None:
        """A confined process may signal no other. The fork ends when it finds nobody listening."""
        self._questions.close()
        self._answers.close()
