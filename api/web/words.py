"""The pages' words for fields, states and events. Those for results are the report's."""

from datetime import UTC, datetime
from typing import get_args
from zoneinfo import ZoneInfo

from cronsim import CronSim

from rowleak.core.options import OPTIONS
from rowleak.core.registry import ATTACKS
from rowleak.schemas.jobs import JobKind
from rowleak.wording import ROLES, rename_fields

LABELS = {
    **ROLES,
    **{name: option.label for name, option in OPTIONS.items()},
    "name": "Name",
    "cron": "Cron expression",
    "timezone": "Time zone",
    "alert_threshold": "Alert from",
    "webhook_url": "Webhook URL",
    "webhook_secret": "Variable with the signing secret",
    "url": "Address",
    "protocol": "Protocol",
    "classes": "Classes",
    "credential": "Variable with the credential",
    "credential_header": "Header for the credential",
    "batch_size": "Rows in a request",
    "concurrency": "Requests at once",
    "timeout_seconds": "Timeout in seconds",
    "search": "Name",
    "kind": "Kind",
    "status": "Status",
    "risk": "Overall risk",
    "since": "From",
    "until": "To",
    "row_id": "Record id",
    "decision": "Decision",
    "reason": "Reason",
}
EXPECTED = {
    "classes": "give at least 2, each on a line of its own",
    **dict.fromkeys(("url", "webhook_url"), "give an address that starts with http:// or https://"),
    **dict.fromkeys(
        ("credential", "webhook_secret"),
        "give the name of a variable that starts with ROWLEAK_SECRET_",
    ),
}
KINDS = {kind: kind.capitalize() for kind in get_args(JobKind)}
AUDITS = {"before": "before the repair", "after": "after the repair", "twin": "on a twin"}
PROTOCOLS = {
    "mlflow": "MLflow",
    "kserve-v1": "KServe V1",
    "kserve-v2": "KServe V2, Triton",
    "tf-serving": "TensorFlow Serving",
}
STATUSES = {
    "queued": "Waiting",
    "running": "Running",
    "succeeded": "Finished",
    "failed": "Failed",
    "cancelled": "Cancelled",
}
METRICS = {"auc": "AUC", "tpr_at_1pct_fpr": "Identified at 1% mistakes"}
REASONS = {
    "threshold_reached": "The risk reached the threshold.",
    "leakage_grew": "The leak grew since the run before.",
    "inconclusive": "The audit turned inconclusive.",
    "audit_failed": "The audit failed.",
    "test": "A test.",
}
DELIVERIES = {
    "no_webhook": "None set",
    "pending": "Not yet delivered",
    "delivered": "Delivered",
    "gave_up": "Gave up",
}
# A redirect names one of these, so that a link cannot put words of its own on a page.
NOTICES = {
    "signed_out": "You have signed out.",
    "expired": "Your sign-in has expired.",
    "revoked": "The key that you signed in with is no longer valid.",
    "already_running": "This run of the schedule was already under way, so no other was started.",
    "already_finished": "It had already ended, so there was nothing to cancel.",
    "version_added": "The new version is stored. Schedules that follow its name now use it.",
    "registered": "The deployed model is registered.",
    "tested": "A test alert is on its way. The list below shows how it fares.",
    "resent": "The alert will be sent again.",
    "started": "The audit has started.",
    "cancelled": "The job was cancelled.",
    "decided": "The decision was recorded.",
    "audit_deleted": "The audit, its result and its scores were deleted.",
    "model_deleted": "The model was deleted.",
    "dataset_deleted": "The table was deleted.",
    "saved": "The schedule was saved.",
    "paused": "The schedule is paused.",
    "resumed": "The schedule has resumed.",
    "schedule_deleted": "The schedule was deleted. Its past audits remain.",
}
ERROR_TITLES = {
    403: "That is not allowed",
    404: "Not found",
    409: "That cannot be done now",
    413: "That is too large",
    429: "Too many audits are waiting",
    500: "Something went wrong",
    503: "The service is not available",
}
COMMON_TIMES = ("0 3 * * *", "0 3 * * mon", "0 3 1 * *")


def in_labels(message: str) -> str:
    """A message, with each field that it names replaced by that field's label on the form."""
    return rename_fields(message, {name: f"“{label}”" for name, label in LABELS.items()})


def moment(time: datetime, zone: str = "UTC") -> str:
    """A time to the minute, with its zone."""
    return f"{time.astimezone(ZoneInfo(zone)):%Y-%m-%d %H:%M %Z}"


def cron_in_words(cron: str) -> str:
    """Such as "At 03:00 on Monday"."""
    return CronSim(cron, datetime.now(UTC)).explain()


def stage_in_words(stage: str | None) -> str:
    """A stage is an attack's name, or a phrase such as "reading the table"."""
    if stage is None:
        return "Waiting for a free worker"
    # A job that runs several audits puts which one in front of each stage.
    *audits, step = stage.split(": ")
    step = "trying to work out the secrets" if step == "secrets" else step
    text = f"Running the {step} attack" if step in ATTACKS else step.capitalize()
    return ", ".join([text, *(AUDITS.get(audit, audit) for audit in audits)])
