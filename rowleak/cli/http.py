"""Running the API in this process."""

import gc
import resource
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from rowleak.api.app import create_app
from rowleak.backend import Backend
from rowleak.discovery import listen

# The most that macOS allows.
OPEN_FILES = 10_240


def http_server(backend: Backend) -> uvicorn.Server:
    """The API and the pages, ready to run on a listening socket."""
    config = uvicorn.Config(
        create_app(backend),
        log_config=None,
        # It would log each URL's query, which can hold a person's id.
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=3,
    )
    # A page of jobs makes 20,000 objects. By default that sets off dozens of collections, and
    # every tenth page a walk over all that was imported, for 150 ms.
    gc.freeze()
    gc.set_threshold(50_000)
    # Each waiting client holds a socket, and the usual limit is 1,024.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < OPEN_FILES:
        most = OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, OPEN_FILES)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, hard))
    return uvicorn.Server(config)


@contextmanager
def background_api(backend: Backend) -> Iterator[str]:
    """The API on a free loopback port, for the length of one command."""
    listener, url = listen("127.0.0.1", 0)
    server = http_server(backend)
    thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
    thread.start()
    try:
        yield url
    finally:
        server.should_exit = True
        thread.join()
