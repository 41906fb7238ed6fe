"""Long polls. A waiting client holds no thread and no connection, and makes no query of its own.

One task asks the database which jobs are still unfinished, and wakes those who wait for any other.
"""

import asyncio
from contextlib import suppress

from fastapi import Request
from pydantic import Field
from sqlalchemy import Engine
from sqlalchemy.orm import Session
from starlette.concurrency import run_in_threadpool

from rowleak.api.queries import live_slots, read_in_thread
from rowleak.backend import Backend
from rowleak.core import options
from rowleak.errors import UnavailableError
from rowleak.schemas.artifacts import Columns
from rowleak.schemas.jobs import KIND_OF_ROLE, JobRead, JobRequest
from rowleak.store import artifacts, jobs
from rowleak.store.database import Database

# The pause between queries grows with the clients, since so does the work: 0.3 s for 1,000.
PAUSE_SECONDS, PAUSE_SECONDS_PER_CLIENT = 0.05, 0.00025
COLUMNS_WAIT_SECONDS = 10


class WaitQuery(options.Request):
    """How long to hold the reply for a job."""

    wait: float = Field(default=0, ge=0, le=3600)
    """Seconds to wait for it to finish."""


class ColumnsQuery(options.Request):
    """How long to hold the reply for a table's columns."""

    wait: float = Field(default=COLUMNS_WAIT_SECONDS, ge=0, le=3600)
    """Seconds to wait for a worker."""


class _Watcher:
    """Lives as long as someone on this event loop waits on this database."""

    def __init__(self, database: Database) -> None:
        self.waiting: dict[asyncio.Event, str] = {}
        self._database = database.within(None)
        self._task = asyncio.create_task(self._watch())

    async def _watch(self) -> None:
        try:
            while self.waiting:
                await asyncio.sleep(PAUSE_SECONDS + PAUSE_SECONDS_PER_CLIENT * len(self.waiting))
                # Taken first, as a job that is submitted during the query is not in its answer.
                asked = dict(self.waiting)
                unfinished = await run_in_threadpool(self._unfinished)
                for ended, job_id in asked.items():
                    if job_id not in unfinished:
                        ended.set()
        finally:
            del _WATCHERS[asyncio.get_running_loop(), self._database.engine]

    def _unfinished(self) -> set[str]:
        with suppress(UnavailableError), self._database.read() as session:
            return jobs.unfinished_ids(session)
        # That wakes everyone, and each meets the error in a read of its own.
        return set()


_WATCHERS: dict[tuple[asyncio.AbstractEventLoop, Engine], _Watcher] = {}


async def _until_ended(backend: Backend, job_id: str, deadline: float) -> None:
    """Returns when the job has probably ended, or at that time on the loop's clock."""
    key = asyncio.get_running_loop(), backend.database.engine
    if key not in _WATCHERS:
        _WATCHERS[key] = _Watcher(backend.database)
    waiting, ended = _WATCHERS[key].waiting, asyncio.Event()
    waiting[ended] = job_id
    try:
        with suppress(TimeoutError):
            async with asyncio.timeout_at(deadline):
                await ended.wait()
    finally:
        del waiting[ended]


async def job_when_ended(request: Request, backend: Backend, id: str, seconds: float) -> JobRead:
    """The job as it is once it has ended, the time is up, or the client has hung up."""
    clock = asyncio.get_running_loop().time
    deadline, job = clock() + seconds, await read_in_thread(backend, jobs.read, id)
    while not job.finished and clock() < deadline:
        ended = asyncio.create_task(_until_ended(backend, id, deadline))
        hung_up = asyncio.create_task(_until_hung_up(request))
        try:
            done, _ = await asyncio.wait([ended, hung_up], return_when=asyncio.FIRST_COMPLETED)
        finally:
            ended.cancel()
            hung_up.cancel()
        if hung_up in done:
            hung_up.result()
            break
        job = await read_in_thread(backend, jobs.read, id)
    return job


async def _until_hung_up(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass


async def dataset_columns(backend: Backend, dataset_id: str, seconds: float) -> Columns:
    """A table's column names. A worker lists them, since the API never opens a file."""

    def stored(session: Session) -> Columns:
        return Columns(**(artifacts.get(session, "dataset", dataset_id).columns or {}))

    deadline = asyncio.get_running_loop().time() + seconds
    known = await read_in_thread(backend, stored)
    if known.names is not None:
        return known
    job_id = await run_in_threadpool(backend.look_at_columns, dataset_id)
    # A failure may have been a passing one, so it is tried again for the next caller.
    if known.error is not None or not seconds:
        return known
    await _until_ended(backend, job_id, deadline)
    return await read_in_thread(backend, stored)


async def list_columns_of(backend: Backend, request: JobRequest) -> None:
    """Have the request's tables looked at, if a worker is alive, so that it can be checked."""
    if not await run_in_threadpool(live_slots, backend):
        return
    files = await read_in_thread(backend, artifacts.resolve, request)
    ids = [file.id for role, file in files.items() if KIND_OF_ROLE[role] == "dataset"]
    await asyncio.gather(*(dataset_columns(backend, id, COLUMNS_WAIT_SECONDS) for id in ids))
