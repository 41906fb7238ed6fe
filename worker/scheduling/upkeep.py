"""Putting right what faults leave behind, and pruning what is no longer wanted."""

import logging
from datetime import datetime, timedelta

from rowleak.backend import Backend
from rowleak.store import files, lifecycle, removal, signing, slots
from rowleak.worker.runtime.periodic import try_duty

RESEND_LIMIT = 200

log = logging.getLogger(__name__)


def requeue_abandoned(backend: Backend) -> None:
    """Retry the running jobs whose heartbeat has stopped."""
    with backend.database.write() as session:
        job_ids = lifecycle.requeue_abandoned(
            session,
            timeout_seconds=backend.settings.heartbeat_timeout_seconds,
            max_attempts=backend.settings.max_attempts,
        )
    for job_id in job_ids:
        log.warning("the job's heartbeat stopped", extra={"job_id": job_id})


def resend_overdue(backend: Backend) -> None:
    """Publish again the queued jobs whose message may have been lost."""
    with backend.database.write() as session:
        job_ids = lifecycle.mark_for_resending(
            session,
            after_seconds=backend.settings.heartbeat_timeout_seconds / 4,
            limit=RESEND_LIMIT,
        )
    for job_id in job_ids:
        backend.queue.publish(job_id)


def prune(backend: Backend, now: datetime) -> None:
    """Remove what is no longer wanted. Each part goes ahead even if another cannot."""
    try_duty(lambda: _report_secrets(backend))
    try_duty(lambda: _prune_database(backend, now))
    try_duty(lambda: files.prune(backend.database, backend.blobs, now=now))
    try_duty(backend.queue.prune_delivered)


def _prune_database(backend: Backend, now: datetime) -> None:
    days = backend.settings.score_retention_days
    removal.prune(backend.database, scores_before=now - timedelta(days=days) if days else None)
    with backend.database.write() as session:
        slots.forget_dead(session)


def _report_secrets(backend: Backend) -> None:
    with backend.database.write() as session:
        signing.report(session)
