import gc
import logging
import os
from functools import cache

import pytest
from hypothesis import settings

# Tests run side by side, and OpenMP threads that wait for a busy core spin.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# LightGBM picks its own number of threads.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


# The folders with the longest files start first, so that no process is left with one at the end.
ORDER = ("e2e", "worker", "store", "cli", "tests", "core", "api", "readers")


def pytest_collection_modifyitems(items):
    def place(item):
        folders = item.nodeid.split("::")[0].split("/")[:-1][:2]
        return ORDER.index(folders[-1]) if folders and folders[-1] in ORDER else len(ORDER)

    items.sort(key=place)


def pytest_collection_finish():
    """Spares the garbage collector the millions of objects that importing every library makes."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """CI installs everything, so a skip there means that something went untested."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"Skipped in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    from tests.harness.servers import Postgres

    server = Postgres(tmp_path_factory.mktemp("postgres")).start()
    yield server
    server.teardown()


@pytest.fixture(scope="session")
def migrated(request, tmp_path_factory):
    """Gives a database of each kind that was migrated once. Copying it is much quicker."""
    from sqlalchemy import delete

    from rowleak.store.key_tables import DatabasePlace
    from tests.harness.fabricate import new_backend

    @cache
    def template(kind):
        url = request.getfixturevalue("postgres").new_database() if kind == "postgres" else None
        database = new_backend(tmp_path_factory.mktemp(kind), database_url=url).database
        # With its place on record, each copy would rightly take itself for a restored backup.
        with database.write() as session:
            session.execute(delete(DatabasePlace))
        database.engine.dispose()
        return url or database.path

    return template


@pytest.fixture(params=["sqlite", "postgres"])
def empty_url(request):
    """A database with no tables. None stands for the default: SQLite in the home."""
    if request.param == "postgres":
        return request.getfixturevalue("postgres").new_database()
    return None


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request, migrated):
    """The database of `backend`. None stands for the default: SQLite in the home."""
    if request.param == "postgres":
        return request.getfixturevalue("postgres").new_database(migrated("postgres"))
    return None


@pytest.fixture
def backend(tmp_path, database_url, migrated):
    """A migrated database, a storage folder and the embedded broker, with no worker."""
    from tests.harness.fabricate import new_backend

    template = None if database_url else migrated("sqlite")
    backend = new_backend(tmp_path, template, database_url=database_url)
    yield backend
    backend.database.engine.dispose()


@pytest.fixture(autouse=True, scope="session")
def no_user_settings(tmp_path_factory):
    """Whatever the person running the tests has set, their own server and data are not touched."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("ROWLEAK_")]:
            patch.delenv(name)
        patch.setenv("ROWLEAK_HOME", str(tmp_path_factory.mktemp("home")))
        yield


@pytest.fixture(autouse=True)
def log_level():
    """A command that a test or a fixture runs in this process sets the level for later tests."""
    logging.getLogger().setLevel(logging.WARNING)
    logging.getLogger("rowleak").setLevel(logging.NOTSET)
