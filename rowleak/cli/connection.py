"""Reaching a server, or starting one for the length of a command."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from rowleak.cli.opening import migrated_backend
from rowleak.discovery import running_server
from rowleak.settings import Settings, load_settings

if TYPE_CHECKING:
    from rowleak.client import Client


def server_url(settings: Settings) -> str | None:
    """`ROWLEAK_URL`, or this user's running server, if there is either."""
    return settings.url or running_server(settings)


@contextmanager
def connect(*, with_worker: bool = False) -> Iterator["Client"]:
    """A client of that server, or else of an embedded one on the same home."""
    settings = load_settings()
    with ExitStack() as stack:
        url, key = server_url(settings), None
        own_worker = with_worker and url is None
        if url is None:
            url, key = _start_embedded(settings, stack, with_worker), settings.owner_key()
        from rowleak.client import Client

        yield stack.enter_context(Client(url, key, own_worker=own_worker))


def _start_embedded(settings: Settings, stack: ExitStack, with_worker: bool) -> str:
    sandbox = None
    if with_worker:
        from rowleak.worker.sandbox.host import Sandbox

        # Before all other imports, since its own take longer than they do.
        sandbox = stack.enter_context(Sandbox().unsupervised())
    from rowleak.api.app import create_api_on_demand
    from rowleak.cli.http import in_background
    from rowleak.logs import configure_logging

    configure_logging(logging.ERROR)
    backend = migrated_backend(settings)
    stack.callback(backend.database.engine.dispose)
    if sandbox is not None:
        from rowleak.queue import Queue
        from rowleak.worker.runtime.consumers import command_worker

        backend = replace(backend, queue=Queue(settings, private=True))
        stack.enter_context(command_worker(backend, sandbox))
    backend.prepare()
    return stack.enter_context(in_background(create_api_on_demand(backend)))
