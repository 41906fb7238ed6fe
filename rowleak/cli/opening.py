"""Opening this machine's own database, for the commands that need no server."""

from typing import TYPE_CHECKING

from rowleak.errors import InputError
from rowleak.settings import Settings, load_settings

if TYPE_CHECKING:
    from rowleak.backend import Backend
    from rowleak.store.database import Database


def operator_settings() -> Settings:
    """The settings of a command that works on the database itself, and not through a server."""
    settings = load_settings()
    if settings.url is not None:
        raise InputError(
            "ROWLEAK_URL is set, but this command works on the server's own database. Run it where "
            "the server runs, with its settings."
        )
    return settings


def migrated_database(settings: Settings) -> "Database":
    """The database alone, brought up to date."""
    from rowleak.migrations import upgrade
    from rowleak.store.database import Database

    database = Database(settings)
    upgrade(database)
    return database


def migrated_backend(settings: Settings) -> "Backend":
    """The database, brought up to date, with the storage and the broker."""
    from rowleak.backend import Backend
    from rowleak.migrations import upgrade

    backend = Backend.connect(settings)
    upgrade(backend.database)
    return backend
