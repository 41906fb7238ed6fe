"""Probes and metrics."""

from typing import get_args

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Gauge, generate_latest

from rowleak.api.auth import TheBackend, TheCaller, needs
from rowleak.api.queries import live_slots
from rowleak.backend import Backend
from rowleak.errors import UnavailableError
from rowleak.schemas.jobs import ACTIVE, Status
from rowleak.schemas.keys import DEFAULT_PROJECT, Scope
from rowleak.store import files, jobs, lifecycle
from rowleak.store.disk import disk_full, is_full

router = APIRouter(tags=["operations"])


@router.get("/healthz")
async def alive() -> dict[str, str]:
    """200 while the API process is alive."""
    return {"status": "alive"}


@router.get("/readyz")
def ready(backend: TheBackend) -> dict[str, str]:
    """200 when a job that is submitted now can run, or else a 503 that says what is missing."""
    backend = backend.within(None)
    _check_room(backend)
    files.check_paired(backend.database, backend.blobs)
    if not live_slots(backend):
        raise UnavailableError("No worker is alive.", code="no_worker")
    if not backend.queue.is_reachable():
        raise UnavailableError("The broker does not answer.", code="broker_unavailable")
    return {"status": "ready"}


@router.get("/metrics", response_class=Response, dependencies=needs(Scope.READ))
def metrics(backend: TheBackend, caller: TheCaller) -> Response:
    """For Prometheus. Read from the database, so every API process gives the same figures."""
    registry = CollectorRegistry()

    def gauge(name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(f"rowleak_{name}", meaning, labels, registry=registry)

    gauge("worker_slots", "Live slots of all workers.").set(live_slots(backend))
    by_status = gauge("jobs", "Stored jobs.", "status")
    age = gauge("oldest_job_age_seconds", "Time since the oldest such job was submitted.", "status")
    with backend.database.read() as session:
        counts = jobs.count_by_status(session, *get_args(Status))
    for status in get_args(Status):
        by_status.labels(status).set(counts.get(status, 0))
    # All projects share the workers, so whoever adds more needs to see the whole queue.
    queue = backend.within(None) if caller.project == DEFAULT_PROJECT else backend
    with queue.database.read() as session:
        for status in ACTIVE:
            age.labels(status).set(jobs.oldest_age_seconds(session, status))
        waiting = jobs.count_by_status(session, "queued").get("queued", 0)
    gauge("queue_depth", "Jobs that wait for a slot.").set(waiting)
    return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)


def _check_room(backend: Backend) -> None:
    if backend.database.path is not None and is_full(backend.database.path.parent):
        raise disk_full("the database")
    if backend.blobs.is_full():
        raise disk_full("the files")
    with backend.database.read() as session:
        if lifecycle.waits_for_room(session):
            raise disk_full("a job's files or scores")
