"""What the attack measures of each row, on the audited network and on its copies alike."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from rowleak.core.attacks.weights.copies import EPSILON
from rowleak.core.attacks.weights.equations import TINY, System, against_squares
from rowleak.core.attacks.weights.exact import exact_log_ratios
from rowleak.core.contents.network import Network, Parameter
from rowleak.core.references.encoding import Singles
from rowleak.core.runtime.arrays import Floats

# The share of the running mean's average age by which training is undone. Earlier steps did not all
# go the way of the last, so less than the whole does best.
REWIND = 0.6


def readings(network: Network, inputs: Floats, chances: Floats, *, exact: bool) -> Singles:
    """Shape (n_rows, n_readings). The first, how well it fits the row, needs only its answers.

    Each is on a scale of the network's own, so that a copy need not match it in size.
    """
    earlier = _rewound(network)
    found = earlier.gradients_at(inputs)[1]
    system = System(earlier, found, chances)
    lengths = system.lengths / (system.lengths.mean() + TINY)
    # A solution grows with the row's gradient, whether or not the row is a member.
    solved = system.solve() / np.sqrt(lengths + 0.01)[:, None]
    solved /= np.sqrt(np.mean(solved**2, axis=0)) + TINY
    columns = [
        _normal_scores(-errors(network, inputs)),
        np.arcsinh(2 * solved),
        np.log(lengths + 1e-4),
        against_squares(found, chances),
    ]
    if exact:
        columns.append(np.arcsinh(exact_log_ratios(system)))
    return np.column_stack(columns).astype(np.float32)


def errors(network: Network, inputs: Floats) -> Floats:
    """How far each row's answer is from its label."""
    return network.losses(network.forward(inputs), network.labels)[0]


def _rewound(network: Network) -> Network:
    """The network a few of Adam's steps ago, where the gradients in its running mean were taken."""
    training = network.training
    if training.optimiser != "adam" or training.steps_undone:
        return network
    steps = REWIND * training.momentum / (1 - training.momentum)
    unbiased = (1 - training.square_decay ** (training.steps or np.inf)) ** 0.5

    def earlier(one: Parameter | None) -> Parameter | None:
        if one is None or one.mean_gradient is None or one.mean_square is None:
            return one
        step = unbiased * one.mean_gradient / (np.sqrt(one.mean_square) + EPSILON)
        return replace(one, values=one.values + steps * training.learning_rate * step)

    layers = [replace(x, weights=earlier(x.weights), bias=earlier(x.bias)) for x in network.layers]
    return replace(network, layers=tuple(layers))


def _normal_scores(values: Floats) -> Any:
    return ndtri(rankdata(values) / (len(values) + 1))
