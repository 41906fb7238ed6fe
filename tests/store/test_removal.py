from datetime import timedelta

import pytest
from sqlalchemy import func, select

from rowleak.errors import ConflictError, NotFoundError
from rowleak.schemas.schedules import ScheduleCreate
from rowleak.store import jobs, removal, scores
from rowleak.store.rows import utc_now
from rowleak.store.tables import RecordRank, ScoreRow, ScoreSet, StoredResult
from rowleak.worker.scheduling.upkeep import prune
from tests.harness.fabricate import PREDICTED, finish, predicted, store, submit


def stored_rows(backend, tables=(ScoreRow, RecordRank, ScoreSet)):
    with backend.database.read() as session:
        return [session.scalar(select(func.count()).select_from(table)) for table in tables]


def delete(backend, kind, artifact):
    removal.delete_artifact(backend.database, backend.blobs, kind, artifact.id)


def assert_only_the_summary_remains(backend, job_id):
    assert stored_rows(backend) == [0, 0, 0]
    with backend.database.read() as session:
        assert jobs.read(session, job_id).result.rows == 400
        with pytest.raises(NotFoundError, match="summary remains"):
            scores.find_set(session, job_id, None)


def test_deleting_a_job_erases_its_scores_in_batches_and_no_others(backend, monkeypatch):
    monkeypatch.setattr(removal, "BATCH_ROWS", 150)
    doomed = finish(backend, submit(backend).id)
    finish(backend, submit(backend).id, predicted(100))
    removal.delete_job(backend.database, backend.blobs, doomed)
    assert stored_rows(backend, (ScoreRow, RecordRank, ScoreSet, StoredResult)) == [100, 100, 1, 1]


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
@pytest.mark.parametrize("during_a_read", [False, True])
def test_no_trace_of_a_deleted_id_stays_on_disk(backend, during_a_read):
    def on_disk():
        files = [path for path in backend.settings.home.rglob("*") if path.is_file()]
        return any(b"patient-" in path.read_bytes() for path in files)

    job_id = finish(backend, submit(backend).id, predicted().assign(id=lambda t: "patient-" + t.id))
    assert on_disk()
    if during_a_read:
        with backend.database.read() as session:
            jobs.read(session, job_id)
            removal.delete_job(backend.database, backend.blobs, job_id)
        prune(backend, utc_now())
    else:
        removal.delete_job(backend.database, backend.blobs, job_id)
    assert not on_disk()


@pytest.mark.parametrize("kind", ["dataset", "model"])
def test_deleting_a_file_erases_its_bytes_and_scores(backend, kind):
    files = {name: store(backend, name, name.encode()) for name in ("dataset", "model")}
    job = submit(backend, dataset_id=files["dataset"].id, model_id=files["model"].id)
    with pytest.raises(ConflictError, match=f"Job {job.id} is queued"):
        delete(backend, kind, files[kind])
    finish(backend, job.id)
    delete(backend, kind, files[kind])
    assert not backend.blobs.exists(files[kind].sha256)
    assert_only_the_summary_remains(backend, job.id)


def test_bytes_shared_by_two_uploads_stay_until_both_are_gone(backend):
    dataset, model = store(backend, "dataset"), store(backend, "model")
    delete(backend, "dataset", dataset)
    assert backend.blobs.names() == [model.sha256]
    delete(backend, "model", model)
    assert backend.blobs.names() == []
    assert store(backend, "model").version == 2


def test_a_schedule_holds_only_the_version_that_it_would_use(backend):
    old, new = store(backend, name="t"), store(backend, name="t")
    job = {"dataset_name": "t", **PREDICTED}
    backend.create_schedule(ScheduleCreate(name="nightly", cron="0 0 * * *", job=job))
    delete(backend, "dataset", old)
    with pytest.raises(ConflictError, match="schedule 'nightly'"):
        delete(backend, "dataset", new)


def test_retention_is_off_by_default_and_keeps_summaries(backend):
    job_id = finish(backend, submit(backend).id)
    prune(backend, utc_now() + timedelta(days=4000))
    backend.settings.score_retention_days = 30
    prune(backend, utc_now() + timedelta(days=29))
    assert stored_rows(backend) == [400, 400, 1]
    prune(backend, utc_now() + timedelta(days=31))
    assert_only_the_summary_remains(backend, job_id)


def test_an_export_that_a_deletion_overtakes_fails_instead_of_ending_early(backend, monkeypatch):
    monkeypatch.setattr(scores, "EXPORT_ROWS", 100)
    job_id = finish(backend, submit(backend).id)
    with backend.database.read() as session:
        batches = scores.batches(backend.database, scores.find_set(session, job_id, None))
    assert len(next(batches)) == 100
    removal.delete_job(backend.database, backend.blobs, job_id)
    with pytest.raises(ConflictError):
        next(batches)
