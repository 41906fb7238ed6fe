"""Past results."""

from itertools import islice
from pathlib import Path
from typing import Any, get_args

import click

from rowleak import wording
from rowleak.cli import options
from rowleak.cli.connection import connect
from rowleak.cli.display import show_decisions, show_job
from rowleak.cli.options import WRITABLE
from rowleak.cli.reading import reader
from rowleak.cli.terminal import say, show_json, show_table, wrote
from rowleak.core.registry import AttackName
from rowleak.core.thresholds import Risk
from rowleak.saving import format_of, replacing
from rowleak.schemas.decisions import Choice
from rowleak.schemas.jobs import Status


class JobsGroup(click.Group):
    """`rowleak jobs ID` is short for `rowleak jobs show ID`."""

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        """Take anything that is no subcommand for a job's id."""
        return super().resolve_command(ctx, args if args[0] in self.commands else ["show", *args])


filters = options.combine(
    click.option("--kind", type=click.Choice(["audit", "repair"])),
    click.option("--search", metavar="TEXT", help="Any part of the model's name, in any case."),
    click.option("--model-name"),
    click.option("--model-id"),
    click.option("--schedule-id"),
    click.option("--status", type=click.Choice(get_args(Status))),
    click.option("--risk", type=click.Choice(get_args(Risk))),
    click.option("--since", metavar="DATE", help="Such as 2027-01-31, in UTC."),
    click.option("--until", metavar="DATE"),
    click.option("--limit", default=20, type=click.IntRange(1), show_default=True),
    options.as_json,
)


@click.group(cls=JobsGroup, invoke_without_command=True)
@filters
@click.pass_context
def jobs(context: click.Context, /, **arguments: Any) -> None:
    """List past audits, or show one by its id."""
    if context.invoked_subcommand is None:
        context.invoke(list_jobs, **arguments)
    else:
        # Options count on either side of the subcommand, as in `rowleak jobs --json ID`.
        context.default_map = {context.invoked_subcommand: options.chosen(arguments)}


@jobs.command("list")
@filters
def list_jobs(limit: int, as_json: bool, **query: Any) -> None:
    """List audits, newest first."""
    with reader() as client:
        found = list(islice(client.jobs(**query), limit))
    if as_json:
        show_json(found)
    elif not found:
        say("No audits found.")
    else:
        show_table(
            ["Id", "Created", "Kind", "Model", "Status", "Risk", "By", "Decision"],
            [
                [
                    job.id,
                    job.created_at,
                    job.kind,
                    wording.title(job),
                    job.status,
                    wording.DO_NOT_USE
                    if job.result and wording.is_useless(job.result)
                    else job.risk,
                    job.submitted_by,
                    ", ".join(map(wording.in_brief, job.decisions)) or None,
                ]
                for job in found
            ],
        )


@jobs.command()
@click.argument("job_id")
@options.as_json
def show(job_id: str, as_json: bool) -> None:
    """Show an audit's result."""
    with reader() as client:
        job = client.job(job_id)
    (show_json if as_json else show_job)(job)


@jobs.command()
@click.argument("job_id")
@click.argument("path", type=WRITABLE)
@click.option("--attack", type=click.Choice(get_args(AttackName)), help="Default: the strongest.")
def scores(job_id: str, path: Path, attack: str | None) -> None:
    """Write every row's score to PATH, as .csv or .parquet."""
    with connect() as client, replacing(path) as file:
        client.download_scores(job_id, file, format=format_of(path), attack=attack)
    wrote(path)


@jobs.command()
@click.argument("job_id")
@click.argument("path", type=WRITABLE)
def exposed(job_id: str, path: Path) -> None:
    """Write the list of exposed rows to PATH, as .csv or .parquet."""
    with connect() as client, replacing(path) as file:
        client.download_exposed(job_id, file, format=format_of(path))
    wrote(path)


@jobs.command()
@click.argument("job_id")
@click.argument("decision", type=click.Choice(get_args(Choice)))
@click.option(
    "--reason", required=True, help="Why. It outlives the audit: put nobody's data in it."
)
@options.as_json
def decide(job_id: str, decision: Choice, reason: str, as_json: bool) -> None:
    """Record a decision on a finished audit or repair. It cannot be changed."""
    with connect() as client:
        recorded = client.decide(job_id, decision, reason=reason)
    if as_json:
        show_json(recorded)
    else:
        show_decisions([recorded])


@jobs.command()
@click.option("--model-name")
@click.option("--limit", default=20, type=click.IntRange(1), show_default=True)
@options.as_json
def decisions(model_name: str | None, limit: int, as_json: bool) -> None:
    """List decisions, newest first, with those whose audit has been deleted."""
    with reader() as client:
        found = list(islice(client.decisions(model_name=model_name), limit))
    if as_json:
        show_json(found)
    elif not found:
        say("No decisions found.")
    else:
        show_decisions(found)


@jobs.command()
@click.argument("job_id")
def cancel(job_id: str) -> None:
    """Stop a queued or running audit."""
    with connect() as client:
        show_job(client.cancel(job_id))


@jobs.command()
@click.argument("job_id")
def delete(job_id: str) -> None:
    """Erase an audit and its scores. Its decisions stay."""
    with connect() as client:
        client.delete("job", job_id)


@click.command()
@click.argument("job_id", required=False)
@click.option("-o", "--output", type=WRITABLE, default="rowleak-report.html", show_default=True)
@options.name_rows
def report(job_id: str | None, output: Path, name_rows: bool) -> None:
    """Write an audit's HTML report. By default, that of the latest one that succeeded."""
    with connect() as client:
        job_id = job_id or next((job.id for job in client.jobs(status="succeeded", limit=1)), None)
        if job_id is None:
            raise click.ClickException("No audit has succeeded yet.")
        with replacing(output) as file:
            file.write(client.report(job_id, rows=name_rows).encode())
    wrote(output)
