"""How a user's commands find the server that the same user is running."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from rowleak.settings import Settings


@contextmanager
def announce(settings: Settings, url: str) -> Iterator[None]:
    """The lock ends with the process, so a key is never sent to whoever takes over a dead port."""
    with (settings.folder("run") / "url").open("a") as file:
        with suppress(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            file.truncate(0)
            file.write(url)
            file.flush()
        yield


def running_server(settings: Settings) -> str | None:
    with suppress(FileNotFoundError), (settings.home / "run" / "url").open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return file.read() or None
    return None
