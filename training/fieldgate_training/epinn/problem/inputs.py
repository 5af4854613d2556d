"""A measured input, from its column to a function of one coordinate."""

from typing import Any

import numpy as np

from fieldgate.epinn.answers import Array
from fieldgate.epinn.signals import Signal
from fieldgate.errors import ProblemError
from fieldgate_training.epinn.schema import EpinnProblem
from fieldgate_training.equations.language import TIME

# Rows at one value of the coordinate may differ by this share of the input's standard deviation.
DISAGREEMENT = 0.1
SHORTFALL = 0.05  # of the readings' span: how far past its last row an input is held constant


def measured_input(
    problem: EpinnProblem, name: str, points: Array, values: Array, runs: Any, read: Any
) -> list[Signal]:
    """The input of each run, along the coordinate in which it is smoothest.

    `read` marks the rows that hold a reading. The others' points may have gaps.
    """
    key = f"data.inputs.{name}"
    each = [runs == run for run in np.unique(runs)]
    candidates = []
    for axis, symbol in enumerate(problem.physics.coordinates):
        found = [_along(axis, points[own, axis], values[own]) for own in each]
        signals = [signal for signal in found if signal]
        if len(signals) == len(each):
            variation = sum(np.abs(np.diff(signal.values)).sum() for signal in signals)
            candidates.append((variation / (1 + (symbol in TIME)), symbol not in TIME, signals))
    if not candidates:
        raise ProblemError(
            f"{key}: an input needs one value at each of two or more values of a coordinate. "
            "If it differs from one run to another, name the runs' column as data.group"
        )
    signals = min(candidates, key=lambda candidate: candidate[:2])[2]
    symbol, coordinate = list(problem.physics.coordinates.items())[signals[0].axis]
    first = coordinate.range[0]  # what the input did before the first reading matters too
    for signal, own in zip(signals, each, strict=True):
        last = points[own & read, signal.axis].max()
        slack = max(SHORTFALL * (last - first), 1.5 * np.median(np.diff(signal.at)))
        short = signal.at[0] > first + slack or signal.at[-1] < last - slack
        if short and (len(each) == 1 or np.ptp(signal.values)):  # or it is a setting of the run
            raise ProblemError(
                f"{key}: it is known from {symbol} = {signal.at[0]:g} to {signal.at[-1]:g}, "
                f"but is needed from {first:g} to {last:g}"
            )
    return signals


def _along(axis: int, along: Array, values: Array) -> Signal | None:
    known = np.isfinite(along) & np.isfinite(values)
    at, rows = np.unique(along[known], return_inverse=True)
    if len(at) < 2:
        return None
    means = np.bincount(rows, values[known]) / np.bincount(rows)
    scatter = np.std(values[known] - means[rows])
    limit = DISAGREEMENT * np.std(values[known]) + 1e-12 * np.abs(means).max()
    return Signal(axis, at, means) if scatter <= limit else None
