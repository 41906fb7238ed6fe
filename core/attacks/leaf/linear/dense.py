"""The two steps of cubic cost, cut into tiles that threads share.

A threaded BLAS would round differently on each number of cores, and so change the scores. The tiles
are the same on any number.
"""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from scipy import linalg

from rowleak.core.attack import Cores
from rowleak.core.model import Floats

TILE = 256
# Each has buffers of its own, which count towards the job's memory limit.
MOST_THREADS = 8


def add_square(lower: Floats, block: Floats, cores: Cores) -> None:
    """Adds `block.T @ block` to the lower triangle."""

    def add(start: int) -> None:
        columns = slice(start, start + TILE)
        lower[start:, columns] += (block[:, columns].T @ block[:, start:]).T

    share(add, range(0, len(lower), TILE), cores)


def factorise(lower: Floats, cores: Cores) -> None:
    """Replaces the lower triangle with its Cholesky factor."""

    def remainder(rows: slice, columns: slice) -> Floats:
        done = lower[:, : columns.start]
        return lower[rows, columns] - (done[columns] @ done[rows].T).T

    def solve(columns: slice, corner: Floats, start: int) -> None:
        rows = slice(start, start + 2 * TILE)
        left = remainder(rows, columns)
        lower[rows, columns] = linalg.blas.dtrsm(1.0, corner, left, side=1, lower=1, trans_a=1)

    for start in range(0, len(lower), TILE):
        columns = slice(start, start + TILE)
        corner = linalg.cholesky(remainder(columns, columns), lower=True, check_finite=False)
        lower[columns, columns] = corner
        share(partial(solve, columns, corner), range(start + TILE, len(lower), 2 * TILE), cores)


def share(work: Callable[[int], None], starts: Iterable[int], cores: Cores) -> None:
    """Calls `work` on each start, in threads. The calls must write to different places."""
    with ThreadPoolExecutor(min(cores(), MOST_THREADS)) as threads:
        list(threads.map(work, starts))
