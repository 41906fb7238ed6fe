"""Gaussian noise on whole numbers: secure for a model that is handed out, fast for a reference."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

Wholes = NDArray[np.int64]
# Adds independent noise of the given standard deviation to each number.
Sampler = Callable[[Wholes, float], Wholes]


def secure(sums: Wholes, deviation: float) -> Wholes:
    """OpenDP's exact discrete Gaussian, drawn from the system's entropy. It takes no seed."""
    return np.array(_mechanism(deviation)(sums.tolist()), dtype=np.int64)


@lru_cache(maxsize=8)
def _mechanism(deviation: float) -> Callable[[list[int]], list[int]]:
    # Imported here, since an audit that only trains references never needs it.
    from opendp import domains, measurements, metrics, mod

    mod.enable_features("contrib")
    space = domains.vector_domain(domains.atom_domain(T="i64")), metrics.l2_distance(T="i64")
    mechanism: Callable[[list[int]], list[int]] = measurements.make_gaussian(*space, deviation)
    return mechanism


def insecure(rng: np.random.Generator) -> Sampler:
    """Noise that anyone with the seed can subtract. Only for models that are never handed out."""
    return lambda sums, deviation: sums + rng.normal(0, deviation, len(sums)).astype(np.int64)
