"""A process that a test starts, and may then kill, freeze or restart."""

import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import psutil


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def eventually(check, *, seconds=90, what=None):
    """The first truthy value of `check`. The limit only ends a hang; it asserts no speed."""
    deadline = time.monotonic() + seconds
    while not (value := check()):
        assert time.monotonic() < deadline, f"gave up waiting for {what or check}"
        time.sleep(0.05)
    return value


def is_gone(process):
    try:
        # The main thread is a zombie before the others have ended, and before `wait` sees it.
        return not process.is_running() or (
            process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1
        )
    except psutil.NoSuchProcess:
        return True


class Process:
    """Has `name`, `logs` and `teardown`, which pytest-celery expects of a container."""

    def __init__(self, name, command, folder, **popen):
        self.name, self.command, self.popen = name, [str(part) for part in command], popen
        self.log_path = folder / f"{name}.log"
        self.process = None

    def start(self):
        with self.log_path.open("ab") as log:
            self.process = psutil.Popen(
                self.command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, **self.popen
            )
        return self

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    def family(self):
        return [self.process, *self.process.children(recursive=True)] if self.running else []

    def logs(self):
        return self.log_path.read_text()

    def stop(self):
        """SIGTERM, as an init system sends it."""
        self.process.terminate()
        return self.process.wait(60)

    def kill(self):
        """kill -9 of the process and all that it started."""
        family = self.family()
        _each(family, psutil.Process.kill)
        eventually(lambda: all(map(is_gone, family)))
        if self.process is not None:
            self.process.wait()

    teardown = kill

    @contextmanager
    def frozen(self):
        with frozen(self.family()):
            yield


@contextmanager
def frozen(processes):
    _each(processes, psutil.Process.suspend)
    try:
        yield
    finally:
        _each(processes, psutil.Process.resume)


def _each(processes, action):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            action(process)
