"""Who really trained the model."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rowleak.core.model import Bools, Floats, Ints
from rowleak.core.statistics.curve import Curve


@dataclass(frozen=True)
class Truth:
    """In the order of the evidence."""

    member: Bools
    # Duplicates share a number, and the numbers ascend. None where duplicates cannot be told.
    copies: Ints | None

    def curve(self, scores: Floats, rows: Ints | None = None) -> Curve:
        """The curve of these rows, which ascend, given their scores."""
        which = slice(None) if rows is None else rows
        repeats = self.copies is not None and self.copies[-1] + 1 < len(self.copies)
        copies = self.copies[which] if self.copies is not None and repeats else None
        return Curve.of(scores, self.member[which], copies)


def count_duplicates(copies: Ints, member: Bools | None) -> dict[str, Any]:
    sizes = np.bincount(copies)
    record = {"rows": int(sizes[sizes > 1].sum())}
    if member is not None:
        members = np.bincount(copies[member], minlength=len(sizes))
        on_both_sides = (members > 0) & (members < sizes)
        record["members_on_both_sides"] = int(members[on_both_sides].sum())
        record["non_members_on_both_sides"] = int((sizes - members)[on_both_sides].sum())
    return record
