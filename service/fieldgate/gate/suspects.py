"""Which sensors disagree with the rest of their frame, by stepwise regression.

Clean frames d are taken as Gaussian with precision matrix Q. Sensor i's residual given all the
others is (Qd)ᵢ/√Qᵢᵢ, and a bias on sensor j adds a multiple of column j of C = Q/√(QᵢᵢQⱼⱼ) to the
residuals. The search looks for a few columns that account for all that is significant.
"""

from collections.abc import Callable, Collection
from functools import cache
from typing import NamedTuple

import numpy as np

from fieldgate.gate.rule import Floats

LEAST_VARIANCE = 1e-3  # of a residual once others are set aside; it starts at 1
LINKED = 0.95  # a sensor is beside the suspects where they cut its variance to this
BESIDE_A_SUSPECT, NORMAL_LIMIT = 3, 6.5
STANDS_OUT, MANY = 5, 256  # times the mean misfit: the largest of so many normal ones is less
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
    gaps: Collection[int] = (),
) -> Isolation:
    """Up to `most` sensors whose biases explain one frame's flat residuals.

    A sensor's misfit is the size of its residual times its `weight`. It is significant above the
    `allowance` for the frame's misfits. Filled `gaps` take on part of a neighbour's fault, so they
    may be set aside too, but are never named.
    """
    size = np.abs(residual)
    if gaps:
        weight = weight.copy()
        weight[list(gaps)] = weight.mean()  # a place without a sensor has none
    fit = _Regression(residual, cache(column))
    rounding, explained = ROUNDING * size.max(), False
    for step in range(2 * most + 1):  # the forward steps may take sound sensors too
        misfit = size * weight
        # By evidence and not by misfit: a lone fault then always outranks its neighbours.
        beyond = misfit > (limit := allowance(misfit))
        if step:
            beyond |= (misfit > _beside(limit)) & (fit.variance < LINKED)
        evidence = size * beyond
        if explained := not evidence[sensor := int(evidence.argmax())] > rounding:
            break
        if _is_widespread(misfit, misfit[sensor], limit, most):
            break
        fit.add(sensor)
        size = np.abs(fit.left) / np.sqrt(fit.variance)

    while fit.sensors:
        biases, errors = fit.estimate()
        significance = np.abs(biases) / errors * weight[fit.sensors]
        margin = significance / np.where(errors**-2 < LINKED, _beside(limit), limit)
        if margin.min() > 1 or len(fit.sensors) == 1 or not explained:
            order = [k for k in np.argsort(-significance).tolist() if fit.sensors[k] not in gaps]
            complete = explained and len(order) <= most
            return Isolation([fit.sensors[k] for k in order], biases[order], fit.left, complete)
        fit.remove(int(margin.argmin()))
    return Isolation([], residual[:0], residual, explained)


def _beside(limit: float) -> float:
    """The limit for a sensor beside a suspect, which hides part of its fault.

    Heavy tails raise the limit for any one of all the sensors. Here there are only a few.
    """
    return max(limit / BESIDE_A_SUSPECT, min(limit, NORMAL_LIMIT))


def _is_widespread(misfit: Floats, worst: float, limit: float, most: int) -> bool:
    """Whether the misfit is too even, or too many sensors share it, for a few to explain it."""
    usual = misfit.mean()
    even = len(misfit) > MANY and usual > limit / 2 and worst < STANDS_OUT * usual
    return bool(even or np.count_nonzero(misfit > max(limit, worst / 2)) > 2 * most)


class _Regression:
    """The residuals, less the chosen sensors' biases, by Gauss–Jordan elimination."""

    def __init__(self, residual: Floats, column: Callable[[int], Floats]) -> None:
        self.sensors: list[int] = []
        self.left = self._residual = residual
        self.variance: Floats = np.ones((), residual.dtype)
        self._column = column
        # Row k is 1 at chosen sensor k, and 0 at the other chosen ones.
        self._rows: Floats = np.empty((0, len(residual)), residual.dtype)

    def add(self, sensor: int) -> None:
        column = self._column(sensor)
        if self.sensors:
            column = column - column[self.sensors] @ self._rows
        row: Floats = column / max(column[sensor], LEAST_VARIANCE)
        if self.sensors:
            self._rows -= self._rows[:, sensor, None] * row
            self._rows = np.concatenate([self._rows, row[None]])
        else:
            self._rows = row[None]
        self.sensors.append(sensor)
        self.left = self.left - self.left[sensor] * row
        self.left[self.sensors] = 0
        self.variance = np.maximum(self.variance - column * row, LEAST_VARIANCE)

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
