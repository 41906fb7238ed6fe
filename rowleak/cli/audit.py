"""`rowleak audit`, which is also the release gate."""

import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, get_args

import click

from rowleak.cli import options
from rowleak.cli.connection import connect
from rowleak.cli.display import follow, show_job
from rowleak.cli.terminal import show_json, wrote
from rowleak.client import Client
from rowleak.core.registry import Access
from rowleak.core.result import Result
from rowleak.core.thresholds import Threshold
from rowleak.errors import InputError, NotFoundError, RowleakError, UnavailableError
from rowleak.schemas.artifacts import ArtifactRead
from rowleak.schemas.jobs import JobRead
from rowleak.settings import load_settings

READABLE = click.Path(exists=True, path_type=Path)
WRITABLE = click.Path(dir_okay=False, writable=True, path_type=Path)


@click.command()
@click.argument("files", nargs=-1, metavar="MODEL DATA", type=READABLE)
@click.option("--train", type=READABLE, help="The rows that trained the model, in place of DATA.")
@click.option("--test", type=READABLE, help="Rows of the same kind that it never saw.")
@options.audit_options
@click.option("--name", help="Store the model under this name. By default, its file's name.")
@click.option("--model-name", help="Audit a stored or deployed model, in place of MODEL.")
@click.option(
    "--fail-on",
    type=click.Choice(get_args(Threshold)),
    help="Exit with 3 at this risk or above, and with 4 if the audit is inconclusive.",
)
@click.option(
    "--access",
    type=click.Choice(get_args(Access)),
    help="Let --fail-on judge only serving the model (query), or publishing it (file).",
)
@click.option("--report", "report_path", type=WRITABLE, help="Write the HTML report here.")
@options.name_rows
@click.option("--scores", "scores_path", type=WRITABLE, help="Write the scores: .csv or .parquet.")
@options.as_json
def audit(
    files: tuple[Path, ...],
    train: Path | None,
    test: Path | None,
    label_column: str,
    member_column: str | None,
    model_name: str | None,
    fail_on: Threshold | None,
    access: Access | None,
    report_path: Path | None,
    name_rows: bool,
    scores_path: Path | None,
    as_json: bool,
    **fields: Any,
) -> None:
    """Audit a model, on the configured server or on one started for this run.

    \b
      rowleak audit model.joblib table.csv --label churned --member in_training
      rowleak audit model.joblib --train train.csv --test test.csv --label churned
      rowleak audit table.csv --predictions p --label churned --member in_training
    """
    if access and not fail_on:
        raise click.UsageError("--access says what --fail-on judges, so give --fail-on too.")
    if name_rows and not report_path:
        raise click.UsageError("--name-rows says what the report holds, so give --report too.")
    if (train is None) != (test is None):
        raise click.UsageError("Give both --train and --test.")
    has_model_file = not (model_name or fields["prediction_columns"])
    expected = ["MODEL"] * has_model_file + ["DATA"] * (train is None)
    if len(files) != len(expected):
        raise click.UsageError(f"With these options, give {' and '.join(expected) or 'no file'}.")
    if [member_column, fields["member_count"], train].count(None) != 2:
        raise click.UsageError("Give one of --member, --member-count, or --train with --test.")
    with connect(with_worker=True) as client:
        model = files[0] if has_model_file else model_name and _latest_model(client, model_name)
        job = client.start_audit(
            model,
            train or files[-1],
            test,
            label=label_column,
            member=member_column,
            **options.chosen(fields),
        )
        job = wait_or_cancel(client, job)
        if as_json:
            show_json(job)
        elif job.result is not None:
            show_job(job)
        result = client.result(job.id)
        _check_thresholds(result.summary)
        if report_path:
            result.report(report_path, rows=name_rows)
            wrote(report_path)
        if scores_path:
            result.save_scores(scores_path)
            wrote(scores_path)
    sys.exit(result.gate(fail_on, access).value if fail_on else 0)


def wait_or_cancel(client: Client, job: JobRead) -> JobRead:
    """Follow a job to its end. Giving up cancels it, or it would run when a worker next starts."""
    stops = signal.SIGTERM, signal.SIGHUP
    # One that is ignored, as under nohup, stays so.
    heeded = [stop for stop in stops if signal.getsignal(stop) == signal.SIG_DFL]
    for stop in heeded:
        signal.signal(stop, signal.default_int_handler)
    try:
        return follow(client, job)
    except (KeyboardInterrupt, UnavailableError):
        with suppress(RowleakError):
            client.cancel(job.id)
        raise
    finally:
        for stop in heeded:
            signal.signal(stop, signal.SIG_DFL)


def _check_thresholds(result: Result) -> None:
    """A gate must not pass on a server's thresholds when its user has set others."""
    used = result.parameters["thresholds"]
    for name, wanted in load_settings().thresholds.items():
        if used[name] != wanted:
            raise InputError(
                f"ROWLEAK_{name.upper()} is {wanted} here, but the server judged by {used[name]}. "
                "Set it on the server's workers, or unset it here."
            )


def _latest_model(client: Client, name: str) -> ArtifactRead:
    for model in client.stored("model", name=name):
        return model
    raise NotFoundError(f"There is no model named {name!r}.")
