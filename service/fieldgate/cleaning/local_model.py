"""One sensor around a fault: a regression on its neighbours, plus a Gaussian process in time.

Both are fitted to the good readings nearby. The fault is an offset, a ramp or noise.
"""

from itertools import product
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fieldgate.readers.numbers import Array

MEMORY = 400  # steps, over which the process is correlated
NEIGHBOURS = 8
LAGS = 2  # of the neighbours, in each direction
SPAN = 8  # frames, over which changes are compared
RIDGE = 0.003
# Twice the log likelihood ratios: that show a fault, and that extend one from a single frame.
SHOWN = 40.0
EXTENDED = 20.0


class LocalModel:
    def __init__(self, values: Array, others: Array, good: Array, ticks: Array) -> None:
        self._ticks = ticks
        padded = np.pad(others, ((LAGS, LAGS), (0, 0)), "edge")
        lagged = sliding_window_view(padded, len(values), 0).reshape(-1, len(values)).T
        # Fitted to changes, since levels that wander together by chance would mislead it.
        pairs = np.flatnonzero(good[SPAN:] & good[:-SPAN])
        changes = lagged[pairs + SPAN] - lagged[pairs]
        gram = changes.T @ changes
        gram += np.diag(RIDGE * gram.diagonal() + 1e-300)
        mean = lagged @ np.linalg.solve(gram, changes.T @ (values[pairs + SPAN] - values[pairs]))
        self.mean = mean + np.mean((values - mean)[good])
        self.spread = values[good].std() + 1e-9 * np.abs(values[good]).max() + 1e-30
        self.residuals = (values - self.mean) / self.spread

        # A periodogram and a smooth taper give a covariance that is positive definite.
        window = np.sin(np.pi * (np.arange(len(values)) + 0.5) / len(values)) ** 0.5
        residuals = interpolated(self.residuals, good)
        usual = 2 * np.quantile(np.abs(residuals), 0.9)  # beyond it may lie faults that were missed
        windowed = window * residuals.clip(-usual, usual)
        power = np.abs(np.fft.rfft(windowed, 2 ** (len(values) + MEMORY).bit_length())) ** 2
        taper = np.exp(-16 * np.linspace(0, 1, MEMORY) ** 2)
        self._covariances = np.fft.irfft(power)[:MEMORY] * taper / (window @ window)
        self._covariances[0] += 0.02 * (self._covariances[0] - self._covariances[1]) + 1e-8

    def covariance(self, rows: Array) -> Array:
        """Of the residuals, whose level is unknown too."""
        ticks = self._ticks[rows]
        lags = np.minimum(np.abs(ticks[:, None] - ticks), MEMORY - 1)
        covariance: Array = self._covariances[lags] + self._covariances[0]
        return covariance


def neighbours(values: Array, sensor: int) -> Array:
    """The columns whose changes are most like that one's."""
    changes = values[SPAN:] - values[:-SPAN]
    likeness = np.abs(changes[:, sensor] @ changes) / (np.linalg.norm(changes, axis=0) + 1e-300)
    order = np.argsort(-likeness, kind="stable")
    chosen: Array = order[order != sensor][:NEIGHBOURS]
    return chosen


def interpolated(values: Array, good: Array) -> Array:
    rows = np.arange(len(values))
    return np.interp(rows, rows[good], values[good])


def extent(residuals: Array, covariance: Array, inside: Array) -> slice:
    """The rows of the fault that was named `inside`, if it evidently has others too."""
    count = len(residuals)
    precision = np.linalg.inv(covariance)
    first, last = np.flatnonzero(inside)[[0, -1]]
    starts = np.arange(last + 1)
    stops = np.arange(first + 1, count + 1)
    offsets, ramps = _gains(residuals, precision, starts, stops)
    gains = np.maximum(offsets, ramps)

    # The plant itself may have stepped, so a fault must show at both its ends.
    within = (starts[:, None] >= first) & (stops <= last + 1)
    one_sided = (starts[:, None] == 0) & (first > 0) | (stops == count) & (last < count - 1)
    rival = max(gains[within].max(), offsets[one_sided].max(initial=0))
    gains[one_sided] = 0
    roughness = max(1, (residuals @ precision @ residuals - gains.max()) / count)
    if gains.max() < max(roughness * SHOWN, rival + roughness * EXTENDED / inside.sum()):
        return slice(0)
    start, stop = np.unravel_index(gains.argmax(), gains.shape)
    return slice(start, stops[stop])


def beneath(residuals: Array, covariance: Array, inside: Array, seen: Array) -> Array:
    """The process inside a spell, given the good readings and what is left in the faulty ones."""
    good = seen & ~inside
    across = covariance[np.ix_(good, inside)]
    weights = np.linalg.solve(covariance[np.ix_(good, good)], across).T
    mean: Array = weights @ residuals[good]
    faulty = seen[inside]
    if faulty.sum() < 3:
        return mean
    doubt = (covariance[np.ix_(inside, inside)] - weights @ across)[:, faulty]
    errors = (residuals[inside] - mean)[faulty]

    # An alarm may outlast its fault.
    rows = np.arange(len(errors))
    gains = _gains(errors, np.linalg.inv(doubt[faulty]), rows, rows + 1)
    _, start, last = np.unravel_index(gains.argmax(), gains.shape)
    offset = 1.0 * ((rows >= start) & (rows <= last))
    ramp = offset * (rows + 1 - start) / offset.sum()
    shapes: list[Any] = [0, np.outer(offset, offset), np.outer(ramp, ramp)]
    shapes.append(shapes[1] + shapes[2])
    size = errors @ errors / len(errors)
    likelihoods = []
    means = []
    for shape, noise in product(shapes, (1e-6, 1e-2, 1)):
        total = doubt[faulty] + size * (3 * shape + noise * np.eye(len(errors)))
        pull = np.linalg.solve(total, errors)
        likelihoods.append(-np.linalg.slogdet(total)[1] / 2 - errors @ pull / 2)
        means.append(mean + doubt @ pull)
    return np.average(means, 0, np.exp(np.array(likelihoods) - max(likelihoods)))


def _gains(residuals: Array, precision: Array, starts: Array, stops: Array) -> Array:
    """(2, starts, stops): twice the log likelihood that an offset or a ramp there would add."""
    pull = precision @ residuals
    times = np.arange(1.0, len(pull) + 1)
    starts = starts[:, None]

    def summed(vector: Array) -> Any:
        sums = np.append(0, vector.cumsum())
        return sums[stops] - sums[starts]

    def squared(matrix: Array) -> Any:
        sums = np.pad(matrix.cumsum(0).cumsum(1), (1, 0))
        return sums[stops, stops] + sums[starts, starts] - sums[starts, stops] - sums[stops, starts]

    level = squared(precision)
    slope = squared(times[:, None] * precision * times)
    slope += starts * (starts * level - 2 * squared(times[:, None] * precision))
    pulls = np.array([summed(pull), summed(times * pull) - starts * summed(pull)])
    gains: Array = pulls**2 / np.where(stops > starts, [level, slope], np.inf)
    return gains
