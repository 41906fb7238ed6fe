"""How many references fit the time budget. Each model library estimates its own training time."""

from dataclasses import replace
from math import ceil, inf
from typing import Any

from rowleak.core.models.refit import Shape, refit_seconds, tree_seconds
from rowleak.core.references.neighbours import columns_tried, training_rows, tree_count

# A row needs two references inside and two outside, for a mean and a variance of each.
FEWEST_REFERENCES = 4
# Chosen for cost: the error of a mean over references falls only as the root of their number.
USUAL_REFERENCES = 8
MOST_REFERENCES = 32
# Cheap models get more than the usual number of references, until they cost this much in all.
# Work that costs no more than this is not stored either, as storing costs too.
NEGLIGIBLE_SECONDS = 1.5
# A table with few members, or few non-members, gets more too, until they cost this much.
AFFORDABLE_SECONDS = 100
# References times rows. Each takes 25 bytes, so this is 400 MB.
MOST_SIGNALS = 16_000_000
# A reference that is estimated to take this long is offered to other workers. Estimates tend to be
# low, so it is only twice the time that handing one over takes.
WORTH_SHARING_SECONDS, HANDOVER_SECONDS = 1.0, 0.5


def reference_count(shape: Shape, each: float, budget: float) -> int:
    """How many references to train at `each` seconds apiece. It may be too few to use."""
    rarer_side = max(1, min(shape.members, shape.rows - shape.members))
    for_both_sides = min(ceil(3 * shape.rows / rarer_side), MOST_REFERENCES * 3 // 4)
    for_both_sides = min(for_both_sides, int(AFFORDABLE_SECONDS / each))
    wanted = max(USUAL_REFERENCES, for_both_sides, NEGLIGIBLE_SECONDS / each)
    room = max(FEWEST_REFERENCES, MOST_SIGNALS / shape.rows)
    count = min(wanted, MOST_REFERENCES, room, (budget - fixed_seconds(shape)) / each)
    return max(0, int(count) // 2 * 2)


def usual_count(shape: Shape, each: float) -> int:
    """How many references a pass needs."""
    return min(reference_count(shape, each, inf), USUAL_REFERENCES)


def seconds(shape: Shape, each: float, count: int, untrained: int, workers: int) -> float:
    """The attack's wall time with `count` references, when `workers` train those still untrained.

    The audit's own worker reads the signals of them all.
    """
    reading = reference_seconds(None, shape)
    training = untrained * (each - reading)
    if each >= WORTH_SHARING_SECONDS:
        training = min(training, ceil(untrained / workers) * (each - reading + HANDOVER_SECONDS))
    return fixed_seconds(shape) + count * reading + training


def neighbour_tree_seconds(shape: Shape) -> float:
    """The time to grow one of the trees that define neighbours."""
    sample = replace(shape, members=training_rows(shape.rows))
    return tree_seconds({"max_features": columns_tried(shape.columns)}, sample)


def fixed_seconds(shape: Shape) -> float:
    """The time to find neighbours, and to learn and apply the score."""
    neighbours = tree_count(shape.rows) * neighbour_tree_seconds(shape)
    return neighbours + 0.1 + min(shape.rows * 5e-5, 0.2) + shape.rows * 5e-6


def reference_seconds(estimator: Any, shape: Shape) -> float:
    """The time to train one reference and read its signals."""
    reading_signals = shape.rows * (1e-8 * tree_count(shape.rows) + 5e-7)
    return 0.005 + reading_signals + refit_seconds(estimator, shape)
