"""What each project uses of the service, and the limit on what it stores."""

import shutil
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import func, select, union
from sqlalchemy.orm import Session

from rowleak.errors import LimitError
from rowleak.schemas.keys import DEFAULT_PROJECT
from rowleak.settings import GIB
from rowleak.store.database import lock
from rowleak.store.key_tables import ApiKey
from rowleak.store.tables import (
    Artifact,
    Decision,
    Job,
    Repair,
    RepairPeople,
    Schedule,
    ScoreSet,
    StoredReference,
)

DEFAULT_LIMIT_BYTES = 100 * GIB


@dataclass(frozen=True)
class Quota:
    """The limit on each project's storage."""

    # ROWLEAK_MAX_PROJECT_BYTES, and the folders on this machine that hold files or the database.
    max_bytes: int | None
    folders: tuple[Path, ...] = ()

    def limit(self, session: Session, project: str) -> int:
        """The most that the project may store.

        No fixed default fits every disk. So unless a limit is set, a project that has neighbours
        must also leave as much of the disk free as it uses itself.
        """
        if self.max_bytes is not None:
            return self.max_bytes
        free = [shutil.disk_usage(folder).free for folder in self.folders if folder.is_dir()]
        if not free or not _has_neighbours(session, project):
            return DEFAULT_LIMIT_BYTES
        return min(DEFAULT_LIMIT_BYTES, (stored_bytes(session, project) + min(free)) // 2)


def check_room(session: Session, project: str, more_bytes: int, *, limit: int) -> None:
    """Refuse to store this much more. Until the transaction ends, nobody else can take the room."""
    lock(session, f"storage of {project}")
    used = stored_bytes(session, project)
    if more_bytes and used + more_bytes > limit:
        raise LimitError(
            f"The project stores {used:,} bytes, and {more_bytes:,} more would pass its limit of "
            f"{limit:,}. Delete tables, models or jobs, or have an operator set a higher "
            "ROWLEAK_MAX_PROJECT_BYTES.",
            code="project_full",
        )


def stored_bytes(session: Session, project: str) -> int:
    """The project's files, scores, references and hashes of people.

    A file counts once however often the project uploads it, and in full if others have it too.
    """
    files = select(Artifact.sha256, Artifact.size_bytes).filter_by(project=project).distinct()
    repairs = select(Repair.job_id).filter_by(project=project)
    sums = (
        select(func.sum(files.subquery().c.size_bytes)),
        select(func.sum(ScoreSet.size_bytes)).where(ScoreSet.project == project),
        select(func.sum(StoredReference.size_bytes)).where(StoredReference.project == project),
        select(func.sum(func.length(RepairPeople.hashes))).where(RepairPeople.job_id.in_(repairs)),
    )
    return sum(int(session.scalar(one) or 0) for one in sums)


def _has_neighbours(session: Session, project: str) -> bool:
    """Whether some other project has a key. `default` always has the owner's."""
    others = select(ApiKey.id).where(ApiKey.project != project, ApiKey.revoked_at.is_(None))
    return project != DEFAULT_PROJECT or session.scalar(others.limit(1)) is not None


@dataclass(frozen=True)
class Usage:
    """One project's share of the service."""

    project: str
    keys: int
    files: int
    schedules: int
    jobs: int
    queued: int
    running: int
    stored_bytes: int
    limit_bytes: int


def of_every_project(session: Session, quota: Quota) -> list[Usage]:
    """The projects that have a key or hold anything, by name."""
    keys = Counter(session.scalars(select(ApiKey.project).filter_by(revoked_at=None)))
    holders = union(*(select(table.project) for table in (Artifact, Decision, Job, Repair)))

    def count(table: type[Artifact | Job | Schedule], **where: str) -> int:
        return session.scalars(select(func.count()).select_from(table).filter_by(**where)).one()

    return [
        Usage(
            project=project,
            keys=keys[project],
            files=count(Artifact, project=project),
            schedules=count(Schedule, project=project),
            jobs=count(Job, project=project),
            queued=count(Job, project=project, status="queued"),
            running=count(Job, project=project, status="running"),
            stored_bytes=stored_bytes(session, project),
            limit_bytes=quota.limit(session, project),
        )
        for project in sorted({DEFAULT_PROJECT, *keys, *session.scalars(holders)})
    ]
