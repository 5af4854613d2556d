"""Does the equation explain the readings? If so, neighbours share none of their misfit."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import fdtrc

from fieldgate.epinn.answers import Array

SIGNIFICANCE = 0.01
SMALLEST_SPLIT = 5


@dataclass(frozen=True)
class Shared:
    """The part of some misfits that the members of a cell share: an analysis of variance."""

    p_value: float
    excess: float  # the sum of its squares, beyond what noise would give


class Neighbourhoods:
    """The readings, split in two again and again, so that structure of any size shows."""

    def __init__(self, points: Array) -> None:
        points = points / np.maximum(np.ptp(points, axis=0), 1e-12)
        self.levels: list[Any] = []  # each reading's cell, from one cell down to the smallest
        cells = [np.arange(len(points))]
        while not self.levels or len(cells) > self.levels[-1].max() + 1:
            labels = np.empty(len(points), int)
            labels[np.concatenate(cells)] = np.repeat(range(len(cells)), list(map(len, cells)))
            self.levels.append(labels)
            cells = [part for cell in cells for part in _halve(cell, points[cell])]

    def structured(self, standardised: Array) -> list[Any]:
        """The levels at which cells share more than chance allows."""
        threshold = SIGNIFICANCE / len(self.levels)
        return [level for level in self.levels if shared(standardised, level).p_value < threshold]

    def scatter(self, misfits: Array) -> Array:
        """What is left of each misfit without its closest neighbours' mean, scaled to be noise."""
        labels = self.levels[-1]
        count = np.bincount(labels)[labels]
        deviation = misfits - np.bincount(labels, misfits)[labels] / count
        return np.asarray(deviation * np.sqrt(count / (count - 1)))


def shared(misfits: Array, labels: Any) -> Shared:
    counts = np.bincount(labels)
    between = (np.bincount(labels, misfits) ** 2 / counts).sum()
    freedom = len(misfits) - len(counts)
    noise = max(misfits @ misfits - between, 1e-300) / freedom
    p_value = fdtrc(len(counts), freedom, between / len(counts) / noise)
    return Shared(float(p_value), float(max(between - len(counts) * noise, 0)))


def _halve(cell: Any, points: Array) -> list[Any]:
    """Cut across the longest side, near the middle, and between two sensors where it can."""
    if len(cell) < SMALLEST_SPLIT:
        return [cell]
    along = points[:, np.ptp(points, axis=0).argmax()]
    order = along.argsort(kind="stable")
    cuts = np.flatnonzero(np.diff(along[order])[1:-1]) + 2
    cut = cuts[np.abs(cuts - len(cell) / 2).argmin()] if len(cuts) else len(cell) // 2
    return [cell[order[:cut]], cell[order[cut:]]]
