"""The `rowleak` command. Each command imports what it needs, so that the others start quickly."""

import sys

import click

from rowleak.cli import artifacts, audit, backup, demo, jobs, keys, schedules, services
from rowleak.cli.options import in_flags
from rowleak.cli.terminal import printable
from rowleak.errors import RowleakError

COMMANDS = (
    audit.audit,
    audit.repair,
    demo.demo,
    jobs.jobs,
    jobs.report,
    schedules.schedules,
    artifacts.datasets,
    artifacts.models,
    keys.keys,
    services.serve,
    services.api,
    services.worker,
    services.scheduler,
    services.migrate,
    backup.backup,
    backup.restore,
    backup.storage,
)


@click.group(commands=COMMANDS, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="rowleak")
def cli() -> None:
    """Find out whether a model gives away who was in its training data."""


def main() -> None:
    """Run the command, and print any error that rowleak raised on purpose as one line."""
    try:
        cli(prog_name="rowleak")
    except (RowleakError, OSError) as error:
        click.echo(f"Error: {printable(in_flags(str(error)))}", err=True)
        # As after a crash. 2 is a mistake in the command line, and 3 and 4 are verdicts.
        sys.exit(1)
