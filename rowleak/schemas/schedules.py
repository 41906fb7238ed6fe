"""Schedules, and the alerts that their runs raise."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from rowleak.core.options import Name, Request
from rowleak.core.thresholds import SEVERITY, Threshold  # noqa: F401
from rowleak.schemas.base import Id, PageQuery, SecretName, Url
from rowleak.schemas.jobs import JobRequest

Reason = Literal["threshold_reached", "leakage_grew", "audit_failed"]


class ScheduleCreate(Request):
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
    model_config = ConfigDict(from_attributes=True)

    id: str
    next_run_at: datetime | None = Field(description="Null while paused.")
    created_at: datetime


class AlertQuery(PageQuery):
    schedule_id: Id | None = None


class AlertRead(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    id: str
    schedule_id: str
    job_id: str
    reasons: list[Reason]
    payload: dict[str, Any] = Field(description="The webhook's body.")
    delivery: Literal["no_webhook", "pending", "delivered", "gave_up"]
    attempts: int
    last_error: str | None
    created_at: datetime
