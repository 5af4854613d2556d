"""Corruptions and sensor faults, for any grid. Sizes are in units of the data's spread.

Each takes fields of shape (n, ..., rows, cols) and returns a damaged copy.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter

Fields = NDArray[Any]
SEVERITIES = (0.1, 0.3, 0.5, 0.7, 0.9)


@dataclass(frozen=True)
class Faults:
    mean: float | Fields
    spread: float | Fields
    rng: np.random.Generator

    @property
    def corruptions(self) -> dict[str, Callable[[Fields, float], Fields]]:
        """The paper's four, each of a severity."""
        return {
            "gaussian": self.gaussian,
            "salt and pepper": self.salt_and_pepper,
            "structured": self.structured,
            "physics-violating": self.physics_violating,
        }

    def any_corruption(self, fields: Fields) -> Fields:
        """Each field under one of the corruptions, at one of the severities."""
        cases = list(product(self.corruptions.values(), SEVERITIES))
        drawn = self.rng.integers(len(cases), size=len(fields))
        damaged = fields.copy()
        for index, (corrupt, severity) in enumerate(cases):
            if (chosen := drawn == index).any():
                damaged[chosen] = corrupt(fields[chosen], severity)
        return damaged

    def gaussian(self, fields: Fields, size: float) -> Fields:
        return fields + size * self._noise(fields.shape)

    def salt_and_pepper(self, fields: Fields, share: float) -> Fields:
        draws = self.rng.random(fields.shape, np.float32)
        extremes = self.mean + np.where(draws < share / 2, -2, 2) * self.spread
        return np.where(draws < share, extremes, fields)

    def structured(self, fields: Fields, severity: float) -> Fields:
        """Blocks a quarter of the grid wide, 8×8 on the benchmark, are replaced by noise."""
        inside = np.zeros(fields.shape, bool)
        for _ in range(self.blocks(severity)):
            rows, cols = (self._stretch(fields, axis) for axis in (-2, -1))
            inside |= rows & cols
        return np.where(inside, self.mean + 0.5 * self._noise(fields.shape), fields)

    def blocks(self, severity: float) -> int:
        return max(1, int(5 * severity))

    def physics_violating(self, fields: Fields, severity: float) -> Fields:
        noise = self._noise(fields.shape)
        neighbours = (9 * uniform_filter(noise, 3, mode="constant", axes=(-2, -1)) - noise) / 8
        damaged: Fields = fields + severity**2 * (noise - neighbours)
        return damaged

    def dead(self, fields: Fields) -> Fields:
        return np.where(self._one_sensor(fields, margin=2), 0, fields)

    def spike(self, fields: Fields, size: float = 0.3) -> Fields:
        sign = self._each(fields, self.rng.choice([-1, 1], len(fields)))
        damaged: Fields = fields + size * self.spread * sign * self._one_sensor(fields, margin=0)
        return damaged

    def swap(self, fields: Fields) -> Fields:
        """Two rows, four apart, are exchanged."""
        damaged = fields.copy()
        for field, row in zip(
            damaged, self.rng.integers(fields.shape[-2] - 4, size=len(fields)), strict=True
        ):
            field[..., [row, row + 4], :] = field[..., [row + 4, row], :]
        return damaged

    def offset(self, fields: Fields, size: float = 0.1) -> Fields:
        return fields + size * self.spread

    def saturation(self, fields: Fields, severity: float) -> Fields:
        """Readings level off softly, towards 1/severity standard deviations above the mean."""
        room = self.spread / severity + np.finfo(np.float32).tiny
        return np.minimum(
            fields, self.mean + room * np.tanh(np.maximum(fields - self.mean, 0) / room)
        )

    def tilt(self, fields: Fields, size: float = 0.1) -> Fields:
        return fields + self.spread * np.linspace(-size, size, fields.shape[-1])

    def shift(self, fields: Fields) -> Fields:
        return np.roll(fields, 1, axis=-1)

    def gaps(self, fields: Fields, share: float = 0.05) -> Fields:
        return np.where(self.rng.random(fields.shape) < share, np.nan, fields)

    def _noise(self, shape: tuple[int, ...]) -> Fields:
        return self.spread * self.rng.standard_normal(shape, np.float32)

    def _stretch(self, fields: Fields, axis: int) -> Fields:
        """True along a random quarter of an axis, for each field."""
        length = fields.shape[axis]
        start = self._each(fields, self.rng.integers(length - length // 4 + 1, size=len(fields)))
        position = np.arange(length).reshape(-1, *[1] * (-1 - axis))
        inside: Fields = (start <= position) & (position < start + length // 4)
        return inside

    def _one_sensor(self, fields: Fields, margin: int) -> Fields:
        chosen = np.zeros(fields.shape, bool)
        margins = [0] * (fields.ndim - 3) + [margin, margin]
        where = (
            self.rng.integers(edge, length - edge, size=len(fields))
            for edge, length in zip(margins, fields.shape[1:], strict=True)
        )
        chosen[(np.arange(len(fields)), *where)] = True
        return chosen

    @staticmethod
    def _each(fields: Fields, values: Fields) -> Fields:
        return values.reshape(-1, *[1] * (fields.ndim - 1))
