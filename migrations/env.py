"""Alembic runs this file, inside the transaction of the connection that it was given."""

from alembic import context

from rowleak.store.tables import Base

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=Base.metadata,
    render_as_batch=True,
)
context.run_migrations()
