from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from tests.harness.fabricate import PREDICTED, store


@pytest.fixture
def fields(backend):
    job = {"dataset_name": store(backend).name, **PREDICTED}
    return {"name": "weekly", "cron": "0 3 * * mon", "timezone": "Asia/Tokyo", "job": job}


def test_a_schedule_from_creation_to_deletion(http, fields):
    created = http.post("/v1/schedules", json=fields)
    path = f"/v1/schedules/{created.json()['id']}"

    def next_run(reply):
        moment = datetime.fromisoformat(reply.json()["next_run_at"])
        return f"{moment.astimezone(ZoneInfo('Asia/Tokyo')):%a %H:%M}"

    assert (created.status_code, next_run(created)) == (201, "Mon 03:00")
    assert http.get("/v1/schedules").json()["items"] == [created.json()] == [http.get(path).json()]
    assert next_run(http.patch(path, json={"cron": "15 9 * * fri"})) == "Fri 09:15"
    assert http.patch(path, json={"cron": "soon", "name": "lost"}).status_code == 422
    paused = http.patch(path, json={"paused": True}).json()
    assert (paused["name"], paused["next_run_at"]) == ("weekly", None)
    changed = http.patch(path, json={"job": fields["job"] | {"seed": 5}}).json()
    job = http.post(f"{path}/run").json()
    assert job["request"] == changed["job"] and job["request"]["seed"] == 5
    assert http.post(f"{path}/run").json()["code"] == "already_running"
    assert http.delete(path).status_code == 204
    assert http.get(path).status_code == 404
    assert http.get(f"/v1/jobs/{job['id']}").status_code == 200


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"cron": "61 * * * *"}, "invalid_cron"),
        ({"cron": "* * * * * *"}, "invalid_cron"),
        ({"cron": "0 0 30 2 *"}, "invalid_cron"),
        ({"timezone": "Mars/Olympus"}, "invalid_timezone"),
        ({"timezone": "Europe"}, "invalid_timezone"),
        ({"webhook_url": "http://127.0.0.1:9/"}, "host_not_allowed"),
        ({"webhook_secret": "HOME"}, "invalid_request"),
    ],
)
def test_a_bad_schedule_is_a_422(http, fields, change, code):
    reply = http.post("/v1/schedules", json=fields | change)
    assert (reply.status_code, reply.json()["code"]) == (422, code)
