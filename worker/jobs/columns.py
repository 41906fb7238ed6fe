"""Listing a table's columns, for a form to offer."""

from typing import TYPE_CHECKING

from pydantic import BaseModel

from rowleak.worker.sandbox.child import Child

if TYPE_CHECKING:
    from rowleak.worker.runtime.attempt import Attempt

# Someone is waiting at a form, and can type the names instead.
TIMEOUT_SECONDS = 60


class ColumnNames(BaseModel):
    """The child's answer."""

    names: list[str]


def run(attempt: "Attempt") -> bool:
    """Keep the names with the table."""
    from rowleak.store import lifecycle

    found = attempt.run_child(ColumnNames, timeout_seconds=TIMEOUT_SECONDS)
    with attempt.backend.database.write() as session:
        return lifecycle.succeed_with_columns(session, attempt.claim, found.names)


def work(child: Child) -> None:
    """Read no more of the file than its format demands."""
    from rowleak.readers.tables import preview_columns

    names = preview_columns(child.files["dataset"], scratch=child.scratch, limits=child.limits)
    child.exchange.post(ColumnNames(names=names))
