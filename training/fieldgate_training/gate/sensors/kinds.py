"""Each sensor's kind: a state, an angle, a counter, or one that is sent on change."""

import math
from typing import NamedTuple

import numpy as np

from fieldgate.readers.numbers import Array
from fieldgate.stale import carried_forward, is_stale
from fieldgate_training.gate.data.recording import Recording
from fieldgate_training.gate.sensors.series import repeats_of

LEAST_READINGS = 30  # of one sensor; with fewer, only its range is judged
STATE_RESOLUTION = 0.01


class Kind(NamedTuple):
    period: float = 0.0  # of an angle
    counter: bool = False
    restart: float = -math.inf  # the most that a counter may read just after a reset
    deadband: float | None = None  # where its last reading holds until the next


def resolutions(readings: Array) -> tuple[Array, Array]:
    """Each column's smallest step between two values, and whether it holds a state."""
    ranked = np.sort(readings, 0)
    gaps = np.diff(ranked, axis=0)
    size = np.nan_to_num(np.fmax.reduce(np.abs(ranked)))
    differs = gaps > 1e-12 * size
    whole = ((ranked == np.round(ranked)) | np.isnan(ranked)).all(0)
    states = (whole & (differs.sum(0) < 5)) | settings(readings)
    smallest = np.where(differs, gaps, np.inf).min(0)
    measured = np.where(differs.any(0), np.maximum(smallest, 1e-9 * size), 1e-3 * size)
    of_states = np.minimum(STATE_RESOLUTION, np.where(whole, 1, measured))
    return np.where(states, of_states, measured), states


def settings(readings: Array) -> Array:
    """The columns that are set and not measured: on or off, constant, or held at a few values."""
    counts = (np.diff(np.sort(readings, 0), axis=0) > 0).sum(0) + 1
    found: Array = counts <= 2
    for column in np.flatnonzero((counts <= 12) & ~found):
        values = readings[~np.isnan(readings[:, column]), column]
        runs = np.diff(np.flatnonzero(np.diff(values, prepend=np.nan, append=np.nan) != 0))
        found[column] = np.median(runs) >= 20
    return found


def rare_states(readings: Array, states: Array) -> list[Array]:
    """The frames of each value that a state had more than once, but in under 5% of them."""
    masks = []
    for column in readings[:, states].T:
        values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
        masks += [column == value for value in values[(counts > 1) & (counts < len(column) / 20)]]
    return masks


def kind_of(recording: Recording, sensor: int, declared: str | None) -> Kind:
    values = recording.readings[:, sensor]
    sent = np.flatnonzero(~np.isnan(values))
    follows = np.diff(recording.starts.cumsum()[sent]) == 0
    changes = np.diff(values[sent])[follows]
    timed = recording.times is not None and len(changes) > 2
    kind = Kind()
    if declared == "counter" or (timed and not declared and _counts(changes)):
        after_resets = values[sent[1:]][follows][changes < 0]
        rising = changes[changes > 0]
        restart = after_resets.max(initial=-np.inf) + rising.max(initial=0)
        kind = Kind(counter=True, restart=restart if len(rising) > len(after_resets) else -np.inf)
    elif declared == "angle" or (timed and not declared):
        period = 2 * np.pi if np.abs(values[sent]).max(initial=0) < 6.3 else 360
        kind = Kind(period * (bool(declared) or _wraps(values[sent], changes, period)))
    return kind._replace(deadband=_deadband(values, sent, changes, follows)) if timed else kind


def _counts(changes: Array) -> bool:
    """It moves one way, but for a few resets that are each far larger than its steps."""
    rises = changes[changes > 0]
    falls = -changes[changes < 0]
    if len(rises) < LEAST_READINGS:
        return len(falls) >= LEAST_READINGS and not len(rises)
    return bool(len(falls) <= len(rises) / 5 and (falls > 3 * np.median(rises)).all())


def _wraps(values: Array, changes: Array, period: float) -> bool:
    """It fills one turn, and its leaps from end to end are small steps the other way round."""
    low = min(0, period / 2 * np.floor(2 * values.min() / period + 0.01))
    if not (0.9 < np.ptp(values) / period < 1.001 and values.max() < low + 1.001 * period):
        return False
    sizes = np.abs(changes) / period
    return bool((sizes > 0.75).sum() > max(1, 2 * ((sizes > 0.5) & (sizes <= 0.75)).sum()))


def _deadband(values: Array, sent: Array, changes: Array, follows: Array) -> float | None:
    """One that often goes unsent holds its value, if it is seldom sent or never moves little."""
    unsent = np.isnan(values) & ~is_stale(np.ascontiguousarray(values))
    pauses = np.diff(unsent.cumsum()[sent])[follows]
    if np.count_nonzero(pauses) < len(pauses) / 50 + 1:
        return None
    sizes = np.abs(changes[pauses < pauses.max()] if pauses.min() < pauses.max() else changes)
    least, usual = np.quantile(sizes, [0.02, 0.5])
    if least > usual / 5:
        return float(least)
    return 0.0 if np.count_nonzero(pauses) > 0.6 * len(pauses) else None


def held_readings(recording: Recording, carried: Array) -> Array:
    """The readings, as a stream would hold them."""
    readings = recording.readings
    unsent = np.isnan(readings) & ~is_stale(readings) & carried & ~recording.starts[:, None]
    return carried_forward(readings, unsent, readings[0])


def repeat_limits(readings: Array, floors: Array, quantities: Array, never: Array) -> Array:
    """(2, sensors): the repeats that make a sensor frozen, anywhere and at its floor.

    A floor is where rain, light or a pump's flow rest for as long as they like.
    """
    repeats = repeats_of(readings)
    resting = quantities <= floors
    anywhere = 3.0 * (repeats * ~resting).max(0) + 8
    at_floor = np.maximum(anywhere, 300) + np.square((repeats * resting).max(0))
    return np.where(never, np.inf, [anywhere, at_floor])
