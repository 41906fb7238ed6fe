"""A job that stays running for as long as a test likes, because its model will not answer."""

import threading

from sklearn.linear_model import LogisticRegression

from tests.harness import fabricate
from tests.harness.processes import eventually
from tests.worker.endpoints.mock_server import MockServer

TABLE = fabricate.people(200)


class HeldModel(MockServer):
    def __init__(self):
        self._open = threading.Event()
        super().__init__(fabricate.fit(LogisticRegression(), TABLE), intercept=self._hold)

    def _hold(self, request):
        self._open.wait(300)

    def release(self):
        self._open.set()

    def start_job(self, client):
        """Returns once a worker is waiting for the model's answer."""
        self._open.clear()
        asked = len(self.requests)
        model = client.register_endpoint(name="held", timeout_seconds=300, **self.registration())
        options = {
            "attacks": ["error_sort"],
            "feature_columns": list(self.estimator.feature_names_in_),
        }
        job = client.start_audit(model, TABLE, label="y", member="member", **options)
        eventually(lambda: len(self.requests) > asked, what="the worker's request")
        return job.id
