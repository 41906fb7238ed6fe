"""Long polls. They hold no thread and no connection while they wait."""

import asyncio
import time
from collections.abc import Callable
from typing import TypeVar

from pydantic import Field
from starlette.concurrency import run_in_threadpool

from rowleak.backend import Backend
from rowleak.core.options import Request
from rowleak.queue import READ_COLUMNS
from rowleak.schemas.artifacts import Columns
from rowleak.store import artifacts

Value = TypeVar("Value")


class WaitQuery(Request):
    wait: float = Field(default=0, ge=0, le=3600, description="Seconds to wait for it to finish.")


class ColumnsQuery(Request):
    wait: float = Field(default=10, ge=0, le=3600, description="Seconds to wait for a worker.")


async def poll(read: Callable[[], Value], done: Callable[[Value], bool], seconds: float) -> Value:
    """Read until the value is done or the time is up, less often as the wait grows."""
    started = time.monotonic()
    while True:
        value = await run_in_threadpool(read)
        waited = time.monotonic() - started
        if done(value) or waited >= seconds:
            return value
        await asyncio.sleep(min(0.04 + waited / 20, 0.5, seconds - waited))


async def dataset_columns(backend: Backend, dataset_id: str, seconds: float) -> Columns:
    """Have a worker look at the file, since the API never opens one."""

    def read() -> Columns:
        with backend.database.read() as session:
            return Columns(**(artifacts.get(session, "dataset", dataset_id).columns or {}))

    def known(columns: Columns) -> bool:
        return columns != Columns()

    # A failure may have been a passing one, so it is tried again for the next caller.
    if (await run_in_threadpool(read)).names is None:
        await run_in_threadpool(backend.queue.ring, READ_COLUMNS, dataset_id)
    return await poll(read, known, seconds)
