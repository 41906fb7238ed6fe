from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import create_engine, text

from rowleak.errors import InputError
from rowleak.migrations import latest_revision, upgrade
from rowleak.settings import Settings
from rowleak.store.database import Database
from rowleak.store.tables import Base


def test_migrations_give_the_schema_of_the_tables(backend):
    with backend.database.read() as session:
        context = MigrationContext.configure(session.connection())
        assert compare_metadata(context, Base.metadata) == []
        assert context.get_current_heads() == (latest_revision(),)


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
@pytest.mark.parametrize("option", ["WITHOUT ROWID", "AUTOINCREMENT"])
def test_migrations_keep_the_options_that_alembic_does_not_compare(backend, option):
    query = text(f"SELECT name FROM sqlite_master WHERE sql LIKE '%{option}%' ORDER BY name")
    declared = create_engine("sqlite://")
    Base.metadata.create_all(declared)
    with backend.database.read() as session, declared.connect() as connection:
        assert session.scalars(query).all() == connection.scalars(query).all() != []


def test_processes_that_start_together_migrate_once(tmp_path, database_url):
    settings = Settings(home=tmp_path, database_url=database_url)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(upgrade, [Database(settings) for _ in range(4)]))
    with Database(settings).read() as session:
        assert len(session.scalars(text("SELECT * FROM alembic_version")).all()) == 1


def test_a_newer_database_is_refused(backend):
    with backend.database.write() as session:
        session.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(InputError, match="newer rowleak"):
        upgrade(backend.database)
