"""Reads of the database that several routes and pages share."""

from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

from sqlalchemy.orm import Session
from starlette.concurrency import run_in_threadpool

from rowleak.backend import Backend
from rowleak.store import slots

Found = TypeVar("Found")
Arguments = TypeVarTuple("Arguments")


async def read_in_thread(
    backend: Backend, query: Callable[[Session, *Arguments], Found], *arguments: *Arguments
) -> Found:
    """Run a query in a transaction of its own, without holding up the event loop."""

    def read() -> Found:
        with backend.database.read() as session:
            return query(session, *arguments)

    return await run_in_threadpool(read)


def live_slots(backend: Backend) -> int:
    """How many slots, of all workers, could run a job."""
    with backend.database.read() as session:
        timeout = backend.settings.heartbeat_timeout_seconds
        return slots.count_alive(session, timeout_seconds=timeout)
