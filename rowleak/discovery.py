"""Where a server listens, and how the same user's commands find it."""

import fcntl
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from rowleak.errors import UnavailableError
from rowleak.settings import Settings


def listen(host: str, port: int) -> tuple[socket.socket, str]:
    """A listening socket, and the URL at which this machine reaches it."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        raise UnavailableError(f"Cannot listen on {host} port {port}: {error}") from error
    # Accepted sockets inherit this. Without it, each reply on a reused connection waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return listener, f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"


@contextmanager
def announce(settings: Settings, url: str) -> Iterator[None]:
    """Record this server's URL in the home, under a lock.

    The lock ends with the process, so a key is never sent to whoever takes over a dead port.
    """
    with (settings.folder("run") / "url").open("a") as file:
        with suppress(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            file.truncate(0)
            file.write(url)
            file.flush()
        yield


def running_server(settings: Settings) -> str | None:
    """The URL of the server that is running on this home, if any."""
    with suppress(FileNotFoundError), (settings.home / "run" / "url").open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return file.read() or None
    return None
