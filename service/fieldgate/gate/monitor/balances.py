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
    slopes: (
        Floats  # (n, readings, equations): of the misfit, by each reading and then each last one
    )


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
        self._last_row = {k - used: row for row, k in enumerate(self._moved.tolist()) if k >= used}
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
        slopes = slopes * (tested / spread)[:, None]
        return Residuals(misfit * tested, tested, spread, slopes)

    def blame(
        self, misfit: Floats, slopes: Floats, known: list[int], doubt: Floats
    ) -> dict[int, float]:
        """The fewest sensors whose errors explain one frame's broken equations, and those errors.

        Misfits are multiples of their limits. The `known` suspects are tried first, and may have
        been wrong in the last frame too. Where the equations cannot choose between other sensors,
        the one of the greatest `doubt` is taken.
        """
        sensors, involved = self._equations.sensors.tolist(), self._equations.involved
        suspects = [sensors.index(sensor) for sensor in known if sensor in sensors]

        def explain(chosen: list[int]) -> tuple[Floats, Floats, Floats]:
            """The errors of these sensors, and what they leave of the misfits and of the slopes."""
            earlier = [self._last_row[k] for k in chosen if k in suspects and k in self._last_row]
            basis = slopes[chosen + earlier]
            fit = np.linalg.pinv(basis, 1e-6)
            return misfit @ fit, misfit - misfit @ fit @ basis, slopes - slopes @ fit @ basis

        chosen, rest, free = list[int](), misfit, slopes
        while (broken := np.abs(rest) > 1).any() and len(chosen) < tuning.MOST_SUSPECTS:
            able = involved[broken].sum(0) > 0
            able[chosen] = False
            if not able.any():
                break
            free = free[: len(sensors)]
            explained = np.square(free @ rest) / (np.square(free).sum(1) + 1e-12) * able
            close = able & (explained >= min(explained.max() - tuning.TIE, 0.95 * explained.max()))
            likeliest = int(np.where(close, doubt[sensors], -1).argmax())
            chosen.append(next((k for k in suspects if able[k]), likeliest))
            _, rest, free = explain(chosen)
        for sensor in chosen[:-1][::-1]:  # a later one may have made it needless
            if (np.abs(explain(others := [k for k in chosen if k != sensor])[1]) <= 1).all():
                chosen = others
        return dict(zip([sensors[k] for k in chosen], explain(chosen)[0].tolist(), strict=False))
