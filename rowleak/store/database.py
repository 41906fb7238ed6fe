"""Connections and transactions, alike on SQLite and PostgreSQL."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from pydantic_core import from_json
from sqlalchemy import Connection, Engine, create_engine, event, func, make_url, select
from sqlalchemy import exc as sql_errors
from sqlalchemy.orm import Session

from rowleak.errors import InputError, MissingLibraryError, UnavailableError
from rowleak.settings import Settings
from rowleak.store.tables import utc_now

SQLITE_PATIENCE = "PRAGMA busy_timeout = 30000"
SQLITE_SETUP = (
    SQLITE_PATIENCE,
    "PRAGMA foreign_keys = ON",
    # Deleted scores are overwritten, not left in free pages.
    "PRAGMA secure_delete = ON",
)
POSTGRES_SETUP = (
    # A frozen process loses its locks, so that others can take over its job.
    "SET idle_in_transaction_session_timeout = '20s'",
    "SET lock_timeout = '30s'",
)


class Database:
    def __init__(self, settings: Settings) -> None:
        if settings.database_url is None:
            url = settings.sqlite_url("rowleak.sqlite")
        else:
            url = settings.database_url.get_secret_value()
        self.engine = _create_engine(url)

    @contextmanager
    def read(self) -> Iterator[Session]:
        with self._transaction(writes=False) as session:
            yield session

    @contextmanager
    def write(self) -> Iterator[Session]:
        """Commits when the block ends. On SQLite it is the only writer, so keep it short."""
        with self._transaction(writes=True) as session:
            yield session

    def prepare(self) -> None:
        """Let SQLite's readers and its writer work side by side. The file remembers this."""
        self._pragmas("PRAGMA journal_mode = WAL")

    def erase_journal(self) -> None:
        """SQLite's write-ahead log holds copies of deleted rows until it is emptied.

        Writers wait while this waits for readers, so it soon gives up. Pruning tries again.
        """
        self._pragmas(
            "PRAGMA busy_timeout = 500", "PRAGMA wal_checkpoint(TRUNCATE)", SQLITE_PATIENCE
        )

    def _pragmas(self, *statements: str) -> None:
        if self.engine.dialect.name == "sqlite":
            engine = self.engine.execution_options(begin=None)
            with self._explained(), engine.connect() as connection:
                for statement in statements:
                    connection.exec_driver_sql(statement).close()

    @contextmanager
    def _transaction(self, *, writes: bool) -> Iterator[Session]:
        engine = self.engine.execution_options(begin="BEGIN IMMEDIATE" if writes else "BEGIN")
        with self._explained(), Session(engine, expire_on_commit=False) as session, session.begin():
            yield session

    @contextmanager
    def _explained(self) -> Iterator[None]:
        driver = self.engine.dialect.loaded_dbapi
        try:
            yield
        except (
            sql_errors.OperationalError,
            sql_errors.InternalError,
            sql_errors.TimeoutError,
            driver.OperationalError,
            driver.InternalError,
        ) as error:
            cause = type(getattr(error, "orig", error)).__name__
            raise UnavailableError(
                f"The database is unreachable, busy, full or not migrated ({cause}).",
                code="database_unavailable",
            ) from error


def is_postgres(session: Session) -> bool:
    return session.get_bind().dialect.name == "postgresql"


def lock(session: Session, name: str) -> None:
    """Hold a named lock until this write transaction ends. On SQLite, every write does."""
    if is_postgres(session):
        session.execute(select(func.pg_advisory_xact_lock(zlib.crc32(name.encode()))))


def shared_clock(session: Session) -> datetime:
    """The database's time, so that machines whose clocks differ agree on a heartbeat's age."""
    if is_postgres(session):
        now: datetime = session.scalars(select(func.clock_timestamp())).one()
        return now.astimezone(UTC)
    return utc_now()


def _create_engine(url: str) -> Engine:
    try:
        backend = make_url(url).get_backend_name()
    except sql_errors.ArgumentError:
        backend = None
    if backend not in ("sqlite", "postgresql"):
        raise InputError(
            "ROWLEAK_DATABASE_URL must start with postgresql:// or sqlite:///.",
            code="invalid_setting",
        )
    sqlite = backend == "sqlite"
    try:
        engine = create_engine(
            url,
            hide_parameters=True,
            # Several times as fast as json.loads, which was most of the time of a page of jobs.
            json_deserializer=from_json,
            pool_pre_ping=not sqlite,
            connect_args={"isolation_level": None} if sqlite else {"connect_timeout": 5},
        )
    except ImportError as error:
        raise MissingLibraryError("'psycopg[binary]'", purpose="PostgreSQL") from error

    @event.listens_for(engine, "connect")
    def set_up(connection: Any, _record: Any) -> None:
        for statement in SQLITE_SETUP if sqlite else POSTGRES_SETUP:
            connection.execute(statement)
        connection.commit()

    if sqlite:
        event.listen(engine, "begin", _begin_sqlite)
    return engine


def _begin_sqlite(connection: Connection) -> None:
    # A read that later becomes a write fails at once when busy; one begun as a write waits.
    if statement := connection.get_execution_options().get("begin", "BEGIN"):
        connection.exec_driver_sql(statement)
