"""Database migrations, applied by `rowleak serve` and `rowleak migrate`."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import Connection

from rowleak.errors import InputError
from rowleak.store.database import Database, lock


def alembic_config(connection: Connection) -> Config:
    """Alembic's settings for running our migrations on this connection."""
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    return config


def upgrade(database: Database) -> None:
    """Bring the database up to date, wholly or not at all. Safe to run from several processes."""
    with database.reserve.released():
        database.prepare()
        _apply(database)


def _apply(database: Database) -> None:
    with database.write() as session:
        lock(session, "migrations")
        try:
            command.upgrade(alembic_config(session.connection()), "head")
        except CommandError as error:
            raise InputError(
                f"The database was made by a newer rowleak, or by another program: {error}",
                code="unknown_schema",
            ) from error
