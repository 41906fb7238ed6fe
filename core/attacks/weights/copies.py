"""Trains copies of a network from new random weights, keeping the state that its file keeps."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from math import ceil
from typing import Any

import numpy as np
from scipy.optimize import minimize

from rowleak.core.contents.network import Network, Parameter
from rowleak.core.runtime.arrays import Floats, Ints

# Keras's default, and the commonest choice in PyTorch.
USUAL_BATCH = 32
EPSILON = 1e-8
# An error beyond this, or one that is not a number, shows that training diverged.
DIVERGED = 1e15


def train_copy(
    network: Network, inputs: Floats, members: Ints, rng: np.random.Generator
) -> Network | None:
    """A network like this one, trained on the rows `members`. None if training diverged."""
    copy = _trained(network, inputs, members, rng)
    errors = copy.losses(copy.forward(inputs), copy.labels)[1]
    return copy if np.abs(errors).max() < DIVERGED else None


def _trained(network: Network, inputs: Floats, members: Ints, rng: np.random.Generator) -> Network:
    training = network.training
    assert training.steps is not None
    if training.optimiser == "lbfgs":
        return _minimised(_initialised(network, rng), inputs, members, training.steps)
    steps = descend(network, inputs, members, rng)
    copy = next(islice(steps, max(training.steps - training.steps_undone, 1) - 1, None))
    # Early stopping goes back to the best weights, and leaves the optimiser's state as it is.
    best = [one.values.copy() for one in copy.parameters]
    for _ in islice(steps, training.steps_undone):
        pass
    for one, values in zip(copy.parameters, best, strict=True):
        one.values[...] = values
    return copy


def descend(
    network: Network, inputs: Floats, members: Ints, rng: np.random.Generator
) -> Iterator[Network]:
    """Trains a copy by mini-batches without end. Yields it after each step, changed in place."""
    copy, training = _initialised(network, rng), network.training
    size, rate = training.batch_size or USUAL_BATCH, training.learning_rate
    momentum, decay = training.momentum, training.square_decay
    arrays = copy.parameters
    means = [_kept_or_zeros(one.mean_gradient, one) for one in arrays]
    squares = [_kept_or_zeros(one.mean_square, one) for one in arrays]
    losses, in_epoch, batches = list[float](), 0.0, ceil(len(members) / size)
    copy = replace(copy, training=replace(training, losses=losses))
    for step, rows in enumerate(_batches(members, size, rng), start=1):
        masks = _dropout(copy, inputs.shape[1], len(rows), rng)
        by_row, found = copy.gradients_at(inputs, rows, masks)
        if training.losses:
            in_epoch += (by_row.sum() + len(rows) * copy.penalty()) / len(members)
            if step % batches == 0:
                losses.append(in_epoch)
                in_epoch = 0.0
        for one, gradients, mean, square in zip(arrays, found, means, squares, strict=True):
            gradient = gradients.total() / len(rows) + one.penalty_gradient()
            mean += (1 - momentum) * (gradient - mean)
            square += (1 - decay) * (gradient**2 - square)
            if training.optimiser == "adam":
                unbiased = (1 - decay**step) ** 0.5 / (1 - momentum**step)
                change = unbiased * mean / (np.sqrt(square) + EPSILON)
            elif training.optimiser == "rmsprop":
                change = gradient / (np.sqrt(square) + EPSILON)
            else:
                change = mean / (1 - momentum)
            one.values[...] -= rate * change
        yield copy


def _kept_or_zeros(state: Floats | None, one: Parameter) -> Floats:
    """The array in which to keep a running mean. The copy shows it only if the file does."""
    return np.zeros_like(one.values) if state is None else state


def _batches(members: Ints, size: int, rng: np.random.Generator) -> Iterator[Any]:
    while True:
        yield from np.split(rng.permutation(members), range(size, len(members), size))


def _dropout(network: Network, width: int, rows: int, rng: np.random.Generator) -> list[Any]:
    """For each layer, the factors that drop some of its outputs and scale up the rest."""
    masks = []
    for layer in network.layers:
        width = width if layer.weights is None else layer.weights.values.shape[-1]
        kept = np.float32(1 - layer.dropout)
        masks.append((rng.random((rows, width)) < kept) / kept if layer.dropout else None)
    return masks


def _minimised(copy: Network, inputs: Floats, members: Ints, iterations: int) -> Network:
    arrays = copy.parameters
    ends = np.cumsum([one.values.size for one in arrays])[:-1]

    def objective(flat: Floats) -> tuple[float, Floats]:
        for one, values in zip(arrays, np.split(flat, ends), strict=True):
            one.values[...] = values.reshape(one.values.shape)
        losses, found = copy.gradients_at(inputs, members)
        slopes = [one.total() / len(members) + one.parameter.penalty_gradient() for one in found]
        value = losses.mean(dtype=float) + copy.penalty()
        return value, np.concatenate(slopes, axis=None, dtype=float)

    start = np.concatenate([one.values for one in arrays], axis=None, dtype=float)
    options = {"maxiter": iterations, "maxfun": 2 * iterations + 20}
    last = objective(minimize(objective, start, method="L-BFGS-B", jac=True, options=options).x)[0]
    return replace(copy, training=replace(copy.training, losses=(last,)))


def _initialised(network: Network, rng: np.random.Generator) -> Network:
    """The network before training, with Glorot and Bengio's uniform weights."""

    def weights(shape: tuple[int, ...]) -> Floats:
        return rng.uniform(-1, 1, shape) * np.sqrt(6 / sum(shape)) if shape[1:] else np.ones(shape)

    def fresh(one: Parameter | None, draw: Callable[[Any], Floats]) -> Parameter | None:
        if one is None:
            return None
        values = (draw(one.values.shape) if one.trained else one.values).astype(np.float64)
        return replace(
            one,
            values=values,
            mean_gradient=None if one.mean_gradient is None else np.zeros_like(values),
            mean_square=None if one.mean_square is None else np.zeros_like(values),
        )

    layers = [
        replace(layer, weights=fresh(layer.weights, weights), bias=fresh(layer.bias, np.zeros))
        for layer in network.layers
    ]
    return replace(network, layers=tuple(layers))
