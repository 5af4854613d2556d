"""Equations among named sensors: each residual over the noise that its sensors put into it."""

from typing import NamedTuple

import numpy as np

from fieldgate.gate.monitor import tuning
from fieldgate.gate.monitor.estimator import Function
from fieldgate.gate.monitor.gaussian import Floats, Mask
from fieldgate.gate.monitor.parameters import Equations

# A reading is moved by at least this share of itself, which float32 can tell from rounding.
LEAST_NUDGE = 1e-4
ROUNDING = 3e-7
UNDEFINED = 1e6  # the misfit of an equation that has no finite value on the readings


class Residuals(NamedTuple):
    misfit: Floats  # (n, equations); 0 where one could not be tested
    tested: Mask
    spread: Floats  # of each residual
    slopes: Floats  # (n, sensors in equations, equations): of the misfit, by each reading


class Balances:
    def __init__(self, equations: Equations, graph: Function) -> None:
        self._equations, self._graph = equations, graph
        used = len(equations.sensors)
        self._noise = np.tile(equations.noise, 2)
        self._needs = np.concatenate(
            [equations.involved, equations.involved & equations.transient[:, None]], 1
        ).T
        # The graph runs on the readings, then with each nudged in turn, then with each constant's.
        self._moved = np.flatnonzero(self._needs.any(1))
        self._rows = 1 + np.arange(len(self._moved))
        errors = equations.constant_errors
        self._template = np.zeros(
            (1 + len(self._moved) + len(errors), 2 * used + errors.shape[1] + 1)
        )
        self._template[:, 2 * used : -1] = equations.constants
        self._template[1 + len(self._moved) :, 2 * used : -1] += errors

    def __call__(self, readings: Floats, last: Floats, elapsed: Floats) -> Residuals:
        """In the user's units, with NaN for a reading that is missing."""
        sensors, moved = self._equations.sensors, self._moved
        both = np.concatenate([readings[:, sensors], last[:, sensors]], 1)
        tested = ~(np.isnan(both) @ self._needs)
        size, noise = np.abs(both[:, moved]), self._noise[moved]
        nudge = np.fmax(noise, LEAST_NUDGE * size)
        inputs = np.repeat(self._template[None], len(both), 0)
        inputs[:, :, : both.shape[1]], inputs[:, :, -1] = both[:, None], elapsed
        inputs[:, self._rows, moved] += nudge
        values = self._graph(inputs.reshape(-1, inputs.shape[2]).astype(np.float32))[0]
        values = values.reshape(len(both), len(self._template), -1).astype(np.float64)
        with np.errstate(all="ignore"):
            effects = values[:, 1:] - values[:, :1]
            effects[~np.isfinite(effects)] = 0
            slopes = effects[:, : len(moved)] / nudge[..., None]
            effects[:, : len(moved)] = slopes * np.fmax(noise, ROUNDING * size)[..., None]
            spread = np.sqrt(np.square(effects).sum(1) + 1e-60) * self._equations.stretch
            misfit = np.fmin(values[:, 0] / spread, UNDEFINED).clip(min=-UNDEFINED)
        slopes = slopes[:, : len(sensors)] * (tested / spread)[:, None]
        return Residuals(misfit * tested, tested, spread, slopes)

    def blame(self, misfit: Floats, slopes: Floats, doubt: Floats) -> dict[int, float]:
        """The fewest sensors whose errors explain one frame's broken equations, and those errors.

        Misfits are multiples of their limits. Where the equations cannot choose between sensors,
        the one of the greatest `doubt` is taken.
        """
        sensors, chosen = self._equations.sensors, list[int]()
        rest, free, errors = misfit, slopes, np.empty(0)
        while (broken := np.abs(rest) > 1).any() and len(chosen) < tuning.MOST_SUSPECTS:
            length = np.square(free).sum(1)
            able = self._equations.involved[broken].any(0)
            able[chosen] = False
            if not able.any():
                break
            explained = np.where(able, np.square(free @ rest) / (length + 1e-300), -np.inf)
            close = explained >= min(explained.max() - tuning.TIE, 0.95 * explained.max())
            chosen.append(int(np.where(close, doubt[sensors], -1).argmax()))
            fit = np.linalg.pinv(slopes[chosen])
            errors = misfit @ fit
            rest, free = misfit - errors @ slopes[chosen], slopes - slopes @ fit @ slopes[chosen]
        return dict(zip(sensors[chosen].tolist(), errors.tolist(), strict=True))
