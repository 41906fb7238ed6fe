"""The worker's end of the sandbox."""

import errno
import multiprocessing
import os
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from rowleak.errors import LimitError, RowleakError, UnavailableError

READY, STOP = b"ready", b"stop"
TICK_SECONDS = 0.1
# Exit codes of the child.
OUT_OF_MEMORY, NO_SPACE = errno.ENOMEM, errno.ENOSPC
# A child ended by one of these was ended from outside, and another attempt may well work.
OUTSIDE_SIGNALS = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
KILLED = "The job's process was killed, by an operator or for lack of memory."
CANNOT_START = "The worker cannot load the libraries that an audit needs. Its log shows why."

INHERITED = ("PATH", "PYTHONPATH", "PYTHONHOME", "PYTHONUSERBASE", "LD_LIBRARY_PATH", "LANG")
# The child uses more cores by forking, as far as the worker's other jobs leave any.
ONE_THREAD = ("OMP_NUM_THREADS", "OMP_THREAD_LIMIT", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


class Sandbox:
    """Runs one child at a time. Its zygote warms up at once, and ends with this process."""

    _zygote: subprocess.Popen[bytes]
    _warm: bool

    def __init__(self) -> None:
        self._start()

    def is_warm(self, *, wait_seconds: float = 0) -> bool:
        """Whether the zygote is ready to fork. One that has died is replaced."""
        if self._zygote.poll() is not None and self._warm:
            self._start()
        if not self._warm and self._pipe.poll(wait_seconds):
            try:
                self._warm = self._pipe.recv_bytes() == READY
            except (EOFError, ConnectionError):
                exit_code = self._zygote.wait()
                self._start()
                if exit_code > 0:
                    raise UnavailableError(CANNOT_START, code="worker_broken") from None
        return self._warm

    def run(self, folder: Path, tick: Callable[[], None]) -> RowleakError | None:
        """Have the folder's order carried out. `tick` is called meanwhile, and may raise to stop.

        Returns what went wrong, if the child did not live to say how its work ended.
        """
        try:
            while not self.is_warm(wait_seconds=TICK_SECONDS):
                tick()
            return _exit_error(self._await_child(folder, tick))
        except (EOFError, ConnectionError):
            self.close()
            self._start()
            return UnavailableError(KILLED, code="process_killed")

    def close(self) -> None:
        """End the zygote, and with it any child."""
        self._pipe.close()
        self._zygote.kill()
        self._zygote.wait()

    def _await_child(self, folder: Path, tick: Callable[[], None]) -> int:
        self._pipe.send_bytes(os.fsencode(folder))
        try:
            while not self._pipe.poll(TICK_SECONDS):
                tick()
        except BaseException:
            with suppress(EOFError, ConnectionError):
                self._pipe.send_bytes(STOP)
                self._pipe.recv_bytes()
            raise
        return int(self._pipe.recv_bytes())

    def _start(self) -> None:
        self._pipe, theirs = multiprocessing.Pipe()
        self._warm = False
        with theirs:
            self._zygote = subprocess.Popen(
                # -P keeps the working folder off sys.path, all of which the child may read.
                [sys.executable, "-P", "-m", "rowleak.worker.sandbox.zygote", str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                env=_environment(),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                start_new_session=True,
            )


def _exit_error(exit_code: int) -> RowleakError | None:
    if exit_code == 0:
        return None
    if exit_code == OUT_OF_MEMORY:
        message = "The job needed more memory than ROWLEAK_MAX_MEMORY_BYTES."
        return LimitError(message, code="out_of_memory")
    if exit_code == NO_SPACE:
        return UnavailableError("The worker's disk is full.", code="disk_full")
    if -exit_code in OUTSIDE_SIGNALS:
        return UnavailableError(KILLED, code="process_killed")
    how = signal.Signals(-exit_code).name if exit_code < 0 else f"exit code {exit_code}"
    message = f"The job's process crashed ({how}). One of its files is probably damaged."
    return RowleakError(message, code="process_crashed")


def _environment() -> dict[str, str]:
    """No setting of rowleak's and no credential."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if name in INHERITED or name.startswith("OPENBLAS_")
    }
    return kept | dict.fromkeys(ONE_THREAD, "1") | {"JOBLIB_MULTIPROCESSING": "0"}
