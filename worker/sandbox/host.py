"""The worker's end of the sandbox."""

import errno
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress

from rowleak.errors import LimitError, RowleakError, UnavailableError
from rowleak.worker.sandbox.exchange import Answer, Exchange

READY, STOP = b"ready", b"stop"
TICK_SECONDS = 0.1
# An exit code.
OUT_OF_MEMORY = errno.ENOMEM
# A child ended by one of these was ended from outside, and another attempt may well work.
OUTSIDE_SIGNALS = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
KILLED = "The audit's process was killed, by an operator or for lack of memory."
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

    def run(
        self, exchange: Exchange, *, timeout_seconds: float, tick: Callable[[], None]
    ) -> Answer:
        """Have the posted order carried out. `tick` is called meanwhile, and may raise to stop."""
        started = time.monotonic()

        def check() -> None:
            tick()
            check_deadline(started, timeout_seconds)

        try:
            while not self.is_warm(wait_seconds=TICK_SECONDS):
                check()
            exit_code = self._supervise(exchange, check)
        except (EOFError, ConnectionError) as error:
            self._zygote.kill()
            self._zygote.wait()
            self._start()
            raise UnavailableError(KILLED, code="process_killed") from error
        if answer := exchange.peek(Answer):
            return answer
        if exit_code == OUT_OF_MEMORY:
            raise LimitError(
                "The job needed more memory than ROWLEAK_MAX_MEMORY_BYTES.", code="out_of_memory"
            )
        if -exit_code in OUTSIDE_SIGNALS:
            raise UnavailableError(KILLED, code="process_killed")
        how = signal.Signals(-exit_code).name if exit_code < 0 else f"exit code {exit_code}"
        raise RowleakError(
            f"The audit's process crashed ({how}). The model file is probably damaged, or the job "
            "needs more than ROWLEAK_MAX_MEMORY_BYTES.",
            code="process_crashed",
        )

    def close(self) -> None:
        self._pipe.close()
        self._zygote.kill()
        self._zygote.wait()

    def _supervise(self, exchange: Exchange, check: Callable[[], None]) -> int:
        self._pipe.send_bytes(os.fsencode(exchange.folder))
        try:
            while not self._pipe.poll(TICK_SECONDS):
                check()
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


def check_deadline(started: float, timeout_seconds: float) -> None:
    if time.monotonic() - started > timeout_seconds:
        raise LimitError(
            f"The job ran for more than {timeout_seconds:g} s (ROWLEAK_JOB_TIMEOUT_SECONDS).",
            code="timed_out",
        )


def _environment() -> dict[str, str]:
    """No setting of rowleak's and no credential."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if name in INHERITED or name.startswith("OPENBLAS_")
    }
    return kept | dict.fromkeys(ONE_THREAD, "1") | {"JOBLIB_MULTIPROCESSING": "0"}
