"""The database, storage and broker of one process, and the steps that span them."""

import hashlib
import io
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from typing import BinaryIO

from sqlalchemy.orm import Session

from rowleak.core.result import Result
from rowleak.errors import InputError
from rowleak.hosts import allowed_url
from rowleak.queue import Queue
from rowleak.schemas.artifacts import ArtifactRead, Kind
from rowleak.schemas.endpoints import EndpointCreate
from rowleak.schemas.jobs import JobRead, JobRequest
from rowleak.schemas.keys import DEFAULT_PROJECT
from rowleak.schemas.schedules import AlertRead, ScheduleChange, ScheduleCreate, ScheduleRead
from rowleak.settings import Settings
from rowleak.store import artifacts, deliveries, files, jobs, removal, repairs, schedules, signing
from rowleak.store.blobs import Blobs
from rowleak.store.database import Database
from rowleak.store.lifecycle import Claim
from rowleak.store.projects import check_may_use
from rowleak.store.rows import Json, utc_now
from rowleak.store.spending import Tally
from rowleak.store.tables import Job, Schedule
from rowleak.store.usage import Quota


@dataclass(frozen=True)
class Backend:
    """Sees every project, unless it came from `within`."""

    settings: Settings
    database: Database
    blobs: Blobs
    queue: Queue
    # The project that new files and endpoints go to.
    project: str = DEFAULT_PROJECT

    @classmethod
    def connect(cls, settings: Settings) -> "Backend":
        """Check the settings. No connection is opened until one is needed."""
        return cls(settings, Database(settings), Blobs(settings), Queue(settings))

    def within(self, project: str | None) -> "Backend":
        """The same backend as one project sees it, or with None the whole of it."""
        database = self.database.within(project)
        return replace(
            self, database=database, project=DEFAULT_PROJECT if project is None else project
        )

    @property
    def quota(self) -> Quota:
        """The limit on each project's storage."""
        folders = self.blobs.folder, self.database.path and self.database.path.parent
        return Quota(self.settings.max_project_bytes, tuple(filter(None, folders)))

    def prepare(self) -> None:
        """Get a migrated database ready to serve, and refuse a storage that is another's."""
        removal.prepare_to_serve(self.database, self.blobs)

    def store_file(
        self, kind: Kind, source: BinaryIO, *, name: str, one_off: bool = False
    ) -> ArtifactRead:
        """Store the next version of `name`. A one-off avoids any name that a schedule follows."""
        if source.seek(0, 2) == 0:
            raise InputError(f"The {kind} file is empty.", code="empty_file")
        with self._storing(source, self.project) as (session, stored):
            name = artifacts.unfollowed_name(session, kind, name) if one_off else name
            added = artifacts.add(session, kind, name=name, **asdict(stored))
            return ArtifactRead.model_validate(added)

    def make_version_of(self, kind: Kind, id: str, name: str) -> ArtifactRead:
        """Turn an upload that nothing has used yet into the next version of `name`."""
        with self.database.write() as session:
            return ArtifactRead.model_validate(artifacts.make_version_of(session, kind, id, name))

    def register_endpoint(
        self, fields: EndpointCreate, *, once_since: datetime | None = None
    ) -> ArtifactRead:
        """Store a deployed model as the next version of its name.

        If the very same was registered after `once_since`, that version is returned instead.
        """
        check_may_use(self.project, fields.credential)
        allowed_url(fields.url, self.settings.allowed_hosts, secret=fields.credential)
        sha256 = hashlib.sha256(fields.model_dump_json(exclude={"name"}).encode()).hexdigest()
        endpoint = fields.model_dump(mode="json", exclude={"name"})
        with self.database.write() as session:
            same = once_since and artifacts.added_since(session, fields.name, sha256, once_since)
            added = same or artifacts.add(
                session, "model", name=fields.name, sha256=sha256, endpoint=endpoint
            )
            return ArtifactRead.model_validate(added)

    def submit(
        self,
        request: JobRequest,
        *,
        submitted_by: str | None = None,
        idempotency_key: str | None = None,
    ) -> JobRead:
        """Queue an audit or a repair, and tell the workers."""
        with self.database.write() as session:
            job = jobs.submit(
                session,
                request,
                max_queued=self.settings.max_queued_jobs,
                submitted_by=submitted_by,
                idempotency_key=idempotency_key,
            )
        return self._publish(job)

    def finish_repair(
        self, claim: Claim, *, text: str, tally: Tally, result: Result, charts: Json
    ) -> bool:
        """Store a repaired model and end its job. False, and nothing kept, if the claim is lost."""
        # The slow comparisons come first, while no other writer has to wait for them.
        tally.catch_up(self.database.read)
        with self._storing(io.BytesIO(text.encode()), claim.project) as (session, file):
            return repairs.release(session, claim, file, tally=tally, result=result, charts=charts)

    def look_at_columns(self, dataset_id: str) -> str:
        """Have a worker list a table's columns. Returns the id of the job that does it."""
        with self.database.write() as session:
            job = jobs.look_at_columns(
                session, dataset_id, max_queued=self.settings.max_queued_jobs
            )
        self.queue.publish(job.id)
        return job.id

    def create_schedule(
        self, fields: ScheduleCreate, *, idempotency_key: str | None = None
    ) -> ScheduleRead:
        """Add a schedule, once its files, columns and webhook have been checked."""
        with self.database.write() as session:
            made = schedules.create(session, fields, now=utc_now(), idempotency_key=idempotency_key)
            self._check_webhook(session, made)
            return ScheduleRead.model_validate(made)

    def change_schedule(self, id: str, fields: ScheduleChange) -> ScheduleRead:
        """Set the fields that were given, with the same checks."""
        with self.database.write() as session:
            changed = schedules.change(session, id, fields, now=utc_now())
            # A schedule whose webhook has gone wrong can still be paused or renamed.
            if fields.webhook_url or fields.webhook_secret:
                self._check_webhook(session, changed)
            return ScheduleRead.model_validate(changed)

    def test_webhook(self, schedule_id: str) -> AlertRead:
        """Have the scheduler send a test to the schedule's webhook, once."""
        with self.database.write() as session:
            return AlertRead.model_validate(schedules.test_webhook(session, schedule_id))

    def resend_alert(self, alert_id: str) -> AlertRead:
        """Have the scheduler send an alert again."""
        with self.database.write() as session:
            return AlertRead.model_validate(deliveries.resend(session, alert_id))

    def run_schedule_now(self, schedule_id: str) -> JobRead:
        """Queue a run outside the schedule's ticks, and tell the workers."""
        with self.database.write() as session:
            job = schedules.run_now(session, schedule_id, max_queued=self.settings.max_queued_jobs)
        return self._publish(job)

    def _storing(
        self, source: BinaryIO, project: str
    ) -> AbstractContextManager[tuple[Session, files.StoredFile]]:
        return files.storing(self.database, self.blobs, source, project=project, quota=self.quota)

    def _check_webhook(self, session: Session, schedule: Schedule) -> None:
        if schedule.webhook_url is not None:
            secret = schedule.webhook_secret
            check_may_use(schedule.project, secret)
            allowed_url(schedule.webhook_url, self.settings.allowed_hosts, secret=secret)
            signing.check_usable(session, secret)

    def _publish(self, job: Job) -> JobRead:
        """Only after the commit, or a worker could look for the job and not find it."""
        if job.status == "queued":
            self.queue.publish(job.id)
        return JobRead.model_validate(job)
