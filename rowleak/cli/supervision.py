"""Running a worker or the scheduler beside this process."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

STOP_SECONDS = 15
# A part that cannot start is tried again no faster than this.
RESTART_SECONDS = 2


@contextmanager
def supervised(*arguments: str) -> Iterator[None]:
    """Keep `rowleak ARGUMENTS` running. It stops with this process, however that ends."""

    def start() -> subprocess.Popen[bytes]:
        command = [sys.executable, "-P", "-m", "rowleak", *arguments, "--supervised"]
        # In a group of its own, so that Ctrl-C reaches only this process, which then stops it.
        return subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, process_group=0
        )

    process, over = start(), threading.Event()

    def keep_alive() -> None:
        nonlocal process
        while not over.wait(RESTART_SECONDS):
            if process.poll() is not None:
                process = start()

    keeper = threading.Thread(target=keep_alive, daemon=True)
    keeper.start()
    try:
        yield
    finally:
        over.set()
        keeper.join()
        try:
            process.communicate(timeout=STOP_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def stop_with_supervisor() -> None:
    """The supervisor holds the other end of standard input, and closes it or dies."""

    def watch() -> None:
        os.read(0, 1)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()
