"""Schedules, and the alerts that their runs raise."""

from datetime import datetime
from typing import Any, Literal

from pydantic import ConfigDict, Field

from rowleak.core.options import Name, Request
from rowleak.core.thresholds import Threshold
from rowleak.schemas.base import Id, PageQuery, Reply, SecretName, Url
from rowleak.schemas.jobs import JobRequest

Reason = Literal["threshold_reached", "inconclusive", "leakage_grew", "audit_failed", "test"]


class ScheduleCreate(Request):
    """An audit that recurs, and where its alerts go."""

    name: Name = Field(examples=["churn, weekly"])
    cron: Name = Field(description="Minute, hour, day, month, weekday.", examples=["0 3 * * mon"])
    timezone: Name = Field(default="UTC", examples=["Europe/Amsterdam"])
    job: JobRequest
    paused: bool = False
    alert_threshold: Threshold = "medium"
    webhook_url: Url | None = None
    webhook_secret: SecretName = Field(
        default="ROWLEAK_SECRET_WEBHOOK",
        description="The scheduler's variable that holds the signing secret.",
    )


class ScheduleChange(Request):
    """Fields that are left out stay as they are. A null `webhook_url` removes the webhook."""

    name: Name | None = None
    cron: Name | None = None
    timezone: Name | None = None
    job: JobRequest | None = None
    paused: bool | None = None
    alert_threshold: Threshold | None = None
    webhook_url: Url | None = None
    webhook_secret: SecretName | None = None


class ScheduleRead(ScheduleCreate):
    """A stored schedule."""

    model_config = ConfigDict(from_attributes=True)

    id: str
    next_run_at: datetime | None = Field(description="Null while paused.")
    created_at: datetime
    webhook_gone: bool
    """The receiver answered 410. Nothing is sent until `webhook_url` is saved again."""
    alerts_raised: int
    """Tests are not counted."""
    alerts_undelivered: int
    """Those that are still being tried, or were given up."""


class AlertQuery(PageQuery):
    """With a schedule, only its alerts."""

    schedule_id: Id | None = None


class AlertRead(Reply):
    """A message about a schedule's run, and how its delivery stands."""

    id: str
    """Also the `webhook-id`."""
    schedule_id: str
    job_id: str | None
    """Null for a test, and once the audit is deleted."""
    reasons: list[Reason]
    payload: dict[str, Any]
    """The webhook's body."""
    delivery: Literal["no_webhook", "pending", "delivered", "gave_up"]
    attempts: int
    """Since it was raised, or last resent."""
    last_error: str | None
    """Why the last attempt failed."""
    created_at: datetime
