"""The commands that run the service."""

import logging
import signal
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import click

from rowleak.cli.options import combine
from rowleak.cli.terminal import say
from rowleak.discovery import announce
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
    click.option("--supervised", is_flag=True, hidden=True),
)


def migrated_backend() -> "Backend":
    from rowleak.backend import Backend
    from rowleak.migrations import upgrade

    backend = Backend.connect(load_settings())
    upgrade(backend.database)
    backend.queue.prepare()
    return backend


@click.command()
@address
def serve(host: str, port: int) -> None:
    """Run the API, the web pages, a worker and the scheduler."""
    _run_api(migrated_backend(), host, port, beside=("worker", "scheduler"))


@click.command()
@address
def api(host: str, port: int) -> None:
    """Run only the API and the web pages."""
    from rowleak.backend import Backend

    _run_api(Backend.connect(load_settings()), host, port, beside=())


@click.command()
@as_part
def worker(alive_file: Path | None, quiet: bool, supervised: bool) -> None:
    """Run only a worker."""
    from rowleak.worker.runtime.app import run_worker

    run_worker(_start_part(quiet, supervised), alive_file)


@click.command()
@as_part
def scheduler(alive_file: Path | None, quiet: bool, supervised: bool) -> None:
    """Run only the scheduler, which also sends webhooks and prunes."""
    from rowleak.worker.scheduling.scheduler import run_scheduler

    run_scheduler(_start_part(quiet, supervised), alive_file)


@click.command()
def migrate() -> None:
    """Bring the database up to date."""
    migrated_backend()
    say("The database is up to date.")


def _start_part(quiet: bool, supervised: bool) -> Settings:
    from rowleak.cli.supervision import stop_with_supervisor

    configure_logging(logging.ERROR if quiet else logging.INFO)
    if supervised:
        stop_with_supervisor()
    return load_settings()


def _run_api(backend: "Backend", host: str, port: int, *, beside: tuple[str, ...]) -> None:
    from rowleak.cli.http import http_server, listen
    from rowleak.cli.supervision import supervised

    configure_logging()
    listener, url = listen(host, port)
    # Uvicorn raises the signal again once it has stopped. Exiting lets the other parts stop first.
    for stop in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stop, lambda *_: sys.exit(0))
    with ExitStack() as stack:
        for part in beside:
            stack.enter_context(supervised(part))
        server = http_server(backend)
        stack.enter_context(announce(backend.settings, url))
        say(f"rowleak is at {url}")
        # Standard output often goes to a log, so it says where the key is and not what it is.
        if backend.settings.api_key is None:
            say(f"Sign in with the key in {backend.settings.owner_key_path}")
        else:
            say("Sign in with the key in ROWLEAK_API_KEY.")
        server.run([listener])
