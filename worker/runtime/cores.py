"""Dividing a worker's cores among its running jobs."""

import ctypes
import multiprocessing

import joblib

from rowleak.settings import Settings


def cores_of(settings: Settings) -> int:
    """How many cores a worker may use. joblib follows a container's quota."""
    return settings.cores or int(joblib.cpu_count())


class CoreShares:
    """Which of a worker's slots are busy, in memory that they share."""

    def __init__(self, settings: Settings) -> None:
        self._cores = cores_of(settings)
        self.slots = min(self._cores, settings.max_slots)
        self.busy = multiprocessing.RawArray(ctypes.c_bool, self.slots)

    def cores_for(self, index: int) -> int:
        """This slot's cores. The busy slots together never use more than there are."""
        busy = [slot for slot, flag in enumerate(self.busy[:]) if flag or slot == index]
        return len(range(busy.index(index), self._cores, len(busy)))
