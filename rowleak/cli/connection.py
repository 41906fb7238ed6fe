"""Reaching a server, or starting one for the length of a command."""

import gc
import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from rowleak.cli.services import migrated_backend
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
            url, key = _start_embedded(stack, with_worker), settings.owner_key()
        yield stack.enter_context(Client(url, key))


def _start_embedded(stack: ExitStack, with_worker: bool) -> str:
    from rowleak.worker.sandbox.host import Sandbox

    configure_logging(logging.ERROR)
    # First, so that it warms up during the other imports.
    sandbox = stack.enter_context(Sandbox().unsupervised()) if with_worker else None
    # Importing makes no garbage to speak of, and collections would take a tenth of its time.
    gc.disable()
    backend = migrated_backend()
    if sandbox is not None:
        from rowleak.queue import Queue
        from rowleak.worker.runtime.consumers import command_worker

        backend = replace(backend, queue=Queue(backend.settings, private=True))
        stack.enter_context(command_worker(backend, sandbox))
    backend.prepare()
    from rowleak.cli.http import background_api

    url = stack.enter_context(background_api(backend))
    gc.enable()
    return url
