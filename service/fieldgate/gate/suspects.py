"""Which sensors disagree with the rest of their frame, by stepwise regression.

Clean frames d are taken as Gaussian with precision matrix Q. Sensor i's residual given all the
others is (Qd)ᵢ/√Qᵢᵢ, and a bias on sensor j adds a multiple of column j of C = Q/√(QᵢᵢQⱼⱼ) to the
residuals. The search looks for a few columns that account for all that is significant.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fieldgate.gate.gaussian import Positions
from fieldgate.gate.rule import Floats

LEAST_VARIANCE = 1e-3  # of a residual once others are set aside; it starts at 1
LINKED = 0.95  # a sensor is beside the suspects where they cut its variance to this
ROUNDING = 3e-6  # in float32, a residual this far below the largest means nothing
MANY = 256  # sensors
STANDS_OUT = 5  # times the mean misfit: the largest of so many normal ones is less
MOST_DISTURBED = 45  # residuals that one bias moves in a Markov random field

Mask = NDArray[np.bool_]


class Isolation(NamedTuple):
    sensors: list[int]  # worst first
    errors: Floats  # their biases, and the other sensors' residuals once those are removed
    complete: bool  # whether they are few, and nothing significant is left


def isolate(
    residuals: Floats,
    weights: Floats,
    column: Callable[[int], Floats],
    allowance: Callable[[float], float],
    most: int,
    present: Mask | None = None,
    elsewhere: tuple[int, float] = (0, 0.0),
) -> list[Isolation]:
    """For each flat frame, up to `most` sensors whose biases explain its residuals.

    A sensor's misfit is the size of its residual times its weight. It is significant above the
    `allowance` for the frame's mean misfit. Filled gaps take on part of a neighbour's fault, so
    they may be set aside too, but are never named. `elsewhere` is the number and the total misfit
    of any sensors that have been left out of the search.
    """
    if present is not None:  # a place without a sensor has no weight
        weights = np.where(present, weights, weights.mean(1, keepdims=True))
    fit = _Regression(residuals)
    count = residuals.shape[1] + elsewhere[0]
    searches = active = [
        _Search(*each, most, count) for each in zip(residuals, weights, strict=True)
    ]
    for _ in range(2 * most + 1):  # the forward steps may take sound sensors too
        size = fit.standardised()
        misfits = size * weights
        means = [(total + elsewhere[1]) / count for total in np.add.reduce(misfits, 1).tolist()]
        limits = [allowance(mean) for mean in means]
        beyond = misfits > np.array(limits, size.dtype)[:, None]
        if fit.variance is not None:
            lower = np.array([*map(_beside, limits)], size.dtype)[:, None]
            beyond |= (misfits > lower) & (fit.variance < LINKED)
        # By evidence and not by misfit: a lone fault then always outranks its neighbours.
        evidence = size * beyond
        strongest = evidence.argmax(1).tolist()
        going = []
        for row, (search, sensor) in enumerate(zip(active, strongest, strict=True)):
            search.limit = limits[row]
            search.left = fit.left[row]
            if search.goes_on(evidence.item(row, sensor), misfits[row], sensor, means[row]):
                search.columns[sensor] = column(sensor)
                going.append(row)
        if not going:
            break
        if len(going) < len(active):
            active = [active[row] for row in going]
            weights = weights[going]
            fit.keep(going)
        taken = [strongest[row] for row in going]
        columns = [search.columns[sensor] for search, sensor in zip(active, taken, strict=True)]
        fit.add(taken, np.array(columns, residuals.dtype))
    else:
        for search, left in zip(active, fit.left, strict=True):
            search.left = left
    return [
        search.pruned(None if present is None else present[row])
        for row, search in enumerate(searches)
    ]


def isolate_locally(
    residual: Floats,
    weight: Floats,
    column: Callable[[int], Floats],
    allowance: Callable[[float], float],
    most: int,
    present: Mask | None,
    neighbours: Callable[[Positions], Positions],
) -> Isolation:
    """As `isolate`, for one large frame in which a bias moves only its neighbours' residuals.

    The search keeps to the surroundings of the misfits that could be significant.
    """
    misfit = np.abs(residual) * weight
    total = float(misfit.sum())
    chosen = misfit > _beside(allowance(total / len(misfit)))
    near = np.flatnonzero(chosen)
    if not 0 < len(near) <= MOST_DISTURBED * most:
        return Isolation([], residual, not len(near))
    for _ in range(2):  # the middle of a faulty patch agrees with its neighbours
        chosen[neighbours(near)] = True
        near = np.flatnonzero(chosen)
    ((sensors, errors, complete),) = isolate(
        residual[None, near],
        weight[None, near],
        lambda k: column(near.item(k))[near],
        allowance,
        most,
        None if present is None else present[None, near],
        (len(misfit) - len(near), total - float(misfit[near].sum())),
    )
    residual = residual.copy()
    residual[near] = errors
    return Isolation(near[sensors].tolist(), residual, complete)


def _beside(limit: float) -> float:
    """The limit for a sensor beside a suspect, which hides part of its fault.

    Heavy tails raise the limit for any one of all the sensors. Here there are only a few, so it
    may be a third as high, down to that of normal residuals.
    """
    return max(limit / 3, min(limit, 6.5))


class _Search:
    """One frame's part in the search."""

    def __init__(self, residual: Floats, weight: Floats, most: int, count: int) -> None:
        self.columns: dict[int, Floats] = {}  # of the sensors taken, in order
        self.left = self._residual = residual
        self.limit = self._rounding = 0.0
        self._weight = weight
        self._most = most
        self._explained = False
        self._count = count  # of the whole frame's sensors

    def goes_on(self, evidence: float, misfit: Floats, sensor: int, mean: float) -> bool:
        """Whether the next sensor is significant, and a few could still explain the misfit."""
        self._rounding = self._rounding or ROUNDING * evidence
        self._explained = not evidence > self._rounding
        if self._explained:
            return False
        worst = misfit.item(sensor)
        few = 2 * self._most
        even = mean > self.limit / 2 and worst < STANDS_OUT * mean
        if even and self._count > MANY:
            return False
        large = max(self.limit, worst / 2)
        return mean * self._count <= few * large or int(np.count_nonzero(misfit > large)) <= few

    def pruned(self, present: Mask | None) -> Isolation:
        """The backward steps: one at a time, a sensor whose bias is within the limit is dropped."""
        if not self.columns:
            return Isolation([], self.left, self._explained)
        sensors, biases = self._kept()
        errors = self.left
        if len(sensors) < len(self.columns):
            errors = self._residual - np.array(biases) @ [self.columns[each] for each in sensors]
        named = []
        for sensor, bias in zip(sensors, biases, strict=True):
            if present is None or present[sensor]:
                errors[sensor] = bias
                named.append(sensor)
        return Isolation(named, errors, self._explained and len(named) <= self._most)

    def _kept(self) -> tuple[list[int], list[float]]:
        """The sensors, worst first, and their biases."""
        sensors = list(self.columns)
        while len(sensors) > 1:
            taken = np.array(sensors)
            inverse = np.linalg.inv(np.array([self.columns[k][taken] for k in sensors], float).T)
            biases = inverse @ self._residual[taken]
            variances = np.abs(inverse.diagonal())
            significance = np.abs(biases) / np.sqrt(variances) * self._weight[taken]
            linked = variances * LINKED > 1
            margin = significance / np.where(linked, _beside(self.limit), self.limit)
            if margin.min() > 1 or not self._explained:
                order = np.argsort(-significance)
                return taken[order].tolist(), biases[order].tolist()
            del sensors[margin.argmin()]
        (only,) = sensors
        return sensors, [self._residual.item(only) / self.columns[only].item(only)]


class _Regression:
    """Frames' residuals, less their chosen sensors' biases, by Cholesky's elimination.

    The frames advance together, since a NumPy call costs more than one frame's arithmetic.
    """

    def __init__(self, residuals: Floats) -> None:
        self.left = residuals
        self.variance: Floats | None = None  # of what is left; None while it is still 1
        self._factor = np.empty_like(residuals[:, None])  # a row for each step, and room for more
        self._sensors = np.empty((len(residuals), 0), int)

    def standardised(self) -> Floats:
        size: Floats = np.abs(self.left)
        return size if self.variance is None else size / np.sqrt(self.variance)

    def keep(self, frames: list[int]) -> None:
        self.left = self.left[frames]
        self._factor = self._factor[frames]
        self._sensors = self._sensors[frames]
        self.variance = None if self.variance is None else self.variance[frames]

    def add(self, sensors: list[int], columns: Floats) -> None:
        """One more sensor for each frame, with its column."""
        frames = np.arange(len(sensors))[:, None]
        new = np.array(sensors)[:, None]
        step = self._sensors.shape[1]
        if step:
            earlier = self._factor[:, :step]
            columns = columns - (earlier[frames, :, new] @ earlier)[:, 0]
        if step == self._factor.shape[1]:
            self._factor = np.concatenate([self._factor, np.empty_like(self._factor)], 1)
        root = np.sqrt(np.maximum(columns[frames, new], LEAST_VARIANCE))
        row = columns / root
        self._factor[:, step] = row
        self._sensors = np.concatenate([self._sensors, new], 1)
        self.left = self.left - self.left[frames, new] / root * row
        self.left[frames, self._sensors] = 0
        variance = 1 if self.variance is None else self.variance
        self.variance = np.maximum(variance - row * row, LEAST_VARIANCE)
