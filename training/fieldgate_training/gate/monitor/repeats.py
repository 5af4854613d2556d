"""How long a sound sensor repeats itself, and so when it counts as frozen."""

import numpy as np

from fieldgate_training.gate.monitor import tuning
from fieldgate_training.gate.monitor.recording import Array, Recording


def run_lengths(readings: Array, starts: Array) -> Array:
    """How many times each reading has been repeated so far, counting through gaps."""
    counts, latest = np.zeros(readings.shape, np.int32), np.full(readings.shape[1], np.nan)
    for row, frame in enumerate(readings):
        missing = np.isnan(frame)
        if not starts[row]:
            counts[row] = np.where(
                missing, counts[row - 1], (counts[row - 1] + 1) * (frame == latest)
            )
        latest = np.where(missing & ~starts[row], latest, frame)
    return counts


def longest_runs(counts: Array) -> Array:
    """The lengths of each column's longest runs, longest first."""
    ends = np.append(counts[1:] < counts[:-1], np.ones_like(counts[:1], bool), 0)
    return -np.sort(-counts * ends, 0)[: tuning.LONGEST_RUNS]


def resting_values(recording: Recording, settings: Array) -> Array:
    """(2, sensors): the least and the greatest reading, where a sensor stays there for long.

    A pump that is off reads the same for as long as it is off.
    """
    readings, counts = recording.readings, run_lengths(recording.readings, recording.starts)
    ends = np.stack([np.fmin.reduce(readings), np.fmax.reduce(readings)])
    elsewhere = (counts * (readings != ends[0]) * (readings != ends[1]) * ~np.isnan(readings)).max(
        0
    )
    longest = np.stack([(counts * (readings == end)).max(0) for end in ends])
    return np.where(
        settings | (longest >= np.maximum(tuning.RESTING_RUN, 2 * elsewhere)), ends, np.nan
    )


def repeat_limits(recording: Recording, resting: Array, settings: Array) -> Array:
    """For each sensor and then for the whole frame: the longest run, and a margin from the tail."""
    readings = recording.readings
    counts = run_lengths(readings, recording.starts)
    moving = (readings != resting[0]) & (readings != resting[1]) & ~np.isnan(readings)
    whole = ((counts > 0) | np.isnan(readings)).all(1) & moving.any(1)
    frames = run_lengths(np.cumsum(~whole)[:, None].astype(float), recording.starts)
    runs = longest_runs(np.hstack([counts * (moving | np.isnan(readings)), frames]))
    tail = (runs - runs[-1]).mean(0)
    limits = tuning.RUN_MARGIN * runs[0] + tuning.RUN_TAILS * tail + tuning.LEAST_RUN
    never = settings | ~moving.any(0)
    return np.where(np.append(never, never.all()), np.inf, limits)
