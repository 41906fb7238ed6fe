"""scikit-learn's multi-layer perceptrons, as networks."""

from dataclasses import replace
from math import ceil
from typing import Any

import numpy as np

from rowleak.core.contents.network import Layer, Loss, Network, Parameter, Training
from rowleak.core.contents.parts import Part, Site

WITHOUT_OPTIMISER = (
    "Run `del mlp._optimizer` on the fitted MLP before you save it. It predicts the same, and only "
    "`partial_fit` needs that state."
)
_LOSSES: dict[str, Loss] = {
    "log_loss": "cross_entropy",
    "squared_error": "squared",
    "poisson": "poisson",
}


def _perceptron(site: Site) -> Part:
    mlp = site.fitted
    if mlp.n_outputs_ > 1 and mlp.out_activation_ != "softmax":
        return site.part(unread="No attack reads a network with several labels for each row.")
    training, l2 = _training(mlp)
    arrays = [*mlp.coefs_, *mlp.intercepts_]
    parameters = [
        Parameter(np.asarray(values, float), l2 * (values.ndim == 2), 0.0, mean, square)
        for values, mean, square in zip(arrays, *_state(mlp, len(arrays)), strict=True)
    ]
    depth = len(mlp.coefs_)
    activations = [mlp.activation.replace("logistic", "sigmoid")] * (depth - 1) + ["identity"]
    layers = tuple(map(Layer, parameters[:depth], parameters[depth:], activations))
    network = Network(layers, _LOSSES[mlp.loss], site.labels, training)
    return site.part(network=network, remedy=WITHOUT_OPTIMISER * network.has_state)


def _training(mlp: Any) -> tuple[Training, float]:
    """How it was trained, and its L2 penalty, which it adds to each batch's summed loss."""
    if mlp.solver == "lbfgs":
        exact = Training("lbfgs", steps=max(mlp.n_iter_, 1), losses=(mlp.loss_,))
        return replace(exact, penalty_on_sum=True, weighted_mean=True), mlp.alpha
    # `n_iter_` starts again with each call of `partial_fit`, and the curve does not.
    curve = tuple(getattr(mlp, "loss_curve_", ()))
    epochs = max(len(curve), mlp.n_iter_, 1)
    rows = max(mlp.t_ // epochs, 1)
    batch = min(200 if mlp.batch_size == "auto" else mlp.batch_size, rows)
    batches, scores = ceil(rows / batch), getattr(mlp, "validation_scores_", None)
    training = Training(
        mlp.solver,
        mlp.learning_rate_init,
        momentum=mlp.beta_1 if mlp.solver == "adam" else mlp.momentum,
        square_decay=mlp.beta_2,
        batch_size=batch,
        steps=epochs * batches,
        steps_undone=int(len(scores) - 1 - np.argmax(scores)) * batches if scores else 0,
        weighted_mean=True,
        share=1 - mlp.validation_fraction * mlp.early_stopping,
        # Each call of `partial_fit` may have had other rows.
        losses=curve if len(curve) == mlp.n_iter_ else (),
    )
    return training, mlp.alpha * batches / rows


def _state(mlp: Any, count: int) -> tuple[list[Any], list[Any]]:
    """The running means of the gradients and of their squares, for the weights and then biases."""
    optimiser, absent = getattr(mlp, "_optimizer", None), [None] * count
    if optimiser is None:
        return absent, absent
    if hasattr(optimiser, "velocities"):
        factor = -(1 - optimiser.momentum) / optimiser.learning_rate
        return [factor * velocity for velocity in optimiser.velocities], absent
    return optimiser.ms, optimiser.vs


KNOWN = dict.fromkeys(("MLPClassifier", "MLPRegressor"), _perceptron)
