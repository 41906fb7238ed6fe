"""The repairs that version 0.3.0 stored keep their totals, and count towards later ones."""

import pytest

from rowleak.store import jobs, repairs
from tests.harness.fabricate import api_client, release, store, submit
from tests.store.test_upgrade import known_part, recorded, upgraded

RELEASED = recorded("0.3.0")
BY_PERSON, BY_ROW = RELEASED["replies"]["/v1/jobs"]["items"]
INPUTS = {f"{role}_id": BY_ROW["inputs"][role]["id"] for role in ("dataset", "model")}


backend = upgraded(RELEASED, "0002")


def test_everything_reads_back_as_it_did(backend):
    http = api_client(backend)
    for path, before in RELEASED["replies"].items():
        assert known_part(http.get(path).json(), before) == before, path
    report = http.get(f"/v1/jobs/{BY_PERSON['id']}/report").text
    assert "only μ = 13," in report and "covered by the guarantee" not in report
    for job, column in ((BY_PERSON, "who"), (BY_ROW, None)):
        audit = submit(backend, **INPUTS | {"model_id": job["result"]["repair"]["model_id"]})
        with backend.database.read() as session:
            assert repairs.record_of(session, jobs.find(session, audit.id)).person_column == column


@pytest.mark.parametrize("same_file", [True, False])
def test_repairs_without_hashes_count_for_everyone(backend, same_file):
    inputs = INPUTS if same_file else INPUTS | {"dataset_id": store(backend).id}
    total = release(backend, **inputs, mu=1).result.repair.total
    assert sorted(one.mu for one in total.earlier) == [3, 4, 12]
    assert total.mu == pytest.approx(170**0.5)
    assert total.recognised_mu == (total.mu if same_file else 1)
