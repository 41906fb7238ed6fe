"""Training one reference model for an audit that runs on another worker."""

import pickle
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import BaseModel

from rowleak.errors import InputError
from rowleak.worker.sandbox.child import Child
from rowleak.worker.sandbox.references import ReferenceFiles

if TYPE_CHECKING:
    from rowleak.worker.runtime.attempt import Attempt


class ReferenceTask(BaseModel):
    """Which task of which plan to train."""

    plan: Path
    key: str


class ReferenceTrained(BaseModel):
    """The child's answer. The outputs travel as a file."""


def run(attempt: "Attempt") -> bool:
    """Store the outputs, where the audit's worker looks for them."""
    from rowleak.store import lifecycle, reference_jobs, references

    backend, key = attempt.backend, attempt.job.request["key"]
    with backend.database.read() as session:
        parent = reference_jobs.unfinished_parent(session, attempt.job)
    if parent is not None:
        plan = backend.blobs.fetch(attempt.job.request["plan"], attempt.exchange.folder)
        attempt.exchange.post(ReferenceTask(plan=plan, key=key))
        attempt.run_child(ReferenceTrained, readable=[plan])
        outputs = ReferenceFiles(attempt.exchange.folder).outputs(key)
        references.keep(backend.database, backend.blobs, backend.quota, parent, key, outputs)
    with backend.database.write() as session:
        return lifecycle.discard(session, attempt.claim) is not None


def work(child: Child) -> None:
    """Train the reference. After any failure here, the audit's own worker trains it."""
    import numpy as np

    from rowleak.core.references.work import on_one_thread

    order = child.exchange.read(ReferenceTask)
    child.progress("training a reference", 0)
    # Another confined child wrote it, from files that passed the readers' checks.
    with order.plan.open("rb") as file:
        task, versions = pickle.load(file)[order.key]
    if task.versions() != versions:
        raise InputError("This worker's libraries are not the audit's.", code="other_versions")
    [outputs] = on_one_thread(type(task).train, [task])
    if isinstance(outputs, str):
        raise InputError(f"Training failed with {outputs}.", code="reference_failed")
    np.save(ReferenceFiles(child.exchange.folder).outputs(order.key), outputs)
    child.exchange.post(ReferenceTrained())
