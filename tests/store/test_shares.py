"""What one project may take of the workers, the queue and the storage."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from rowleak.errors import LimitError, QueueFullError
from rowleak.schemas.jobs import JobQuery, RepairRequest
from rowleak.schemas.schedules import ScheduleCreate
from rowleak.store import jobs, lifecycle, removal, turns, usage
from rowleak.store.rows import utc_now
from rowleak.worker.scheduling.scheduler import start_due_audits
from tests.harness.disks import small_disk
from tests.harness.fabricate import (
    COLUMNS,
    PREDICTED,
    api_client,
    claim,
    finish,
    finish_repair,
    key_in,
    new_backend,
    store,
    submit,
)


def take(backend, *, end=False):
    with backend.database.write() as session:
        job = turns.claim_next(session)
        if end:
            lifecycle.cancel(session, job.id)
        return job


def queue(backend, projects):
    return [submit(backend.within(project)).id for project in projects]


def used(backend, project):
    with backend.database.read() as session:
        return usage.stored_bytes(session, project)


def test_projects_take_turns_for_one_slot_even_if_they_delete_their_jobs(backend):
    ids = queue(backend, "aaaabbc")
    order = []
    for _ in ids:
        order.append(take(backend, end=True).id)
        removal.delete_job(backend.database, backend.blobs, order[-1])
    assert [ids.index(id) for id in order] == [0, 4, 6, 1, 5, 2, 3]
    assert take(backend) is None


def test_a_project_with_a_long_job_leaves_the_other_slot_to_the_rest(backend):
    queue(backend, "aabb")
    assert take(backend).project == "a"
    assert [take(backend, end=True).project for _ in range(3)] == ["b", "b", "a"]


def test_slots_that_choose_at_once_each_take_another_project(backend):
    queue(backend, "aaaabbcd")
    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(lambda _: take(backend).project, range(4))) == list("abcd")


def test_every_way_into_the_queue_has_the_limit_and_a_tick_waits(backend):
    backend.settings.max_queued_jobs = 1
    ours, http = backend.within("ours"), api_client(backend, key_in(backend, "ours"))
    job = {"dataset_id": store(ours).id, **PREDICTED}
    schedule = ours.create_schedule(ScheduleCreate(name="s", cron="0 0 * * *", job=job))
    first, _ = queue(backend, ["ours", "other"])
    repair = {"dataset_id": job["dataset_id"], "model_id": store(ours, "model").id, **COLUMNS}
    for path, body in (("jobs", job), ("repairs", repair), (f"schedules/{schedule.id}/run", None)):
        assert http.post(f"/v1/{path}", json=body).json()["code"] == "queue_full"
    ours.look_at_columns(job["dataset_id"])
    with pytest.raises(QueueFullError):
        ours.look_at_columns(store(ours).id)

    def runs_after_a_tick():
        start_due_audits(backend, utc_now() + timedelta(days=2))
        with backend.database.read() as session:
            return len(jobs.page(session, JobQuery(schedule_id=schedule.id)).items)

    assert runs_after_a_tick() == 0
    claim(backend, first)
    assert runs_after_a_tick() == 1


def test_uploads_stop_at_the_projects_limit_until_it_deletes(backend):
    backend.settings.max_project_bytes = 100
    http = api_client(backend, key_in(backend, "ours"))

    def upload(content):
        return http.post("/v1/datasets", files={"file": ("t", content)})

    store(backend, content=b"b" * 60)
    copies = [upload(b"a" * 60).json()["id"] for _ in range(2)]
    # That another project has the same bytes makes no difference, so it cannot be found out.
    for content in (b"b" * 60, b"c" * 60):
        refusal = upload(content)
        assert (refusal.status_code, refusal.json()["code"]) == (413, "project_full")
    assert len(backend.blobs.names()) == 2
    for id in copies:
        http.delete(f"/v1/datasets/{id}").raise_for_status()
    assert upload(b"c" * 100).status_code == 201


def test_uploads_that_race_cannot_pass_the_limit_together(backend):
    backend.settings.max_project_bytes = 100
    with ThreadPoolExecutor(4) as pool:
        tries = [pool.submit(store, backend, content=bytes([n]) * 60) for n in range(4)]
    assert sum(isinstance(one.exception(), LimitError) for one in tries) == 3
    assert (used(backend, "default"), len(backend.blobs.names())) == (60, 1)


def test_scores_and_repaired_models_count_towards_the_limit(backend):
    ours = backend.within("ours")
    inputs = {"dataset_id": store(ours).id, "model_id": store(ours, "model").id}
    files, audit = used(backend, "ours"), finish(backend, submit(ours, **inputs).id)
    backend.settings.max_project_bytes = used(backend, "ours") + 1000
    with pytest.raises(LimitError, match="ROWLEAK_MAX_PROJECT_BYTES"):
        finish(backend, submit(ours, **inputs).id)
    finish(backend, submit(backend).id)
    removal.delete_job(ours.database, ours.blobs, audit)
    assert used(backend, "ours") == files
    held = claim(backend, ours.submit(RepairRequest(**inputs, **COLUMNS)).id)
    with pytest.raises(LimitError, match="2,000 more"):
        finish_repair(backend, held, text="x" * 2000)


def test_by_default_no_project_can_fill_a_disk_that_it_shares(tmp_path):
    def fill(project):
        with pytest.raises(LimitError):
            for number in range(40):
                store(backend.within(project), content=f"{project}{number:02}".encode() * 2**19)
        return used(backend, project) // 2**20

    with small_disk(tmp_path / "disk", megabytes=60):
        backend = new_backend(tmp_path / "disk")
        with backend.database.read() as session:
            assert backend.quota.limit(session, "default") == usage.DEFAULT_LIMIT_BYTES
        assert 25 <= fill("a") <= 30 and 10 <= fill("b") <= 17
        finish(backend, submit(backend.within("c")).id)
        backend.database.engine.dispose()
