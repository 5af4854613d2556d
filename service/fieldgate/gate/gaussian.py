"""Clean frames as a Gaussian, which gives missing sensors their expected values."""

from collections.abc import Callable
from functools import cached_property, lru_cache
from itertools import count

import numpy as np
from numpy.typing import NDArray

from fieldgate.gate.rule import Floats

DENSE_UP_TO = 2560  # sensors; the matrix then takes 26 MB
BLOCK_READINGS = 2**16  # of the columns that are computed at once
RIDGE = 1e-6  # float32 gives the matrix no more digits than this
SOLVED = 0.05  # the largest residual that iteration leaves at a gap, in standard deviations
MOST_ITERATIONS = 200
CACHED_READINGS = 2**22  # of the columns of a larger one: a faulty sensor tends to stay faulty

Positions = NDArray[np.intp]


class Gaussian:
    """Frames are flat. `times` multiplies rows by C, the precision matrix with a unit diagonal.

    `deviation` is each sensor's standard deviation given all the others. Where a sensor depends
    only on its neighbours, `band` holds the distances from the diagonal at which C is not 0.
    """

    def __init__(
        self,
        mean: Floats,
        deviation: Floats,
        times: Callable[[Floats], Floats],
        band: Positions | None = None,
    ) -> None:
        self.mean = mean.ravel()
        self.deviation = deviation.ravel()
        self.times = times
        self._small = self.mean.size <= DENSE_UP_TO
        self.band = None if self._small else band
        self._computed = lru_cache(CACHED_READINGS // self.mean.size)(self._column)

    def column(self, sensor: int) -> Floats:
        return self._matrix[sensor] if self._small else self._computed(sensor)

    def neighbours(self, sensors: Positions) -> Positions:
        """A row for each sensor, of those within the band of it."""
        assert self.band is not None
        around: Positions = (sensors[:, None] + self.band).clip(0, self.mean.size - 1)
        return around

    def filled(self, frames: Floats, missing: NDArray[np.bool_]) -> Floats:
        """The frames with each missing sensor at its conditional mean, given the others."""
        known = (frames - self.mean) / self.deviation
        known[missing] = 0
        pulls = self.times(known) if self.band is None else None
        places = np.flatnonzero(missing)
        owners, sensors = np.divmod(places, self.mean.size)
        counts = np.bincount(owners)[owners]
        solution = np.empty(len(places))
        for number in set(counts.tolist()):  # frames with equally many gaps are solved together
            chosen = counts == number
            gaps = sensors[chosen].reshape(-1, number)
            if pulls is None:
                pairs = zip(gaps, owners[chosen][::number], strict=True)
                targets = np.array([self._rows(each)(known[owner]) for each, owner in pairs])
            else:
                targets = pulls.take(places[chosen]).reshape(-1, number)
            solution[chosen] = self._solve(gaps, targets, SOLVED).ravel()
        filled = frames.copy()
        filled.put(places, self.mean[sensors] - self.deviation[sensors] * solution)
        return filled

    def absorbed(self, gaps: Positions, residual: Floats) -> float:
        """How much of a squared Mahalanobis length goes when the sensors at `gaps` are filled."""
        at_gaps = residual[gaps]
        precision = SOLVED * float(np.abs(at_gaps).max())
        return float(at_gaps @ self._solve(gaps[None], at_gaps[None], precision)[0])

    def _solve(self, gaps: Positions, targets: Floats, precision: float) -> Floats:
        """For each row of `gaps`, with the part of C that they span."""
        if self._small:
            parts = self._matrix.take(gaps[:, :, None] * self.mean.size + gaps[:, None])
            return np.linalg.solve(parts, targets[..., None])[..., 0]  # NumPy works in float64
        pairs = zip(gaps, targets, strict=True)
        return np.array([self._conjugate_gradients(*pair, precision) for pair in pairs])

    def _column(self, sensor: int) -> Floats:
        if self.band is None:
            return self.times(np.eye(1, self.mean.size, sensor, np.float32))[0]  # type: ignore[no-any-return]
        column = np.zeros(self.mean.size, np.float32)
        around = sensor + self.band
        around = around[(around >= 0) & (around < len(column))]
        column[around] = self._matrix[sensor % len(self._matrix), around]
        return column

    def _rows(self, sensors: Positions) -> Callable[[Floats], Floats]:
        """The product of a frame with those sensors' rows of C."""
        if self.band is None:
            return lambda frame: self.times(frame[None])[0, sensors]
        around = self.neighbours(sensors)
        entries = self._matrix[sensors[:, None] % len(self._matrix), around]
        entries *= around - sensors[:, None] == self.band  # not where the frame ends
        return lambda frame: np.vecdot(entries, frame[around])

    @cached_property
    def _matrix(self) -> Floats:
        """Row k is the sum of C's columns k, k + period, and so on, no two of which overlap.

        This is Curtis, Powell and Reid's compression. Without a band, a row is a single column.
        """
        size = period = self.mean.size
        band = self.band
        if band is not None:
            period = next(n for n in count(len(band)) if len(set(band % n)) == len(band))
        matrix = np.empty((period, size), np.float32)
        sensors = np.arange(size)
        block = 1 + BLOCK_READINGS // size
        for start in range(0, period, block):
            rows = np.arange(start, min(start + block, period))
            matrix[rows] = self.times(np.float32(sensors % period == rows[:, None]))  # type: ignore[arg-type]
        matrix[sensors % period, sensors] += RIDGE
        return matrix

    def _conjugate_gradients(self, gaps: Positions, target: Floats, precision: float) -> Floats:
        rows = self._rows(gaps)
        whole = np.zeros(self.mean.size, np.float32)
        residual = direction = target.astype(np.float64)
        solution = np.zeros(len(gaps))
        energy = residual @ residual
        for _ in range(MOST_ITERATIONS):
            if not np.abs(residual).max() > precision:
                break
            whole[gaps] = direction
            product = rows(whole) + RIDGE * direction
            step = energy / (direction @ product)
            solution = solution + step * direction
            residual = residual - step * product
            direction = residual + residual @ residual / energy * direction
            energy = residual @ residual
        return solution
