"""An order of the readings in which each follows a neighbour, so that shared misfits show."""

from typing import Any

import numpy as np

from fieldgate.epinn.answers import Array

SHORTEST_SERIES = 5  # readings that a sensor must take, on average, to make a series


class Path:
    """Each sensor's series in turn, or else a tour through scattered points."""

    def __init__(self, points: Array, which: Any) -> None:
        labels = [
            np.unique(np.c_[which, np.delete(points, axis, axis=1)], axis=0, return_inverse=True)[1]
            for axis in range(points.shape[1])
        ]
        axis = int(np.argmin([each.max(initial=0) for each in labels]))
        series, along = labels[axis].ravel(), points[:, axis]
        if points.shape[1] > 1 and len(series) < SHORTEST_SERIES * (series.max(initial=0) + 1):
            series, along = which, _morton(points)
        self.order = np.lexsort((along, series))
        ordered = series[self.order]
        self.follows = np.r_[False, ordered[1:] == ordered[:-1]][: len(ordered)]
        self.longest = int(np.bincount(series).max(initial=0))

    def pairs(self, among: Any) -> tuple[Any, Any]:
        """The readings that follow one another, where both are `among` the chosen."""
        first, second = self.order[:-1], self.order[1:]
        kept = self.follows[1:] & among[first] & among[second]
        return first[kept], second[kept]


def _morton(points: Array) -> Any:
    """The place of each point along a Z-order curve."""
    bits, dimensions = 16, points.shape[1]
    ranks = points.argsort(axis=0).argsort(axis=0) * 2**bits // max(len(points), 1)
    return sum(
        ((ranks[:, axis] >> bit) & 1) << (bit * dimensions + axis)
        for bit in range(bits)
        for axis in range(dimensions)
    )
