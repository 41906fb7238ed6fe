"""Makes 0.1.0.json: all that version 0.1.0 stored after some use, and what it answered.

Run it from a checkout of that version (commit c3c2df1), whose test harness it uses:

    PYTHONPATH=. python PATH/TO/record.py PATH/TO/0.1.0.json
"""

import base64
import json
import sqlite3
import sys
import tempfile
from pathlib import Path

from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from rowleak.errors import AuditFailedError
from tests.harness import fabricate
from tests.harness.processes import eventually
from tests.harness.receiver import Receiver
from tests.harness.service import Service

TABLE = fabricate.people(120, features=2).round(2)
TABLE["id"] = [f"patient-{row}" for row in TABLE.index]
TABLE["ward"] = [f"ward-{row % 2}" for row in TABLE.index]
OPTIONS = {"id_column": "id", "group_columns": ["ward"], **fabricate.COLUMNS}


def use(service, receiver):
    client = service.client
    key = service.cli("keys", "create", "reader", "--scope", "read").stdout.strip()
    revoked = service.cli("keys", "create", "former")
    service.cli("keys", "revoke", revoked.stderr.split()[1].rstrip(","))
    people = client.upload_dataset(TABLE, name="people")
    service.http.get(f"/v1/datasets/{people.id}/columns?wait=60")
    client.upload_model(fabricate.fit(LogisticRegression(), TABLE), name="churn")
    job = {"model_name": "churn", "dataset_name": "people", **OPTIONS}
    schedule = client.create_schedule(
        name="weekly", cron="0 0 29 2 *", job=job, webhook_url=receiver.url
    )

    def run(path, **request):
        return client.wait(service.http.post(path, json=request).json()["id"])

    run(f"/v1/schedules/{schedule.id}/run")
    client.upload_model(fabricate.fit(DecisionTreeClassifier(random_state=0), TABLE), name="churn")
    receiver.status = 500
    run(f"/v1/schedules/{schedule.id}/run")
    eventually(lambda: next(client.alerts()).attempts)
    counted = {"member_column": None, "member_count": 60, "attacks": ["error_sort"]}
    run("/v1/jobs", **job | counted)

    # Its error quotes the ids: once for a table that stays, and once for one that is deleted.
    gone = client.upload_dataset(TABLE.assign(id="gone-" + TABLE.id), name="gone")
    for name in ("people", "gone"):
        wrong = job | {"dataset_name": name, "label_column": "id", "id_column": None}
        try:
            run("/v1/jobs", **wrong).require_result()
        except AuditFailedError as error:
            assert "patient-" in error.message
    service.http.delete(f"/v1/datasets/{gone.id}").raise_for_status()
    client.register_endpoint(name="live", url=receiver.url, protocol="mlflow", classes=[0, 1])

    for name in ("worker", "scheduler"):
        service.parts[name].stop()
    service.http.post("/v1/jobs", json=job, headers={"Idempotency-Key": "k"}).raise_for_status()
    paths = [f"/v1/{kind}" for kind in ("datasets", "models", "jobs", "schedules", "alerts")]
    paths += ["/v1/history/risk", "/v1/history/record?row_id=patient-3"]
    paths += [f"/v1/datasets/{people.id}/columns"]
    paths += [f"/v1/jobs/{one.id}/scores?limit=3" for one in client.jobs(status="succeeded")]
    return {
        "keys": {"reader": key, "revoked": revoked.stdout.strip()},
        "replies": {path: service.http.get(path).json() for path in paths},
    }


def stored(home):
    database = sqlite3.connect(home / "database" / "rowleak.sqlite")
    names = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
    tables = {}
    for (name,) in names:
        if name not in ("alembic_version", "sqlite_sequence"):
            rows = database.execute(f"SELECT * FROM {name}")
            tables[name] = {"columns": [one[0] for one in rows.description], "rows": list(rows)}
    files = {one.name: base64.b64encode(one.read_bytes()).decode() for one in home.glob("files/*")}
    return {"tables": tables, "files": files}


def main(target):
    with tempfile.TemporaryDirectory() as folder, Receiver() as receiver:
        settings = {"allowed_hosts": receiver.host, "secret_webhook": "whsec_c2VjcmV0", "cores": 1}
        service = Service(Path(folder), **settings)
        service.cli("migrate")
        service.add("api", "api", "--port", service.port)
        for part in ("worker", "scheduler"):
            service.add(part, part)
        with service:
            record = use(service, receiver) | stored(Path(folder, "home"))
    Path(target).write_text(json.dumps(record, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main(sys.argv[1])
