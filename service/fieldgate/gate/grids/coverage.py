"""Whether the sensors that have a reading are enough to judge a field."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fieldgate.gate import rule
from fieldgate.gate.gaussian import Gaussian
from fieldgate.gate.manifest import Thresholds
from fieldgate.gate.rule import Floats

PATCHES_A_SIDE, SMALLEST_PATCH = 6, 3
MOST_HIDDEN = 0.5  # of the evidence for an offset or a tilt
WORTH_CHECKING = 0.1  # gaps that hold a smaller share of its residuals hide little of it

Mask = NDArray[np.bool_]


class Coverage:
    def __init__(self, exists: Mask, gaussian: Gaussian, thresholds: Thresholds) -> None:
        """`exists` is (components, rows, cols), and True where the grid has a sensor."""
        self._exists, self._gaussian, self._thresholds = exists, gaussian, thresholds
        self._count = np.count_nonzero(exists)
        self._down, self._across = _patches(exists.shape[1]), _patches(exists.shape[2]).T.copy()
        self._patch = float(self._down[0].sum() * self._across[:, 0].sum())

    def too_few(self, present: Mask) -> Mask:
        """For each field, whether too many sensors are missing, overall or in one patch."""
        gaps = (self._exists > present).astype(np.float32)
        missing = gaps.sum((1, 2, 3), np.float64) / self._count
        hole = (self._down @ gaps @ self._across).max((1, 2, 3)) / self._patch
        return ~rule.enough_sensors(missing, hole, self._thresholds)

    def hide_faults(self, present: Mask) -> Mask:
        """For each field, whether filling its gaps would explain an offset or a tilt away.

        Such a fault may show at few sensors, such as those beside a wall of known value.
        """
        residuals, shares, most_absorbed = self._probes
        hidden = np.zeros(len(present), bool)
        at_gaps = ~present.reshape(len(present), 1, -1) @ shares
        for field, _, probe in zip(*np.nonzero(at_gaps > WORTH_CHECKING), strict=True):
            absorbed = self._gaussian.absorbed(np.flatnonzero(~present[field]), residuals[probe])
            hidden[field] |= absorbed > most_absorbed[probe]
        return hidden

    @cached_property
    def _probes(self) -> tuple[Floats, Floats, Floats]:
        """For an offset and two tilts of each component: the residuals, each sensor's share of
        them, and how much of the squared Mahalanobis length may go.
        """
        components, rows, cols = self._exists.shape
        y, x = np.meshgrid(np.linspace(-1, 1, rows), np.linspace(-1, 1, cols), indexing="ij")
        faults = np.eye(components)[:, None, :, None, None] * np.array([y**0, y, x])[:, None]
        faults = faults.reshape(3 * components, -1) / self._gaussian.deviation
        faults = (faults / np.abs(faults).max(1, keepdims=True)).astype(np.float32)
        residuals = self._gaussian.times(faults)
        visible = lengths = np.vecdot(faults, residuals)
        if len(absent := np.flatnonzero(~self._exists)):
            visible = lengths - [self._gaussian.absorbed(absent, each) for each in residuals]
        shares = np.square(residuals) * self._exists.ravel()
        shares /= shares.sum(1, keepdims=True)
        return residuals, shares.T.copy(), lengths - (1 - MOST_HIDDEN) * visible


def _patches(side: int) -> Floats:
    """Moving sums along a side, as a matrix. On a long side they start at every few sensors."""
    width = max(SMALLEST_PATCH, round(side / PATCHES_A_SIDE))
    starts = np.linspace(0, side - width, min(side - width + 1, 64)).round()[:, None]
    return ((starts <= np.arange(side)) & (np.arange(side) < starts + width)).astype(np.float32)
