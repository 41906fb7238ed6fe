"""When each alert is next sent to its schedule's webhook, and when to give up."""

from datetime import datetime, timedelta

from sqlalchemy import Update, select, update
from sqlalchemy.orm import Session

from rowleak.errors import ConflictError
from rowleak.store.lookup import get
from rowleak.store.rows import utc_now
from rowleak.store.tables import Alert, Schedule

# Seconds from each attempt at delivery to the next: about three days in all.
RETRY_DELAYS = (5, 30, 120, 600, 1800, 7200, 18_000, 36_000, 86_400, 86_400)
# Longer than a delivery may take. If its sender dies, the alert comes due again after this.
LEASE = timedelta(seconds=60)
GONE = "The receiver answered 410 Gone, so nothing more is sent. Save the webhook again to resume."


def queue(alert: Alert, schedule: Schedule) -> None:
    """Plan a new alert's first attempt, if there is anywhere to send it."""
    if schedule.webhook_url is None:
        alert.delivery = "no_webhook"
    elif schedule.webhook_gone:
        alert.delivery, alert.last_error = "gave_up", GONE
    else:
        send_now(alert, schedule)


def send_now(alert: Alert, schedule: Schedule) -> None:
    """Make an alert due, with all its retries before it, however it fared before."""
    if schedule.webhook_url is None:
        raise ConflictError("The schedule has no webhook to send to.", code="no_webhook")
    alert.delivery, alert.attempts, alert.last_error = "pending", 0, None
    alert.next_attempt_at = utc_now()


def resend(session: Session, alert_id: str) -> Alert:
    """Send an alert again, under the same `webhook-id`."""
    alert = get(session, Alert, alert_id)
    send_now(alert, _locked_schedule(session, alert))
    return alert


def end_retries(session: Session, schedule: Schedule, delivery: str, error: str) -> None:
    """Stop sending the schedule's pending alerts."""
    ended = _pending(schedule).values(delivery=delivery, last_error=error, next_attempt_at=None)
    session.execute(ended)


def lease_due(session: Session, now: datetime) -> tuple[Alert, Schedule] | None:
    """Take one alert whose delivery is due, and keep other schedulers off it for a while."""
    due = select(Alert).where(Alert.next_attempt_at <= now).order_by(Alert.next_attempt_at)
    alert = session.scalar(due.limit(1).with_for_update(skip_locked=True))
    if alert is None:
        return None
    alert.next_attempt_at = now + LEASE
    return alert, get(session, Schedule, alert.schedule_id)


def record_attempt(
    session: Session,
    alert_id: str,
    *,
    error: str | None,
    now: datetime,
    gone: bool = False,
    retry_after_seconds: float = 0,
) -> None:
    """Note how a delivery went. `gone` is a 410, and `retry_after_seconds` a Retry-After."""
    alert = session.scalar(select(Alert).filter_by(id=alert_id))
    if alert is None:
        return
    schedule = _locked_schedule(session, alert)
    session.refresh(alert)
    if alert.delivery != "pending":
        return
    alert.attempts += 1
    alert.last_error, alert.next_attempt_at = error, None
    if error is None:
        alert.delivery = "delivered"
        if schedule.webhook_gone:
            schedule.webhook_gone, schedule.standing_reason = False, None
    elif gone:
        schedule.webhook_gone = True
        end_retries(session, schedule, "gave_up", GONE)
    elif alert.is_test:
        alert.delivery = "gave_up"
    elif alert.attempts > len(RETRY_DELAYS):
        alert.delivery = "gave_up"
        # Nobody has heard, so the next run says it again.
        if schedule.standing_reason in alert.reasons:
            schedule.standing_reason = None
    else:
        alert.next_attempt_at = now + timedelta(seconds=RETRY_DELAYS[alert.attempts - 1])
    if retry_after_seconds > 0:
        earliest = now + timedelta(seconds=min(retry_after_seconds, max(RETRY_DELAYS)))
        too_soon = _pending(schedule).where(Alert.next_attempt_at < earliest)
        session.execute(too_soon.values(next_attempt_at=earliest))


def _pending(schedule: Schedule) -> Update:
    return update(Alert).where(Alert.schedule_id == schedule.id, Alert.delivery == "pending")


def _locked_schedule(session: Session, alert: Alert) -> Schedule:
    """Whoever changes both takes the schedule before its alerts, so that none deadlock."""
    return session.scalars(select(Schedule).filter_by(id=alert.schedule_id).with_for_update()).one()
