"""Backing up and restoring, and seeing that the file storage and the database agree."""

from pathlib import Path

import click

from rowleak.cli.opening import migrated_backend, operator_settings
from rowleak.cli.terminal import say, show_table
from rowleak.errors import RowleakError


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
def backup(file: Path) -> None:
    """Write the SQLite database, its files and the owner's key to FILE. The service may run."""
    from rowleak.store.backup import back_up

    lost = back_up(operator_settings(), file)
    say(f"Wrote {file}. It holds personal data, and only you can read it.")
    if lost:
        raise RowleakError(
            f"The backup lacks {len(lost)} of the files, which are missing or damaged in the "
            f"storage: {', '.join(sorted(lost)[:5])}. Upload those again, or delete their entries."
        )


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def restore(file: Path) -> None:
    """Fill a new home from a FILE of `rowleak backup`."""
    from rowleak.store.backup import restore

    settings = operator_settings()
    restore(settings, file)
    say(f"Restored into {settings.home}.")


@click.group()
def storage() -> None:
    """Check the file storage against the database."""


@storage.command()
@click.option("--erase-unknown", is_flag=True, help="Erase the files that the database lacks.")
def check(erase_unknown: bool) -> None:
    """List the files that are missing, and count those that the database does not know.

    Unknown files are never erased unasked: after a restore, they are the newer uploads.
    """
    from rowleak.store import files

    backend = migrated_backend(operator_settings())
    files.check_paired(backend.database, backend.blobs)
    missing, unknown = files.differences(backend.database, backend.blobs)
    if erase_unknown:
        files.erase(backend.database, backend.blobs, unknown)
    if unknown:
        done = "Erased" if erase_unknown else "The storage holds"
        say(f"{done} {len(unknown)} file(s) that the database does not know.")
    if missing:
        rows = [[file.id, file.project, file.kind, file.name, file.version] for file in missing]
        show_table(["Id", "Project", "Kind", "Name", "Version"], rows)
        raise RowleakError("These files are missing. Upload them again, or delete their entries.")
    say("Every file that the database names is stored.")


@storage.command()
@click.confirmation_option(prompt="The database that it belongs to now will be refused. Go on?")
def adopt() -> None:
    """Give the file storage to this database. No file is erased."""
    from rowleak.store import files

    backend = migrated_backend(operator_settings())
    files.adopt(backend.database, backend.blobs)
    say("The storage now belongs to this database.")
