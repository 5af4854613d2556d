"""An order of the readings in which each follows a neighbour, so that shared misfits show."""

from itertools import pairwise
from typing import Any

import numpy as np
from scipy.ndimage import median_filter

from fieldgate.epinn.answers import Array

SHORTEST_SERIES = 5  # readings that a sensor must take, on average, to make a series
MANY_SERIES = 8  # sensors side by side, from which their own errors can be told from the equation's
SPIKE = 8  # times the usual step among its neighbours


class Path:
    """Each sensor's series in turn, or else a tour through scattered points.

    Readings of different `kinds`, which are their solutions and runs, are never in one series.
    The series run along `time` if that is given, and otherwise along the axis that makes fewest.
    """

    def __init__(self, points: Array, kinds: Any, time: int | None = None) -> None:
        labels = [
            np.unique(np.c_[kinds, np.delete(points, axis, axis=1)], axis=0, return_inverse=True)[1]
            for axis in range(points.shape[1])
        ]
        axis = int(np.argmin([each.max(initial=0) for each in labels])) if time is None else time
        few = len(points) < (SHORTEST_SERIES if time is None else 2) * (
            labels[axis].max(initial=0) + 1
        )
        self.scattered = points.shape[1] > 1 and few
        self.series = kinds if self.scattered else labels[axis].ravel()
        self._along = _morton(points) if self.scattered else points[:, axis]
        self._kinds = kinds
        self._side_by_side = points.shape[1] == 2 and not self.scattered
        self._order = np.lexsort((self._along, self.series))

    def through(self, among: Any) -> tuple[Any, Any]:
        """The chosen readings in order, and whether each follows the one before in its series."""
        order = self._order[among[self._order]]
        return order, np.diff(self.series[order], prepend=-1) == 0

    def split(self, among: Any) -> list[Any]:
        order, follows = self.through(among)
        return np.split(order, np.flatnonzero(~follows)[1:])

    def correlation(self, misfits: Array, among: Any) -> tuple[float, float]:
        """Of each misfit with the next, and its standard error for white noise."""
        order, follows = self.through(among)
        return _correlation(misfits, among, order[:-1][follows[1:]], order[1:][follows[1:]])

    def correlation_across(self, misfits: Array, among: Any) -> float:
        """Of each misfit with the nearest of the next sensor's, or 1 unless those are many."""
        series = self.split(among)
        if not self._side_by_side or len(series) < MANY_SERIES * len(np.unique(self._kinds[among])):
            return 1.0
        pairs = []
        for one, other in pairwise(series):
            between = (self._along[other[1:]] + self._along[other[:-1]]) / 2
            if self._kinds[one[0]] == self._kinds[other[0]]:
                pairs.append([one, other[between.searchsorted(self._along[one])]])
        return _correlation(misfits, among, *np.hstack(pairs))[0]

    def spikes(self, values: Array) -> Any:
        """The readings that jump far out of their series. They must not steer the first fits."""
        spikes = np.zeros(len(values), bool)
        for own in () if self.scattered else self.split(~spikes):
            if len(own) > 11:
                steps = np.abs(np.diff(values[own], append=values[own[-2]]))
                usual = median_filter(steps, 11, mode="mirror") + np.median(steps)
                jumps = np.abs(values[own] - median_filter(values[own], 5, mode="mirror"))
                spikes[own] = (jumps > SPIKE * usual) & (usual > 0)
        return spikes


def _correlation(misfits: Array, among: Any, first: Any, second: Any) -> tuple[float, float]:
    if not len(first) or not misfits[among].any():
        return 0.0, 1.0
    products = np.mean(misfits[first] * misfits[second]) / np.mean(misfits[among] ** 2)
    return float(min(products, 1)), float(len(first) ** -0.5)


def _morton(points: Array) -> Any:
    """The place of each point along a Z-order curve."""
    dimensions = points.shape[1]
    ranks = points.argsort(axis=0).argsort(axis=0) * 2**16 // max(len(points), 1)
    return sum(
        ((ranks[:, axis] >> bit) & 1) << (bit * dimensions + axis)
        for bit in range(16)
        for axis in range(dimensions)
    )
