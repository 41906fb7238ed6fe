"""Find which people in one repair's training rows were also in an earlier repair's.

Privacy loss adds up for a person who is in both. Only hashes are compared. Where they cannot settle
the question, the person is counted as possibly in both.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

# For each column, a hash of each member's cell. A column's name follows one of these prefixes.
PeopleHashes = dict[str, NDArray[Any]]
IDS, CELLS = "ids:", "cells:"
NO_ID = np.uint64(0)

# With fewer shared columns than this, a match in all but one column is no evidence.
FEWEST_COLUMNS = 3
# How many of a column's smallest hashes are kept as a MinHash sketch of its values.
SKETCH_SIZE = 256


@dataclass(frozen=True)
class Overlap:
    """For each person, how many times the earlier repair spent its μ on them."""

    # Counting people who match by id, or in all the columns that both tables have.
    recognised: NDArray[np.int32]
    # Also counting those who differ in one cell, or for whom there is too little to compare.
    possible: NDArray[np.int32]


class People:
    """The members of a repair, ready to be looked for in earlier ones."""

    def __init__(self, hashes: PeopleHashes) -> None:
        self._hashes, self._ids = hashes, _id_column(hashes)
        self._sketches = {name: _sketch(hashes[name]) for name in hashes if name != self._ids}
        self._person = np.arange(len(next(iter(hashes.values()))))
        if self._ids:
            ids = hashes[self._ids]
            # A row with a blank id is a person of its own.
            ids = np.where(ids == NO_ID, self._person.astype(np.uint64), ids)
            self._person = np.unique(ids, return_inverse=True)[1]
        self.count = int(self._person.max()) + 1

    def overlap(self, earlier: PeopleHashes) -> Overlap:
        """The overlap with an earlier repair, found by comparing ids and then cells.

        An id can show that a person was there, but never that they were not: the rows may have
        been numbered afresh.
        """
        rows, ids = len(self._person), _id_column(earlier)
        recognised, possible = np.zeros(rows, bool), np.ones(rows, bool)
        if ids and self._ids:
            own = self._hashes[self._ids]
            recognised = _among(own, earlier[ids]) & (own != NO_ID)
        # A repair that did not know whose rows are whose spent its μ on each row of a person.
        by_person = ids is not None and _repeats(earlier[ids])
        names = [name for name in earlier if self._is_same_column(name, earlier)]
        if len(names) >= FEWEST_COLUMNS:
            now, then = _weighted(self._hashes, names), _weighted(earlier, names)
            equal, possible = _alike(now, then)
            recognised |= equal
            if ids and ids == self._ids and not by_person and self.count < rows:
                # The earlier ids were people's, and not row numbers, if they kept their cells.
                kept = _alike(now, then, self._hashes[ids], earlier[ids])[1]
                by_person = 2 * int(kept.sum()) >= int(possible.sum())
        return Overlap(
            *(self._count(x, once=by_person) for x in (recognised, recognised | possible))
        )

    def overlap_unseen(self, *, same_rows: bool) -> Overlap:
        """The overlap with an earlier repair that has no stored hashes. Anyone may be in it."""
        return Overlap(np.full(self.count, same_rows, np.int32), np.ones(self.count, np.int32))

    def _count(self, rows: NDArray[np.bool_], *, once: bool) -> NDArray[np.int32]:
        """For each person, how many of their rows are in `rows`, capped at one if `once`."""
        counts = np.bincount(self._person[rows], minlength=self.count)
        return (counts > 0 if once else counts).astype(np.int32)

    def _is_same_column(self, name: str, earlier: PeopleHashes) -> bool:
        """Whether `name` is the same column in both tables.

        It is not if its values now match another column better, as when numbered columns shift.
        """
        if name not in self._sketches:
            return False
        sample = _sketch(earlier[name])
        shared = {other: len(np.intersect1d(sample, own)) for other, own in self._sketches.items()}
        return max(shared.values()) <= 2 * shared[name] + 2


def _alike(
    now: NDArray[np.uint64],
    then: NDArray[np.uint64],
    ids_now: NDArray[np.uint64] | np.uint64 = NO_ID,
    ids_then: NDArray[np.uint64] | np.uint64 = NO_ID,
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Whether each row equals an earlier one, and whether it does in all cells but at most one.

    The cells are `_weighted`. If ids are given, they must be equal too.
    """
    sum_now, sum_then = now.sum(axis=0) + ids_now, then.sum(axis=0) + ids_then
    equal = _among(sum_now, sum_then)
    unmatched, nearly = np.flatnonzero(~equal), equal.copy()
    for column in range(len(now) if len(unmatched) else 0):
        nearly[unmatched] |= _among((sum_now - now[column])[unmatched], sum_then - then[column])
    return equal, nearly


def _among(hashes: NDArray[np.uint64], known: NDArray[np.uint64]) -> NDArray[np.bool_]:
    """As `np.isin`, but several times faster on a million hashes."""
    known, order = np.sort(known), np.argsort(hashes)
    wanted, found = hashes[order], np.empty(len(hashes), bool)
    found[order] = known[np.searchsorted(known, wanted).clip(max=len(known) - 1)] == wanted
    return found


def _id_column(hashes: PeopleHashes) -> str | None:
    return next((name for name in hashes if name.startswith(IDS)), None)


def _repeats(ids: NDArray[np.uint64]) -> bool:
    known = np.sort(ids[ids != NO_ID])
    return bool(np.any(known[1:] == known[:-1]))


def _sketch(column: NDArray[Any]) -> NDArray[Any]:
    ordered = np.sort(column)
    return np.asarray(ordered[np.r_[True, ordered[1:] != ordered[:-1]]][:SKETCH_SIZE].copy())


def _weighted(hashes: PeopleHashes, names: list[str]) -> NDArray[np.uint64]:
    """Weighted cell hashes of shape (n_columns, n_rows). A sum over columns hashes those cells."""
    weights = np.random.SeedSequence(0).generate_state(len(names), np.uint64) | np.uint64(1)
    return np.stack([hashes[name] for name in names]).astype(np.uint64) * weights[:, None]
