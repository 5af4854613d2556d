"""Frames in order, as flat rows, whatever their layout."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np

from fieldgate.errors import ProblemError
from fieldgate.readers.numbers import Array

FOLDS = 5
LAST_FOLD = FOLDS - 1


@dataclass(frozen=True)
class Recording:
    readings: Array  # (n, sensors), with NaN for gaps
    times: Array | None
    positions: Array  # of each frame in its file
    starts: Array  # true for a frame that does not follow on from the one before
    groups: Array
    classes: Array | None = None

    def __len__(self) -> int:
        return len(self.readings)

    def __getitem__(self, chosen: Array) -> Self:
        """The frames of a mask. Each stretch of them becomes a recording of its own."""
        rows = np.flatnonzero(chosen)
        starts = self.starts[rows] | (np.diff(rows, prepend=-2) > 1)
        return replace(self.without(~chosen), starts=starts)

    def without(self, lost: Array) -> Self:
        """As if those frames had never come."""
        rows = np.flatnonzero(~lost)
        return type(self)(
            self.readings[rows],
            None if self.times is None else self.times[rows],
            self.positions[rows],
            np.diff(self.starts.cumsum()[rows], prepend=-1) > 0,
            self.groups[rows],
            None if self.classes is None else self.classes[rows],
        )

    @classmethod
    def ordered(
        cls, readings: Array, times: Array | None, groups: Array | None, classes: Array | None
    ) -> Self:
        """Group by group. A clock that starts again marks a new recording."""
        groups = np.zeros(len(readings), int) if groups is None else _by_appearance(groups)
        order = np.argsort(groups, kind="stable")
        starts = np.diff(groups[order], prepend=-1) != 0
        if times is not None:
            if (~starts & (np.diff(times[order], prepend=0) < 0)).mean() > 0.1:  # only shuffled
                order = np.lexsort((times, groups))
            starts |= np.diff(times[order], prepend=np.inf) <= 0
        return cls(
            readings[order],
            None if times is None else times[order],
            order,
            starts,
            groups[order],
            None if classes is None else classes[order],
        )

    @property
    def elapsed(self) -> Array:
        """The time since the frame before; infinite at a start."""
        if self.times is None:
            return np.full(len(self), np.inf)
        return np.where(self.starts, np.inf, np.diff(self.times, prepend=0))

    @cached_property
    def usual_step(self) -> float:
        steps = self.elapsed[~self.starts]
        if self.times is not None and len(steps) < len(self) / 10:
            raise ProblemError(
                "data.time: hardly any frame is later than the one before it in its group. Check "
                "data.time and data.group, or log the time more finely"
            )
        return float(np.quantile(steps, 0.5, method="lower")) if self.times is not None else 1.0

    def stretches(self) -> Iterator[slice]:
        edges = [*np.flatnonzero(self.starts).tolist(), len(self)]
        return (slice(*ends) for ends in pairwise(edges))

    def sample(self, readings: int) -> Array:
        """A mask of about that many readings, in ten stretches across the recording."""
        share = max(readings / self.readings.size, 200 / len(self))
        chosen: Array = 1 - np.arange(len(self)) * 10 / len(self) % 1 <= share
        return chosen

    def folds(self, held_back: Array | None = None) -> Array:
        """Each frame's fold: a contiguous part of the file, or of each class, in whole groups."""
        if held_back is not None and 0 < held_back.mean() < 0.5:  # they are the last fold
            folds = np.full(len(self), LAST_FOLD)
            folds[~held_back] = _cut(self.groups[~held_back], FOLDS - 1)
            return folds
        kinds = np.zeros(len(self)) if self.classes is None else self.classes
        folds = _cut(self.groups)
        if any(len(np.unique(folds[kinds == kind])) < FOLDS for kind in np.unique(kinds)):
            for kind in np.unique(kinds):
                folds[kinds == kind] = _cut(self.groups[kinds == kind])
        return folds


def _cut(groups: Array, count: int = FOLDS) -> Array:
    even = np.arange(len(groups)) * count // len(groups)
    _, first, each, sizes = np.unique(groups, True, True, True)
    whole: Array = even[first + sizes // 2][each]
    return whole if np.bincount(whole, minlength=count).min() >= len(groups) / count / 2 else even


def _by_appearance(groups: Array) -> Array:
    _, first, each = np.unique(groups, return_index=True, return_inverse=True)
    ranks: Array = first.argsort().argsort()[each]
    return ranks
