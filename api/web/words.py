"""The pages' words for fields, states and events. Those for results are the report's."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from cronsim import CronSim

from rowleak.core.registry import ATTACKS
from rowleak.wording import ROLES

LABELS = {
    **ROLES,
    "label_column": "Label column",
    "member_column": "Member column",
    "member_count": "Number of training rows",
    "prediction_columns": "Prediction columns",
    "feature_columns": "Feature columns",
    "id_column": "Id column",
    "group_columns": "Group columns",
    "attacks": "Attacks",
    "seed": "Seed",
    "time_budget_seconds": "Time budget in seconds",
    "model_object": "Model in an R file",
    "dataset_object": "Sheet or R data frame",
    "name": "Name",
    "cron": "Cron expression",
    "timezone": "Time zone",
    "alert_threshold": "Alert from",
    "webhook_url": "Webhook URL",
    "webhook_secret": "Variable with the signing secret",
    "model_name": "Model name",
    "status": "Status",
    "risk": "Overall risk",
    "since": "From",
    "until": "To",
    "row_id": "Record id",
}
EXPECTED = {
    "webhook_url": "give an address that starts with http:// or https://",
    "webhook_secret": "give the name of a variable that starts with ROWLEAK_SECRET_",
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
    "audit_failed": "The audit failed.",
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
    "started": "The audit has started.",
    "cancelled": "The audit was cancelled.",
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


def moment(time: datetime, zone: str = "UTC") -> str:
    return f"{time.astimezone(ZoneInfo(zone)):%Y-%m-%d %H:%M %Z}"


def cron_in_words(cron: str) -> str:
    return CronSim(cron, datetime.now(UTC)).explain()


def stage_in_words(stage: str | None) -> str:
    """A stage is an attack's name, or a phrase such as "reading the table"."""
    if stage is None:
        return "Waiting for a free worker"
    return f"Running the {stage} attack" if stage in ATTACKS else stage.capitalize()
