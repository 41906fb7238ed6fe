"""A dense network as the `weights` attack reads it, whatever library trained it.

A network is a chain of layers. Each multiplies its input by its weights, adds its bias, and applies
its activation. The loss supplies the last sigmoid or softmax, so the last layer gives logits.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from scipy.special import expit, log_softmax, ndtr, softmax, xlogy

from rowleak.core.runtime.arrays import Floats

_SELU_SCALE, _SELU_ALPHA = 1.0507009873554805, 1.6732632423543772


def _elu(z: Floats, alpha: float) -> Any:
    return np.where(z > 0, z, alpha * np.expm1(np.minimum(z, 0)))


def _elu_slope(z: Floats, alpha: float) -> Any:
    return np.where(z > 0, 1, alpha * np.exp(np.minimum(z, 0)))


# Each activation and its derivative, as functions of the input and of `Layer.alpha`.
ACTIVATIONS: dict[str, tuple[Callable[[Floats, float], Any], Callable[[Floats, float], Any]]] = {
    "identity": (lambda z, alpha: z, lambda z, alpha: 1.0),
    "relu": (lambda z, alpha: np.maximum(z, 0), lambda z, alpha: z > 0),
    "leaky_relu": (
        lambda z, alpha: np.where(z > 0, z, alpha * z),
        lambda z, alpha: np.where(z > 0, 1, alpha),
    ),
    "tanh": (lambda z, alpha: np.tanh(z), lambda z, alpha: 1 - np.tanh(z) ** 2),
    "sigmoid": (lambda z, alpha: expit(z), lambda z, alpha: expit(z) * expit(-z)),
    "softplus": (lambda z, alpha: np.logaddexp(z, 0), lambda z, alpha: expit(z)),
    "elu": (_elu, _elu_slope),
    "selu": (
        lambda z, alpha: _SELU_SCALE * _elu(z, _SELU_ALPHA),
        lambda z, alpha: _SELU_SCALE * _elu_slope(z, _SELU_ALPHA),
    ),
    "gelu": (
        lambda z, alpha: z * ndtr(z),
        lambda z, alpha: ndtr(z) + z * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi),
    ),
    "silu": (lambda z, alpha: z * expit(z), lambda z, alpha: expit(z) * (1 + z * expit(-z))),
}

# "cross_entropy" is binary for one output, and over a softmax for more. "squared" is half the
# squared error, and "poisson" has a log link.
Loss = Literal["cross_entropy", "squared", "absolute", "poisson"]


@dataclass(frozen=True)
class Parameter:
    """One array of a layer, with what the optimiser keeps for it in arrays of the same shape."""

    values: Floats
    # The objective is the mean loss plus `l2 / 2 * sum(values**2) + l1 * sum(abs(values))`.
    l2: float = 0.0
    l1: float = 0.0
    # A running mean of the objective's gradient: Adam's first moment. For SGD with momentum it is
    # the velocity times `-(1 - momentum) / learning_rate`. None if the file has no such state.
    mean_gradient: Floats | None = None
    # A running mean of its square: Adam's second moment, or RMSprop's.
    mean_square: Floats | None = None
    # False for what gradients did not train, such as a normalisation's mean and variance.
    trained: bool = True

    def penalty_gradient(self) -> Floats:
        """The penalty's part of the objective's gradient."""
        return self.l2 * self.values + (self.l1 * np.sign(self.values) if self.l1 else 0)


@dataclass(frozen=True)
class Layer:
    """Computes `activation(inputs @ weights + bias)`. It may lack either array.

    Weights of shape (n_inputs,), and not (n_inputs, n_outputs), scale each input by itself. Batch
    normalisation is two such layers: an untrained one that standardises, then gamma and beta.
    """

    weights: Parameter | None = None
    bias: Parameter | None = None
    # A key of ACTIVATIONS. `alpha` is the negative slope of "leaky_relu", or the scale of "elu".
    activation: str = "identity"
    alpha: float = 1.0
    # The share of its outputs that were dropped at random in training.
    dropout: float = 0.0

    def linear(self, inputs: Floats) -> Floats:
        """The layer's output before its activation."""
        if self.weights is not None:
            weights = self.weights.values
            inputs = inputs @ weights if weights.ndim == 2 else inputs * weights
        return inputs if self.bias is None else inputs + self.bias.values


@dataclass(frozen=True)
class Training:
    """How a network was trained. None stands for what its file does not record."""

    optimiser: Literal["adam", "rmsprop", "sgd", "lbfgs"] = "adam"
    learning_rate: float = 1e-3
    # The decay of `Parameter.mean_gradient` at each step (Adam's beta_1, or SGD's momentum), and
    # that of `Parameter.mean_square`.
    momentum: float = 0.9
    square_decay: float = 0.999
    batch_size: int | None = None
    # The number of updates, or of L-BFGS's iterations.
    steps: int | None = None
    # How many of them early stopping undid. The optimiser's state is still that of the last.
    steps_undone: int = 0
    # The share of its rows that it was trained on. The rest told it when to stop.
    share: float = 1.0
    # True if the penalty was added to the sum of the rows' losses, and not to their mean.
    penalty_on_sum: bool = False
    # True if sample weights were divided by their mean, and the penalty with them.
    weighted_mean: bool = False
    # False where the penalty is unknown, so that the attack must estimate it.
    penalty_known: bool = True
    # The objective's mean over each epoch's batches. For L-BFGS, only its last value.
    losses: Sequence[float] = ()


@dataclass(frozen=True)
class Gradients:
    """Each row's gradient of its loss in one parameter, kept as two factors to save memory.

    Row i's is `outer(inputs[i], errors[i])`, or just `errors[i]` where `inputs` is None.
    """

    parameter: Parameter
    inputs: Floats | None
    errors: Floats

    def total(self, factors: Floats | None = None) -> Floats:
        """The sum over the rows, each times its factor, in the parameter's shape."""
        inputs, errors = self.inputs, self.errors
        if inputs is None:
            # A product is several times quicker than a sum along the first axis.
            return (np.ones(len(errors), errors.dtype) if factors is None else factors) @ errors
        if factors is None:
            return inputs.T @ errors
        if inputs.shape[1] < errors.shape[1]:
            return (inputs * factors[:, None]).T @ errors
        return inputs.T @ (errors * factors[:, None])


@dataclass(frozen=True)
class Network:
    """A trained network. Its input is the table as its `Part` receives it."""

    layers: tuple[Layer, ...]
    loss: Loss
    # For each row of the table, its class's position among the outputs (negative for a class that
    # the network lacks), or a regressor's label on the scale on which the network was trained.
    labels: Any
    training: Training = Training()
    # Each row's factor on its loss, which the attack fills in from the table.
    sample_weights: Floats | None = None

    @property
    def parameters(self) -> list[Parameter]:
        """The trained arrays, from the first layer's weights to the last layer's bias."""
        arrays = (one for layer in self.layers for one in (layer.weights, layer.bias))
        return [one for one in arrays if one is not None and one.trained]

    @property
    def size(self) -> int:
        """The number of trained weights."""
        return sum(one.values.size for one in self.parameters)

    @property
    def has_state(self) -> bool:
        """Whether the optimiser's state was saved with it."""
        kept = (array for one in self.parameters for array in (one.mean_gradient, one.mean_square))
        return any(array is not None for array in kept)

    def penalised(self, l2: Callable[[Parameter], float], **training: Any) -> "Network":
        """This network with `l2(array)` as each array's penalty, and changes to its `training`."""

        def changed(one: Parameter | None) -> Parameter | None:
            return one and replace(one, l2=l2(one))

        layers = [replace(x, weights=changed(x.weights), bias=changed(x.bias)) for x in self.layers]
        return replace(self, layers=tuple(layers), training=replace(self.training, **training))

    def penalty(self) -> float:
        """The penalty's part of the objective."""
        arrays = self.parameters
        squares = sum(a.l2 / 2 * np.vdot(a.values, a.values) for a in arrays if a.l2)
        return float(squares + sum(a.l1 * np.abs(a.values).sum() for a in arrays if a.l1))

    def forward(self, inputs: Floats) -> Floats:
        """The last layer's outputs, of shape (n_rows, n_outputs): logits, for a classifier."""
        for layer in self.layers:
            inputs = ACTIVATIONS[layer.activation][0](layer.linear(inputs), layer.alpha)
        return inputs

    def losses(self, outputs: Floats, labels: Any) -> tuple[Floats, Floats]:
        """Each row's loss, and its gradient in the `outputs` of `forward`."""
        if outputs.shape[1] > 1:
            wanted = labels[:, None] == np.arange(outputs.shape[1])
            losses = -(log_softmax(outputs, axis=1) * wanted).sum(axis=1)
            return losses, softmax(outputs, axis=1) - wanted
        z, y = outputs, labels[:, None].astype(outputs.dtype)
        if self.loss == "cross_entropy":
            return (np.logaddexp(z, 0) - y * z)[:, 0], expit(z) - y
        if self.loss == "poisson":
            return (np.exp(z) - y * z + xlogy(y, np.abs(y)) - y)[:, 0], np.exp(z) - y
        if self.loss == "absolute":
            return np.abs(z - y)[:, 0], np.sign(z - y)
        return (z - y)[:, 0] ** 2 / 2, z - y

    def gradients_at(
        self, inputs: Floats, rows: Any = slice(None), masks: Sequence[Any] | None = None
    ) -> tuple[Floats, list[Gradients]]:
        """Like `gradients`, for these rows of the table, with their labels and sample weights."""
        losses, found = self.gradients(inputs[rows], self.labels[rows], masks)
        if self.sample_weights is None:
            return losses, found
        factors = self.sample_weights[rows]
        return losses * factors, [replace(x, errors=x.errors * factors[:, None]) for x in found]

    def gradients(
        self, inputs: Floats, labels: Any, masks: Sequence[Any] | None = None
    ) -> tuple[Floats, list[Gradients]]:
        """Each row's loss, and by backpropagation its gradients, in the order of `parameters`.

        `masks` has, for each layer, None or the factors by which dropout changes its output.
        """
        passed = []
        for layer, mask in zip(self.layers, masks or [None] * len(self.layers), strict=True):
            activation, slope = ACTIVATIONS[layer.activation]
            linear = layer.linear(inputs)
            outputs, slopes = activation(linear, layer.alpha), slope(linear, layer.alpha)
            if mask is not None:
                outputs, slopes = outputs * mask, slopes * mask
            passed.append((layer, inputs, slopes))
            inputs = outputs
        losses, errors = self.losses(inputs, labels)
        found = []
        for layer, inputs, slopes in reversed(passed):
            errors = errors * slopes
            if layer.bias is not None:
                found.append(Gradients(layer.bias, None, errors))
            if (weights := layer.weights) is None:
                continue
            if weights.values.ndim == 2:
                found.append(Gradients(weights, inputs, errors))
                if layer is not self.layers[0]:
                    errors = errors @ weights.values.T
            else:
                found.append(Gradients(weights, None, inputs * errors))
                errors = errors * weights.values
        return losses, [one for one in reversed(found) if one.parameter.trained]
