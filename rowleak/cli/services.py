"""The commands that run the service."""

import logging
import signal
import socket
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from rowleak.cli.opening import migrated_backend
from rowleak.cli.options import combine
from rowleak.cli.terminal import say
from rowleak.discovery import announce, listen
from rowleak.logs import configure_logging
from rowleak.settings import Settings, load_settings

if TYPE_CHECKING:
    from rowleak.backend import Backend

address = combine(
    click.option("--host", default="127.0.0.1", show_default=True),
    click.option("--port", default=8000, type=click.IntRange(0, 65535), show_default=True),
)
as_part = combine(
    click.option(
        "--alive-file",
        type=click.Path(dir_okay=False, path_type=Path),
        help="Touch this every few seconds while all is well, for a health check.",
    ),
    click.option("--quiet", is_flag=True, help="Log only errors."),
)


@click.command()
@address
def serve(host: str, port: int) -> None:
    """Run the API, the web pages, a worker and the scheduler."""
    from rowleak.worker.runtime.consumers import worker_parts
    from rowleak.worker.runtime.supervision import supervise
    from rowleak.worker.scheduling.scheduler import run_scheduler

    configure_logging()
    backend = _prepared_backend()
    backend.database.engine.dispose()
    settings = backend.settings
    others = dict(worker_parts(settings, None))
    others["scheduler"] = partial(run_scheduler, settings, None)
    listener, url = _listen(settings, host, port)

    def without_port(part: Callable[[], None]) -> None:
        listener.close()
        part()

    parts = {name: partial(without_port, part) for name, part in others.items()}
    supervise({**parts, "api": partial(_run_api, settings, listener, url)})


@click.command()
@address
def api(host: str, port: int) -> None:
    """Run only the API and the web pages."""
    configure_logging()
    settings = load_settings()
    _run_api(settings, *_listen(settings, host, port))


@click.command()
@as_part
def worker(alive_file: Path | None, quiet: bool) -> None:
    """Run only a worker."""
    from rowleak.worker.runtime.consumers import worker_parts
    from rowleak.worker.runtime.supervision import supervise

    configure_logging(logging.ERROR if quiet else logging.INFO)
    supervise(worker_parts(load_settings(), alive_file))


@click.command()
@as_part
def scheduler(alive_file: Path | None, quiet: bool) -> None:
    """Run only the scheduler, which also sends webhooks and prunes."""
    from rowleak.worker.scheduling.scheduler import run_scheduler

    configure_logging(logging.ERROR if quiet else logging.INFO)
    run_scheduler(load_settings(), alive_file)


@click.command()
def migrate() -> None:
    """Bring the database up to date."""
    _prepared_backend()
    say("The database is up to date.")


def _prepared_backend() -> "Backend":
    backend = migrated_backend(load_settings())
    backend.prepare()
    with backend.database.reserve.released():
        backend.queue.prepare()
    return backend


def _listen(settings: Settings, host: str, port: int) -> tuple[socket.socket, str]:
    listener, url = listen(host, port)
    settings.owner_key()
    say(f"rowleak is at {url}")
    # Standard output often goes to a log, so it says where the key is and not what it is.
    place = settings.owner_key_path if settings.api_key is None else "ROWLEAK_API_KEY."
    say(f"Sign in with the key in {place}")
    return listener, url


def _run_api(settings: Settings, listener: socket.socket, url: str) -> None:
    with announce(settings, url):
        from rowleak.api.app import create_app
        from rowleak.backend import Backend
        from rowleak.cli.http import HttpServer

        # Uvicorn raises the signal again once it has stopped, which would look like a crash.
        for stop in (signal.SIGTERM, signal.SIGINT):
            signal.signal(stop, lambda *_: sys.exit(0))
        HttpServer(create_app(Backend.connect(settings))).run([listener])
