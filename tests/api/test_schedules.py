from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from rowleak.store import deliveries, signing
from rowleak.store.rows import utc_now
from tests.api.web.browser import list_columns
from tests.harness.fabricate import PREDICTED, finish, predicted, store

COLUMNS = ["ID", "y", "p", "member"]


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


@pytest.fixture
def hooked(backend, fields, monkeypatch):
    """With a webhook whose secret only the scheduler holds."""
    backend.settings.allowed_hosts = ("hooks.test:443",)
    with monkeypatch.context() as scheduler, backend.database.write() as session:
        scheduler.setenv("ROWLEAK_SECRET_WEBHOOK", "whsec_c2VjcmV0")
        scheduler.setenv("ROWLEAK_SECRET_EMPTY", "")
        signing.report(session)
    return fields | {"webhook_url": "https://hooks.test/a"}


@pytest.fixture
def path(http, hooked):
    return f"/v1/schedules/{http.post('/v1/schedules', json=hooked).json()['id']}"


def leak(backend, http, path):
    """Run the schedule on a model that leaks, and return its alerts, newest first."""
    finish(backend, http.post(f"{path}/run").json()["id"], predicted(leak=1))
    return http.get("/v1/alerts").json()["items"]


def attempt(backend, **how):
    """Do the scheduler's part for the alert that is due next. False if there is none."""
    with backend.database.write() as session:
        leased = deliveries.lease_due(session, utc_now().replace(year=3000))
        if leased:
            deliveries.record_attempt(session, leased[0].id, now=utc_now(), **how)
        return leased is not None


def counts(http, path):
    schedule = http.get(path).json()
    return schedule["alerts_raised"], schedule["alerts_undelivered"]


def test_a_missing_secret_or_column_is_refused_on_save(backend, http, hooked, path):
    list_columns(backend, http.get("/v1/datasets").json()["items"][0]["id"], names=COLUMNS)
    for change, code, field in [
        ({"webhook_secret": "ROWLEAK_SECRET_UNSET"}, "unknown_signing_secret", "webhook_secret"),
        ({"webhook_secret": "ROWLEAK_SECRET_EMPTY"}, "unknown_signing_secret", "webhook_secret"),
        ({"job": hooked["job"] | {"label_column": "z"}}, "unknown_column", "label_column"),
        ({"job": hooked["job"] | {"group_columns": ["z"]}}, "unknown_column", "group_columns"),
    ]:
        for reply in (
            http.post("/v1/schedules", json=hooked | change),
            http.patch(path, json=change),
        ):
            assert (reply.status_code, reply.json()["code"]) == (422, code)
            assert reply.json()["detail"].startswith(f"{field}: ")
    assert len(http.get("/v1/schedules").json()["items"]) == 1
    other_sheet = hooked["job"] | {"label_column": "z", "dataset_object": "Sheet 2"}
    for job in (hooked["job"], other_sheet):
        assert http.patch(path, json={"job": job}).status_code == 200


def test_an_undelivered_alert_outlives_its_audit(backend, http, path):
    [alert] = leak(backend, http, path)
    http.delete(f"/v1/jobs/{alert['job_id']}").raise_for_status()
    assert http.get(f"/v1/alerts/{alert['id']}").json() == alert | {"job_id": None}
    assert counts(http, path) == (1, 1)
    assert attempt(backend, error=None) and counts(http, path) == (1, 0)


def test_a_leak_that_nobody_heard_of_is_raised_again_and_can_be_resent(backend, http, path):
    [alert] = leak(backend, http, path)
    while attempt(backend, error="No answer."):
        pass
    assert http.get(f"/v1/alerts/{alert['id']}").json()["delivery"] == "gave_up"
    assert len(leak(backend, http, path)) == 2 and counts(http, path) == (2, 2)
    assert http.post(f"/v1/alerts/{alert['id']}/resend").json()["delivery"] == "pending"
    assert [attempt(backend, error=None) for _ in range(3)] == [True, True, False]
    assert counts(http, path) == (2, 0)


def test_removing_the_webhook_ends_its_retries(backend, http, path):
    [alert] = leak(backend, http, path)
    http.patch(path, json={"webhook_url": None}).raise_for_status()
    assert not attempt(backend, error=None)
    for refused in (f"/v1/alerts/{alert['id']}/resend", f"{path}/test"):
        assert http.post(refused).json()["code"] == "no_webhook"


def test_a_test_is_sent_once_and_counts_as_no_alert(backend, http, path):
    test = http.post(f"{path}/test").json()
    assert (test["reasons"], test["payload"]["type"]) == (["test"], "audit.test")
    assert [attempt(backend, error="Refused.") for _ in range(2)] == [True, False]
    assert http.get(f"/v1/alerts/{test['id']}").json()["last_error"] == "Refused."
    assert counts(http, path) == (0, 0)


def test_a_receiver_that_is_gone_gets_nothing_until_it_is_saved_again(backend, http, hooked, path):
    leak(backend, http, path)
    attempt(backend, error="The receiver answered 410.", gone=True)
    http.patch(path, json={"alert_threshold": "high"})
    assert [alert["delivery"] for alert in leak(backend, http, path)] == ["gave_up"] * 2
    assert http.get(path).json()["webhook_gone"] and not attempt(backend, error=None)
    assert not http.patch(path, json={"webhook_url": hooked["webhook_url"]}).json()["webhook_gone"]
    assert leak(backend, http, path)[0]["delivery"] == "pending"


def test_retry_after_holds_back_every_alert_of_the_schedule(backend, http, path):
    leak(backend, http, path)
    http.post(f"{path}/test")
    attempt(backend, error="The receiver answered 429.", retry_after_seconds=3600)
    with backend.database.write() as session:
        due = [
            deliveries.lease_due(session, utc_now() + timedelta(minutes=m)) for m in (59, 61, 61)
        ]
    assert [one is not None for one in due] == [False, True, True]
