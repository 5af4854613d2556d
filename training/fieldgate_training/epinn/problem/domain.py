"""The box of the coordinates, scaled so that each spans [−1, 1], and meshes along its axes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fieldgate.epinn.answers import Array
from fieldgate_training.problem import Coordinate

TINY = 1e-300
FAR = 1e12  # scaled coordinates stop here, so that every answer is finite

Grid = Sequence[Array]  # the scaled values along each axis


@dataclass(frozen=True)
class Domain:
    log: Any  # for each coordinate, whether its logarithm is what is scaled
    centre: Array
    half: Array

    @staticmethod
    def of(coordinates: Iterable[Coordinate]) -> "Domain":
        axes = list(coordinates)
        log = np.array([axis.scale == "log" for axis in axes])
        low, high = _warp(np, log, np.array([axis.range for axis in axes]).T)
        return Domain(log, (low + high) / 2, (high - low) / 2)

    @property
    def dimensions(self) -> int:
        return len(self.half)

    def inward(self, points: Any, xp: Any = np) -> Any:
        scaled = (_warp(xp, self.log, points) - self.centre) / self.half
        return xp.minimum(xp.maximum(scaled, -FAR), FAR)

    def outward(self, scaled: Array) -> Array:
        warped = self.centre + self.half * scaled
        return np.where(self.log, np.exp(warped * self.log), warped)

    def along(self, axis: int, scaled: Any) -> Any:
        """One coordinate in the user's units."""
        warped = self.centre[axis] + self.half[axis] * scaled
        return np.exp(warped) if self.log[axis] else warped

    def stretch(self, axis: int, scaled: Any) -> Any:
        """The user's units in one scaled unit."""
        return self.half[axis] * (self.along(axis, scaled) if self.log[axis] else 1.0)

    def derivative(self, axis: int, scaled: Array, order: int, by_order: Any) -> Array:
        """Rows that differentiate in the user's units, from `by_order(k)` in scaled ones."""
        rows = by_order(order)
        if order == 2 and self.log[axis]:
            rows = rows - self.half[axis] * by_order(1)
        return np.asarray(rows / np.reshape(self.stretch(axis, scaled), (-1, 1)) ** order)


def _warp(xp: Any, log: Any, points: Any) -> Any:
    return xp.where(log, xp.log(xp.maximum(points, TINY)), points) if log.any() else points


def points_of(grid: Grid) -> Array:
    return np.stack(np.meshgrid(*grid, indexing="ij"), axis=-1).reshape(-1, len(grid))


def subdivide(breaks: Array, parts: int) -> Array:
    steps = np.arange(parts * (len(breaks) - 1) + 1) / parts
    return np.asarray(np.interp(steps, np.arange(len(breaks)), breaks))


def regrade(breaks: Array, shrink: Array, growth: float) -> Array:
    """A mesh with each cell `shrink` times as wide, and at most `growth` wider than the next."""
    fine = subdivide(breaks, 8)
    middle = (fine[1:] + fine[:-1]) / 2
    width = np.repeat(np.diff(breaks) * shrink, 8)
    width = np.minimum.accumulate(width - growth * middle) + growth * middle
    width = np.minimum.accumulate((width + growth * middle)[::-1])[::-1] - growth * middle
    cells = np.append(0, np.cumsum(np.diff(fine) / width))
    return np.asarray(np.interp(np.linspace(0, cells[-1], int(cells[-1] + 1.99)), cells, fine))


def apply_along(matrix: Any, array: Array, axis: int) -> Array:
    """Multiply one axis of an array by a matrix."""
    moved = np.moveaxis(array, axis, 0)
    product = matrix @ moved.reshape(len(moved), -1)
    return np.asarray(np.moveaxis(product.reshape(len(product), *moved.shape[1:]), 0, axis))
