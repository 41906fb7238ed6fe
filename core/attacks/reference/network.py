"""A small neural network that learns log odds.

scikit-learn's takes four times as long for a step, and cannot lower Adam's rate as it goes, without
which it needs a boosted model beside it to rank rows as well.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import expit

from rowleak.core.attacks.reference.encoding import Singles
from rowleak.core.model import Bools

# On the benchmark, twice as wide or twice as long gains under 0.001 of AUC.
WIDTHS, LARGEST_BATCH = (32, 16), 256
# Steps go by the root of the number of examples: 600 for 40,000.
STEPS_BY_ROOT = 3
# The same rows come back for every shadow, and more passes would learn them by heart.
MOST_PASSES = 16
RATE, DECAY = 0.01, 5e-4
# How much of Adam's running mean, and of its mean square, each step renews.
RENEWAL, RENEWAL_OF_SQUARES = 0.1, 0.01


def train_network(
    inputs: Singles, truth: Bools, rng: np.random.Generator
) -> Callable[[Singles], Singles]:
    """Two rectified layers beside a linear model, by Adam on the log loss. Inputs are standard."""
    sizes = [inputs.shape[1], *WIDTHS]
    shapes = [(sizes[0], sizes[1]), (sizes[1], sizes[2]), (sizes[2],), (sizes[0],)]
    shapes += [(sizes[1],), (sizes[2],), (1,)]
    ends = np.cumsum([np.prod(shape) for shape in shapes])
    # One flat array of each, so that a step updates all the layers at once.
    weights, gradient, mean, square = np.zeros((4, ends[-1]), dtype=np.float32)
    layers, slopes = (
        [part.reshape(shape) for part, shape in zip(np.split(flat, ends[:-1]), shapes, strict=True)]
        for flat in (weights, gradient)
    )
    first, second, last, linear, first_bias, second_bias, bias = layers
    for layer in (first, second, last):
        layer[:] = rng.normal(size=layer.shape) / np.sqrt(len(layer))

    def forward(rows: Singles) -> tuple[Singles, Singles, Singles]:
        lower = np.maximum(rows @ first + first_bias, 0)
        upper = np.maximum(lower @ second + second_bias, 0)
        return lower, upper, upper @ last + rows @ linear + bias

    size = min(int(np.clip(len(truth) // 100, 16, LARGEST_BATCH)), len(truth))
    batches = rng.permutation(len(truth) // size) * size
    steps = min(int(STEPS_BY_ROOT * len(truth) ** 0.5), MOST_PASSES * len(batches))
    for step, start in enumerate(np.resize(batches, steps)):
        rows = inputs[start : start + size]
        lower, upper, log_odds = forward(rows)
        errors = (expit(log_odds) - truth[start : start + size]) / size
        at_upper = np.outer(errors, last) * (upper > 0)
        at_lower = at_upper @ second.T * (lower > 0)
        found = [rows.T @ at_lower, lower.T @ at_upper, errors @ upper, errors @ rows]
        found += [at_lower.sum(axis=0), at_upper.sum(axis=0), errors.sum()]
        for slope, value in zip(slopes, found, strict=True):
            slope[:] = value
        gradient += DECAY * weights
        mean += RENEWAL * (gradient - mean)
        square += RENEWAL_OF_SQUARES * (gradient**2 - square)
        rate = RATE * (1 - step / steps) * (1 - (1 - RENEWAL_OF_SQUARES) ** (step + 1)) ** 0.5
        weights -= rate * mean / (np.sqrt(square) + 1e-7)
    return lambda rows: forward(rows)[2]
