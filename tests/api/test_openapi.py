import logging

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from rowleak.api.app import create_app
from tests.harness.fabricate import PREDICTED, finish, new_backend, store, submit


@pytest.fixture(scope="module")
def requests(tmp_path_factory):
    """Valid and invalid requests to every operation. Drawing them is slow, so it is done once."""
    app, drawn = create_app(new_backend(tmp_path_factory.mktemp("schema"))), []
    schema = schemathesis.openapi.from_asgi("/openapi.json", app)
    operations = [result.ok() for result in schema.get_all_operations()]
    # /readyz is a 503 by design, as no worker runs here.
    for operation in (one for one in operations if one.path != "/readyz"):
        cases = st.one_of(*(operation.as_strategy(mode) for mode in schemathesis.GenerationMode))

        @settings(max_examples=20, suppress_health_check=list(HealthCheck), phases=[Phase.generate])
        @given(case=cases, real=st.booleans())
        def draw(case, real):
            drawn.append((case, real))

        draw()
    return drawn


def test_generated_requests_find_no_server_error(backend, http, requests, caplog):
    """Half of them are on things that exist."""
    caplog.set_level(logging.ERROR)
    dataset, model = store(backend, name="customers"), store(backend, "model", name="churn")
    job = {"dataset_id": dataset.id, **PREDICTED}
    schedule = http.post("/v1/schedules", json={"name": "s", "cron": "0 0 1 1 *", "job": job})
    existing = {
        "datasets": dataset.id,
        "models": model.id,
        "jobs": finish(backend, submit(backend).id),
        "schedules": schedule.json()["id"],
    }
    statuses = set()
    for case, real in requests:
        if real and case.path_parameters and case.method != "DELETE":
            real_id = existing.get(case.path.split("/")[2], "absent")
            case.path_parameters = dict.fromkeys(case.path_parameters, real_id)
        if case.path.endswith("/columns"):
            case.query = {"wait": 0}
        response = case.call(app=http.app, headers={"Authorization": http.headers["Authorization"]})
        statuses.add(response.status_code)
        assert response.status_code < 500, case.as_curl_command()
    assert {200, 201, 404, 422} <= statuses


def test_the_documented_job_example_is_accepted(backend, http):
    store(backend, name="customers"), store(backend, "model", name="churn")
    [example] = http.get("/openapi.json").json()["components"]["schemas"]["JobRequest"]["examples"]
    assert http.post("/v1/jobs", json=example).status_code == 202
