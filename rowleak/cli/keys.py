"""API keys. These commands work on the database itself, so they are for its operator."""

import click

from rowleak.cli.opening import migrated_database, operator_settings
from rowleak.cli.startup import starting
from rowleak.cli.terminal import show_table
from rowleak.schemas.keys import DEFAULT_PROJECT, Scope


@click.group()
def keys() -> None:
    """Create, list and revoke API keys."""


@keys.command()
@click.argument("name")
@click.option(
    "--scope",
    "scopes",
    type=click.Choice([scope.value for scope in Scope]),
    multiple=True,
    default=["read", "submit"],
    show_default=True,
    help="Repeat. read: summaries. scores: per-row scores. submit: audits. admin: deleting.",
)
@click.option(
    "--project",
    default=DEFAULT_PROJECT,
    show_default=True,
    help="The key sees only this project's files, jobs and schedules. A new name starts one.",
)
@starting()
def create(name: str, scopes: tuple[str, ...], project: str) -> None:
    """Print a new key. It is shown only this once."""
    from rowleak.core.options import build
    from rowleak.schemas.key_requests import KeyCreate
    from rowleak.store import keys

    fields = build(KeyCreate, name=name, scopes=scopes, project=project)
    with migrated_database(operator_settings()).write() as session:
        key, secret = keys.create(session, **dict(fields))
    allowed = ", ".join(key.scopes)
    click.echo(f"Key {key.id}, in the project {key.project}, with the scopes {allowed}:", err=True)
    click.echo(secret)


@keys.command("list")
@starting()
def list_keys() -> None:
    """List the keys, apart from the owner's, which has every scope."""
    from rowleak.store import keys

    with migrated_database(operator_settings()).read() as session:
        found = keys.all_keys(session)
    show_table(
        ["Id", "Name", "Project", "Scopes", "Created", "Revoked"],
        [
            [key.id, key.name, key.project, " ".join(key.scopes), key.created_at, key.revoked_at]
            for key in found
        ],
    )


@keys.command()
@click.argument("key_id")
@starting()
def revoke(key_id: str) -> None:
    """End a key, and the browser sessions opened with it."""
    from rowleak.store import keys

    with migrated_database(operator_settings()).write() as session:
        keys.revoke(session, key_id)
    click.echo(f"Revoked {key_id}.")
