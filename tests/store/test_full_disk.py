import pytest

from rowleak.errors import UnavailableError
from rowleak.schemas.base import Failure
from rowleak.store import lifecycle
from tests.harness.disks import fill, small_disk
from tests.harness.fabricate import (
    api_client,
    claim,
    finish,
    new_backend,
    predicted,
    store,
    submit,
    write_audit,
)


@pytest.fixture
def disk(tmp_path):
    with small_disk(tmp_path / "disk", megabytes=40):
        yield tmp_path / "disk"


def test_a_full_disk_is_named_and_deletion_still_frees_it(disk):
    backend = new_backend(disk)
    backend.prepare()
    http, large = api_client(backend), store(backend, content=b"x" * 2**24)
    done = finish(backend, submit(backend).id, predicted(5000))
    held = claim(backend, submit(backend).id)
    backend.database.erase_journal()
    fill(disk)

    upload = http.post("/v1/datasets", files={"file": b"a\n1\n"})
    for reply in (http.get("/readyz"), upload):
        assert (reply.status_code, reply.json()["code"]) == (503, "disk_full")
    with pytest.raises(UnavailableError, match="holds the database is full"):
        write_audit(backend, held)
    assert http.delete(f"/v1/jobs/{done}").status_code == 204

    # Something else takes what little that freed, and the service starts again on no room at all.
    backend.database.engine.dispose()
    fill(disk)
    backend = new_backend(disk)
    backend.prepare()
    fill(disk)
    http = api_client(backend)
    assert http.delete(f"/v1/datasets/{large.id}").status_code == 204
    assert http.get("/readyz").json()["code"] == "no_worker"
    assert http.post("/v1/datasets", files={"file": b"a\n1\n"}).status_code == 201


def test_a_job_that_met_a_full_disk_elsewhere_says_so_and_so_does_readyz(backend):
    held, http = claim(backend, submit(backend).id), api_client(backend)
    with backend.database.write() as session:
        lifecycle.retry(session, held, Failure(code="disk_full", message="Full."), max_attempts=3)
    assert "disk was full" in http.get(f"/v1/jobs/{held.job_id}").json()["stage"]
    assert http.get("/readyz").json()["code"] == "disk_full"
    finish(backend, held.job_id)
    assert http.get("/readyz").json()["code"] == "no_worker"
