"""Add projects, kinds of job, repairs and the records that protect the file storage.

On SQLite, a batch drops and remakes its table, and dropping one deletes the rows that point to it.
So `jobs` and `schedules` are only ever altered in place.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

JSON = sa.JSON(none_as_null=True)
BATCH_ROWS = 1000


def upgrade() -> None:
    _add_projects()
    _extend_jobs()
    _extend_schedules()
    _add_tables()
    _fill_subjects()
    _convert_results()
    if op.get_bind().dialect.name == "postgresql":
        _keep_ids_out_of_statistics()


def _add_projects() -> None:
    for table in ("api_keys", "artifacts", "version_counters", "jobs", "schedules", "alerts"):
        op.add_column(
            table, sa.Column("project", sa.Text(), nullable=False, server_default="default")
        )
    op.drop_index("ix_artifacts_kind_created_at_number")
    with op.batch_alter_table("artifacts") as artifacts:
        artifacts.drop_constraint("uq_artifacts_kind_name_version", type_="unique")
        artifacts.create_unique_constraint(
            "uq_artifacts_project_kind_name_version", ["project", "kind", "name", "version"]
        )
    _index("artifacts", "project", "kind", "created_at", "number")
    with op.batch_alter_table("version_counters") as counters:
        counters.drop_constraint("pk_version_counters", type_="primary")
        counters.create_primary_key("pk_version_counters", ["project", "kind", "name"])


def _extend_jobs() -> None:
    op.add_column("jobs", sa.Column("kind", sa.Text(), nullable=False, server_default="audit"))
    for name in ("preprocessor_id", "subject", "basis"):
        op.add_column("jobs", sa.Column(name, sa.Text()))
    op.add_column("jobs", sa.Column("subject_version", sa.Integer()))
    op.add_column("jobs", sa.Column("redact_since", sa.DateTime()))
    op.execute("UPDATE jobs SET basis = 'model' WHERE status = 'succeeded'")
    # Their messages may quote tables that have already been deleted.
    op.execute(
        "UPDATE jobs SET redact_since = created_at "
        "WHERE dataset_id NOT IN (SELECT id FROM artifacts) "
        "OR COALESCE(non_members_dataset_id, dataset_id) NOT IN (SELECT id FROM artifacts)"
    )
    op.drop_index("ix_jobs_created_at_number")
    for column in ("model_id", "model_name", "schedule_id", "status", "risk"):
        op.drop_index(f"ix_jobs_{column}_created_at_number")
    _index("jobs", "project", "created_at", "number")
    for column in ("kind", "status", "risk"):
        _index("jobs", column, "project", "created_at", "number")
    for column in ("model_id", "model_name", "subject", "schedule_id"):
        _index("jobs", column, "project", "created_at", "number", "status", "risk")
    _index("jobs", "preprocessor_id")
    _index("jobs", "redact_since")


def _extend_schedules() -> None:
    op.add_column("schedules", _flag("webhook_gone"))
    for name in ("standing_reason", "idempotency_key"):
        op.add_column("schedules", sa.Column(name, sa.Text()))
    _index("schedules", "idempotency_key", unique=True)
    # Unless the alert that said so is lost, as it was when its audit was deleted.
    op.execute(
        "UPDATE schedules SET standing_reason = 'threshold_reached' WHERE over_threshold AND id IN "
        "(SELECT schedule_id FROM alerts WHERE delivery != 'gave_up' "
        "AND CAST(reasons AS TEXT) LIKE '%threshold_reached%')"
    )
    op.drop_column("schedules", "over_threshold")
    op.add_column("alerts", _flag("is_test"))
    with op.batch_alter_table("alerts") as alerts:
        alerts.alter_column("job_id", existing_type=sa.Text(), nullable=True)
        alerts.drop_constraint("fk_alerts_job_id", type_="foreignkey")
        alerts.create_foreign_key(
            "fk_alerts_job_id", "jobs", ["job_id"], ["id"], ondelete="SET NULL"
        )


def _add_tables() -> None:
    _table("storage_mark", "id")
    _table("signing_secrets", "variable")
    _table("loose_files", "id", sha256=sa.Text(), erase_at=sa.DateTime())
    texts = dict.fromkeys(
        ("project", "model_id", "sha256", "table_sha256", "fingerprint"), sa.Text()
    )
    _table("repairs", "job_id", **texts, guarantee=JSON)
    _index("repairs", "sha256")
    op.add_column("artifacts", sa.Column("guarantee", JSON))


def _fill_subjects() -> None:
    jobs = sa.table(
        "jobs",
        sa.column("number"),
        sa.column("inputs", JSON),
        sa.column("subject"),
        sa.column("subject_version"),
    )
    for rows in _batches(jobs.c.number, jobs.c.inputs):
        changes = [
            {"key": number, "subject": file["name"], "subject_version": file["version"]}
            for number, inputs in rows
            for file in [inputs.get("model") or next(iter(inputs.values()))]
        ]
        op.get_bind().execute(jobs.update().where(jobs.c.number == sa.bindparam("key")), changes)


def _convert_results() -> None:
    """Old results keep their verdicts. Null `checks` says that they were made without any."""
    outcomes = sa.table("outcomes", sa.column("job_number"), sa.column("result", JSON))
    this_job = outcomes.c.job_number == sa.bindparam("key")
    for rows in _batches(outcomes.c.job_number, outcomes.c.result):
        changes = [
            {"key": number, "result": result | {"checks": None, "basis": "model"}}
            for number, result in rows
        ]
        op.get_bind().execute(outcomes.update().where(this_job), changes)


def _keep_ids_out_of_statistics() -> None:
    """ANALYZE copies sample values into pg_statistic, where they outlive their rows."""
    for table, text in (("scores", "text"), ("record_ranks", 'text COLLATE "C"')):
        op.execute(f"ALTER TABLE {table} ALTER COLUMN row_id SET STATISTICS 0")
        # Setting a type drops the samples taken so far. With the same type, nothing is rewritten.
        op.execute(f"ALTER TABLE {table} ALTER COLUMN row_id TYPE {text}")


def _batches(key: sa.ColumnClause[Any], value: sa.ColumnClause[Any]) -> Iterator[Sequence[Any]]:
    statement, last = sa.select(key, value).order_by(key).limit(BATCH_ROWS), 0
    while rows := op.get_bind().execute(statement.where(key > last)).all():
        yield rows
        last = rows[-1][0]


def _table(name: str, key: str, **types: Any) -> None:
    op.create_table(
        name,
        *(sa.Column(one, type, nullable=False) for one, type in ({key: sa.Text()} | types).items()),
        sa.PrimaryKeyConstraint(key, name=f"pk_{name}"),
    )


def _index(table: str, *columns: str, unique: bool = False) -> None:
    op.create_index(f"ix_{table}_{'_'.join(columns)}", table, columns, unique=unique)


def _flag(name: str) -> sa.Column[bool]:
    return sa.Column(name, sa.Boolean(), nullable=False, server_default=sa.false())
