"""The kinds of job. Each is one module with two functions.

`run(attempt)` is called in the worker. It sends the child its task, and stores what comes back.
`work(child)` is called in the confined child, the only place where an uploaded file is opened.
Both processes load the module, so each function imports what only its own side needs.
"""

from typing import TYPE_CHECKING, Protocol

from rowleak.worker.jobs import audit, columns, reference, repair
from rowleak.worker.sandbox.child import Child

if TYPE_CHECKING:
    from rowleak.worker.runtime.attempt import Attempt


class JobModule(Protocol):
    """What the module of a kind of job provides."""

    def run(self, attempt: "Attempt") -> bool:
        """Carry the job through. False if the claim no longer held when it came to finish."""

    def work(self, child: Child) -> None:
        """Open the files, and post the answer."""


KINDS: dict[str, JobModule] = {
    "audit": audit,
    "columns": columns,
    "reference": reference,
    "repair": repair,
}
