from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from click.testing import CliRunner
from sqlalchemy import column, create_engine, select, table, text
from sqlalchemy.exc import DBAPIError

from rowleak.backend import Backend
from rowleak.cli import cli
from rowleak.errors import InputError
from rowleak.migrations import upgrade
from rowleak.settings import Settings
from rowleak.store.database import Database, latest_revision
from rowleak.store.tables import Base
from tests.harness.fabricate import api_client, store
from tests.store.test_upgrade import RELEASES, fill_as_released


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


def test_processes_that_start_together_migrate_once(tmp_path, empty_url):
    settings = Settings(home=tmp_path, database_url=empty_url)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(upgrade, [Database(settings) for _ in range(4)]))
    with Database(settings).read() as session:
        assert len(session.scalars(text("SELECT * FROM alembic_version")).all()) == 1


def test_a_newer_database_is_refused(backend):
    with backend.database.write() as session:
        session.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(InputError, match="newer rowleak"):
        upgrade(backend.database)


def test_a_running_api_stops_serving_once_a_newer_version_has_migrated(backend):
    http, kept = api_client(backend), store(backend)
    assert http.get("/v1/jobs").status_code == 200
    with backend.database.write() as session:
        session.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    for reply in (
        http.get("/v1/jobs"),
        http.get("/readyz"),
        http.delete(f"/v1/datasets/{kept.id}"),
    ):
        assert reply.status_code == 503 and "newer rowleak" in reply.text


@pytest.mark.parametrize("revision", [None, *RELEASES])
def test_the_api_waits_for_a_migration_and_whatever_migrates_says_so(tmp_path, empty_url, revision):
    backend = Backend.connect(Settings(home=tmp_path, database_url=empty_url))
    if revision:
        fill_as_released(backend, RELEASES[revision], revision)
    http = api_client(backend)
    for reply in (
        http.get("/v1/jobs"),
        http.get("/readyz"),
        api_client(backend, "k").get("/metrics"),
    ):
        assert (reply.status_code, reply.json()["code"]) == (503, "database_unavailable")
        assert "not migrated" in reply.text
    env = {"ROWLEAK_HOME": str(tmp_path), "ROWLEAK_DATABASE_URL": empty_url}
    said = [CliRunner().invoke(cli, ["jobs"], env=env) for _ in range(2)]
    assert [one.exit_code for one in said] == [0, 0]
    assert ["Migrated the database" in one.stderr for one in said] == [bool(revision), False]
    assert http.get("/v1/jobs").status_code == 200


@pytest.mark.parametrize("revision", RELEASES)
def test_the_queries_of_versions_that_check_no_revision_fail(backend, revision):
    for name in ("jobs", "artifacts", "api_keys", "schedules", "alerts", "slots"):
        columns = [column(one) for one in RELEASES[revision]["tables"][name]["columns"]]
        with (
            pytest.raises(DBAPIError, match=r"created_at|seen_at"),
            backend.database.engine.connect() as connection,
        ):
            connection.execute(select(table(name, *columns)))
