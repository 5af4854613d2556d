"""The fit's own units: each coordinate spans [−1, 1], and the readings have unit variance."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fieldgate.epinn.answers import Array
from fieldgate_training.problem import Coordinate

TINY = 1e-300
FAR = 1e12  # scaled coordinates stop here, so that every answer is finite


@dataclass(frozen=True)
class Scales:
    log: Any  # for each coordinate, whether its logarithm is what is scaled
    centre: Array
    half: Array
    offset: float
    spread: float

    @classmethod
    def of(cls, coordinates: list[Coordinate], values: Array) -> "Scales":
        log = np.array([axis.scale == "log" for axis in coordinates])
        low, high = _warp(np, log, np.array([axis.range for axis in coordinates]).T)
        return cls(log, (low + high) / 2, (high - low) / 2, values.mean(), values.std())

    def inward(self, points: Any, xp: Any = np) -> Any:
        scaled = (_warp(xp, self.log, points) - self.centre) / self.half
        return xp.minimum(xp.maximum(scaled, -FAR), FAR)

    def outward(self, scaled: Array) -> Array:
        warped = self.centre + self.half * scaled
        return np.where(self.log, np.exp(warped * self.log), warped)


def _warp(xp: Any, log: Any, points: Any) -> Any:
    return xp.where(log, xp.log(xp.maximum(points, TINY)), points) if log.any() else points
