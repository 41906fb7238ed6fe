"""What version 0.2.0 stored must open whole: projects, repairs and their totals."""

import pytest

from rowleak.core.registry import ASSESSMENTS
from rowleak.store import files
from tests.harness.fabricate import api_client, release
from tests.store.test_upgrade import RELEASES, known_part, upgraded

RELEASED = RELEASES["0002"]


backend = upgraded(RELEASED, "0002")


def test_each_project_reads_back_as_it_did_and_is_told_what_its_results_lack(backend):
    for project in (RELEASED, RELEASED["clinic"]):
        http = api_client(backend, project.get("key"))
        for path, before in project["replies"].items():
            assert known_part(http.get(path).json(), before) == before, path
        for job in http.get("/v1/jobs").json()["items"]:
            assert job["result"]["lacks"] == [name for name in ASSESSMENTS if name != "membership"]
            assert "made without the search" in http.get(f"/v1/jobs/{job['id']}/report").text
    assert files.differences(backend.database, backend.blobs) == ([], [])


def test_its_repairs_count_towards_a_new_one_which_lacks_nothing(backend):
    earlier = RELEASED["replies"]["/v1/jobs"]["items"][0]["inputs"]
    inputs = {f"{role}_id": earlier[role]["id"] for role in ("dataset", "model")}
    result = release(backend, **inputs, mu=1).result
    assert sorted(one.mu for one in result.repair.total.earlier) == [3, 4, 12]
    assert result.repair.total.mu == pytest.approx(170**0.5)
    assert result.lacks == []
