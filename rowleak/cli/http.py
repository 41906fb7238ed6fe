"""Running the API in this process."""

import asyncio
import gc
import resource
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from types import FrameType

import uvicorn
from starlette.types import ASGIApp

from rowleak.discovery import listen

# The most that macOS allows.
OPEN_FILES = 10_240


class HttpServer(uvicorn.Server):
    """Uvicorn, which by itself wakes ten times a second to see whether it should stop."""

    def __init__(self, app: ASGIApp) -> None:
        config = uvicorn.Config(
            app,
            log_config=None,
            # It would log each URL's query, which can hold a person's id.
            access_log=False,
            server_header=False,
            timeout_graceful_shutdown=3,
            ws="none",
        )
        super().__init__(config)
        self._wake: Callable[[], object] = lambda: None
        # Or now and then a reply would wait 150 ms, for a walk over all that was imported.
        gc.freeze()
        # Each waiting client holds a socket, and the usual limit is 1,024.
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < OPEN_FILES:
            most = OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, OPEN_FILES)
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, hard))

    async def main_loop(self) -> None:
        """Renew the Date header every second, until told to stop."""
        told = asyncio.Event()
        self._wake = partial(asyncio.get_running_loop().call_soon_threadsafe, told.set)
        while not await self.on_tick(0):
            with suppress(TimeoutError):
                await asyncio.wait_for(told.wait(), 1)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """On SIGTERM and SIGINT."""
        super().handle_exit(sig, frame)
        self.stop()

    def stop(self) -> None:
        """Begin to shut down. Any thread may call this."""
        self.should_exit = True
        # Its loop is closed if it has already stopped.
        with suppress(RuntimeError):
            self._wake()


@contextmanager
def in_background(app: ASGIApp) -> Iterator[str]:
    """Serve on a free loopback port, for the length of one command."""
    listener, url = listen("127.0.0.1", 0)
    server = HttpServer(app)
    thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
    thread.start()
    try:
        yield url
    finally:
        server.stop()
        # Shutting down takes Uvicorn a tenth of a second, which only a request is worth.
        if server.server_state.tasks:
            thread.join()
