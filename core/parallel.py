"""How the library spreads work over cores when its caller does not say."""

import io
import pickle
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import cloudpickle  # type: ignore[import-untyped]
import joblib
from threadpoolctl import ThreadpoolController, threadpool_limits

from rowleak.core.attack import Context

# About what new processes take to import scikit-learn.
START_UP_SECONDS = 3.0


def spread(function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
    """Work here until what is left would repay starting processes.

    Not threads: libsvm and liblinear share one random generator between them, so scores would vary.
    """
    cores, spent = joblib.cpu_count(), 0.0
    for done, item in enumerate(items):
        saving = (
            spent / max(1, done) * (len(items) - done) * (1 - 1 / min(cores, len(items) - done))
        )
        if saving > START_UP_SECONDS:
            if packed := _pack(function):
                pool = joblib.Parallel(n_jobs=cores, return_as="generator", max_nbytes=None)
                yield from pool(joblib.delayed(_run_packed)(packed, each) for each in items[done:])
                return
            cores = 1
        start = time.monotonic()
        result = _run(function, item)
        spent += time.monotonic() - start
        yield result


def _run(function: Callable[[Any], Any], item: Any) -> Any:
    # The order of a threaded sum depends on the number of threads, and so would the scores.
    with threadpool_limits(1):
        return function(item)


def _run_packed(packed: bytes, item: Any) -> Any:
    return _run(pickle.loads(packed), item)


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    """Leaves behind what belongs to this process: the caller's callbacks, and library handles."""

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, Context):
            return Context, (value.seed, value.budget_seconds), {"earlier": value.earlier}
        if isinstance(value, ThreadpoolController):
            return ThreadpoolController, ()
        return super().reducer_override(value)


def _pack(function: Callable[[Any], Any]) -> bytes | None:
    """None for work that cannot leave this process, such as an estimator that holds a lock."""
    packed = io.BytesIO()
    try:
        _Packer(packed).dump(function)
    except (pickle.PicklingError, TypeError, ValueError):
        return None
    return packed.getvalue()
