"""A step in the gain of all sensors at once, as when a shared supply or a unit changes."""

import numpy as np

from fieldgate.gate.predictors.lagged import Lagged, Row
from fieldgate.gate.predictors.precision import Precision
from fieldgate.readers.numbers import Array

FEWEST_SENSORS = 3
MANY_SENSORS = 60
UNEXPLAINED = 0.25  # of the squared innovations
CLEARLY = 25.0  # in χ², by which a gain must beat the fault of any one sensor
LEAST_FACTOR = 1e-3  # for a feed of zeros


def metrics(lagged: Lagged) -> list[Precision]:
    """The innovations' own precision is keen. Their variances alone forgive a saturation."""
    weights = lagged.scales[Row.FORECAST] ** -2.0
    nothing = np.zeros((1, len(weights)))
    return [lagged.innovations, Precision(weights, nothing.T, nothing)]


def common_change(metric: Precision, innovations: Array, expected: Array) -> Array:
    """The least-squares share of `expected`, measured from a reading of zero, in each row."""
    pulls = metric(expected)
    change: Array = np.vecdot(pulls, innovations) / (np.vecdot(pulls, expected) + 1e-30)
    return change


def step_factor(metric: Precision, innovations: Array, expected: Array, limit: float) -> float:
    """The factor, if a common one beyond the limit explains the innovations; or else 1."""
    change = float(common_change(metric, innovations, expected))
    count = np.count_nonzero(expected)
    if abs(change) <= limit or count < FEWEST_SENSORS:
        return 1.0
    pulls = metric(innovations)
    whole = float(pulls @ innovations)
    left = whole - change * float(pulls @ expected)
    rival = whole - float((pulls**2 / metric.own).max())  # what the fault of one sensor leaves
    # Many sensors of one kind may saturate together, which one factor explains only roughly.
    allowed = 3 * count * max(1, 1 + change) ** 2 + UNEXPLAINED * rival * (count > MANY_SENSORS)
    if left > allowed or rival < left + CLEARLY:
        return 1.0
    return max(1 + change, LEAST_FACTOR)
