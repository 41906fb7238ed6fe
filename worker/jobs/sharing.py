"""The worker's side of an audit's references: fetch the stored, offer the rest, keep the new.

The child trains its references from the first, and other workers from the last, until they meet.
So an audit never waits for a free slot. A fault in the storage only means more training.
"""

import logging
import shutil
from collections.abc import Collection
from functools import partial
from pathlib import Path

from rowleak.errors import LimitError, UnavailableError
from rowleak.store import reference_jobs, references
from rowleak.worker.runtime.attempt import Attempt
from rowleak.worker.sandbox.references import Elsewhere, Found, Offer, ReferenceFiles, Wanted

# The child stops waiting for a worker that is silent for this share of the heartbeat's timeout.
PATIENCE = 0.25

log = logging.getLogger(__name__)


class Sharing:
    """Serves one attempt's `ChildStore`."""

    def __init__(self, attempt: Attempt) -> None:
        self._backend, self._job, self._exchange = attempt.backend, attempt.job, attempt.exchange
        self._files = ReferenceFiles(attempt.exchange.folder)
        self._timeout_seconds = attempt.backend.settings.heartbeat_timeout_seconds
        # The keys that the child asked for and that are not stored, and those of them with a job.
        self._missing: set[str] = set()
        self._offered: set[str] = set()
        self._offer = Offer()
        # Every attempt stores its plan under one key, so a lost attempt's is replaced.
        self._plan_key = f"plan of {attempt.job.id}"

    def serve(self) -> None:
        """Act on whatever the child, or another worker, has done since the last call."""
        if (offer := self._exchange.peek(Offer) or Offer()) != self._offer:
            self._withdraw()
            self._share(offer)
        if self._offered:
            self._collect()
        if wanted := self._exchange.peek(Wanted):
            self._exchange.withdraw(Wanted)
            self._answer(wanted.keys)
        self._keep_new()

    def close(self) -> None:
        """Call this once the child has ended, in whatever way."""
        self._withdraw()
        self._keep_new()

    def _keep_new(self) -> None:
        """Store the references that the child has trained."""
        for key in [key for key in self._missing if self._files.outputs(key).exists()]:
            self._missing.remove(key)
            self._keep(key, self._files.outputs(key))

    def _withdraw(self) -> None:
        """End the offer, and with it any work on it."""
        offer, self._offer, self._offered = self._offer, Offer(), set()
        if offer.plan:
            with self._backend.database.write() as session:
                reference_jobs.withdraw(session, self._job)
            references.erase(self._backend.database, self._backend.blobs, self._job, self._plan_key)
            self._exchange.post(Elsewhere())

    def _answer(self, keys: list[str]) -> None:
        self._missing |= set(keys)
        stored = self._fetch(keys)
        with self._backend.database.read() as session:
            others, free = reference_jobs.other_slots(
                session, self._job, timeout_seconds=self._timeout_seconds
            )
        self._exchange.post(Found(stored=stored, other_slots=others, free_slots=free))

    def _share(self, offer: Offer) -> None:
        self._offer = offer
        if offer.plan is None:
            return
        plan = self._keep(self._plan_key, self._files.plan(offer.plan))
        self._files.plan(offer.plan).unlink()
        if plan is None:
            return
        keys = [key for key in reversed(offer.keys) if not self._files.started(key).exists()]
        with self._backend.database.write() as session:
            job_ids = reference_jobs.queue(session, self._job, keys, plan=plan)
        self._offered = set(offer.keys)
        for job_id in job_ids:
            self._backend.queue.publish(job_id)

    def _collect(self) -> None:
        """Hand over what others have trained, and take back what the child has started."""
        with self._backend.database.read() as session:
            running = reference_jobs.being_trained(
                session, self._job, silence_seconds=PATIENCE * self._timeout_seconds
            )
        # A job stores its outputs before it ends. So in this order, none is missed in between.
        fetched = self._fetch(self._offered)
        self._exchange.post(Elsewhere(keys=running))
        started = {key for key in self._offered if self._files.started(key).exists()}
        if settled := started | set(fetched):
            self._offered -= settled
            with self._backend.database.write() as session:
                reference_jobs.withdraw(session, self._job, started)

    def _fetch(self, keys: Collection[str]) -> list[str]:
        """Put the stored ones among these references where the child looks, and return them."""
        with self._backend.database.read() as session:
            stored = references.find(session, self._job, keys)
        fetched = []
        for key, sha256 in stored.items():
            try:
                source = self._backend.blobs.fetch(sha256, self._files.folder)
            except UnavailableError:
                continue
            with source.open("rb") as file:
                self._files.write(self._files.outputs(key), partial(shutil.copyfileobj, file))
            fetched.append(key)
        if fetched:
            self._missing -= set(fetched)
            with self._backend.database.write() as session:
                references.adopt(session, self._job, fetched)
        return fetched

    def _keep(self, key: str, path: Path) -> str | None:
        backend = self._backend
        try:
            return references.keep(
                backend.database, backend.blobs, backend.quota, self._job, key, path
            )
        except (LimitError, UnavailableError) as error:
            context = {"job_id": self._job.id, "code": error.code}
            log.warning("a reference could not be stored", extra=context)
            return None
