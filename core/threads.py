"""Holding the numerical libraries to one thread.

The order of a threaded sum depends on the number of threads, and so would the scores.
"""

import sys
from functools import lru_cache
from typing import Any

from threadpoolctl import ThreadpoolController


def one_thread() -> Any:
    """A context in which BLAS and OpenMP use only the calling thread."""
    return _thread_pools(len(sys.modules)).limit(limits=1)


# Finding the pools takes longer than fitting a small tree, and only an import can add one.
@lru_cache(maxsize=1)
def _thread_pools(modules_loaded: int) -> Any:
    return ThreadpoolController()
