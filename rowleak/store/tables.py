"""The database's tables. A change here needs a migration.

Whoever needs every table takes `Base` from here, where its metadata also has `key_tables`.
"""

from datetime import datetime

from sqlalchemy import (
    BigInteger,
    ForeignKey,
    Index,
    Text,
    UniqueConstraint,
    func,
    select,
)
from sqlalchemy.orm import Mapped, column_property, mapped_column, relationship

from rowleak.schemas.progress import seconds_left
from rowleak.store import key_tables  # noqa: F401
from rowleak.store.rows import Base as Base
from rowleak.store.rows import InProject, Json, Resource, new_id, utc_now


class Artifact(InProject, Resource):
    """One version of a dataset or a model."""

    __tablename__ = "artifacts"
    __table_args__ = (
        UniqueConstraint("project", "kind", "name", "version"),
        Index(None, "project", "kind", "created_at", "number"),
    )

    kind: Mapped[str]
    name: Mapped[str]
    version: Mapped[int]
    sha256: Mapped[str] = mapped_column(index=True)
    size_bytes: Mapped[int] = mapped_column(BigInteger)
    endpoint: Mapped[Json | None]
    columns: Mapped[Json | None]
    # A copy from `repairs`, for a model with a repaired file's hash.
    guarantee: Mapped[Json | None]


class VersionCounter(InProject, Base):
    """Outlives deletions, so that a version in a job's history never means two files."""

    __tablename__ = "version_counters"

    project: Mapped[str] = mapped_column(primary_key=True)
    kind: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    last: Mapped[int]


class LooseFile(Base):
    """Bytes that an upload is about to store, or that a deletion has let go of."""

    __tablename__ = "loose_files"

    id: Mapped[str] = mapped_column(primary_key=True, default=new_id)
    sha256: Mapped[str]
    erase_at: Mapped[datetime]


class StorageMark(Base):
    """One row, with the id that this database's file storage carries too."""

    __tablename__ = "storage_mark"

    id: Mapped[str] = mapped_column(primary_key=True)


class Job(InProject, Resource):
    """Work for a worker: an audit, a repair, a look at a table's columns, or one reference."""

    __tablename__ = "jobs"
    __table_args__ = (
        UniqueConstraint("schedule_id", "tick_at"),
        Index(None, "project", "created_at", "number"),
        # One for each filter of the list. Those on a name also hold the status and the risk, so
        # that a model's many jobs are sifted without reading their rows.
        *(
            Index(None, one, "project", "created_at", "number")
            for one in ("kind", "status", "risk")
        ),
        *(
            Index(None, one, "project", "created_at", "number", "status", "risk")
            for one in ("model_id", "model_name", "subject", "schedule_id")
        ),
        # A number is never used again, so the scores of a deleted job cannot gain a new owner.
        {"sqlite_autoincrement": True},
    )

    kind: Mapped[str]
    status: Mapped[str] = mapped_column(default="queued")
    request: Mapped[Json]
    inputs: Mapped[Json]
    # Copies of `inputs`, for searching. No foreign keys, as a summary outlives its files.
    model_id: Mapped[str | None]
    model_name: Mapped[str | None]
    dataset_id: Mapped[str] = mapped_column(index=True)
    non_members_dataset_id: Mapped[str | None] = mapped_column(index=True)
    preprocessor_id: Mapped[str | None] = mapped_column(index=True)
    # The name and version in the job's title.
    subject: Mapped[str | None]
    subject_version: Mapped[int | None]
    schedule_id: Mapped[str | None]
    tick_at: Mapped[datetime | None]
    # The name that the key or the schedule had at the time.
    submitted_by: Mapped[str | None]
    idempotency_key: Mapped[str | None] = mapped_column(unique=True)
    # For a reference, the audit or repair that wants it.
    parent_number: Mapped[int | None] = mapped_column(index=True)

    # Raised by every claim. Only the holder of the current number may write.
    attempt: Mapped[int] = mapped_column(default=0)
    lost_attempts: Mapped[int] = mapped_column(default=0)
    # When it may be claimed from, and when its message was last sent.
    due_at: Mapped[datetime]
    sent_at: Mapped[datetime | None]
    heartbeat_at: Mapped[datetime | None]
    progress: Mapped[float] = mapped_column(default=0.0)
    stage: Mapped[str | None]
    started_at: Mapped[datetime | None]
    finished_at: Mapped[datetime | None]

    # Copies from the result, for searching.
    risk: Mapped[str | None]
    basis: Mapped[str | None]
    error: Mapped[Json | None]
    comparison: Mapped[Json | None]
    scores_available: Mapped[bool] = mapped_column(default=False)
    # When one of its tables was deleted, until `redaction` has done its part.
    redact_since: Mapped[datetime | None] = mapped_column(index=True)
    stored_result: Mapped["StoredResult | None"] = relationship(
        lazy="selectin", cascade="all, delete-orphan"
    )
    decisions: Mapped[list["Decision"]] = relationship(
        primaryjoin="Job.id == foreign(Decision.job_id)",
        order_by="Decision.number",
        lazy="selectin",
        viewonly=True,
    )

    @property
    def result(self) -> Json | None:
        """The summary, once the job has succeeded."""
        return self.stored_result.result if self.stored_result else None

    @property
    def seconds_left(self) -> float | None:
        """As of the running attempt's last heartbeat, so that no reader's clock comes into it."""
        if self.status != "running" or self.started_at is None or self.heartbeat_at is None:
            return None
        return seconds_left((self.heartbeat_at - self.started_at).total_seconds(), self.progress)


class StoredResult(Base):
    """Apart from `jobs`, which is searched and updated often and should stay narrow."""

    __tablename__ = "outcomes"

    job_number: Mapped[int] = mapped_column(
        ForeignKey("jobs.number", ondelete="CASCADE"), primary_key=True
    )
    result: Mapped[Json]
    charts: Mapped[Json] = mapped_column(deferred=True)


class Decision(InProject, Resource):
    """What someone decided on a job. It is never changed.

    A released model stays released when its job is deleted. So this has no foreign keys, and holds
    its own copy of what names the model.
    """

    __tablename__ = "decisions"
    __table_args__ = (Index(None, "project", "model_name"),)

    job_id: Mapped[str] = mapped_column(index=True)
    job_kind: Mapped[str]
    decision: Mapped[str]
    reason: Mapped[str]
    decided_by: Mapped[str]
    key_id: Mapped[str]
    model_id: Mapped[str | None]
    model_name: Mapped[str]
    model_version: Mapped[int]
    model_sha256: Mapped[str]
    risk: Mapped[str | None]
    against_verdict: Mapped[bool]
    idempotency_key: Mapped[str | None] = mapped_column(unique=True)


class PreviousRelease(Base):
    """A release that a job compared its model with, and whose people it may name as removed."""

    __tablename__ = "previous_releases"

    job_number: Mapped[int] = mapped_column(
        ForeignKey("jobs.number", ondelete="CASCADE"), primary_key=True
    )
    previous_job_id: Mapped[str] = mapped_column(primary_key=True, index=True)
    # The table of its training rows. It is kept here, as that job may be deleted before the table.
    dataset_id: Mapped[str] = mapped_column(index=True)


class Repair(InProject, Base):
    """A model that this service released, and what it proved of it.

    It outlives the job and the model: a copy of the file may be anywhere, and stays spent.
    """

    __tablename__ = "repairs"

    job_id: Mapped[str] = mapped_column(primary_key=True)
    model_id: Mapped[str]
    sha256: Mapped[str] = mapped_column(index=True)
    # The file that held the training rows, and a hash of those rows, which is never shown.
    table_sha256: Mapped[str]
    fingerprint: Mapped[str]
    guarantee: Mapped[Json]
    person_column: Mapped[str | None]


class RepairPeople(Base):
    """Keyed hashes of a repair's members. They are erased with the table that held them."""

    __tablename__ = "repair_people"

    job_id: Mapped[str] = mapped_column(primary_key=True)
    dataset_id: Mapped[str]
    hashes: Mapped[bytes] = mapped_column(deferred=True)


class HashKey(Base):
    """The key of a project's hashes, so that they match no other project's and no plain hash."""

    __tablename__ = "hash_keys"

    project: Mapped[str] = mapped_column(primary_key=True)
    key: Mapped[str]


class StoredReference(Base):
    """A file with one reference model's outputs, or with the plan that other workers train from."""

    __tablename__ = "stored_references"

    project: Mapped[str] = mapped_column(primary_key=True)
    key: Mapped[str] = mapped_column(primary_key=True)
    sha256: Mapped[str] = mapped_column(index=True)
    size_bytes: Mapped[int] = mapped_column(BigInteger)
    # The last job to use it. It is erased with that job, its tables or its scores.
    job_number: Mapped[int] = mapped_column(index=True)


class ScoreSet(Base):
    """One attack's scores from one attempt. Readable once the job succeeds by that attempt.

    The list of exposed rows is a set too, so that it is counted, expired and erased as scores are.
    """

    __tablename__ = "score_sets"
    __table_args__ = (
        UniqueConstraint("job_number", "attempt", "attack"),
        Index(None, "project", "size_bytes"),
        {"sqlite_autoincrement": True},
    )

    number: Mapped[int] = mapped_column(primary_key=True)
    job_number: Mapped[int]
    attempt: Mapped[int]
    attack: Mapped[str]
    rows: Mapped[int]
    # The job's project, whose storage the set counts towards until the last row is erased.
    project: Mapped[str]
    size_bytes: Mapped[int] = mapped_column(BigInteger)


class ScoreRow(Base):
    """Written in key order, with no other index or constraint: the cheapest way to store them."""

    __tablename__ = "scores"
    __table_args__ = ({"sqlite_with_rowid": False},)

    set_number: Mapped[int] = mapped_column(primary_key=True)
    rank: Mapped[int] = mapped_column(primary_key=True)
    row: Mapped[int]
    row_id: Mapped[str | None]
    score: Mapped[float]
    error: Mapped[float]
    predicted_member: Mapped[bool]
    member: Mapped[bool | None]


class ExposedRow(Base):
    """A row of the set `EXPOSED`. Its rank is only its place in the list."""

    __tablename__ = "exposed_rows"
    __table_args__ = ({"sqlite_with_rowid": False},)

    set_number: Mapped[int] = mapped_column(primary_key=True)
    rank: Mapped[int] = mapped_column(primary_key=True)
    row: Mapped[int]
    row_id: Mapped[str | None]
    assessment: Mapped[str]
    about: Mapped[str]
    access: Mapped[str]


class RecordRank(Base):
    """Finds a score by its row's id. Unlike an index on `scores`, it is written in key order."""

    __tablename__ = "record_ranks"
    __table_args__ = ({"sqlite_with_rowid": False},)

    set_number: Mapped[int] = mapped_column(primary_key=True)
    row_id: Mapped[str] = mapped_column(
        Text().with_variant(Text(collation="C"), "postgresql"), primary_key=True
    )
    rank: Mapped[int] = mapped_column(primary_key=True)


class Schedule(InProject, Resource):
    """An audit that recurs, and where its alerts go."""

    __tablename__ = "schedules"

    name: Mapped[str]
    cron: Mapped[str]
    timezone: Mapped[str]
    job: Mapped[Json]
    paused: Mapped[bool]
    next_run_at: Mapped[datetime | None] = mapped_column(index=True)
    alert_threshold: Mapped[str]
    webhook_url: Mapped[str | None]
    webhook_secret: Mapped[str]
    # The receiver answered 410, which asks for no more.
    webhook_gone: Mapped[bool] = mapped_column(default=False)
    # The state of the risk that has been alerted and still lasts, so that it alerts only once.
    standing_reason: Mapped[str | None]
    idempotency_key: Mapped[str | None] = mapped_column(unique=True, index=True)


class Alert(InProject, Resource):
    """A message about a schedule's run, and how its delivery stands. It outlives the run."""

    __tablename__ = "alerts"

    schedule_id: Mapped[str] = mapped_column(
        ForeignKey("schedules.id", ondelete="CASCADE"), index=True
    )
    job_id: Mapped[str | None] = mapped_column(
        ForeignKey("jobs.id", ondelete="SET NULL"), unique=True
    )
    is_test: Mapped[bool] = mapped_column(default=False)
    reasons: Mapped[list[str]]
    payload: Mapped[Json]
    delivery: Mapped[str]
    attempts: Mapped[int] = mapped_column(default=0)
    next_attempt_at: Mapped[datetime | None] = mapped_column(index=True)
    last_error: Mapped[str | None]


_raised = select(func.count(Alert.number)).where(Alert.schedule_id == Schedule.id, ~Alert.is_test)
_undelivered = _raised.where(Alert.delivery.in_(("pending", "gave_up")))
Schedule.alerts_raised = column_property(_raised.scalar_subquery(), deferred=True, group="counts")
Schedule.alerts_undelivered = column_property(
    _undelivered.scalar_subquery(), deferred=True, group="counts"
)


class SigningSecret(Base):
    """The name of a variable in which the scheduler has a secret for webhooks."""

    __tablename__ = "signing_secrets"

    variable: Mapped[str] = mapped_column(primary_key=True)


class Turn(Base):
    """The last time that a slot took one of a project's jobs. Later turns have higher numbers."""

    __tablename__ = "turns"

    project: Mapped[str] = mapped_column(primary_key=True)
    number: Mapped[int] = mapped_column(BigInteger)


class Deletion(Base):
    """Rows were deleted, and SQLite's file may hold copies of them until `vacuum` rebuilds it."""

    __tablename__ = "deletions"
    __table_args__ = ({"sqlite_autoincrement": True},)

    number: Mapped[int] = mapped_column(primary_key=True)
    deleted_at: Mapped[datetime] = mapped_column(default=utc_now)


class Slot(Base):
    """A worker's process that runs one job at a time."""

    __tablename__ = "slots"

    id: Mapped[str] = mapped_column(primary_key=True)
    seen_at: Mapped[datetime] = mapped_column("seen_utc", key="seen_at")
