"""Keep reference models' outputs, and let one job train a reference for another."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("parent_number", sa.Integer()))
    op.create_index("ix_jobs_parent_number", "jobs", ["parent_number"])
    op.create_table(
        "stored_references",
        sa.Column("project", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("size_bytes", sa.BigInteger(), nullable=False),
        sa.Column("job_number", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("project", "key", name="pk_stored_references"),
    )
    for column in ("sha256", "job_number"):
        op.create_index(f"ix_stored_references_{column}", "stored_references", [column])
