"""Probes and metrics."""

from typing import get_args

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Gauge, generate_latest

from rowleak.api.auth import TheBackend, needs
from rowleak.backend import Backend
from rowleak.errors import UnavailableError
from rowleak.schemas.jobs import ACTIVE, Status
from rowleak.schemas.keys import Scope
from rowleak.store import jobs, slots

router = APIRouter(tags=["operations"])


@router.get("/healthz")
async def alive() -> dict[str, str]:
    return {"status": "alive"}


@router.get("/readyz")
def ready(backend: TheBackend) -> dict[str, str]:
    """200 when the database and the broker answer and a worker is alive, or else 503."""
    if not _slots_alive(backend):
        raise UnavailableError("No worker is alive.", code="no_worker")
    if not backend.queue.is_reachable():
        raise UnavailableError("The broker does not answer.", code="broker_unavailable")
    return {"status": "ready"}


@router.get("/metrics", response_class=Response, dependencies=needs(Scope.READ))
def metrics(backend: TheBackend) -> Response:
    """For Prometheus. Read from the database, so every API process gives the same figures."""
    registry = CollectorRegistry()

    def gauge(name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(f"rowleak_{name}", meaning, labels, registry=registry)

    gauge("worker_slots", "Live slots of all workers.").set(_slots_alive(backend))
    by_status = gauge("jobs", "Stored jobs.", "status")
    age = gauge("oldest_job_age_seconds", "Time since the oldest such job was submitted.", "status")
    with backend.database.read() as session:
        counts = jobs.count_by_status(session)
        for status in ACTIVE:
            age.labels(status).set(jobs.oldest_age_seconds(session, status))
    for status in get_args(Status):
        by_status.labels(status).set(counts.get(status, 0))
    gauge("queue_depth", "Jobs that wait for a slot.").set(counts.get("queued", 0))
    return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)


def _slots_alive(backend: Backend) -> int:
    with backend.database.read() as session:
        timeout = backend.settings.heartbeat_timeout_seconds
        return slots.count_alive(session, timeout_seconds=timeout)
