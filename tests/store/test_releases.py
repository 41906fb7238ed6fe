"""Which earlier releases count, and what goes with their tables."""

import pyarrow as pa
import pytest

from rowleak.core.registry import OF_REMOVED_PEOPLE
from rowleak.errors import ConflictError, NotFoundError
from rowleak.schemas.jobs import EXPOSED, JobRequest
from rowleak.store import jobs, releases, removal, removed_people
from rowleak.store.score_writer import write_scores
from rowleak.store.scores import EXPOSED_SCHEMA
from tests.harness import fabricate
from tests.harness.fabricate import COLUMNS, api_client, store


def version(backend, content, *choices, name="churn", finished=True, **options):
    """An audit of a new version, with these decisions."""
    model = store(backend, "model", content.encode(), name=name)
    table = store(backend, content=f"rows of {content}".encode())
    job = backend.submit(JobRequest(model_id=model.id, dataset_id=table.id, **COLUMNS, **options))
    if finished:
        fabricate.finish(backend, job.id)
    decide(backend, job, *choices)
    return job


def decide(backend, job, *choices):
    for choice in choices:
        body = {"decision": choice, "reason": "As agreed."}
        api_client(backend).post(f"/v1/jobs/{job.id}/decisions", json=body).raise_for_status()


def earlier(backend, job):
    with backend.database.within("default").read() as session:
        counted, not_counted = releases.earlier_than(session, jobs.find(session, job.id))
    return [(one.job.id, one.access) for one in counted], not_counted


def delete(backend, job, role="dataset"):
    removal.delete_artifact(backend.database, backend.blobs, role, job.inputs[role].id)


def test_released_versions_count_with_their_widest_access(backend):
    published = version(backend, "a", "publish", "serve", "reject")
    version(backend, "candidate")
    version(backend, "rejected", "reject")
    version(backend, "unrelated", "publish", name="other")
    served = version(backend, "b", "serve")
    version(backend, "uploaded twice", "publish")
    job = version(backend, "uploaded twice", finished=False)
    version(backend, "later", "publish")
    assert earlier(backend, job) == ([(published.id, "file"), (served.id, "query")], {})


def test_a_named_audit_counts_beside_them_and_must_be_a_finished_one_of_the_project(backend):
    other, served = version(backend, "a", name="other"), version(backend, "b", "serve")
    job = version(backend, "c", finished=False, earlier_job_ids=[other.id])
    assert earlier(backend, job) == ([(other.id, "file"), (served.id, "query")], {})
    with pytest.raises(ConflictError, match="its status is queued"):
        version(backend, "d", earlier_job_ids=[job.id])
    for project, id in (("default", "unknown"), ("theirs", other.id)):
        with pytest.raises(NotFoundError, match="this project has no job"):
            version(backend.within(project), "d", earlier_job_ids=[id])


def test_a_released_repair_counts_for_the_original_name(backend):
    files = {role: file.id for role, file in version(backend, "a").inputs.items()}
    repair = fabricate.release(backend, dataset_id=files["dataset"], model_id=files["model"])
    decide(backend, repair, "publish")
    job = version(backend, "b", finished=False)
    with backend.database.within("default").read() as session:
        [release], _ = releases.earlier_than(session, jobs.find(session, job.id))
    assert backend.blobs.fetch(release.files["model"], backend.settings.home).read_text() == "tree"


def test_what_is_gone_or_beyond_the_limit_is_listed(backend, monkeypatch):
    monkeypatch.setattr(releases, "MOST_RELEASES", 1)
    old = [version(backend, content, "publish") for content in "abcde"]
    delete(backend, old[2])
    delete(backend, old[3], "model")
    removal.delete_job(backend.database, backend.blobs, old[4].id)
    assert earlier(backend, version(backend, "f", finished=False)) == (
        [(old[1].id, "file")],
        {
            old[0].id: releases.TOO_MANY_RELEASES,
            old[2].id: "Its table was deleted.",
            old[3].id: "Its model was deleted.",
            old[4].id: "Its audit was deleted.",
        },
    )


@pytest.mark.parametrize("while_running", [False, True])
def test_removed_people_go_with_the_earlier_table(backend, while_running):
    old, job = version(backend, "a", "publish"), version(backend, "b", finished=False)
    held = fabricate.claim(backend, job.id)
    if while_running:
        delete(backend, old)
    found = {"assessment": "versions", "access": "file", "row": 0}
    rows = [found | {"row_id": f"gone-{n}", "about": OF_REMOVED_PEOPLE[n % 2]} for n in range(300)]
    rows.insert(5, found | {"row_id": "new", "about": "added"})
    table = pa.Table.from_pylist(rows, EXPOSED_SCHEMA)
    write_scores(backend.database, held, EXPOSED, table, quota=backend.quota, progress=float)
    with backend.database.write() as session:
        removed_people.link(session, held, {old.id: old.inputs["dataset"].id})
    fabricate.succeed(backend, held, fabricate.write_audit(backend, held))
    removal.delete_job(backend.database, backend.blobs, old.id)
    if not while_running:
        assert b"gone-" in fabricate.stored_bytes(backend)
        delete(backend, old)
    assert b"gone-" not in fabricate.stored_bytes(backend)
    http = api_client(backend)
    assert http.get(f"/v1/jobs/{job.id}/exposed").json()["items"] == [rows[5]]
    assert http.get(f"/v1/jobs/{job.id}/scores").json()["items"]
