"""The `rowleak` command. Each command imports what it needs, so that the others start quickly."""

import atexit
import gc
import os
import sys
from importlib import import_module

import click

from rowleak.errors import RowleakError

# The module of this package that holds each command, under the command's own name.
COMMANDS = {
    **dict.fromkeys(("audit", "repair"), "audit"),
    "demo": "demo",
    **dict.fromkeys(("jobs", "report"), "jobs"),
    "schedules": "schedules",
    **dict.fromkeys(("datasets", "models"), "artifacts"),
    "keys": "keys",
    **dict.fromkeys(("serve", "api", "worker", "scheduler", "migrate"), "services"),
    **dict.fromkeys(("backup", "restore", "storage"), "backup"),
}
# Starting makes several hundred thousand objects and next to no garbage, and a page of jobs makes
# 20,000. At Python's threshold of 700, collections would take a fifth of the time of either.
OBJECTS_BETWEEN_COLLECTIONS = 50_000


class LazyGroup(click.Group):
    """Imports a command only when it is asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        """Every command's name."""
        return sorted(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        """The command of this name. Where there is none, all are loaded, for click to suggest."""
        for name in [cmd_name] if cmd_name in COMMANDS else COMMANDS:
            self.add_command(getattr(import_module(f"{__name__}.{COMMANDS[name]}"), name))
        return super().get_command(ctx, cmd_name)


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="rowleak")
def cli() -> None:
    """Find out whether a model gives away who was in its training data."""


def _start_and_end_quickly() -> None:
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    # Or Python would take every imported object apart on leaving, for a fifth of a second.
    atexit.register(gc.freeze)
    # httpx would import its own command, with a syntax highlighter, but does without if it cannot.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    # Pydantic would search every installed package for plugins, and show them what it validates.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")


def main() -> None:
    """Run the command, and print any error that rowleak raised on purpose as one line."""
    _start_and_end_quickly()
    try:
        cli(prog_name="rowleak")
    except (RowleakError, OSError) as error:
        from rowleak.cli.options import in_flags
        from rowleak.cli.terminal import printable

        click.echo(f"Error: {printable(in_flags(str(error)))}", err=True)
        # As after a crash. 2 is a mistake in the command line, and 3 and 4 are verdicts.
        sys.exit(1)
