"""Querying a deployed model on behalf of the child, which has no network and no credentials."""

import time
from dataclasses import dataclass, field

from rowleak.schemas.endpoints import Endpoint
from rowleak.settings import Settings
from rowleak.worker.runtime.heartbeat import Heartbeat
from rowleak.worker.sandbox.exchange import Exchange
from rowleak.worker.sandbox.host import check_deadline


@dataclass
class Relay:
    endpoint: Endpoint
    exchange: Exchange
    settings: Settings
    seed: int
    notes: list[str] = field(default_factory=list)
    started: float = field(default_factory=time.monotonic)

    def serve(self, heartbeat: Heartbeat) -> None:
        """Answer the child's request for predictions, if it has made one."""
        features = self.exchange.take_table("features")
        if features is None:
            return
        # These bring in scikit-learn, which a worker that audits only files never needs.
        from rowleak.worker.endpoints import probabilities_hint, query
        from rowleak.worker.sandbox.remote import answer

        def progress(done: float) -> None:
            heartbeat.report(f"querying the model ({done:.0%})", 0)
            check_deadline(self.started, self.settings.job_timeout_seconds)

        predictions = query(
            self.endpoint,
            features.to_pandas(),
            allowed_hosts=self.settings.allowed_hosts,
            seed=self.seed,
            progress=progress,
        )
        if predictions.kind == "labels":
            self.notes = [probabilities_hint(self.endpoint.protocol)]
        answer(self.exchange, predictions)
