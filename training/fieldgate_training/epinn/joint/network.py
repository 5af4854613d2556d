"""A small tanh network that carries its own derivatives forward, and its Jacobian in closed form.

Arrays are (channel, point, unit). Channel 0 is the value; the others are its derivatives along
the coordinates. Written out like this, a Jacobian costs about three forward passes.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from fieldgate.epinn.answers import Array

Channel = tuple[int, ...]  # the axes of a derivative: (), (i,) or (i, j)


class Step(NamedTuple):
    """One layer of a forward pass."""

    signal: Any
    inner: Any
    activation: Any


class Jet:
    """A set of derivatives, with the lower ones that they are computed from."""

    def __init__(self, wanted: Iterable[Channel] = ()) -> None:
        wanted = set(wanted)
        firsts = {(axis,) for channel in wanted for axis in channel}
        self.channels = sorted({(), *firsts, *wanted}, key=lambda channel: (len(channel), channel))
        place = self.channels.index
        self.seconds = [(place(c), place(c[:1]), place(c[1:])) for c in self.channels if c[1:]]

    def seed(self, points: Array) -> Array:
        """The points with their own derivatives: what the network takes."""
        seed = np.zeros((len(self.channels), *points.shape))
        seed[0] = points
        for row, channel in enumerate(self.channels):
            if len(channel) == 1:
                seed[row, :, channel[0]] = 1
        return seed


VALUE = Jet()


@dataclass(frozen=True)
class Network:
    """The shape alone. Weights are one flat vector, so that a solver can treat them as a point."""

    widths: tuple[int, ...]  # coordinates, hidden layers, 1
    sines: int = 0  # the first units of the first layer: tanh needs one for each half wave

    @cached_property
    def size(self) -> int:
        return sum((rows + 1) * columns for rows, columns in pairwise(self.widths))

    def layers(self, weights: Any) -> list[Any]:
        """Each layer's matrix, whose last row is the bias, as a view along the last axis."""
        layers, start = [], 0
        for rows, columns in pairwise(self.widths):
            stop = start + (rows + 1) * columns
            layers.append(weights[..., start:stop].reshape(*weights.shape[:-1], rows + 1, columns))
            start = stop
        return layers

    def forward(self, weights: Any, seed: Any, jet: Jet, xp: Any = np) -> tuple[Any, list[Step]]:
        """The output's channels, (channel, point), in NumPy or in torch."""
        steps: list[Step] = []
        signal = seed
        for layer in self.layers(weights):
            inner = signal @ layer[:-1]
            inner[0] += layer[-1]
            if len(steps) == len(self.widths) - 2:
                break
            steps.append(Step(signal, inner, activate(inner[0], self.sines_at(len(steps)), xp)))
            signal = _carry(inner, steps[-1].activation, jet)
        return inner[..., 0], [*steps, Step(signal, inner, None)]

    def backward(self, weights: Array, steps: list[Step], jet: Jet, sensitivity: Array) -> "Tape":
        """Differentiate one number a point, given its derivative by each output channel."""
        adjoints = [sensitivity[..., None]]
        layers = self.layers(weights)
        for depth in reversed(range(len(layers) - 1)):
            above = adjoints[-1] @ layers[depth + 1][:-1].T
            adjoints.append(_carry_back(above, steps[depth], self.sines_at(depth), jet))
        return Tape(self, [step.signal for step in steps], adjoints[::-1])

    def sines_at(self, depth: int) -> int:
        return 0 if depth else self.sines

    def initial(self, centres: Array, rng: np.random.Generator) -> Array:
        """Random weights, with each unit of the first layer turning at one of the `centres`."""
        weights = np.zeros(self.size)
        first, *later = self.layers(weights)
        dimensions, units = self.widths[:2]
        first[:-1] = rng.normal(size=(dimensions, units)) * 0.4 * units ** (1 / dimensions)
        first[-1] = -(first[:-1] * rng.choice(centres, units).T).sum(axis=0)
        for layer in later:
            layer[:-1] = rng.normal(size=layer[:-1].shape) * 0.7 / np.sqrt(len(layer))
        return weights

    def widened(self, weights: Array, wider: "Network", fresh: Array) -> Array:
        """Weights with which a wider network gives the same output: new units feed no old ones."""
        for old, new in zip(self.layers(weights), wider.layers(fresh), strict=True):
            rows, columns = old[:-1].shape
            new[:, :columns] = 0
            new[:rows, :columns], new[-1, :columns] = old[:-1], old[-1]
        return fresh


@dataclass(frozen=True)
class Tape:
    """A Jacobian in factors, many times smaller than the matrix itself."""

    network: Network
    signals: list[Array]
    adjoints: list[Array]

    def write_jacobian(self, out: Array) -> None:
        """Fill the first columns of `out` with a row for each point."""
        for layer, signal, adjoint in zip(
            self.network.layers(out), self.signals, self.adjoints, strict=True
        ):
            if len(signal) == 1:
                np.multiply(signal[0, :, :, None], adjoint[0, :, None], out=layer[:, :-1])
            else:
                np.matmul(signal.transpose(1, 2, 0), adjoint.transpose(1, 0, 2), out=layer[:, :-1])
            layer[:, -1] = adjoint[0]

    def pull_back(self, rows: Array) -> Array:
        """Jᵀ · rows."""
        gradient = np.empty(self.network.size)
        for layer, signal, adjoint in zip(
            self.network.layers(gradient), self.signals, self.adjoints, strict=True
        ):
            weighted = adjoint * rows[:, None]
            layer[:-1] = signal.reshape(-1, len(layer) - 1).T @ weighted.reshape(-1, layer.shape[1])
            layer[-1] = rows @ adjoint[0]
        return gradient


def activate(inner: Any, sines: int, xp: Any = np) -> tuple[Any, Any, Any]:
    """tanh, or sin for the first few units, with its first two derivatives."""
    value = xp.tanh(inner)
    slope = 1 - value * value
    curvature = -2 * value * slope
    if not sines:
        return value, slope, curvature
    sin, cos = xp.sin(inner[:, :sines]), xp.cos(inner[:, :sines])
    pairs = ((sin, value), (cos, slope), (-sin, curvature))
    return tuple(xp.concatenate([wave, rest[:, sines:]], axis=1) for wave, rest in pairs)


def _carry(inner: Any, activation: tuple[Any, Any, Any], jet: Jet) -> Any:
    """The chain rule, for every channel."""
    value, slope, curvature = activation
    if len(inner) == 1:
        return value[None]
    outer = inner * slope
    outer[0] = value
    for second, i, j in jet.seconds:
        outer[second] += curvature * inner[i] * inner[j]
    return outer


def _carry_back(above: Array, step: Step, sines: int, jet: Jet) -> Array:
    inner, (_, slope, curvature) = step.inner, step.activation
    adjoint: Array = above * slope
    if len(inner) > 1:
        adjoint[0] += curvature * np.einsum("cnu,cnu->nu", above[1:], inner[1:])
        third = slope * (4 - 6 * slope)
        third[:, :sines] = -slope[:, :sines]
        for second, i, j in jet.seconds:
            bent = above[second] * curvature
            adjoint[i] += bent * inner[j]
            adjoint[j] += bent * inner[i]
            adjoint[0] += third * above[second] * inner[i] * inner[j]
    return adjoint
