"""What version 0.1.0 stored must open whole. `released/record.py` says where the data is from."""

import base64
import json
from datetime import datetime
from pathlib import Path

import pytest
from alembic import command
from sqlalchemy import JSON, Boolean, DateTime, MetaData, func, null, select, text

from rowleak.backend import Backend
from rowleak.core.registry import ASSESSMENTS
from rowleak.migrations import alembic_config, upgrade
from rowleak.settings import Settings
from rowleak.store import deliveries, files
from rowleak.store.redaction import ERASED_ERROR
from rowleak.store.rows import utc_now
from tests.harness.fabricate import api_client, finish, predicted, store, stored_bytes


def recorded(version):
    return json.loads((Path(__file__).parent / "released" / f"{version}.json").read_text())


# By the revision of their schema.
RELEASES = {"0001": recorded("0.1.0"), "0002": recorded("0.2.0")}
RELEASED = RELEASES["0001"]
REPLIES = RELEASED["replies"]
QUEUED, OF_DELETED_TABLE, FAILED, COUNTED, HIGH, FIRST = REPLIES["/v1/jobs"]["items"]
# From what SQLite holds.
READERS = {JSON: json.loads, DateTime: datetime.fromisoformat, Boolean: bool}


def fill_as_released(backend, released=RELEASED, revision="0001"):
    backend.database.prepare()
    with backend.database.unchecked().write() as session:
        connection, schema = session.connection(), MetaData()
        command.upgrade(alembic_config(connection), revision)
        schema.reflect(connection)
        for table in schema.sorted_tables:
            dumped = released["tables"].get(table.name, {"rows": []})
            rows = [dict(zip(dumped["columns"], row, strict=True)) for row in dumped["rows"]]
            if rows:
                values = [{one.name: typed(one, row[one.name]) for one in table.c} for row in rows]
                connection.execute(table.insert().values(values))
            if "number" in table.c and connection.dialect.name == "postgresql":
                sequence = func.pg_get_serial_sequence(table.name, "number")
                connection.execute(select(func.setval(sequence, func.max(table.c.number))))
        connection.execute(
            text("ANALYZE" if connection.dialect.name == "postgresql" else "SELECT 1")
        )
    for name, content in released["files"].items():
        (backend.settings.folder("files") / name).write_bytes(base64.b64decode(content))


def typed(column, value):
    read = next((one for kind, one in READERS.items() if isinstance(column.type, kind)), None)
    return null() if value is None else read(value) if read else value


def upgraded(released, revision):
    """A fixture whose backend was filled as by this release, and then upgraded."""

    @pytest.fixture
    def backend(tmp_path, empty_url):
        backend = Backend.connect(Settings(home=tmp_path / "home", database_url=empty_url))
        fill_as_released(backend, released, revision)
        upgrade(backend.database)
        backend.prepare()
        yield backend
        backend.database.engine.dispose()

    return backend


backend = upgraded(RELEASED, "0001")


def known_part(now, before):
    """The reply without the fields that have been added since."""
    if isinstance(before, dict) and isinstance(now, dict):
        return {name: known_part(now[name], before[name]) for name in before if name in now}
    if isinstance(before, list) and isinstance(now, list) and len(now) == len(before):
        return [known_part(*pair) for pair in zip(now, before, strict=True)]
    return now


def test_everything_reads_back_as_it_did(backend):
    http = api_client(backend)
    erased = json.dumps(REPLIES).replace(OF_DELETED_TABLE["error"]["message"], ERASED_ERROR)
    for path, before in json.loads(erased).items():
        assert known_part(http.get(path).json(), before) == before, path
    for job in (FIRST, HIGH, COUNTED):
        now = http.get(f"/v1/jobs/{job['id']}").json()
        assert (now["kind"], now["result"]["checks"]) == ("audit", None)
        assert now["result"]["lacks"] == [
            name for name in ("checks", *ASSESSMENTS) if name != "membership"
        ]
        report = http.get(f"/v1/jobs/{job['id']}/report", params={"rows": True})
        assert report.status_code == 200 and "patient-" in report.text
        if job["risk"]:
            assert job["result"]["verdict"]["summary"][:60] in report.text
            assert "made without the checks" in report.text
    assert [job["id"] for job in http.get("/v1/jobs?title=churn v1").json()["items"]] == [
        FIRST["id"]
    ]
    assert files.differences(backend.database, backend.blobs) == ([], [])
    reader, revoked = (api_client(backend, RELEASED["keys"][one]) for one in ("reader", "revoked"))
    assert len(reader.get("/v1/jobs").json()["items"]) == 6
    assert reader.get(f"/v1/jobs/{HIGH['id']}/scores").status_code == 403
    assert revoked.get("/v1/jobs").status_code == 401


def test_work_goes_on_where_it_stopped(backend):
    http = api_client(backend)
    [alert] = REPLIES["/v1/alerts"]["items"]
    with backend.database.write() as session:
        assert deliveries.lease_due(session, utc_now().replace(year=3000))[0].id == alert["id"]
    again = http.post("/v1/jobs", json=QUEUED["request"], headers={"Idempotency-Key": "k"})
    assert again.json()["id"] == finish(backend, QUEUED["id"])
    run = finish(backend, backend.run_schedule_now(alert["schedule_id"]).id, predicted(leak=1))
    assert http.get(f"/v1/jobs/{run}").json()["comparison"]["previous_job_id"] == HIGH["id"]
    reasons = [one["reasons"] for one in http.get("/v1/alerts").json()["items"]]
    assert sum("threshold_reached" in each for each in reasons) == 1
    assert store(backend, "model", name="churn").version == 3


def test_deleting_a_table_clears_its_cells_from_all_that_was_stored_before(backend):
    http = api_client(backend)
    http.post(f"/v1/jobs/{QUEUED['id']}/cancel").raise_for_status()
    http.delete(f"/v1/schedules/{HIGH['schedule_id']}").raise_for_status()
    http.delete(f"/v1/datasets/{HIGH['inputs']['dataset']['id']}").raise_for_status()
    stored = stored_bytes(backend)
    assert b"model_table_mismatch" in stored
    assert b"patient-" not in stored and b"ward-" not in stored
    result = http.get(f"/v1/jobs/{HIGH['id']}").json()["result"]
    assert known_part(result["attacks"], HIGH["result"]["attacks"]) == HIGH["result"]["attacks"]
    assert [group["name"] for group in result["by_group"]["ward"]["groups"]] == [
        "group 1",
        "group 2",
    ]
    assert http.get(f"/v1/jobs/{HIGH['id']}/report").status_code == 200
