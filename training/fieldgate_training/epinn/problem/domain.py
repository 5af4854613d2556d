"""The box of the coordinates, scaled so that each spans [−1, 1], and meshes along its axes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fieldgate.epinn.answers import Array
from fieldgate_training.problem import Coordinate

TINY = 1e-300
BESIDE = 1e-10  # how far from a jump its two sides are taken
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

    def scaled(self, axis: int, values: Any) -> Array:
        """One coordinate from the user's units."""
        return np.asarray(self.inward(np.reshape(values, (-1, 1)))[:, axis])

    def along(self, axis: int, scaled: Any, xp: Any = np) -> Any:
        """One coordinate in the user's units."""
        warped = float(self.centre[axis]) + float(self.half[axis]) * scaled
        return xp.exp(warped) if self.log[axis] else warped

    def centred(self, axis: int, scaled: Any, xp: Any = np) -> Any:
        """The same less a constant, which keeps the digits of a time such as Unix's."""
        return self.along(axis, scaled, xp) if self.log[axis] else float(self.half[axis]) * scaled

    def stretch(self, axis: int, scaled: Any, xp: Any = np) -> Any:
        """The user's units in one scaled unit."""
        return float(self.half[axis]) * (self.along(axis, scaled, xp) if self.log[axis] else 1.0)


def _warp(xp: Any, log: Any, points: Any) -> Any:
    return xp.where(log, xp.log(xp.maximum(points, TINY)), points) if log.any() else points


def points_of(grid: Grid) -> Array:
    return np.stack(np.meshgrid(*grid, indexing="ij"), axis=-1).reshape(-1, len(grid))


def middles(breaks: Array) -> Array:
    return (breaks[1:] + breaks[:-1]) / 2


def in_cells(breaks: Array, nodes: Array) -> Array:
    """The same nodes of [−1, 1] in each cell."""
    return (middles(breaks)[:, None] + np.diff(breaks)[:, None] * nodes / 2).ravel()


def subdivide(breaks: Array, parts: int) -> Array:
    steps = np.arange(parts * (len(breaks) - 1) + 1) / parts
    return np.asarray(np.interp(steps, np.arange(len(breaks)), breaks))


def halved(breaks: Array, cells: Any) -> Array:
    return np.union1d(breaks, middles(breaks)[cells])


def merged(breaks: Array, *required: Array) -> Array:
    """A mesh that has the `required` breaks, and no others that would leave a sliver beside one.

    The last of them have the last word.
    """
    for number, each in enumerate(required):
        each = np.union1d(each[np.abs(each) < 1 - 3 * BESIDE], [-1, 1])
        each = each[np.diff(each, append=np.inf) > 3 * BESIDE]
        after = np.clip(each.searchsorted(breaks), 1, len(each) - 1)
        distance = np.minimum(each[after] - breaks, breaks - each[after - 1])
        widths = np.pad(np.diff(breaks), 1, "edge")
        room = 3 * BESIDE if number else np.minimum(widths[1:], widths[:-1]) / 4
        breaks = np.union1d(breaks[distance > room], each)
    return breaks


def regrade(breaks: Array, shrink: Any, growth: float) -> Array:
    """A mesh with each cell `shrink` times as wide, and at most `growth` wider than the next."""
    fine = subdivide(breaks, 8)
    slope = growth * middles(fine)
    width = np.repeat(np.diff(breaks) * shrink, 8)
    width = np.minimum.accumulate(width - slope) + slope
    width = np.minimum.accumulate((width + slope)[::-1])[::-1] - slope
    cells = np.append(0, np.cumsum(np.diff(fine) / width))
    return np.asarray(np.interp(np.linspace(0, cells[-1], int(cells[-1] + 1.99)), cells, fine))


def apply_along(matrix: Any, array: Array, axis: int) -> Array:
    """Multiply one axis of an array by a matrix."""
    moved = np.moveaxis(array, axis, 0)
    product = matrix @ moved.reshape(len(moved), -1)
    return np.asarray(np.moveaxis(product.reshape(len(product), *moved.shape[1:]), 0, axis))
