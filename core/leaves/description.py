"""What a model's leaves record about its training rows, whatever library grew them."""

from collections.abc import Iterable
from dataclasses import dataclass

from rowleak.core.model import Bools, Floats, Ints


@dataclass(frozen=True)
class Sum:
    """In each leaf, the `terms` of the training rows add up to the leaf's entry in `totals`."""

    # Sums of one family come from one formula, and so are trusted or doubted together.
    family: str
    terms: Floats
    # NaN for a leaf whose total is unknown.
    totals: Floats
    # Where a term is a difference, the size of its parts, which is what rounding goes by.
    magnitudes: Floats | None = None


@dataclass(frozen=True)
class Tally:
    """The distinct training rows in each of some disjoint groups, such as leaf by class."""

    # -1 for a row that the tree cannot have been grown on.
    group_of_row: Ints
    counts: Ints


@dataclass(frozen=True)
class Borders:
    """Rows beside thresholds that lie midway between two training rows, by row and split."""

    rows: Ints
    splits: Ints
    # The row's value less the threshold.
    offsets: Floats
    # False where the split would have been better with this row on its other side.
    may_border: Bools


@dataclass(frozen=True)
class Contests:
    """Splits that each lowered the squared error of `responses` more than any other could have."""

    features: Floats
    # The labels as a column, or one-hot.
    responses: Floats
    # For each split, the rows that reach it, and how much it lowered the error.
    rows: list[Ints]
    gains: Floats
    smallest_child: int


@dataclass(frozen=True)
class Tree:
    leaf_of_row: Ints
    sums: tuple[Sum, ...] = ()
    tally: Tally | None = None
    borders: Borders | None = None
    # The chance that a training row was drawn for this tree: one figure, or one for each row.
    share: float | Floats = 1.0
    # Only for a lone tree with a tally. In an ensemble it would cost much and add little.
    contests: Contests | None = None


@dataclass(frozen=True)
class Ensemble:
    # Made one at a time, since each holds several arrays as long as the table.
    trees: Iterable[Tree]
    trees_read: int
    # Those that could be read, given the time.
    trees_in_model: int
    # The number of training rows, or their total weight where the model records nothing else.
    # Zero if it is unknown.
    trained_on: float
    # The mean and variance of the number of times that a tree draws a training row.
    draws: float = 1.0
    draw_variance: float = 0.0
    # Whether the sums carry class or sample weights. None where the model does not show it.
    weighted: bool | None = False
    notes: tuple[str, ...] = ()
