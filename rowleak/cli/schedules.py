"""Scheduled audits."""

from itertools import islice
from typing import TYPE_CHECKING, Any, get_args

import click

from rowleak.cli import options
from rowleak.cli.connection import connect
from rowleak.cli.display import show_job
from rowleak.cli.reading import StoreReader, reader
from rowleak.cli.terminal import show_json, show_table
from rowleak.cli.waiting import wait_or_cancel
from rowleak.core.thresholds import Threshold
from rowleak.errors import InputError
from rowleak.schemas.jobs import JobRequest
from rowleak.schemas.schedules import AlertRead, ScheduleRead

if TYPE_CHECKING:
    from rowleak.client import Client

schedule_options = options.combine(
    click.option("--timezone", help="Such as Europe/Amsterdam. Default: UTC."),
    click.option("--model-name", help="Each run takes the latest version of this model."),
    click.option("--preprocessor-name", help="Likewise for its preprocessor."),
    click.option("--dataset-name", help="Likewise for a table that holds both sides."),
    click.option("--train-name", "members_dataset_name", help="Likewise for the training rows."),
    click.option("--test-name", "non_members_dataset_name", help="Likewise for the other rows."),
    click.option(
        "--alert-on",
        "alert_threshold",
        type=click.Choice(get_args(Threshold)),
        help="The least risk that raises an alert.",
    ),
    click.option("--webhook", "webhook_url", metavar="URL", help="Where each alert is sent."),
    click.option("--webhook-secret", metavar="VARIABLE", help="Default: ROWLEAK_SECRET_WEBHOOK."),
    options.as_json,
)


@click.group()
def schedules() -> None:
    """Audit models on a schedule. SCHEDULE is a schedule's name or id."""


@schedules.command()
@click.argument("name")
@click.option("--cron", required=True, help='Such as "0 3 * * mon".')
@options.audit_options
@schedule_options
def create(as_json: bool, **given: Any) -> None:
    """Add a schedule."""
    fields, job = _split(given)
    with connect() as client:
        (show_json if as_json else _show)(client.create_schedule(**fields, job=job))


@schedules.command()
@click.argument("schedule")
@click.option("--name")
@click.option("--cron")
@options.audit_options
@schedule_options
@click.option("--no-webhook", is_flag=True, help="Remove the webhook.")
def change(schedule: str, no_webhook: bool, as_json: bool, **given: Any) -> None:
    """Change the given parts of a schedule."""
    fields, job = _split(given)
    if no_webhook:
        fields["webhook_url"] = None
    with connect() as client:
        schedule_id = _id_of(client, schedule)
        if job:
            replaced_ids = {f"{key.removesuffix('_name')}_id" for key in job}
            fields["job"] = client.schedule(schedule_id).job.model_dump(exclude=replaced_ids) | job
        (show_json if as_json else _show)(client.change_schedule(schedule_id, **fields))


@schedules.command("list")
@options.as_json
def list_schedules(as_json: bool) -> None:
    """List the schedules."""
    with reader() as client:
        found = list(client.schedules())
    if as_json:
        show_json(found)
    else:
        _show(*found)


@schedules.command()
@click.argument("schedule")
def pause(schedule: str) -> None:
    """Stop running a schedule for now."""
    with connect() as client:
        _show(client.change_schedule(_id_of(client, schedule), paused=True))


@schedules.command()
@click.argument("schedule")
def resume(schedule: str) -> None:
    """Run a paused schedule again, from its next tick."""
    with connect() as client:
        _show(client.change_schedule(_id_of(client, schedule), paused=False))


@schedules.command()
@click.argument("schedule")
def run(schedule: str) -> None:
    """Run a schedule's audit now."""
    with connect(with_worker=True) as client:
        job = wait_or_cancel(client, client.run_schedule(_id_of(client, schedule)))
    job.require_result()
    show_job(job)


@schedules.command()
@click.argument("schedule")
def delete(schedule: str) -> None:
    """Remove a schedule. Its past audits stay."""
    with connect() as client:
        client.delete("schedule", _id_of(client, schedule))


@schedules.command()
@click.argument("schedule", required=False)
@click.option("--limit", default=20, type=click.IntRange(1), show_default=True)
@options.as_json
def alerts(schedule: str | None, limit: int, as_json: bool) -> None:
    """List the alerts, newest first, and how their webhooks fared."""
    with reader() as client:
        found = list(
            islice(client.alerts(schedule_id=schedule and _id_of(client, schedule)), limit)
        )
    if as_json:
        show_json(found)
    else:
        _show_alerts(*found)


@schedules.command("test")
@click.argument("schedule")
def send_test(schedule: str) -> None:
    """Have a test alert sent to a schedule's webhook. `alerts` shows how it fares."""
    with connect() as client:
        _show_alerts(client.test_webhook(_id_of(client, schedule)))


@schedules.command()
@click.argument("alert_id")
def resend(alert_id: str) -> None:
    """Have an alert sent again."""
    with connect() as client:
        _show_alerts(client.resend_alert(alert_id))


def _id_of(client: "Client | StoreReader", schedule: str) -> str:
    """The id of the schedule with this name. Anything else is taken as an id."""
    named = [each.id for each in client.schedules() if each.name == schedule]
    if len(named) > 1:
        raise InputError(f"{len(named)} schedules have that name. Give an id: {', '.join(named)}.")
    return named[0] if named else schedule


def _show_alerts(*found: AlertRead) -> None:
    show_table(
        ["Id", "Created", "Job", "Reasons", "Webhook", "Last error"],
        [
            [a.id, a.created_at, a.job_id, ", ".join(a.reasons), a.delivery, a.last_error]
            for a in found
        ],
    )


def _split(given: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The schedule's own fields, and those of its job request."""
    fields = options.chosen(given)
    job = {name: fields.pop(name) for name in JobRequest.model_fields if name in fields}
    return fields, job


def _show(*found: ScheduleRead) -> None:
    show_table(
        ["Id", "Name", "Cron", "Next run", "Alerts", "Undelivered"],
        [
            [
                s.id,
                s.name,
                f"{s.cron} {s.timezone}",
                s.next_run_at or "paused",
                s.alerts_raised,
                s.alerts_undelivered,
            ]
            for s in found
        ],
    )
