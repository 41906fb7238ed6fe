"""References that are stored, reused and shared between workers, through real confined children."""

import io
import pickle
import re
import threading
from contextlib import contextmanager
from datetime import timedelta

import pytest
from sklearn.tree import DecisionTreeClassifier
from sqlalchemy import select

from rowleak.core.references.neighbours import tree_count
from rowleak.schemas.jobs import JobRequest, RepairRequest
from rowleak.store import jobs, lifecycle, references, removal, scores, slots, usage
from rowleak.store.rows import utc_now
from rowleak.store.tables import Artifact, Job, ScoreRow, ScoreSet, StoredReference
from rowleak.worker.runtime.runner import Runner
from rowleak.worker.scheduling.upkeep import prune
from tests.harness import fabricate
from tests.harness.processes import eventually

TABLE = fabricate.people(400, features=60).assign(region=lambda t: t.index % 2)
SLOW = fabricate.slow_model(TABLE)
REFERENCE = {**fabricate.COLUMNS, "attacks": ["reference"]}


class Cluster:
    def __init__(self, backend, sandbox):
        self.backend, self.runner = backend, Runner(backend, sandbox, lambda: 1, lambda: False)
        self.files = self.upload(backend)

    @staticmethod
    def upload(backend, model=SLOW):
        table = backend.store_file("dataset", io.BytesIO(TABLE.to_parquet()), name="t")
        fitted = backend.store_file("model", io.BytesIO(pickle.dumps(model)), name="m")
        return {"dataset_id": table.id, "model_id": fitted.id}

    def submit(self, **options):
        return self.backend.submit(JobRequest(**self.files | REFERENCE | options)).id

    def run(self, job_id):
        self.runner.run_job(job_id, via="test")
        with self.backend.database.read() as session:
            return jobs.read(session, job_id)

    def audit(self, **options):
        return self.run(self.submit(**options))

    def all(self, query):
        with self.backend.database.read() as session:
            return session.scalars(query).all()

    def stored(self):
        return self.all(select(StoredReference.sha256))

    def scores(self, job):
        with self.backend.database.read() as session:
            number = scores.find_set(session, job.id, "reference").number
        return self.all(select(ScoreRow.score).filter_by(set_number=number).order_by(ScoreRow.row))

    def announce(self, count):
        with self.backend.database.write() as session:
            for slot in range(count):
                slots.check_in(session, f"slot {slot}")

    @contextmanager
    def helping(self):
        """A second slot, which takes only references. Yields the ids of those that it took."""
        self.announce(2)
        taken, stop = [], threading.Event()

        def serve():
            while not stop.wait(0.02):
                waiting = select(Job.id).filter_by(kind="reference", status="queued")
                for job_id in self.all(waiting.order_by(Job.number).limit(1)):
                    taken.append(job_id)
                    self.runner.run_job(job_id, via="test")

        thread = threading.Thread(target=serve)
        thread.start()
        try:
            yield taken
        finally:
            stop.set()
            thread.join()


@pytest.fixture
def cluster(sandbox, tmp_path):
    return Cluster(fabricate.new_backend(tmp_path), sandbox)


def counts(job):
    found = job.require_result().attacks["reference"].parameters
    return found["references"], found["references_reused"]


def test_later_jobs_of_the_same_project_reuse_references_and_get_the_same_scores(backend, sandbox):
    cluster = Cluster(backend, sandbox)
    first = cluster.audit()
    assert counts(first) == (8, 0)
    for options in ({}, {"group_columns": ["region"]}, {"secret_columns": ["y"]}):
        again = cluster.audit(**options)
        assert counts(again) == (8, 8)
        assert cluster.scores(again) == cluster.scores(first)
    assert counts(cluster.audit(seed=1)) == (8, 0)

    neighbour = Cluster(backend.within("other"), sandbox)
    assert counts(cluster.run(neighbour.submit())) == (8, 0)


def test_another_recipe_or_table_reuses_nothing(cluster):
    cluster.audit()
    other = fabricate.slow_model(TABLE, learning_rate=0.02)
    assert counts(cluster.audit(**cluster.upload(cluster.backend, other))) == (8, 0)
    changed = TABLE.assign(x1=TABLE.x1.mask(TABLE.index == 399, 0.5)).to_parquet()
    table = cluster.backend.store_file("dataset", io.BytesIO(changed), name="changed")
    assert counts(cluster.audit(dataset_id=table.id)) == (8, 0)


def test_a_repair_reuses_the_references_of_the_audit_before_it(cluster):
    cluster.audit()
    before = set(cluster.stored())
    repair = cluster.backend.submit(RepairRequest(**cluster.files, **fabricate.COLUMNS))
    assert cluster.run(repair.id).status == "succeeded"
    of_repair = select(StoredReference.sha256).where(references.of_jobs(Job.id == repair.id))
    assert before <= set(cluster.all(of_repair))


def test_a_short_audit_stores_and_shares_nothing(cluster):
    tree = fabricate.fit(DecisionTreeClassifier(), TABLE)
    with cluster.helping() as taken:
        assert cluster.audit(**cluster.upload(cluster.backend, tree)).status == "succeeded"
    assert not taken and not cluster.stored()


def test_the_trees_that_define_neighbours_are_stored_and_reused(cluster):
    wide = fabricate.people(6000, features=170)
    table = cluster.backend.store_file("dataset", io.BytesIO(wide.to_parquet()), name="wide")
    model = pickle.dumps(fabricate.fit(DecisionTreeClassifier(max_depth=1), wide))
    files = cluster.files | {
        "dataset_id": table.id,
        "model_id": cluster.backend.store_file("model", io.BytesIO(model), name="stump").id,
    }
    first = cluster.audit(**files)
    stored = set(cluster.stored())
    assert len(stored) >= tree_count(6000)
    assert cluster.scores(cluster.audit(**files)) == cluster.scores(first)
    assert set(cluster.stored()) == stored
    removal.delete_artifact(cluster.backend.database, cluster.backend.blobs, "dataset", table.id)
    assert not cluster.stored()


def test_two_workers_give_the_scores_of_one(cluster, sandbox):
    model = fabricate.slow_model(TABLE, colsample_bytree=0.5)
    files = cluster.upload(cluster.backend, model)
    with cluster.helping() as taken:
        shared = cluster.audit(**files)
    assert taken and counts(shared) == (8, 0)
    # Only the outputs are left: no job of a reference, and no plan.
    assert cluster.all(select(Job.kind)) == ["audit"] and len(cluster.stored()) == 8

    # Slots that are alive and never come are not waited for.
    cluster.announce(4)
    neighbour = Cluster(cluster.backend.within("other"), sandbox)
    alone = cluster.run(neighbour.submit(**neighbour.upload(neighbour.backend, model)))
    assert counts(alone) == (8, 0)
    assert cluster.scores(alone) == cluster.scores(shared)


def test_cancelling_an_audit_ends_its_references(cluster):
    job_id = cluster.submit(
        **cluster.upload(cluster.backend, fabricate.slow_model(TABLE, colsample_bytree=1.0))
    )
    cluster.announce(2)
    thread = threading.Thread(target=cluster.run, args=[job_id])
    thread.start()
    waiting = eventually(lambda: cluster.all(select(Job.id).filter_by(kind="reference")))
    with cluster.backend.database.write() as session:
        lifecycle.cancel(session, job_id)
    stored = set(cluster.stored())
    cluster.runner.run_job(waiting[0], via="test")
    thread.join()
    assert cluster.all(select(Job.status)) == ["cancelled"]
    assert set(cluster.stored()) < stored


def test_the_advised_budget_and_workers_each_buy_the_usual_references(cluster):
    def gaps(job):
        checks = job.require_result().checks
        return " ".join(check.detail for check in checks if "reference models" in check.detail)

    advice = gaps(cluster.audit(time_budget_seconds=12))
    budget, workers = re.search(r"to (\d+), or audit on a service with (\d+) free", advice).groups()
    assert not gaps(cluster.audit(time_budget_seconds=int(budget), seed=1))
    cluster.announce(int(workers))
    assert not gaps(cluster.audit(time_budget_seconds=12, seed=2))


@pytest.mark.parametrize("what", ["dataset", "model", "job", "project", "retention"])
def test_references_count_towards_storage_and_are_erased(cluster, what):
    backend, job = cluster.backend, cluster.audit()
    database, blobs, hashes = backend.database, backend.blobs, cluster.stored()

    def used():
        with database.read() as session:
            return usage.stored_bytes(session, "default")

    sizes = [Artifact.size_bytes, ScoreSet.size_bytes, StoredReference.size_bytes]
    assert used() == sum(sum(cluster.all(select(size))) for size in sizes)
    assert len(hashes) == 8 and all(map(blobs.exists, hashes))
    if what == "job":
        removal.delete_job(database, blobs, job.id)
    elif what == "project":
        removal.erase_project(database, blobs, "default")
    elif what == "retention":
        backend.settings.score_retention_days = 30
        prune(backend, utc_now() + timedelta(days=29))
        assert all(map(blobs.exists, hashes))
        prune(backend, utc_now() + timedelta(days=31))
    else:
        removal.delete_artifact(database, blobs, what, cluster.files[f"{what}_id"])
    assert not cluster.stored() and not any(map(blobs.exists, hashes))


def test_a_project_that_is_half_full_stores_no_references(cluster):
    uploaded = sum(cluster.all(select(Artifact.size_bytes)))
    cluster.backend.settings.max_project_bytes = 2 * uploaded
    assert counts(cluster.audit()) == (8, 0)
    assert not cluster.stored()


def test_a_reference_whose_file_is_gone_is_trained_again(cluster):
    first = cluster.audit()
    cluster.backend.blobs.remove(cluster.stored()[0])
    again = cluster.audit()
    assert counts(again) == (8, 7) and cluster.scores(again) == cluster.scores(first)
