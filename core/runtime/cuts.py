"""A record of the work that was cut to fit its share of the time budget.

An audit that would pass on such work takes a second look: see `core.assessments.looks`.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass(frozen=True)
class Cut:
    """Work that would have done more in more time."""

    # A noun phrase for readers of a result, such as "the leaf attack". It quotes no cell.
    work: str
    # The share of the budget that it was planned for, in seconds.
    share: float
    # Whether it bears only on publishing the file.
    needs_file: bool = False
    # The seconds that it took, if it was timed apart from the rest of its assessment.
    took: float | None = None

    def bears_on(self, *, has_file: bool) -> bool:
        """Whether an attacker with, or without, the model's file could do this work."""
        return has_file or not self.needs_file


_cuts: ContextVar[list[Cut]] = ContextVar("cuts")


@contextmanager
def recording_cuts() -> Iterator[list[Cut]]:
    """Yields a list that gains each cut that is noted within the block."""
    token = _cuts.set([])
    try:
        yield _cuts.get()
    finally:
        _cuts.reset(token)


def note_cut(cut: Cut) -> None:
    """Records a cut. Call this before the work's scores are measured against the truth."""
    _cuts.get([]).append(cut)


def looks(*, has_file: bool) -> int:
    """How many times this attacker's scores may be measured, which divides a false claim's chance.

    Attacks are cut without seeing the members, so this is settled before the first measurement.
    """
    return 1 + any(cut.bears_on(has_file=has_file) for cut in _cuts.get([]))
