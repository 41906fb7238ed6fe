"""Reaching a server, or starting one for the length of a command."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from rowleak.cli.services import migrated_backend
from rowleak.cli.supervision import supervised
from rowleak.client import Client
from rowleak.discovery import running_server
from rowleak.logs import configure_logging
from rowleak.settings import load_settings


@contextmanager
def connect(*, with_worker: bool = False) -> Iterator[Client]:
    """`ROWLEAK_URL`, or this user's running server, or else an embedded one on the same home."""
    settings = load_settings()
    with ExitStack() as stack:
        url, key = settings.url or running_server(settings), None
        if url is None:
            configure_logging(logging.ERROR)
            backend = migrated_backend()
            if with_worker:
                stack.enter_context(supervised("worker", "--quiet"))
            # Imported now, so that the worker warms up meanwhile.
            from rowleak.cli.http import background_api

            url = stack.enter_context(background_api(backend))
            key = settings.owner_key()
        yield stack.enter_context(Client(url, key))
