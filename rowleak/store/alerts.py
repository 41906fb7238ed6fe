"""Comparing a scheduled run with the one before, and keeping the alerts that follow."""

from datetime import datetime, timedelta

from sqlalchemy import select
from sqlalchemy.orm import Session

from rowleak.core.result import Result
from rowleak.core.thresholds import AUC, CHANCE, SEVERITY, TPR
from rowleak.schemas.base import Page
from rowleak.schemas.jobs import Comparison, Growth
from rowleak.schemas.schedules import AlertQuery, AlertRead, Reason
from rowleak.store.lookup import newest_first
from rowleak.store.tables import Alert, Job, Schedule, utc_now

# Seconds from each attempt at delivery to the next: about three days in all.
RETRY_DELAYS = (5, 30, 120, 600, 1800, 7200, 18_000, 36_000, 86_400, 86_400)
# Longer than a delivery may take. If its sender dies, the alert comes due again after this.
LEASE = timedelta(seconds=30)


def review(session: Session, job: Job) -> None:
    """Raise at most one alert for a job that has just ended, in the transaction that ends it."""
    if job.schedule_id is None:
        return
    schedule = session.scalar(
        select(Schedule).where(Schedule.id == job.schedule_id).with_for_update()
    )
    if schedule is None:
        return
    reasons: list[Reason] = []
    if job.status == "failed":
        reasons.append("audit_failed")
    # An inconclusive run says neither that the leak began nor that it ended.
    if job.risk in SEVERITY:
        over = SEVERITY[job.risk] >= SEVERITY[schedule.alert_threshold]
        if over and not schedule.over_threshold:
            reasons.append("threshold_reached")
        schedule.over_threshold = over
    if comparison := _compare_with_previous(session, job):
        job.comparison = comparison.model_dump()
        if comparison.grew:
            reasons.append("leakage_grew")
    if reasons:
        session.add(_alert(schedule, job, reasons))


def growth(before: Result, after: Result) -> list[Growth]:
    """The figures whose 95% interval lies wholly above both the earlier one and chance.

    Two such intervals part by chance about 3 times in 1,000, which leaves room for looking at
    every attack and both figures.
    """
    grown = []
    for attack in sorted(before.attacks.keys() & after.attacks.keys()):
        old, new = before.attacks[attack], after.attacks[attack]
        for metric in (AUC, TPR):
            if metric not in old.intervals or metric not in new.intervals:
                continue
            if new.intervals[metric][0] > max(old.intervals[metric][1], CHANCE[metric]):
                values = {"before": getattr(old, metric), "after": getattr(new, metric)}
                grown.append(Growth(attack=attack, metric=metric, **values))
    return grown


def page(session: Session, query: AlertQuery) -> Page[AlertRead]:
    statement = select(Alert)
    if query.schedule_id is not None:
        statement = statement.where(Alert.schedule_id == query.schedule_id)
    return newest_first(session, Alert, statement, query, AlertRead.model_validate)


def lease_due(session: Session, now: datetime) -> tuple[Alert, Schedule] | None:
    """Take one alert whose delivery is due, and keep other schedulers off it for a while."""
    due = select(Alert).where(Alert.next_attempt_at <= now).order_by(Alert.next_attempt_at)
    alert = session.scalar(due.limit(1).with_for_update(skip_locked=True))
    if alert is None:
        return None
    alert.next_attempt_at = now + LEASE
    return alert, session.scalars(select(Schedule).where(Schedule.id == alert.schedule_id)).one()


def record_attempt(session: Session, alert_id: str, *, error: str | None, now: datetime) -> None:
    alert = session.scalar(select(Alert).where(Alert.id == alert_id, Alert.delivery == "pending"))
    if alert is None:
        return
    alert.attempts += 1
    alert.last_error = error
    if error is not None and alert.attempts <= len(RETRY_DELAYS):
        alert.next_attempt_at = now + timedelta(seconds=RETRY_DELAYS[alert.attempts - 1])
    else:
        alert.delivery = "delivered" if error is None else "gave_up"
        alert.next_attempt_at = None


def _compare_with_previous(session: Session, job: Job) -> Comparison | None:
    if job.result is None:
        return None
    previous = session.scalar(
        select(Job)
        .where(Job.schedule_id == job.schedule_id, Job.status == "succeeded", Job.id != job.id)
        .order_by(Job.created_at.desc(), Job.number.desc())
        .limit(1)
    )
    if previous is None:
        return None
    grew = growth(Result.model_validate(previous.result), Result.model_validate(job.result))
    return Comparison.model_validate(
        {"previous_job_id": previous.id, "previous_risk": previous.risk, "grew": grew}
    )


def _alert(schedule: Schedule, job: Job, reasons: list[Reason]) -> Alert:
    now = utc_now()
    # Messages and summaries can name labels and groups, so the body holds neither.
    data = {
        "reasons": reasons,
        "schedule_id": schedule.id,
        "schedule_name": schedule.name,
        "job_id": job.id,
        "inputs": job.inputs,
        "risk": job.risk,
        "threshold": schedule.alert_threshold,
        "comparison": job.comparison,
        "error_code": job.error and job.error["code"],
    }
    return Alert(
        schedule_id=schedule.id,
        job_id=job.id,
        reasons=reasons,
        payload={"type": "audit.alert", "timestamp": now.isoformat(), "data": data},
        delivery="pending" if schedule.webhook_url else "no_webhook",
        next_attempt_at=now if schedule.webhook_url else None,
    )
