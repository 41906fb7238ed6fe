"""Delivering alerts, signed in the Standard Webhooks form."""

import asyncio
import json
import logging
import os
from collections.abc import Callable, Collection
from datetime import datetime

import httpx
from standardwebhooks import Webhook

from rowleak.backend import Backend
from rowleak.errors import InputError, RowleakError, UnavailableError
from rowleak.hosts import allowed_url
from rowleak.store import alerts
from rowleak.store.tables import Alert, Schedule, utc_now

TIMEOUT_SECONDS = 10

log = logging.getLogger(__name__)


def deliver_due(backend: Backend, clock: Callable[[], datetime] = utc_now) -> None:
    """An alert arrives at least once. Its `webhook-id` is the same each time."""
    while True:
        with backend.database.write() as session:
            leased = alerts.lease_due(session, clock())
        if leased is None:
            return
        alert, schedule = leased
        try:
            _send(alert, schedule, backend.settings.allowed_hosts)
            error = None
        except RowleakError as failure:
            error = failure.message
        level = logging.WARNING if error else logging.INFO
        log.log(level, "webhook attempted", extra={"job_id": alert.job_id, "error": error})
        with backend.database.write() as session:
            alerts.record_attempt(session, alert.id, error=error, now=clock())


def _send(alert: Alert, schedule: Schedule, allowed_hosts: Collection[str]) -> None:
    if schedule.webhook_url is None:
        raise InputError("The schedule no longer has a webhook.")
    url = allowed_url(schedule.webhook_url, allowed_hosts)
    body, now = json.dumps(alert.payload), utc_now()
    headers = {
        "content-type": "application/json",
        "webhook-id": alert.id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": _signer(schedule.webhook_secret).sign(alert.id, now, body),
    }
    try:
        status = asyncio.run(_post(url, headers, body))
    except (httpx.HTTPError, TimeoutError) as error:
        raise UnavailableError(f"The receiver did not answer ({type(error).__name__}).") from error
    if not 200 <= status < 300:
        raise UnavailableError(f"The receiver answered {status}.")


async def _post(url: httpx.URL, headers: dict[str, str], body: str) -> int:
    # One deadline for the whole exchange. The reply's body is never read, nor a redirect followed.
    async with (
        asyncio.timeout(TIMEOUT_SECONDS),
        httpx.AsyncClient(transport=httpx.AsyncHTTPTransport(), timeout=None) as client,
        client.stream("POST", url, headers=headers, content=body) as response,
    ):
        return response.status_code


def _signer(variable: str) -> Webhook:
    try:
        return Webhook(os.environ[variable])
    # The library has an error of its own for an empty secret, and lets base64's through.
    except Exception:
        raise InputError(
            f"The scheduler's variable {variable} must hold a signing secret: whsec_ and then "
            "base64, such as the output of `openssl rand -base64 32`."
        ) from None
