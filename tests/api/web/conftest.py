import logging

import pytest

from rowleak.api.app import create_app
from rowleak.api.web import column_step
from rowleak.schemas.jobs import JobRequest
from rowleak.schemas.keys import Scope
from rowleak.schemas.schedules import ScheduleCreate
from tests.api.web.browser import Browser, list_columns, new_key
from tests.harness import fabricate


@pytest.fixture
def database_url():
    """The pages have no queries of their own, so one database is enough: SQLite."""


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(column_step, "WAIT_SECONDS", 0)


@pytest.fixture(autouse=True)
def signing_secret(monkeypatch):
    monkeypatch.setenv("ROWLEAK_SECRET_WEBHOOK", "whsec_c2VjcmV0")


@pytest.fixture
def app(backend, caplog):
    # As when serving, so that the access log is written for every route.
    caplog.set_level(logging.INFO, "rowleak")
    return create_app(backend)


@pytest.fixture
def sign_in(app, backend):
    return lambda scopes=Scope: Browser(app).sign_in(new_key(backend, scopes)[1])


@pytest.fixture
def browser(sign_in):
    return sign_in()


@pytest.fixture
def table(backend):
    stored = fabricate.store(backend, name="people")
    list_columns(backend, stored.id, names=["id", "x0", "x1", "y", "p", "q", "member"])
    return stored


@pytest.fixture
def model(backend):
    return fabricate.store(backend, "model", name="churn")


@pytest.fixture
def job(backend, table, model):
    return fabricate.submit(backend, dataset_id=table.id, model_id=model.id)


@pytest.fixture
def finished(backend, job):
    fabricate.finish(backend, job.id, fabricate.predicted(leak=0.8))
    return job


@pytest.fixture
def schedule(backend, table, model):
    job = JobRequest(dataset_id=table.id, model_name=model.name, **fabricate.COLUMNS)
    return backend.create_schedule(ScheduleCreate(name="weekly", cron="0 3 * * mon", job=job))
