"""The database, storage and broker of one process, and the steps that span them."""

import hashlib
from dataclasses import dataclass
from typing import BinaryIO

from rowleak.errors import InputError
from rowleak.hosts import allowed_url
from rowleak.queue import RUN_JOB, Queue
from rowleak.schemas.artifacts import ArtifactRead, Kind
from rowleak.schemas.endpoints import EndpointCreate
from rowleak.schemas.jobs import JobRead, JobRequest
from rowleak.schemas.schedules import ScheduleChange, ScheduleCreate, ScheduleRead
from rowleak.settings import Settings
from rowleak.store import artifacts, jobs, schedules
from rowleak.store.blobs import Blobs
from rowleak.store.database import Database
from rowleak.store.tables import Job, utc_now


@dataclass(frozen=True)
class Backend:
    settings: Settings
    database: Database
    blobs: Blobs
    queue: Queue

    @classmethod
    def connect(cls, settings: Settings) -> "Backend":
        return cls(settings, Database(settings), Blobs(settings), Queue(settings))

    def store_file(
        self, kind: Kind, source: BinaryIO, *, name: str, one_off: bool = False
    ) -> ArtifactRead:
        if source.seek(0, 2) == 0:
            raise InputError(f"The {kind} file is empty.", code="empty_file")
        while True:
            sha256, size = self.blobs.put(source)
            with self.database.write() as session:
                artifacts.lock_catalogue(session)
                # Deleting another artifact with the same bytes may just have removed them.
                if self.blobs.exists(sha256):
                    name = artifacts.unfollowed_name(session, kind, name) if one_off else name
                    added = artifacts.add(session, kind, name=name, sha256=sha256, size_bytes=size)
                    return ArtifactRead.model_validate(added)

    def register_endpoint(self, fields: EndpointCreate) -> ArtifactRead:
        allowed_url(fields.url, self.settings.allowed_hosts)
        sha256 = hashlib.sha256(fields.model_dump_json(exclude={"name"}).encode()).hexdigest()
        endpoint = fields.model_dump(mode="json", exclude={"name"})
        with self.database.write() as session:
            added = artifacts.add(
                session, "model", name=fields.name, sha256=sha256, endpoint=endpoint
            )
            return ArtifactRead.model_validate(added)

    def submit(self, request: JobRequest, *, idempotency_key: str | None = None) -> JobRead:
        with self.database.write() as session:
            job = jobs.submit(
                session,
                request,
                max_queued=self.settings.max_queued_jobs,
                idempotency_key=idempotency_key,
            )
        return self._announce(job)

    def create_schedule(self, fields: ScheduleCreate) -> ScheduleRead:
        self._check_webhook(fields.webhook_url)
        with self.database.write() as session:
            return ScheduleRead.model_validate(schedules.create(session, fields, now=utc_now()))

    def change_schedule(self, id: str, fields: ScheduleChange) -> ScheduleRead:
        self._check_webhook(fields.webhook_url)
        with self.database.write() as session:
            return ScheduleRead.model_validate(schedules.change(session, id, fields, now=utc_now()))

    def run_schedule_now(self, schedule_id: str) -> JobRead:
        with self.database.write() as session:
            job = schedules.run_now(session, schedule_id)
        return self._announce(job)

    def _check_webhook(self, url: str | None) -> None:
        if url is not None:
            allowed_url(url, self.settings.allowed_hosts)

    def _announce(self, job: Job) -> JobRead:
        """Only after the commit, or a worker could look for the job and not find it."""
        if job.status == "queued":
            self.queue.ring(RUN_JOB, job.id)
        return JobRead.model_validate(job)
