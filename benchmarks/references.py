"""What sharing and storing references saves, on one-core workers with Redis and PostgreSQL.

python -m benchmarks.references [--seed N] [--trees N] [CASE ...]

The model is scikit-learn's gradient boosting, trained on half of 20,000 rows of a table. Each audit
has default options, and is timed from its submission to its result. Each first audit has a project
of its own, and so finds nothing stored. Run it on a quiet machine with two cores or more.
"""

import argparse
import time
from collections.abc import Callable
from typing import Any

import pandas as pd
from sklearn.ensemble import GradientBoostingClassifier
from sqlalchemy import func, select

from rowleak import Client
from rowleak.core.references.neighbours import tree_count
from rowleak.store.tables import StoredReference
from tests.harness import fabricate
from tests.harness.processes import eventually
from tests.harness.service import Service
from tests.harness.stacks import running
from tests.worker.endpoints.mock_server import MockServer

CASES = ("workers", "deployed", "killed")
ROWS = 20_000


class Audit:
    """One request in a project of its own."""

    def __init__(
        self, service: Service, project: str, table: pd.DataFrame, model: Callable[[Client], Any]
    ) -> None:
        self.client = Client(service.url, fabricate.key_in(service.backend, project))
        self.request = fabricate.COLUMNS | {
            "model_id": model(self.client).id,
            "dataset_id": self.client.upload_dataset(table).id,
            "feature_columns": list(table.filter(regex=r"^x\d+$")),
        }

    def run(self, meanwhile: Callable[[str], None] = lambda job_id: None) -> tuple[float, Any]:
        """The seconds that it took, and its scores."""
        started = time.monotonic()
        job = self.client.submit(**self.request)
        meanwhile(job.id)
        found = self.client.wait(job.id).require_result().attacks["reference"].parameters
        seconds = time.monotonic() - started
        print(f"  {seconds:.1f} s, {found['references_reused']} of {found['references']} reused")
        return seconds, self.client.result(job.id).scores


def two_workers(service: Service) -> None:
    if "second" not in service.parts:
        service.add("second", "worker")
    eventually(lambda: "rowleak_worker_slots 2" in service.http.get("/metrics").text)


def compare(name: str, first: tuple[float, Any], then: tuple[float, Any]) -> None:
    same = "the same" if first[1].equals(then[1]) else "DIFFERENT"
    print(f"{name}: {then[0] / first[0]:.2f} of the time, with {same} scores", flush=True)


def kill_at(service: Service, project: str, count: int, job_id: str) -> None:
    """Kill the worker that has the audit, once this many of its references are stored."""
    is_output = ~StoredReference.key.startswith("plan")
    counting = select(func.count()).where(StoredReference.project == project, is_output)

    def stored() -> int:
        with service.backend.database.read() as session:
            # The trees that define neighbours are stored first.
            return session.scalars(counting).one() - tree_count(ROWS)

    eventually(lambda: stored() >= count, seconds=3600)
    for name in ("worker", "second"):
        if job_id in service.parts[name].logs():
            service.parts[name].kill()
    print(f"  killed with {stored()} stored")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES, help=f"of {', '.join(CASES)}")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--trees", type=int, default=200)
    options = parser.parse_args()
    table = fabricate.people(ROWS, features=30, seed=options.seed)
    booster = GradientBoostingClassifier(n_estimators=options.trees, random_state=options.seed)
    model = fabricate.fit(booster, table)

    def upload(client: Client) -> Any:
        return client.upload_model(model)

    with (
        MockServer(model) as server,
        running("distributed", cores=1, allowed_hosts=server.host) as service,
    ):
        audit = Audit(service, "one", table, upload)
        alone = audit.run()
        compare("The same audit again", alone, audit.run())
        if "deployed" in options.cases:
            registration = server.registration() | {"name": "live"}
            live = Audit(service, "live", table, lambda c: c.register_endpoint(**registration))
            compare("A deployed model's next run", live.run(), live.run())
        two_workers(service)
        if "workers" in options.cases:
            compare("Two workers", alone, Audit(service, "two", table, upload).run())
        if "killed" in options.cases:
            audit = Audit(service, "killed", table, upload)
            killed = audit.run(lambda job_id: kill_at(service, "killed", 6, job_id))
            compare("Two workers, and one killed at three quarters", alone, killed)


if __name__ == "__main__":
    main()
