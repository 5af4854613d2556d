"""A small tanh network that carries its derivatives forward with its values."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from fieldgate.epinn.answers import Array
from fieldgate_training.epinn.errors.evidential import Evidence
from fieldgate_training.epinn.problem.domain import Domain

Axes = tuple[int, ...]  # of a derivative: (), (i,) or (i, j)
Signals = dict[Axes, Any]


@dataclass(frozen=True)
class Network:
    """The shape alone. Its weights are one flat vector, or a row of them for each point."""

    widths: tuple[int, ...]  # coordinates, hidden layers, solutions
    sines: int = 0  # the first units of the first layer, as tanh needs a unit for each half wave

    @property
    def size(self) -> int:
        return sum((rows + 1) * columns for rows, columns in pairwise(self.widths))

    def layers(self, weights: Any) -> list[tuple[Any, Any]]:
        """Each layer's matrix and bias, as views."""
        layers = []
        start = 0
        for rows, columns in pairwise(self.widths):
            stop = start + (rows + 1) * columns
            both = weights[..., start:stop].reshape(*weights.shape[:-1], rows + 1, columns)
            layers.append((both[..., :-1, :], both[..., -1:, :]))
            start = stop
        return layers

    def __call__(self, weights: Any, signals: Signals, xp: Any = np) -> tuple[Signals, Any]:
        """The output with the same derivatives as the input, and the last hidden layer."""
        *hidden, (last, last_bias) = self.layers(weights)
        for depth, (matrix, bias) in enumerate(hidden):
            inner = {axes: signal @ matrix for axes, signal in signals.items()}
            value, *slopes = _activate(
                inner.pop(()) + bias, 0 if depth else self.sines, bool(inner), xp
            )
            signals = {(): value} | {axes: slopes[0] * each for axes, each in inner.items()}
            for i, j in (axes for axes in inner if len(axes) == 2):
                signals[i, j] = signals[i, j] + slopes[1] * inner[i,] * inner[j,]
        output = {axes: signal @ last for axes, signal in signals.items()}
        return output | {(): output[()] + last_bias}, signals[()]


def random_network(
    rng: np.random.Generator, widths: list[int], waves: list[tuple[int, float]]
) -> tuple[Network, Array]:
    """Each tanh unit of the first layer turns somewhere in the domain.

    `waves` gives the axis and frequency of each pair of sine units.
    """
    dimensions, first, *later = widths
    network = Network((dimensions, first + 2 * len(waves), *later), 2 * len(waves))
    weights = np.zeros(network.size)
    (matrix, bias), *rest = network.layers(weights)
    matrix[:] = rng.normal(size=matrix.shape) * 0.4 * first ** (1 / dimensions)
    bias[:] = -(matrix * rng.uniform(-1, 1, matrix.shape)).sum(axis=0)
    for number, (axis, frequency) in enumerate(waves):
        matrix[:, 2 * number : 2 * number + 2] = frequency * np.eye(dimensions)[:, [axis]]
        bias[:, 2 * number : 2 * number + 2] = 0, np.pi / 2
    for matrix, _ in rest:
        matrix[:] = rng.normal(size=matrix.shape) * 0.7 / np.sqrt(len(matrix))
    return network, weights


def _activate(inner: Any, sines: int, slopes: bool, xp: Any) -> list[Any]:
    """tanh, or sin for the first few units, and if wanted its first two derivatives."""
    value = xp.tanh(inner[..., sines:] if sines else inner)
    slope = 1 - value * value
    found = [value, slope, -2 * value * slope] if slopes else [value]
    if not sines:
        return found
    sin = xp.sin(inner[..., :sines])
    waves = [sin, xp.cos(inner[..., :sines]), -sin] if slopes else [sin]
    return [xp.concatenate(pair, axis=-1) for pair in zip(waves, found, strict=True)]


def inputs(domain: Domain, points: Array, derivatives: Iterable[Axes] = ()) -> Signals:
    """Scaled points with their derivatives by the user's coordinates, as (point, 1, axis)."""
    signals: Signals = {(): points[:, None]}
    for axes in sorted({part for each in derivatives for part in (each, each[:1], each[1:])}):
        if axes:
            axis = axes[0]
            signals[axes] = np.zeros_like(signals[()])
            slope = 1 / domain.stretch(axis, points[:, axis])
            bend = -domain.half[axis] * slope**2 * (domain.log[axis] and axes[-1] == axis)
            signals[axes][:, 0, axis] = slope if len(axes) == 1 else bend
    return signals


def evidence_of(head: Any, hidden: Any, xp: Any = np) -> Evidence:
    """ν, α and β, which are three more outputs of the last layer for each solution."""
    # A bare softplus can reach 0, and σ_p infinity.
    positive = xp.log(1 + xp.exp(hidden @ head[:-1] + head[-1])) + 1e-6
    count = head.shape[1] // 3
    nu, alpha, beta = (positive[..., k * count : (k + 1) * count] for k in range(3))
    return Evidence(nu, 1 + alpha, beta)
