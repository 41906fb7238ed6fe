"""Waiting for work to end, with its progress on standard error."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from rowleak.cli.terminal import printable
from rowleak.client import Client
from rowleak.errors import RowleakError, UnavailableError
from rowleak.schemas.jobs import JobRead


@contextmanager
def progress_shown() -> Iterator[Callable[[str, float], None]]:
    """A function to call with each stage and the share done. Off a terminal, a line a stage."""
    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("queued", total=1)

        def update(stage: str, done: float) -> None:
            stage = printable(stage)
            if not console.is_terminal and stage != bar.tasks[0].description:
                console.print(f"{done:4.0%} {stage}", markup=False)
            bar.update(task, description=stage, completed=done)

        yield update


def wait_or_cancel(client: Client, job: JobRead) -> JobRead:
    """Follow a job to its end. Giving up cancels it, or it would run when a worker next starts."""
    stops = signal.SIGTERM, signal.SIGHUP
    # One that is ignored, as under nohup, stays so.
    heeded = [stop for stop in stops if signal.getsignal(stop) == signal.SIG_DFL]
    for stop in heeded:
        signal.signal(stop, signal.default_int_handler)
    try:
        with progress_shown() as update:
            return client.wait(
                job.id, on_progress=lambda now: update(now.stage or now.status, now.progress)
            )
    except (KeyboardInterrupt, UnavailableError):
        with suppress(RowleakError):
            client.cancel(job.id)
        raise
    finally:
        for stop in heeded:
            signal.signal(stop, signal.SIG_DFL)
