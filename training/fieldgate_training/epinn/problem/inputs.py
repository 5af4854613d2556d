"""Measured inputs, such as a pump's voltage: functions of one coordinate, linear between rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fieldgate.epinn.answers import Array
from fieldgate.errors import ProblemError
from fieldgate_training.epinn.schema import EpinnProblem
from fieldgate_training.equations.language import TIME

# Rows at one value of the coordinate may differ by this share of the input's standard deviation.
DISAGREEMENT = 0.1
SHORTFALL = 0.05  # of the readings' span: how far past its last row an input is held constant


@dataclass(frozen=True)
class Input:
    axis: int
    at: Array  # in the user's units, rising
    values: Array

    def __call__(self, at: Any, order: int = 0) -> Any:
        if order == 0:
            return np.interp(at, self.at, self.values)
        slopes = np.r_[0, np.diff(self.values) / np.diff(self.at), 0] * (order == 1)
        return slopes[np.searchsorted(self.at, at)]

    @property
    def kinks(self) -> Array:
        slopes = np.r_[0, np.diff(self.values) / np.diff(self.at), 0]
        return np.asarray(self.at[np.abs(np.diff(slopes)) > 1e-9 * np.abs(slopes).max()])


def measured_input(
    problem: EpinnProblem, name: str, points: Array, values: Array, readings: Array
) -> Input:
    """The input along the coordinate in which it is smoothest. `points` may have gaps."""
    key, axes = f"data.inputs.{name}", list(problem.physics.coordinates)
    candidates = []
    for axis, along in enumerate(points.T):
        known = np.isfinite(along) & np.isfinite(values)
        at, rows = np.unique(along[known], return_inverse=True)
        if len(at) > 1:
            means = np.bincount(rows, values[known]) / np.bincount(rows)
            scatter = np.std(values[known] - means[rows])
            if scatter <= DISAGREEMENT * np.std(values[known]) + 1e-12 * np.abs(means).max():
                variation = np.abs(np.diff(means)).sum() / (2 if axes[axis] in TIME else 1)
                candidates.append((variation, axes[axis] not in TIME, Input(axis, at, means)))
    if not candidates:
        raise ProblemError(
            f"{key}: an input needs one value at each of two or more values of a coordinate. "
            "If it differs from one run to another, make it a coordinate"
        )
    found = min(candidates, key=lambda candidate: candidate[:2])[2]
    if len(readings):
        # What the input did before the first reading matters too.
        axis_name = axes[found.axis]
        first = problem.physics.coordinates[axis_name].range[0]
        last = readings[:, found.axis].max()
        slack = max(SHORTFALL * (last - first), 1.5 * np.median(np.diff(found.at)))
        if found.at[0] > first + slack or found.at[-1] < last - slack:
            raise ProblemError(
                f"{key}: it is known from {axis_name} = {found.at[0]:g} to {found.at[-1]:g}, "
                f"but is needed from {first:g} to {last:g}"
            )
    return found
