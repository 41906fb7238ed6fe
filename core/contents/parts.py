"""What each fitted part of a model's file keeps of its training rows, whatever library made it.

A library describes its parts in these terms, and the file attacks read nothing else. Whatever is
costly is a function, called only by the attack that needs it.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from rowleak.core.contents.fit_arguments import FitArguments
from rowleak.core.contents.network import Network

# Makes the table as a part receives it: a frame, an array or a sparse matrix, row for row.
Received = Callable[[], Any]


class TooLargeError(Exception):
    """Building a part's equations would take too much memory."""


@dataclass(frozen=True)
class StoredRows:
    """Training rows kept whole."""

    # An array, a sparse matrix or a frame, with the columns of the table as the part receives it.
    rows: Any
    # The labels kept with them, and the table's own if the part was given them in another coding.
    labels: Any = None
    table_labels: Any = None
    # True if every training row is here, or every one of the classes that are here.
    complete: bool = False
    # Marks the rows of the table that would have been kept, had they been trained on.
    would_keep: Callable[[], NDArray[np.bool_]] | None = None
    # The table to compare them with, where that is not all that the part receives.
    table: Received | None = None
    # Where they were found in the part's `content`. Empty if a reader described them.
    path: tuple[str, ...] = ()


@dataclass(frozen=True)
class StoredValues:
    """Cells of one column of the training rows, kept one by one."""

    values: Any
    # The column's name or position in the table as the part receives it, or a function that gives
    # one cell for each row. A cell that is a set stands for each of its items.
    column: str | int | Callable[[], Any]
    # "categories" are kinds that people share, such as towns or words. "numbers" were picked from
    # people's own, as bin edges are. "summaries" are a column's extremes or its median. "unknown"
    # is for a list that merely resembles the column.
    kind: Literal["categories", "numbers", "summaries", "unknown"] = "categories"
    # True if every value that a training row had is here, as in an encoder's categories.
    complete: bool = False
    # True if the least and the greatest of them are those of the training rows.
    extremes: bool = False
    # For quantiles, the level of each, and the most rows that they were computed from.
    levels: NDArray[np.float64] | None = None
    sample: float = np.inf
    # True if a value may lie midway between two neighbouring training values.
    midpoints: bool = False


@dataclass(frozen=True)
class Totals:
    """Linear equations: over the training rows, each column of `terms` adds up to its total."""

    # A dense or sparse array of shape (n_rows, n_equations). `totals` has shape (n_equations,).
    terms: Any
    totals: NDArray[np.float64]
    # The standard error of each total beyond rounding, such as an optimiser's tolerance leaves.
    errors: NDArray[np.float64] | float = 0.0


@dataclass(frozen=True)
class Partitions:
    """Ways in which a part divides the training rows into cells, and keeps numbers for each cell.

    Each tree of a forest is one partition, whose cells are its leaves.
    """

    # What the cells are called, in the plural.
    cells: str
    # How to make them larger. "{least}" stands for the fewest people that a cell should have.
    remedy: str
    # Maps row positions to cell numbers, of shape (n_rows, n_partitions). None if the part's input
    # is unknown.
    assign: Callable[[NDArray[np.intp]], Any] | None
    # For each partition, the training rows in each cell, where the file records that. A number that
    # is no cell, such as that of a tree's split, has 0.
    sizes: Sequence[Any] | None = None
    # The mean row of each cell, where that is kept. For a cell of one person it is their row.
    centres: Any = None


@dataclass(frozen=True)
class Part:
    """One fitted object in a file. A part with nothing but a type keeps nothing of any row."""

    type: str
    # Where it is in the file, such as "prepare/scale". It never quotes a cell.
    path: str = ""
    # None where it is unknown what the part was given.
    received: Received | None = None
    rows: tuple[StoredRows, ...] = ()
    values: tuple[StoredValues, ...] = ()
    # Builds the part's equations, given the number of rows that it was fitted on.
    sums: Callable[[float], Iterable[Totals]] | None = None
    # An upper bound on the number of equations. They count as unread if TooLargeError is raised.
    size: int = 0
    # True for trees that `Model.leaves` describes.
    has_leaves: bool = False
    # A dense network whose input is `received`. `remedy` says how to save it without its optimiser.
    network: Network | None = None
    # The leaves, clusters or classes for each of which it keeps numbers.
    partitions: Callable[[], Partitions] | None = None
    # Values that the `leaf` attack reads with the trees: thresholds, and hashed categories.
    tree_values: Callable[[], Iterable[StoredValues]] | None = None
    # Arrays, frames, text and containers that no reader claims, by name. The table is looked up in
    # them, and what is not found is unread.
    content: Mapping[str, Any] = field(default_factory=dict)
    # True if a library's estimator learnt `content`, which is then assumed to be aggregates of many
    # rows. Any other content may be a list of people.
    learnt: bool = False
    # What a reader accounts for. It is still searched for people's own values.
    claimed: Mapping[str, Any] = field(default_factory=dict)
    # False for a part with nothing but claims, which the inventory need not show.
    listed: bool = True
    # How to publish the model without what this part keeps, if prediction does not need it.
    remedy: str = ""
    # Why no attack can read what the part has learnt, if that is so.
    unread: str = ""
    # The number of training rows, where the part records it and was given them all.
    trained_on: int | None = None
    # The total weight of its training rows, where it records that. Each weighs 1 by default.
    total_weight: float | None = None
    # Describes the part again, where its `sums` depend on weights or offsets that the file omits.
    under: "Callable[[FitArguments], Part] | None" = None
    # Given the true members, whether its record of training shows other weights or offsets.
    lacks_arguments: Callable[[NDArray[np.bool_], FitArguments], bool] | None = None
    # How many learnt numbers no attack reads. Each is an aggregate of many rows, such as a mean, so
    # a few of them cannot reveal much.
    unread_numbers: int = 0
    # What the user can give to have those numbers read.
    advice: str = ""
    # False for a part that prepares the table or adjusts the answers.
    predicts: bool = True
    # The share of the training rows that it was fitted on, as far as that is known.
    share: float = 1.0
    # True where `received` is a guess, as it is inside an in-house step.
    guessed: bool = False
    # True if the true members need not satisfy its equations: an earlier step added, dropped or
    # changed rows at training, or its optimiser did not converge.
    altered: bool = False
    # True if training it again with its settings is quick, and gives a similar model. That is the
    # test of the members where it is `altered`.
    repeatable: bool = False

    @property
    def name(self) -> str:
        """The part's name in a result."""
        return self.path or "model"

    @property
    def has_sums(self) -> bool:
        """Whether the part gives equations. A quantile does: it counts the members below it."""
        return self.sums is not None or any(stored.levels is not None for stored in self.values)


@dataclass(frozen=True)
class Site:
    """A fitted object, its path in the file, and the table and labels that it receives."""

    fitted: Any
    path: str
    # None where it is unknown what the object was given.
    received: Received | None
    # Each row's position among the object's classes, or a regressor's label. None if unknown.
    labels: Any
    # The share of the training rows that it was fitted on, as far as that is known.
    share: float = 1.0
    predicts: bool = True
    guessed: bool = False
    # True after a step that adds or drops training rows.
    resampled: bool = False
    # True after a step that gave the training rows other values than it gives them now.
    cross_fitted: bool = False
    # True for an object that plays no part in predicting, and was merely saved with the model.
    aside: bool = False
    remedy: str = ""

    def table(self) -> Any:
        """The table as the object received it, where that is known."""
        assert self.received is not None
        return self.received()

    def inner(self, fitted: Any, name: str, **changes: Any) -> "Site":
        """An object inside this one, which gets the same rows unless `changes` say otherwise."""
        return replace(self, fitted=fitted, path=f"{self.path}/{name}".strip("/"), **changes)

    def part(self, **kept: Any) -> Part:
        """A `Part` of this object's type, with the fields `kept`."""
        return Part(type(self.fitted).__name__, **kept)
