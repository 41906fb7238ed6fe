"""The broker, which is only a doorbell: a message holds an id, and losing it loses nothing."""

import importlib.util
import logging
import os
import time
from functools import cached_property
from typing import Any
from urllib.parse import parse_qsl, urlencode

import certifi
from sqlalchemy import delete

from rowleak.errors import InputError, MissingLibraryError
from rowleak.settings import Settings

RUN_JOB = "rowleak.run_job"
# Without these, a frozen Redis holds up a submit for most of a minute.
REDIS_OPTIONS = {"socket_timeout": 2, "socket_connect_timeout": 2, "socket_keepalive": True}
PRIVATE_BROKER = {
    "broker_url": "memory://",
    "broker_transport_options": {"polling_interval": 0.02},
    # It has one consumer, which need not wait for an acknowledgement before its next message.
    "worker_prefetch_multiplier": 0,
}
PAUSE_AFTER_FAILURE_SECONDS = 2

log = logging.getLogger(__name__)


class Queue:
    """The configured broker, or with `private` one in memory that no other process hears."""

    def __init__(self, settings: Settings, *, private: bool = False) -> None:
        self.embedded = settings.broker_url is None and not private
        # These are meant for some other application, and Celery lets them override our settings.
        for name in [name for name in os.environ if name.startswith("CELERY_")]:
            del os.environ[name]
        self._broker = PRIVATE_BROKER if private else _broker(settings)
        self._paused_until = 0.0

    @cached_property
    def celery(self) -> Any:
        """The Celery application, which a command that only reads need not wait for."""
        from celery import Celery

        app = Celery("rowleak", set_as_current=False)
        app.conf.update(
            task_default_queue="rowleak",
            accept_content=["json"],
            task_ignore_result=True,
            task_publish_retry=False,
            broker_connection_max_retries=None,
            # A worker holds one message for each slot, so none waits behind a long audit.
            task_acks_late=True,
            worker_prefetch_multiplier=1,
            worker_enable_prefetch_count_reduction=False,
            worker_cancel_long_running_tasks_on_connection_loss=False,
            worker_enable_remote_control=False,
        )
        app.conf.update(self._broker)
        return app

    def publish(self, job_id: str) -> bool:
        """Tell the workers of a job. A failure is no error, since the sweep publishes again."""
        if time.monotonic() < self._paused_until:
            return False
        try:
            with self.celery.pool.acquire(block=True, timeout=2) as connection:
                connection.ensure_connection(max_retries=0)
                self.celery.send_task(RUN_JOB, args=[job_id], connection=connection)
        # Kombu lets each transport's own errors through.
        except Exception as error:
            self._paused_until = time.monotonic() + PAUSE_AFTER_FAILURE_SECONDS
            log.warning("could not reach the broker", extra={"job_id": job_id, "cause": str(error)})
            return False
        return True

    def prepare(self) -> None:
        """Make the embedded broker's tables, before several processes race to."""
        if self.embedded:
            with self.celery.connection_for_write() as connection:
                engine = connection.default_channel.session.bind
                connection.default_channel.queue_declare(self.celery.conf.task_default_queue)
            # A connection to SQLite must not cross a fork.
            engine.dispose()

    def is_reachable(self) -> bool:
        """Whether the broker answers now."""
        try:
            with self.celery.connection_for_write() as connection:
                connection.ensure_connection(max_retries=0)
                connection.default_channel.queue_declare(self.celery.conf.task_default_queue)
        except Exception:
            return False
        return True

    def prune_delivered(self) -> None:
        """The embedded broker keeps delivered messages. Redis does not."""
        if self.embedded:
            with self.celery.connection_for_write() as connection:
                channel = connection.default_channel
                channel.session.execute(delete(channel.message_cls).filter_by(visible=False))
                channel.session.commit()


def _broker(settings: Settings) -> dict[str, Any]:
    if settings.broker_url is None:
        return {
            # With the usual "sqla+" in front, Kombu would take its own transport and not ours.
            "broker_url": settings.sqlite_url("broker.sqlite"),
            "broker_transport": "rowleak.store.broker:EmbeddedTransport",
        }
    url = settings.broker_url.get_secret_value()
    if not url.startswith(("redis://", "rediss://")):
        raise InputError(
            "ROWLEAK_BROKER_URL must start with redis:// or rediss://. Leave it unset for the "
            "embedded broker.",
            code="invalid_setting",
        )
    if importlib.util.find_spec("redis") is None:
        raise MissingLibraryError("redis", purpose="A Redis broker")
    if url.startswith("rediss://"):
        url = _verified(url)
    return {"broker_url": url, "broker_transport_options": REDIS_OPTIONS}


def _verified(url: str) -> str:
    """Kombu checks no certificate unless told to. Redis's client adds the system's authorities."""
    address, _, query = url.partition("?")
    options = {"ssl_ca_certs": certifi.where(), **dict(parse_qsl(query))}
    options |= {"ssl_cert_reqs": "required", "ssl_check_hostname": "true"}
    return f"{address}?{urlencode(options)}"
