"""Querying a deployed model on behalf of the child, which has no network and no credentials."""

import time
from collections.abc import Callable

from rowleak.core.options import AuditOptions
from rowleak.schemas.endpoints import Endpoint
from rowleak.settings import Settings
from rowleak.worker.endpoints import labels_note, query, read_signature
from rowleak.worker.sandbox.exchange import Exchange
from rowleak.worker.sandbox.host import check_deadline
from rowleak.worker.sandbox.remote import Deployment, answer


class Relay:
    """The worker's side of a `RemoteModel`. `report` takes a stage, and may raise to stop."""

    def __init__(
        self,
        endpoint: Endpoint,
        options: AuditOptions,
        settings: Settings,
        report: Callable[[str], None],
    ) -> None:
        self._endpoint, self._seed, self._settings = endpoint, options.seed, settings
        self._report, self._started = report, time.monotonic()
        self._signature = read_signature(
            endpoint,
            options.feature_columns,
            allowed_hosts=settings.allowed_hosts,
            tick=lambda: self._tick("asking for the model's inputs"),
        )
        inputs = self._signature.model_inputs(options.feature_columns)
        self.deployment = Deployment(protocol=endpoint.protocol, inputs=inputs)

    def serve(self, exchange: Exchange) -> None:
        """Answer the child's request for predictions, if it has made one."""
        features = exchange.take_table("features")
        if features is None:
            return
        predictions = query(
            self._endpoint,
            features.to_pandas(),
            signature=self._signature,
            allowed_hosts=self._settings.allowed_hosts,
            seed=self._seed,
            progress=lambda done: self._tick(f"querying the model ({done:.0%})"),
        )
        notes = [labels_note(self._endpoint.protocol)] if predictions.kind == "labels" else []
        answer(exchange, predictions, notes)

    def _tick(self, stage: str) -> None:
        self._report(stage)
        check_deadline(self._started, self._settings.job_timeout_seconds)
