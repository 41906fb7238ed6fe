"""Running one job, from its claim to its one result or one failure."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from rowleak.backend import Backend
from rowleak.core.options import AuditOptions
from rowleak.errors import RowleakError, UnavailableError
from rowleak.readers.limits import Limits
from rowleak.schemas.artifacts import ArtifactRead, Columns
from rowleak.schemas.base import Failure
from rowleak.schemas.endpoints import Endpoint
from rowleak.schemas.jobs import KIND_OF_ROLE, JobRead, Role
from rowleak.store import artifacts, lifecycle
from rowleak.store.lifecycle import Claim
from rowleak.store.score_writer import write_scores
from rowleak.worker.runtime.heartbeat import Heartbeat, StopRequestedError
from rowleak.worker.runtime.scratch import scratch_folder
from rowleak.worker.sandbox.exchange import Answer, Exchange, Order, Progress, Share
from rowleak.worker.sandbox.host import Sandbox

# The share of the progress bar that comes before the scores are stored.
AUDIT_SHARE = 0.9
PREVIEW_TIMEOUT_SECONDS = 60

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Runner:
    backend: Backend
    sandbox: Sandbox
    # How many cores a job may use now, and whether the worker is shutting down.
    cores: Callable[[], int]
    stopping: Callable[[], bool]

    def run_job(self, job_id: str, *, via: str) -> None:
        if self.stopping():
            return
        with self.backend.database.write() as session:
            claimed = lifecycle.claim(session, job_id)
            if claimed is None:
                return
            claim, job = Claim.of(claimed), JobRead.model_validate(claimed)
        context = {"job_id": job.id, "attempt": claim.attempt}
        log.info("job started", extra=context | {"via": via})
        started = time.monotonic()
        try:
            with (
                Heartbeat(self.backend, claim, stopping=self.stopping) as heartbeat,
                scratch_folder(self.backend.settings) as folder,
            ):
                outcome = self._attempt(job, claim, heartbeat, Exchange(folder))
        except Exception as error:
            outcome = self._settle(claim, error)
        seconds = round(time.monotonic() - started, 3)
        log.info("job ended", extra=context | {"outcome": outcome, "seconds": seconds})

    def read_columns(self, dataset_id: str) -> None:
        with self.backend.database.read() as session:
            dataset = artifacts.get(session, "dataset", dataset_id)
        if dataset.columns and dataset.columns["names"] is not None:
            return
        with scratch_folder(self.backend.settings) as folder:
            exchange = Exchange(folder)
            exchange.post(self._order([self.backend.blobs.fetch(dataset.sha256, folder)]))
            try:
                answer = self.sandbox.run(
                    exchange, timeout_seconds=PREVIEW_TIMEOUT_SECONDS, tick=lambda: None
                )
            except RowleakError as error:
                answer = Answer(failure=Failure(code=error.code, message=error.message))
        columns = answer.columns or Columns(error=answer.failure)
        with self.backend.database.write() as session:
            artifacts.get(session, "dataset", dataset_id).columns = columns.model_dump()

    def _attempt(self, job: JobRead, claim: Claim, heartbeat: Heartbeat, exchange: Exchange) -> str:
        order, endpoint = self._prepare(job, exchange.folder)
        exchange.post(order)
        exchange.post(Share(cores=self.cores()))
        relay = None
        if endpoint:
            # This brings in pandas, which a worker that audits only files never needs.
            from rowleak.worker.relay import Relay

            relay = Relay(
                endpoint,
                job.request,
                self.backend.settings,
                lambda stage: heartbeat.report(stage, 0),
            )
            exchange.post(relay.deployment)

        def tick() -> None:
            exchange.post(Share(cores=self.cores()))
            progress = exchange.peek(Progress) or Progress(stage="starting", done=0)
            heartbeat.report(progress.stage, AUDIT_SHARE * progress.done)
            if relay:
                relay.serve(exchange)

        timeout = self.backend.settings.job_timeout_seconds
        answer = self.sandbox.run(exchange, timeout_seconds=timeout, tick=tick)
        for fault in answer.faults:
            log.error("the audit met a fault", extra={"job_id": job.id, "fault": fault})
        if answer.result is None:
            assert answer.failure is not None
            raise RowleakError(answer.failure.message, code=answer.failure.code)
        answer.result.hashes = {role: file.sha256 for role, file in job.inputs.items()}
        self._store_scores(answer, claim, heartbeat, exchange)
        with self.backend.database.write() as session:
            kept = lifecycle.succeed(session, claim, result=answer.result, charts=answer.charts)
        return "succeeded" if kept else "superseded"

    def _prepare(self, job: JobRead, folder: Path) -> tuple[Order, Endpoint | None]:
        with self.backend.database.read() as session:
            files = {
                role: ArtifactRead.model_validate(
                    artifacts.get(session, KIND_OF_ROLE[role], file.id)
                )
                for role, file in job.inputs.items()
            }
        endpoint = files["model"].endpoint if "model" in files else None
        paths: dict[Role, Path] = {
            role: self.backend.blobs.fetch(files[role].sha256, folder)
            for role in KIND_OF_ROLE
            if role in files and files[role].endpoint is None
        }
        model = paths.pop("model", None)
        order = self._order(list(paths.values()), options=job.request, model=model)
        return order, endpoint

    def _order(
        self, tables: list[Path], *, options: AuditOptions | None = None, model: Path | None = None
    ) -> Order:
        settings = self.backend.settings
        return Order(
            tables=tables,
            options=options,
            model=model,
            limits=Limits.of(settings),
            max_memory_bytes=settings.max_memory_bytes,
            extra_model_types=settings.extra_model_types,
            thresholds=settings.thresholds,
        )

    def _store_scores(
        self, answer: Answer, claim: Claim, heartbeat: Heartbeat, exchange: Exchange
    ) -> None:
        step = (1 - AUDIT_SHARE) / len(answer.scored)
        for index, attack in enumerate(answer.scored):

            def progress(done: float, start: float = AUDIT_SHARE + index * step) -> None:
                heartbeat.report("storing the scores", start + step * done)

            scores = exchange.take_table(attack)
            write_scores(self.backend.database, claim, attack, scores, progress=progress)

    def _settle(self, claim: Claim, error: Exception) -> str:
        """Record why an attempt ended early. If even this fails, the sweep finds the job."""
        failure = _as_failure(error, claim)
        with self.backend.database.write() as session:
            if isinstance(error, StopRequestedError) or self.stopping():
                lifecycle.hand_back(session, claim)
                return "stopped"
            if isinstance(error, RowleakError) and not isinstance(error, UnavailableError):
                lifecycle.fail(session, claim, failure)
            else:
                lifecycle.retry(
                    session,
                    claim,
                    failure,
                    max_attempts=self.backend.settings.max_attempts,
                    pause_seconds=self.backend.settings.heartbeat_timeout_seconds,
                )
        return failure.code


def _as_failure(error: Exception, claim: Claim) -> Failure:
    if isinstance(error, RowleakError):
        return Failure(code=error.code, message=error.message)
    if isinstance(error, OSError):
        message = f"The worker could not use its scratch folder ({error.strerror})."
        return Failure(code="scratch_unavailable", message=message)
    if not isinstance(error, StopRequestedError):
        log.error("the worker raised", extra={"job_id": claim.job_id}, exc_info=error)
    return Failure(
        code="internal_error", message=f"The worker met an unexpected {type(error).__name__}."
    )
