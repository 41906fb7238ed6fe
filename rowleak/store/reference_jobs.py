"""The jobs through which other workers train an audit's references.

Each is claimed, kept alive and retried like any job, and waits for its project's turn. The audit
never depends on one, since its own worker trains whatever the others do not.
"""

from collections.abc import Collection, Sequence
from datetime import timedelta

from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from rowleak.schemas.jobs import ACTIVE
from rowleak.store import slots
from rowleak.store.database import shared_clock
from rowleak.store.projects import confined
from rowleak.store.tables import Job

KEY = Job.request["key"].as_string()


def queue(session: Session, parent: Job, keys: Sequence[str], *, plan: str) -> list[str]:
    """Add a job for each key, to run in this order, and return their ids.

    `plan` is the hash of the file that describes them. An earlier attempt's jobs go on if they are
    running, and are otherwise replaced.
    """
    session.execute(delete(Job).filter_by(parent_number=parent.number, status="queued"))
    running = set(session.scalars(select(KEY).where(Job.parent_number == parent.number)))
    now = shared_clock(session)
    added = [
        Job(
            kind="reference",
            parent_number=parent.number,
            request={"key": key, "plan": plan},
            inputs={},
            dataset_id=parent.dataset_id,
            non_members_dataset_id=parent.non_members_dataset_id,
            created_at=now,
            due_at=now,
            sent_at=now,
        )
        for key in keys
        if key not in running
    ]
    with confined(session, parent.project):
        session.add_all(added)
    session.flush()
    return [job.id for job in added]


def withdraw(session: Session, parent: Job, keys: Collection[str] | None = None) -> None:
    """Remove these jobs, or all of the parent's. A running one stops at its next heartbeat."""
    which = [] if keys is None else [KEY.in_(keys)]
    session.execute(delete(Job).where(Job.parent_number == parent.number, *which))


def being_trained(session: Session, parent: Job, *, silence_seconds: float) -> set[str]:
    """The keys that some worker is training, and has not been silent about for this long."""
    heard = Job.heartbeat_at >= shared_clock(session) - timedelta(seconds=silence_seconds)
    running = select(KEY).where(Job.parent_number == parent.number, Job.status == "running", heard)
    return set(session.scalars(running))


def unfinished_parent(session: Session, job: Job) -> Job | None:
    """The audit or repair that wants this reference, unless that has ended."""
    parent = select(Job).where(Job.number == job.parent_number, Job.status.in_(ACTIVE))
    return session.scalar(parent)


def other_slots(session: Session, parent: Job, *, timeout_seconds: float) -> tuple[int, int]:
    """How many slots there are beside the parent's, and how many of them no other job wants."""
    alive = slots.count_alive(session, timeout_seconds=timeout_seconds)
    not_its_own = Job.parent_number.is_distinct_from(parent.number)
    wanted = session.scalars(select(func.count()).where(Job.status.in_(ACTIVE), not_its_own)).one()
    return max(alive - 1, 0), max(alive - wanted, 0)
