"""How the library spreads work over cores when its caller does not say."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import joblib
from threadpoolctl import threadpool_limits

# About what new processes take to import scikit-learn.
START_UP_SECONDS = 3.0


def spread(function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
    """Work here until what is left would repay starting processes.

    Not threads: libsvm and liblinear share one random generator between them, so scores would vary.
    """
    call, cores, spent = partial(_on_one_thread, function), joblib.cpu_count(), 0.0
    for done, item in enumerate(items):
        left = len(items) - done
        if done and spent / done * left * (1 - 1 / min(cores, left)) > START_UP_SECONDS:
            pool = joblib.Parallel(n_jobs=cores, return_as="generator", max_nbytes=None)
            yield from pool(map(joblib.delayed(call), items[done:]))
            return
        start = time.monotonic()
        result = call(item)
        spent += time.monotonic() - start
        yield result


def _on_one_thread(function: Callable[[Any], Any], item: Any) -> Any:
    # The order of a threaded sum depends on the number of threads, and so would the scores.
    with threadpool_limits(1):
        return function(item)
