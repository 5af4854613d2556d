"""Equations between readings: each residual over the noise that its sensors put into it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fieldgate.gate.predictors.channels import Channels
from fieldgate.readers.numbers import Array

# An ONNX graph when serving, and the torch module that it is made from in training.
Function = Callable[[Array], list[Array]]

LEAST_NUDGE = 1e-4  # of a reading, which float32 can tell from rounding
ROUNDING = 3e-7
UNDEFINED = 1e6  # the misfit of an equation that has no finite value on the readings
WEAK_PRIOR = 10.0  # times an estimate's spread, since it may come from an unfamiliar frame


class Imbalances(NamedTuple):
    """An equation that cannot be tested is all zeros. Slopes are for one standard unit."""

    misfit: Array  # (..., equations)
    now: Array  # (..., channels, equations): its slopes by this frame's readings,
    last: Array  # and by the last frame's


@dataclass(frozen=True)
class Equations:
    """The graph takes the readings of `sensors`, the way back to their last, and `constants`."""

    sensors: Array
    involved: Array  # (equations, those sensors)
    transient: Array  # the equations that have a derivative
    noise: Array  # of each of those sensors
    constants: Array  # the weight of the present in a step's mean, and the fitted unknowns
    constant_errors: Array  # rows whose outer products add up to their covariance
    inflation: Array


@dataclass(frozen=True)
class Transient:
    """A grid's equations in time. The graph gives a few statistics of each one's residual."""

    offset: Array  # is taken from each reading first
    inflation: Array  # of each statistic
    lines: Array  # which of the manifest's equations it belongs to


def evidence(imbalances: Imbalances) -> tuple[Array, Array, Array]:
    """For each channel, were it alone faulty: the misfit it explains, its error and its slope."""
    slopes = strongest_slopes(imbalances)
    length = np.sqrt(np.vecdot(slopes, slopes)) + 1e-9
    explained = np.vecdot(slopes, imbalances.misfit[..., None, :]) / length
    return explained, explained / length, length


def strongest_slopes(imbalances: Imbalances) -> Array:
    """A derivative shows a new error in some sensors, and a lasting one in others."""
    now = imbalances.now
    lasting = now + imbalances.last
    stronger = np.vecdot(lasting, lasting) > np.vecdot(now, now)
    return np.where(stronger[..., None], lasting, now)


class Balances:
    """Among named sensors. Readings are in their own units, with NaN for those to leave out."""

    def __init__(self, equations: Equations, graph: Function, channels: Channels) -> None:
        self._equations = equations
        self._graph = graph
        self._scale = scale = np.append(channels.unit, channels.scale[len(channels.unit) :])
        self.lines = np.arange(len(equations.inflation))
        used = len(equations.sensors)
        over_time = equations.involved & equations.transient[:, None]
        self._needs = np.concatenate([equations.involved, over_time], 1).T
        # The graph runs on the readings, then with each nudged in turn, then with each constant's.
        self._moved = np.flatnonzero(self._needs.any(1))
        self._rows = 1 + np.arange(len(self._moved))
        self._noise = np.tile(equations.noise, 2)[self._moved]
        self._places = np.append(equations.sensors, equations.sensors + len(scale))[self._moved]
        self._units = np.tile(scale, 2)[self._places, None]
        errors = equations.constant_errors
        shape = (1 + len(self._moved) + len(errors), 2 * used + errors.shape[1] + 1)
        self._template = np.zeros(shape)
        self._template[:, 2 * used : -1] = equations.constants
        self._template[1 + len(self._moved) :, 2 * used : -1] += errors

    def __call__(self, readings: Array, last: Array, elapsed: Array) -> Imbalances:
        misfit, spread, slopes = self.residuals(readings, last, elapsed)
        count = len(self._scale)
        every = np.zeros((len(readings), 2 * count, misfit.shape[1]))
        every[:, self._places] = slopes * self._units / spread[:, None]
        return Imbalances(misfit, every[:, :count], every[:, count:])

    def residuals(self, readings: Array, last: Array, elapsed: Array) -> tuple[Array, Array, Array]:
        """The misfits, their spreads, which are infinite where untested, and the slopes."""
        equations = self._equations
        both = np.concatenate([readings[:, equations.sensors], last[:, equations.sensors]], 1)
        used = len(equations.sensors)
        size = np.abs(both[:, self._moved])
        nudge = np.fmax(self._noise, LEAST_NUDGE * size)
        inputs = np.repeat(self._template[None], len(both), 0)
        inputs[:, :, : 2 * used] = both[:, None]
        inputs[:, :, -1] = elapsed
        inputs[:, self._rows, self._moved] += nudge
        # Changes are taken in float64, since float32 would lose them beside a large total.
        inputs[..., used : 2 * used] -= inputs[..., :used]
        with np.errstate(all="ignore"):
            (values,) = self._graph(inputs.reshape(-1, inputs.shape[2]).astype(np.float32))
            values = values.reshape(len(both), len(self._template), -1).astype(np.float64)
            effects = values[:, 1:] - values[:, :1]
            effects[~np.isfinite(effects)] = 0
            slopes = effects[:, : len(self._moved)] / nudge[..., None]
            rounding = size[..., None] * (ROUNDING * ~equations.transient)
            effects[:, : len(self._moved)] = slopes * np.fmax(self._noise[:, None], rounding)
            spread = np.sqrt(np.square(effects).sum(1) + 1e-60) * equations.inflation
            misfit = np.maximum(np.fmin(values[:, 0] / spread, UNDEFINED), -UNDEFINED)
        untested = np.isnan(both) @ self._needs
        misfit[untested] = 0
        spread[untested] = np.inf
        return misfit, spread, slopes

    def reconcile(
        self, frames: Array, elapsed: float, estimates: Array, spreads: Array, lasting: Array
    ) -> tuple[Array, Array]:
        """The estimates that satisfy the equations best, and their spreads: data reconciliation.

        `frames` are this one and the last. `estimates` are NaN for the sensors that are trusted. A
        `lasting` sensor had the same error in the last frame.
        """
        free = np.intersect1d(np.flatnonzero(~np.isnan(estimates)), self._equations.sensors)
        if not len(free):
            return estimates, spreads
        scale = self._scale[free]
        prior = np.diag(np.square(scale / (WEAK_PRIOR * spreads[free])))
        values = estimates.copy()
        for _ in range(5):
            now = np.where(np.isnan(values), frames[0], values)
            last = frames[1] + np.where(lasting, now - frames[0], 0)
            misfit, *slopes = (
                part[0] for part in self(now[None], last[None], np.array([[elapsed]]))
            )
            slope = slopes[0][free] + slopes[1][free] * lasting[free, None]
            covariance = np.linalg.inv(slope @ slope.T + prior)
            pull = slope @ misfit + prior @ ((values - estimates)[free] / scale)
            step = covariance @ pull
            values[free] -= step * scale
            if np.abs(step @ slope).max() < 2:  # so near that the equations are linear
                break
        spreads = spreads.copy()
        spreads[free] = np.minimum(spreads[free], np.sqrt(covariance.diagonal()) * scale)
        return values, spreads


class FieldBalances:
    """On a grid. They have no slopes, as the tests of single sensors find the suspects."""

    def __init__(self, transient: Transient, graph: Function, step: float) -> None:
        self._transient = transient
        self._graph = graph
        self._step = step
        self.lines = transient.lines

    def __call__(self, readings: Array, last: Array, elapsed: Array) -> Imbalances:
        offset = self._transient.offset
        inputs = np.concatenate([readings - offset, last - offset, elapsed], 1, dtype=np.float32)
        # One at a time, so that a field's sums round the same way in any batch.
        values = np.concatenate([self._graph(row[None])[0] for row in inputs])
        tested = np.isfinite(readings - last).any(1, keepdims=True)
        # A short step magnifies the noise in a rate, and a long one the error of its midpoint.
        steps = np.where(tested, elapsed / self._step, 1)
        spread = self._transient.inflation * np.maximum(1 / steps, np.square(steps))
        misfit = np.fmin(values / spread, UNDEFINED).clip(min=-UNDEFINED) * tested
        slopes = np.broadcast_to(0.0, (*readings.shape, misfit.shape[1]))
        return Imbalances(misfit, slopes, slopes)
