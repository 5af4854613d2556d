"""A recording's channels in standard units, with the averages that a stream would keep of them."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.signal import lfilter

from fieldgate.gate.predictors.lagged import BASELINE_FRAMES, RATES, YOUNG_FRAMES
from fieldgate.readers.numbers import Array
from fieldgate.streams.order import OUTAGE
from fieldgate_training.gate.sensors.gaussians import impute

AT_REST = 0.8  # of its frames at its least reading
LEAST_VARIANCE = 1e-5  # float32 could not set a sensor aside from a tighter relation


@dataclass(frozen=True)
class Series:
    readings: Array  # (frames, channels), with NaN for gaps
    steps: Array  # usual steps since the frame before; infinite where a source begins
    folds: Array
    zero: Array  # where a reading of zero lies
    resolution: Array

    def __len__(self) -> int:
        return len(self.readings)

    @cached_property
    def floor(self) -> Array:
        """The variance of rounding."""
        floor: Array = self.resolution**2 / 12 + LEAST_VARIANCE
        return floor

    @cached_property
    def present(self) -> Array:
        present: Array = ~np.isnan(self.readings)
        return present

    @cached_property
    def resting(self) -> Array:
        """The channels that have only events, such as rain."""
        shares = (self.readings <= np.fmin.reduce(self.readings)).sum(0) / len(self)
        resting: Array = shares > AT_REST
        return resting

    @cached_property
    def filled(self) -> Array:
        return impute(self.readings, self.floor)

    @cached_property
    def ages(self) -> Array:
        """How many frames of its source came before each frame."""
        frames = np.arange(len(self))
        ages: Array = frames - np.maximum.accumulate(frames * np.isinf(self.steps))
        return ages

    @cached_property
    def references(self) -> Array:
        """(frames, 4, channels): the baseline, the last frame and two averages, before each."""
        restarts = self.steps > OUTAGE
        averages = [moving_average(self.filled, rate, restarts) for rate in RATES[1:4]]
        return np.stack([self.baseline(self.filled), *averages], 1)

    def baseline(self, values: Array) -> Array:
        """Before each frame. That of a young source moves faster, and starts from zero."""
        baseline = np.zeros(values.shape)
        young = BASELINE_FRAMES - YOUNG_FRAMES
        for start, end in pairwise([*np.flatnonzero(self.ages == 0), len(self)]):
            first = values[start : min(end - 1, start + young)]
            weights = YOUNG_FRAMES + np.arange(1, len(first) + 1)[:, None]
            grown = start + len(first)
            baseline[start + 1 : grown + 1] = first.cumsum(0) / weights
            baseline[grown:end] = _filtered(values[grown:end], RATES[0], baseline[grown])
        return baseline

    def usual_size(self, errors: Array, counted: Array) -> Array:
        """The standard deviation of normal errors of that mean size, which a tail sways little."""
        sizes = np.abs(errors) * counted
        count = np.maximum(counted.sum(0), 1)
        # A sensor that nearly always rests would otherwise get no tolerance at all.
        rarely = np.sqrt(np.square(sizes).sum(0) / count) / 4
        size: Array = np.maximum(1.25 * sizes.sum(0) / count, rarely) + np.sqrt(self.floor) / 2
        return size


def moving_average(values: Array, rate: float, restarts: Array) -> Array:
    """Before each frame."""
    average = np.empty(values.shape)
    for start, end in pairwise([0, *np.flatnonzero(restarts[1:]) + 1, len(values)]):
        average[start:end] = _filtered(values[start:end], rate, values[start])
    return average


def _filtered(values: Array, rate: float, start: Array) -> Array:
    after = lfilter([rate], [1, rate - 1], values, 0, zi=(1 - rate) * start[None])[0]
    return np.vstack([start, after[:-1]])


def repeats_of(readings: Array, axis: int = 0) -> Array:
    """For how many readings each has not changed. A gap neither counts nor ends a run."""
    values = np.moveaxis(readings, axis, 0)
    frames = np.arange(len(values)).reshape(-1, *[1] * (values.ndim - 1))
    present = ~np.isnan(values)
    latest = np.take_along_axis(values, np.maximum.accumulate(frames * present), 0)
    changed = present & (values != np.roll(latest, 1, 0))
    changed[0] = True
    counts = present.cumsum(0)
    repeats: Array = counts - np.maximum.accumulate(counts * changed)
    return np.moveaxis(repeats, 0, axis)


def slowness(values: Array) -> Array:
    """Each column's correlation time, as a share of its length: one over its independent values."""
    count = len(values)
    power = np.abs(np.fft.rfft(values, 2 * count, 0)) ** 2
    covariances = np.fft.irfft(power, axis=0)[:count]
    correlations = covariances / (covariances[0] + 1e-12)
    until_negative = np.minimum.accumulate(correlations > 0, 0)
    times: Array = (2 * (correlations * until_negative).sum(0) - 1).clip(1)
    return times / count
