"""The clock that stops work which its cost estimate took for quicker than it is.

Work is planned from estimates, so that scores are repeatable. The clock only ever ends an attack,
and never changes what a finished one found.
"""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_deadline: ContextVar[float] = ContextVar("deadline", default=math.inf)


class OutOfTimeError(Exception):
    """The deadline has passed."""


@contextmanager
def deadline(at: float) -> Iterator[None]:
    """Within the block, `check_deadline` raises once `time.monotonic()` is past `at`.

    An earlier deadline that is already in force stays so.
    """
    token = _deadline.set(min(at, _deadline.get()))
    try:
        yield
    finally:
        _deadline.reset(token)


def has_deadline() -> bool:
    """Whether the present work may have to be stopped."""
    return _deadline.get() < math.inf


def check_deadline() -> None:
    """Called between steps, and while waiting for a fork."""
    if time.monotonic() > _deadline.get():
        raise OutOfTimeError
