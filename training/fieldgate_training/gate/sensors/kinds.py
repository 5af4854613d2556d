"""Each sensor's kind: a state, an angle, a counter, or one that is sent on change."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.ndimage import grey_closing

from fieldgate.readers.numbers import Array
from fieldgate.stale import STALE, carried_forward, is_stale
from fieldgate_training.gate.data.recording import Recording
from fieldgate_training.gate.sensors.series import repeats_of

LEAST_READINGS = 30  # of one sensor; with fewer, only its range is judged
STATE_RESOLUTION = 0.01
FEWEST_RISES = 12  # with no fall, that make a counter
DIP_FRAMES = 4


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
    column = np.ascontiguousarray(recording.readings[:, sensor])
    sent = np.flatnonzero(~np.isnan(column))
    follows = np.diff(recording.starts.cumsum()[sent]) == 0
    values = column[sent]
    before = values[:-1][follows]
    after = values[1:][follows]
    may_find = recording.times is not None and not declared
    kind = Kind()
    if declared == "counter" or (may_find and _counts(before, after)):
        sound = ~_dips(values)
        pairs = (sound[:-1] & sound[1:])[follows]
        kind = Kind(counter=True, restart=_restart(before[pairs], after[pairs]))
    elif declared == "angle" or may_find:
        period = 2 * np.pi if np.abs(values).max(initial=0) < 6.3 else 360
        kind = Kind(period * (bool(declared) or _wraps(before, after, period)))
    if recording.times is None or not len(sent):
        return kind
    unsent = np.isnan(column) & ~is_stale(column)
    pauses = np.diff(unsent.cumsum()[sent])[follows]
    return kind._replace(deadband=_deadband(np.abs(after - before), pauses, unsent.mean()))


def _counts(before: Array, after: Array) -> bool:
    """It moves one way, but for a few resets."""
    changes = after - before
    rises = changes[changes > 0]
    falls = changes < 0
    if not (len(rises) and falls.any()):
        return bool(len(rises) >= FEWEST_RISES or falls.sum() >= LEAST_READINGS)
    slips = np.count_nonzero(falls & ~_resets(before, after))
    return bool(len(rises) >= max(LEAST_READINGS, 5 * falls.sum(), 100 * slips))


def _resets(before: Array, after: Array) -> Array:
    """Falls to its floor, or by far more than its rises."""
    changes = after - before
    far = changes < -3 * np.median(changes[changes > 0])
    resets: Array = far | ((changes < 0) & (after == after.min()))
    return resets


def _dips(values: Array) -> Array:
    """A counter's readings that drop for a moment, as when a logger starts again with 0."""
    if len(values) < 2:
        return np.zeros(len(values), bool)
    changes = np.abs(np.diff(values))
    usual = np.quantile(changes[changes > 0], 0.9) if changes.any() else 0
    dips: Array = grey_closing(values, DIP_FRAMES + 1, mode="nearest") - values > 30 * usual
    return dips


def _restart(before: Array, after: Array) -> float:
    changes = after - before
    if np.count_nonzero(changes > 0) <= np.count_nonzero(changes < 0):
        return -math.inf
    return float(after[_resets(before, after)].max(initial=-np.inf) + changes.max())


def _wraps(before: Array, after: Array, period: float) -> bool:
    """It fills one turn, and its leaps from end to end are small steps the other way round."""
    sizes = np.abs(after - before) / period
    leaps = sizes > 0.75
    if leaps.sum() <= max(1, np.count_nonzero((sizes > 0.5) & ~leaps)):
        return False
    ends = np.sort([before[leaps], after[leaps]], 0) / period
    ends -= min(0, np.floor(2 * ends.min() + 0.01) / 2)
    if ends.max() > 1.001 or np.ptp(after) > 1.001 * period:
        return False
    # A flow that is either off or near a full turn leaps too, but always to the very end.
    distances = np.array([ends[0].mean(), 1 - ends[1].mean()]) + sizes[sizes > 0].min()
    return bool(distances.max() < 4 * distances.min())


def _deadband(sizes: Array, pauses: Array, unsent: float) -> float | None:
    """One that often goes unsent holds its value, if it is seldom sent or never moves little."""
    if len(sizes) < 3:
        return 0.0 if unsent > 0.9 else None
    if np.count_nonzero(pauses) < len(pauses) / 50 + 1:
        return None
    # After the longest pause, a source may send its value again though it has not changed.
    moves = sizes[pauses < pauses.max()] if pauses.min() < pauses.max() else sizes
    smallest, least, small, usual = np.quantile(moves, [0.005, 0.02, 0.04, 0.5])
    if least > usual / 5 or (len(moves) > 400 and smallest > small / 2):
        return float(least)
    return 0.0 if np.count_nonzero(pauses) > 0.6 * len(pauses) else None


def held_readings(recording: Recording, kinds: Sequence[Kind]) -> Array:
    """The readings as a stream would hold them, and without the dips of counters."""
    readings = recording.readings.copy()
    for column, kind in zip(readings.T, kinds, strict=True):
        if kind.counter:
            sent = np.flatnonzero(~np.isnan(column))
            column[sent[_dips(column[sent])]] = STALE
    carried = [kind.deadband is not None for kind in kinds]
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
