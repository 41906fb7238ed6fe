import pytest

from rowleak.store import jobs, lifecycle, repairs
from tests.harness.fabricate import COLUMNS, claim, finish_repair, release, store, submit


@pytest.fixture
def inputs(backend):
    return {"dataset_id": store(backend).id, "model_id": store(backend, "model", b"m", "churn").id}


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"below": "high", "mu": 1}, "below or mu"),
        ({"below": "low"}, "below: "),
        ({"mu": 0}, "mu: "),
        ({"member_column": None, "member_count": 5}, "in place of member_count"),
    ],
)
def test_a_bad_repair_names_its_cause(http, inputs, change, cause):
    reply = http.post("/v1/repairs", json=inputs | COLUMNS | change)
    assert reply.status_code == 422 and cause in reply.json()["detail"]


def test_a_retried_repair_releases_one_model_under_a_name_of_its_own(backend, http, inputs):
    once = {"json": inputs | COLUMNS, "headers": {"Idempotency-Key": "k"}}
    job = http.post("/v1/repairs", **once).json()
    assert (job["kind"], job["request"]["below"]) == ("repair", "high")
    assert http.post("/v1/repairs", **once).json() == job
    assert http.post("/v1/jobs", **once).json()["code"] == "idempotency_key_reused"
    stale = claim(backend, job["id"])
    with backend.database.write() as session:
        lifecycle.hand_back(session, stale)
    current = claim(backend, job["id"])
    assert not finish_repair(backend, stale, text="first")
    assert finish_repair(backend, current, text="second")

    repair = http.get(f"/v1/jobs/{job['id']}").json()["result"]["repair"]
    repaired, original = http.get("/v1/models").json()["items"]
    assert (repaired["id"], repaired["guarantee"]) == (repair["model_id"], repair["guarantee"])
    assert repaired["name"].startswith("churn repaired ") and len(backend.blobs.names()) == 3
    assert http.get(f"/v1/models/{repaired['id']}/file").text == "second"
    assert http.get(f"/v1/models/{original['id']}/file").json()["code"] == "not_repaired"
    assert [one["id"] for one in http.get("/v1/jobs?kind=repair").json()["items"]] == [job["id"]]
    for path in ("/v1/jobs?kind=audit", "/v1/history/risk", "/v1/history/record?row_id=000001"):
        assert http.get(path).json()["items"] == []
    http.delete(f"/v1/models/{repaired['id']}").raise_for_status()
    assert http.get(f"/v1/jobs/{job['id']}/scores").json()["code"] == "scores_removed"


def test_repairs_of_the_same_rows_add_up_even_after_deletion(backend, http, inputs):
    def total(mu, rows, **other):
        job = release(backend, **inputs | other, text=str(mu), mu=mu, fingerprint=rows)
        http.delete(f"/v1/models/{job.result.repair.model_id}").raise_for_status()
        http.delete(f"/v1/jobs/{job.id}").raise_for_status()
        return job.result.repair.total_mu

    saved_again, unrelated = (store(backend, content=content).id for content in (b"1", b"2"))
    assert total(0.3, "rows") == pytest.approx(0.3)
    assert total(0.4, "rows", dataset_id=saved_again) == pytest.approx(0.5)
    assert total(0.4, "other columns of the rows") == pytest.approx(0.5)
    assert total(2, "other rows", dataset_id=unrelated) == pytest.approx(2)


def test_a_guarantee_follows_the_files_hash_within_its_project(backend, http, inputs):
    job = release(backend, **inputs, text="tree", fingerprint="secret fingerprint")

    def record(view, content):
        model = store(view, "model", content)
        audit = submit(view, dataset_id=store(view).id, model_id=model.id)
        with backend.database.read() as session:
            found = repairs.record_of(session, jobs.find(session, audit.id))
        assert (found and found.guarantee) == model.guarantee
        return found

    assert record(backend, b"tree").fingerprint == "secret fingerprint"
    assert record(backend, b"tree\n") is None and record(backend.within("other"), b"tree") is None
    for path in ("/v1/models", "/v1/jobs", f"/v1/jobs/{job.id}/report"):
        assert "secret fingerprint" not in http.get(path).text
