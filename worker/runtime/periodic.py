"""Duties that recur in the background."""

import logging
import threading
from collections.abc import Callable

log = logging.getLogger(__name__)


def try_duty(duty: Callable[[], object]) -> None:
    """Do a duty. One that fails is logged, and gets another chance at its next turn."""
    try:
        duty()
    except Exception:
        log.warning("a duty failed, and will be tried again", exc_info=True)


def every(
    seconds: float, duty: Callable[[], object], *, until: threading.Event, at_once: bool = True
) -> None:
    """Repeat a duty in a thread of its own, so that a slow one holds up no other."""

    def repeat() -> None:
        if at_once:
            try_duty(duty)
        while not until.wait(seconds):
            try_duty(duty)

    threading.Thread(target=repeat, daemon=True).start()
