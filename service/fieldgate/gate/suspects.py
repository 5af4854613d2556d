"""Which sensors disagree with the rest of their frame, by stepwise regression.

Clean frames d are taken as Gaussian with precision matrix Q. Sensor i's residual given all the
others is (Qd)ᵢ/√Qᵢᵢ, and a bias on sensor j adds a multiple of column j of C = Q/√(QᵢᵢQⱼⱼ) to the
residuals. The search looks for a few columns that account for all that is significant.
"""

from collections.abc import Callable, Container
from functools import cache
from typing import NamedTuple

import numpy as np

from fieldgate.gate.rule import Floats

LEAST_VARIANCE = 1e-3  # of a residual once others are set aside; it starts at 1
ROUNDING = 3e-6  # in float32, a residual this far below the largest means nothing


class Isolation(NamedTuple):
    sensors: list[int]  # worst first
    biases: Floats  # of each of those, in the residuals' units
    left: Floats  # every sensor's residual once the biases are removed
    complete: bool  # whether they are few, and nothing significant is left


def isolate(
    residual: Floats,
    weight: Floats,
    column: Callable[[int], Floats],
    allowance: Callable[[Floats], float],
    most: int,
    gaps: Container[int] = (),
) -> Isolation:
    """Up to `most` sensors whose biases explain one frame's flat residuals.

    A sensor's misfit is the size of its residual times its `weight`. It is significant above the
    `allowance` for the frame's misfits. Filled `gaps` take on part of a neighbour's fault, so they
    may be set aside too, but are never named.
    """
    size = np.abs(residual)
    fit = _Regression(residual, cache(column))
    rounding, explained = ROUNDING * size.max(), False
    for _ in range(2 * most + 1):  # the forward steps may take sound sensors too
        misfit = size * weight
        excess = misfit - (limit := allowance(misfit))
        # By evidence and not by misfit: a lone fault then always outranks its neighbours.
        evidence = size * (excess > 0)
        if explained := not evidence[sensor := int(evidence.argmax())] > rounding:
            break
        response = fit.add(sensor)
        removed = misfit[sensor] ** 2 * np.vdot(response, response)
        if fit.sensors[1:] and np.vdot(over := excess.clip(0), over) > most * removed:
            break  # steps of this size could not explain the rest
        size = np.abs(fit.left) / np.sqrt(fit.variance)

    while fit.sensors:
        biases, errors = fit.estimate()
        significance = np.abs(biases) / errors * weight[fit.sensors]
        if significance.min() > limit or len(fit.sensors) == 1:
            order = [k for k in np.argsort(-significance).tolist() if fit.sensors[k] not in gaps]
            complete = explained and len(order) <= most
            return Isolation([fit.sensors[k] for k in order], biases[order], fit.left, complete)
        fit.remove(int(significance.argmin()))
    return Isolation([], residual[:0], residual, explained)


class _Regression:
    """The residuals, less the chosen sensors' biases, by Gauss–Jordan elimination."""

    def __init__(self, residual: Floats, column: Callable[[int], Floats]) -> None:
        self.sensors: list[int] = []
        self.left = self._residual = residual
        self.variance: Floats = np.ones((), residual.dtype)
        self._column = column
        # Row k is 1 at chosen sensor k, and 0 at the other chosen ones.
        self._rows: Floats = np.empty((0, len(residual)), residual.dtype)

    def add(self, sensor: int) -> Floats:
        """Returns how the residuals that were left respond to that sensor."""
        column = self._column(sensor)
        if self.sensors:
            column = column - column[self.sensors] @ self._rows
        row: Floats = column / max(column[sensor], LEAST_VARIANCE)
        if self.sensors:
            self._rows = np.vstack([self._rows - self._rows[:, sensor, None] * row, row])
        else:
            self._rows = row[None]
        self.sensors.append(sensor)
        self.left = self.left - self.left[sensor] * row
        self.left[self.sensors] = 0
        self.variance = np.maximum(self.variance - column * row, LEAST_VARIANCE)
        return row

    def remove(self, position: int) -> None:
        inverse = self._inverse()
        row, link = self._rows[position], inverse[:, position] / inverse[position, position]
        self._rows = np.delete(self._rows - link[:, None].astype(row.dtype) * row, position, 0)
        del self.sensors[position]
        self.left = self._residual - self._residual[self.sensors] @ self._rows

    def estimate(self) -> tuple[Floats, Floats]:
        """The chosen sensors' biases, and their standard errors."""
        inverse = self._inverse()
        return inverse @ self._residual[self.sensors], np.sqrt(np.abs(inverse.diagonal()))

    def _inverse(self) -> Floats:
        block = np.array([self._column(each)[self.sensors] for each in self.sensors], np.float64)
        return 1 / block if len(block) == 1 else np.linalg.inv(block.T)
