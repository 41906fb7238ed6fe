"""Putting right what faults leave behind, and pruning what is no longer wanted."""

import logging
from datetime import datetime, timedelta

from rowleak.backend import Backend
from rowleak.store import lifecycle, removal, slots
from rowleak.worker.runtime.periodic import try_duty

RESEND_LIMIT = 200

log = logging.getLogger(__name__)


def requeue_abandoned(backend: Backend) -> None:
    with backend.database.write() as session:
        job_ids = lifecycle.requeue_abandoned(
            session,
            timeout_seconds=backend.settings.heartbeat_timeout_seconds,
            max_attempts=backend.settings.max_attempts,
        )
    for job_id in job_ids:
        log.warning("the job's heartbeat stopped", extra={"job_id": job_id})


def resend_overdue(backend: Backend) -> None:
    with backend.database.write() as session:
        job_ids = lifecycle.mark_for_resending(
            session,
            after_seconds=backend.settings.heartbeat_timeout_seconds / 4,
            limit=RESEND_LIMIT,
        )
    for job_id in job_ids:
        backend.queue.publish(job_id)


def prune(backend: Backend, now: datetime) -> None:
    """Each part goes ahead even if another cannot."""
    try_duty(lambda: _prune_database(backend, now))
    try_duty(lambda: removal.prune_files(backend.database, backend.blobs, now=now))
    try_duty(backend.queue.prune_delivered)


def _prune_database(backend: Backend, now: datetime) -> None:
    if days := backend.settings.score_retention_days:
        removal.expire_scores(backend.database, finished_before=now - timedelta(days=days))
    removal.prune_scores(backend.database)
    backend.database.erase_journal()
    with backend.database.write() as session:
        slots.forget_dead(session)
