"""Solves for the memberships that would give a network's gradient.

With g_i the gradient of row i's loss, b_i its membership and N the number of training rows,

    sum_i b_i g_i = N (m - the penalty's gradient)

where m is the optimiser's running mean of the gradient, or 0 for a network that has converged. That
is one noisy equation for each weight. With G the matrix of the g_i and p the prior chances, ridge
regression moves b from p by V G (G' V G + damping I)^-1 r, where V = diag(p (1 - p)) and r is what
p leaves unexplained. G is never formed, so the cost is linear in the rows and in the weights.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import eigh, eigh_tridiagonal

from rowleak.core.contents.network import Gradients, Network
from rowleak.core.runtime.arrays import Floats

# Multiples of the mean eigenvalue of G' V G. The copies decide how much each solution counts.
DAMPINGS = np.array([1e-3, 1e-2, 1e-1, 1.0, 10.0])
# Lanczos iterations, each of which passes over the rows twice.
ITERATIONS = 100
# Whitening adds this share of the mean eigenvalue to each, so that it does not magnify rounding.
FLOOR = 0.01
TINY = 1e-30


class System:
    """The rows' gradients, whitened in each layer by its inputs' and its errors' second moments.

    That is the Kronecker factoring of Martens and Grosse (2015). It keeps the weights with large
    gradients, which are also the noisiest, from drowning the rest.
    """

    def __init__(self, network: Network, found: list[Gradients], chances: Floats) -> None:
        self.chances = chances
        self.blocks: list[Gradients] = []
        self._sides: list[tuple[Floats | None, Floats]] = []
        for one in found:
            right = _whitening(one.errors, chances)
            sizes = np.sum(one.errors**2, axis=1)
            left = None if one.inputs is None else _whitening(one.inputs, chances * sizes)
            inputs = None if left is None or one.inputs is None else _single(one.inputs @ left)
            self.blocks.append(replace(one, inputs=inputs, errors=_single(one.errors @ right)))
            self._sides.append((left, right))
        self._ends = np.cumsum([one.parameter.values.size for one in found])[:-1]
        # Each row's squared length.
        self.lengths = np.array([_lengths(one) for one in self.blocks], dtype=float).sum(axis=0)
        arrays = network.parameters
        totals = [
            (0 if one.mean_gradient is None else one.mean_gradient) - one.penalty_gradient()
            for one in arrays
        ]
        self.residual = self.whitened(totals) * chances.sum() - self.total(chances)
        # Orthonormal rows, along which the equations say nothing. An unknown L2 penalty's gradient
        # is parallel to the weights, whether or not it covers the biases.
        self.unknown = np.zeros((0 if network.training.penalty_known else 2, len(self.residual)))
        for dimensions, row in enumerate(self.unknown, start=1):
            row += self.whitened([one.values * (one.values.ndim == dimensions) for one in arrays])
            row /= np.linalg.norm(row) + TINY

    def whitened(self, arrays: list[Floats]) -> Floats:
        """One array for each parameter, as a vector in the space of the equations."""
        parts = [
            (array if left is None else left.T @ array) @ right
            for array, (left, right) in zip(arrays, self._sides, strict=True)
        ]
        return np.concatenate(parts, axis=None)

    def matrix(self) -> Floats:
        """G, of shape (n_rows, n_weights)."""
        blocks = [
            one.errors if one.inputs is None else one.inputs[:, :, None] * one.errors[:, None, :]
            for one in self.blocks
        ]
        return np.hstack([block.reshape(len(block), -1) for block in blocks])

    def total(self, by_row: Floats) -> Floats:
        """G' by_row."""
        factors = _single(by_row)
        parts = [one.total(factors) for one in self.blocks]
        return np.concatenate(parts, axis=None, dtype=np.float64)

    def along(self, vector: Floats) -> Floats:
        """G vector."""
        found = np.zeros(len(self.lengths))
        for one, part in zip(self.blocks, np.split(_single(vector), self._ends), strict=True):
            if one.inputs is None:
                found += one.errors @ part
            else:
                # The product that comes first is the one with the narrower result.
                weights = part.reshape(one.parameter.values.shape)
                first, second = one.inputs, one.errors
                if first.shape[1] < second.shape[1]:
                    weights, first, second = weights.T, second, first
                found += np.einsum("ij,ij->i", first @ weights, second)
        return found

    def solve(self) -> Floats:
        """G (G' V G + damping I)^-1 residual, of shape (n_rows, n_dampings).

        One run of Lanczos's method serves every damping.
        """
        residual, unknown, variances = (
            self.residual,
            self.unknown,
            self.chances * (1 - self.chances),
        )
        basis = np.zeros((len(unknown) + ITERATIONS, len(residual)))
        basis[: len(unknown)] = unknown
        scale = variances @ self.lengths / min(len(residual), len(variances)) + TINY
        vector, images, diagonal, norms = residual, [], [], list[float]()
        for at in range(len(unknown), len(basis)):
            vector = vector - basis[:at].T @ (basis[:at] @ vector)
            norm = float(np.linalg.norm(vector)) + TINY
            if norms and norm < 1e-4 * scale:
                break
            norms.append(norm)
            basis[at] = vector / norm
            images.append(self.along(basis[at]))
            diagonal.append(variances @ images[-1] ** 2)
            vector = self.total(variances * images[-1]) - diagonal[-1] * basis[at]
            vector -= norm * basis[at - 1] * (len(norms) > 1)
        values, vectors = eigh_tridiagonal(np.array(diagonal), np.array(norms[1:]))
        shrunk = norms[0] * vectors[0][:, None] / (values.clip(0)[:, None] + scale * DAMPINGS)
        return np.asarray(np.transpose(images) @ (vectors @ shrunk))


def against_squares(found: list[Gradients], chances: Floats) -> Floats:
    """How far the optimiser's mean squares fall short of each row's own squared gradients.

    A member's gradients are part of those means, so they cannot be far larger. It is 0 for a
    network that was saved without them.
    """
    kept, expected = np.full((2, len(chances)), TINY)
    for one in found:
        if (squares := one.parameter.mean_square) is None:
            continue
        inputs = np.ones((len(chances), 1)) if one.inputs is None else one.inputs**2
        errors = one.errors**2
        usual = inputs.T @ (errors * chances[:, None])
        for total, means in ((kept, np.atleast_2d(squares)), (expected, usual)):
            inverse = 1 / (means / (means.mean() + TINY) + 1e-4)
            total += np.sum((inputs @ inverse) * errors, axis=1)
    return np.asarray(np.log(kept / expected))


def _whitening(values: Floats, by_row: Floats) -> Floats:
    moments = values.T @ (values * by_row[:, None]) / (by_row.sum() + TINY)
    spreads, directions = eigh(moments)
    return np.asarray(directions / np.sqrt(spreads.clip(0) + FLOOR * spreads.mean() + TINY))


def _lengths(one: Gradients) -> Floats:
    inputs = 1 if one.inputs is None else np.sum(one.inputs**2, axis=1)
    return np.asarray(inputs * np.sum(one.errors**2, axis=1))


def _single(values: Floats) -> Floats:
    """In single precision, which is twice as quick. Denormal numbers, which are slow, become 0."""
    return np.where(np.abs(values) < 1e-12, 0, values).astype(np.float32)
