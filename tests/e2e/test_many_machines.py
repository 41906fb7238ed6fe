"""Workers that share only Redis, PostgreSQL and an S3 bucket."""

from contextlib import ExitStack

import pytest
from sklearn.tree import DecisionTreeClassifier
from sqlalchemy import select

from rowleak.store.tables import StoredReference
from tests.harness import fabricate
from tests.harness.held import HeldModel
from tests.harness.processes import eventually
from tests.harness.servers import S3, Redis
from tests.harness.service import Service


@pytest.fixture
def stack(tmp_path, postgres):
    with ExitStack() as resources:
        redis, s3, model = Redis(tmp_path), S3(tmp_path), resources.enter_context(HeldModel())
        for server in (redis, s3):
            resources.callback(server.teardown)
            server.start()
        settings = {"cores": 1, "allowed_hosts": model.host, "heartbeat_timeout_seconds": 6}
        service = Service(tmp_path, redis=redis, postgres=postgres, **settings)
        resources.callback(service.kill)
        resources.callback(model.release)
        service.env |= s3.environment
        assert service.cli("migrate").returncode == 0
        service.add("api", "api", "--port", service.port)
        for name in ("first", "second"):
            service.add(name, "worker", home=tmp_path / name)
        yield service.start(), s3, model


def test_short_audits_pass_a_long_one_and_files_live_in_the_bucket(stack):
    service, s3, model = stack
    table = fabricate.people()
    tree = service.client.upload_model(fabricate.fit(DecisionTreeClassifier(), table))
    dataset = service.client.upload_dataset(table)
    long = model.start_job(service.client)
    fields = {"model_id": tree.id, "dataset_id": dataset.id, "attacks": ["error_sort"]}
    short = [service.client.submit(**fields, **fabricate.COLUMNS) for _ in range(4)]

    assert [len(service.client.result(job.id).scores) for job in short] == [400] * 4
    assert service.client.job(long).status == "running"
    model.release()
    assert service.client.wait(long).status == "succeeded"
    assert all("job started" in service.parts[name].logs() for name in ("first", "second"))

    assert s3.files.size(f"audits/files/{dataset.sha256}") == dataset.size_bytes
    service.client.delete("dataset", dataset.id)
    assert not s3.files.exists(f"audits/files/{dataset.sha256}")
    assert not list(service.folder.glob("*/files"))


def test_both_workers_train_one_audits_references_and_a_crash_keeps_the_finished(stack):
    service, _, _ = stack
    table = fabricate.people(features=60)
    model = service.client.upload_model(fabricate.slow_model(table, colsample_bytree=0.5))
    files = {"model_id": model.id, "dataset_id": service.client.upload_dataset(table).id}
    eventually(lambda: "rowleak_worker_slots 2" in service.http.get("/metrics").text)
    job = service.client.submit(**files, **fabricate.COLUMNS, attacks=["reference"])

    def stored():
        with service.backend.database.read() as session:
            keys = session.scalars(select(StoredReference.key))
            return [key for key in keys if not key.startswith("plan")]

    eventually(lambda: service.events("job ended", kind="reference", outcome="succeeded"))
    finished = eventually(lambda: len(keys := stored()) >= 3 and keys)
    owner = next(
        part for part in service.parts.values() if job.id in part.logs() and part.name != "api"
    )
    owner.kill()

    found = service.client.wait(job.id).result.attacks["reference"].parameters
    assert found["references"] == 8 and found["references_reused"] >= len(finished)
    assert len(stored()) == 8
    assert [one.id for one in service.client.jobs()] == [job.id]
