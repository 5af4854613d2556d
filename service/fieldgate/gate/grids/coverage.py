"""Whether the sensors that have a reading are enough to judge a field."""

from functools import cached_property

import numpy as np

from fieldgate.gate import rule
from fieldgate.gate.gaussian import Gaussian
from fieldgate.gate.grids.batch import Mask
from fieldgate.gate.manifest import Thresholds
from fieldgate.gate.rule import Floats, Reason

MOST_HIDDEN = 0.5  # of the evidence for an offset or a tilt
WORTH_CHECKING = 0.1  # gaps that hold a smaller share of its residuals hide little of it


class Coverage:
    def __init__(self, exists: Mask, gaussian: Gaussian, thresholds: Thresholds) -> None:
        """`exists` is (components, rows, cols), and True where the grid has a sensor."""
        self._exists = exists
        self._gaussian = gaussian
        self._thresholds = thresholds
        self._count = np.count_nonzero(exists)
        self._down = _patches(exists.shape[1])
        self._across = _patches(exists.shape[2]).T.copy()
        self._patch = float(self._down[0].sum() * self._across[:, 0].sum())

    def __call__(self, present: Mask) -> tuple[list[int], list[int]]:
        """For each field, how many sensors it lacks, and the reason, if any, not to judge it."""
        gaps = (self._exists > present).astype(np.float32)
        holes = (self._down @ gaps @ self._across).reshape(len(gaps), -1).max(1).tolist()
        # As vectors, so that a field's sums do not depend on its batch.
        sums = (gaps.reshape(len(gaps), 1, -1) @ self._probes[1])[:, 0].tolist()
        counts: list[int] = []
        reasons: list[int] = []
        for has, hole, (count, *shares) in zip(present, holes, sums, strict=True):
            counts.append(round(count))
            if not rule.enough_sensors(count / self._count, hole / self._patch, self._thresholds):
                reasons.append(Reason.TOO_MANY_MISSING)
            else:
                reasons.append(Reason.GAPS_HIDE_FAULTS if self._hide_faults(has, shares) else 0)
        return counts, reasons

    def _hide_faults(self, present: Mask, shares: list[float]) -> bool:
        """Whether filling a field's gaps would explain an offset or a tilt away.

        Such a fault may show at few sensors, such as those beside a wall of known value.
        """
        residuals, _, most_absorbed = self._probes
        return max(shares) > WORTH_CHECKING and any(
            self._gaussian.absorbed(np.flatnonzero(~present), residual) > most
            for share, residual, most in zip(shares, residuals, most_absorbed, strict=True)
            if share > WORTH_CHECKING
        )

    @cached_property
    def _probes(self) -> tuple[Floats, Floats, Floats]:
        """For an offset and two tilts of each component: the residuals, each sensor's share of
        them (after a column of ones), and how much of the squared Mahalanobis length may go.
        """
        components, rows, cols = self._exists.shape
        y, x = np.meshgrid(np.linspace(-1, 1, rows), np.linspace(-1, 1, cols), indexing="ij")
        faults = np.eye(components)[:, None, :, None, None] * np.array([y**0, y, x])[:, None]
        faults = faults.reshape(3 * components, -1) / self._gaussian.deviation
        faults = (faults / np.abs(faults).max(1, keepdims=True)).astype(np.float32)
        residuals = self._gaussian.times(faults)
        visible = lengths = np.vecdot(faults, residuals)
        absent = np.flatnonzero(~self._exists)
        if len(absent):
            visible = lengths - [self._gaussian.absorbed(absent, each) for each in residuals]
        shares = np.square(residuals) * self._exists.ravel()
        shares /= shares.sum(1, keepdims=True)
        shares = np.pad(shares.T, ((0, 0), (1, 0)), constant_values=1)
        return residuals, shares, lengths - (1 - MOST_HIDDEN) * visible


def _patches(side: int) -> Floats:
    """Moving sums over a sixth of a side, as a matrix. On a long side there are only 64."""
    width = max(3, round(side / 6))
    starts = np.linspace(0, side - width, min(side - width + 1, 64))
    starts = starts.round()[:, None]
    return ((starts <= np.arange(side)) & (np.arange(side) < starts + width)).astype(np.float32)
