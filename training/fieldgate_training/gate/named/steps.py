"""Steps that a maintenance log accepts. The readings before one are moved to the level after it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter

from fieldgate.cleaning.local_model import interpolated, neighbours
from fieldgate.readers.numbers import Array
from fieldgate.readers.recordings import by_source
from fieldgate.stale import STALE
from fieldgate.streams.log import Entry
from fieldgate.streams.order import Action
from fieldgate.streams.source import GRACE_FRAMES
from fieldgate.timing import Timing, in_words, shown_time
from fieldgate_training.gate.named.data import SensorData
from fieldgate_training.gate.sensors.kinds import LEAST_READINGS, Kind

SMOOTHED = 5  # frames of a median, which keeps a step and drops a spike
# A step's size in its standard errors. Where the log names no sensor, far more is asked.
NAMED = 5.0
UNNAMED = 15.0


class Step(NamedTuple):
    sureness: float
    sensor: int
    row: int  # the first after it
    size: float


def levelled(data: SensorData, kinds: Sequence[Kind], timing: Timing) -> tuple[Array, list[str]]:
    """The recording's readings, and what was done to them in words."""
    recording = data.recording
    assert recording.times is not None
    readings = recording.readings.copy()
    names = data.sensors.names
    fixed = data.states | [kind.counter for kind in kinds]
    movable = {names[sensor]: sensor for sensor in np.flatnonzero(~fixed).tolist()}
    periods = np.array([kind.period for kind in kinds])
    sources = data.columns.text[timing.group][recording.positions] if timing.group else None
    lines = []
    for source, rows in by_source(sources, len(recording)):
        rows = rows[recording.times[rows].argsort(kind="stable")]
        own = readings[rows]
        times = recording.times[rows]
        accepts = [e for e in _standing(data.log.of(source)) if e.time > times[0]]
        for accept, steps in zip(
            accepts, _level(own, times, accepts, movable, periods), strict=True
        ):
            logged = in_words(shown_time(accept.time, timing)) + f" ({source})" * bool(source)
            lines += [
                f"{names[step.sensor]!r} steps by {step.size:+.3g} at "
                f"{in_words(shown_time(times[step.row], timing))}, and the log accepts it at "
                f"{logged}. Its earlier readings were moved to match."
                for step in steps
            ] or [f"The log has an accept at {logged}, but no sensor's step was found before it."]
        readings[rows] = own
    return readings, lines


def _standing(entries: Sequence[Entry]) -> list[Entry]:
    """The accepts that were not undone."""
    accepts: list[Entry] = []
    for entry in entries:
        if entry.action == Action.ACCEPT:
            accepts.append(entry)
        elif entry.action == Action.UNDO:
            undone = [each for each in accepts if entry.sensor in (None, each.sensor)][-1:]
            accepts = [each for each in accepts if each not in undone]
    return accepts


def _level(
    readings: Array, times: Array, accepts: Sequence[Entry], movable: dict[str, int], periods: Array
) -> Iterator[list[Step]]:
    """Each accept's steps, which may come long before it. The readings are changed in place."""
    ends = [*np.searchsorted(times, [each.time for each in accepts]).tolist(), len(times)]
    for accept, row in zip(accepts, ends, strict=False):
        later = min(end for end in ends if end > row + 2 * GRACE_FRAMES or end == len(times))
        sensors = [k for name, k in movable.items() if accept.sensor in (None, name)]
        steps = []
        while sensors:
            found = _steps(readings[:later], sensors, row + GRACE_FRAMES, periods)
            step = max(found, default=None)
            if not step or step.sureness < (NAMED if accept.sensor else UNNAMED):
                break
            before = readings[: step.row, step.sensor]
            np.add(before, step.size, out=before, where=~np.isnan(before))
            if periods[step.sensor]:
                np.mod(before, periods[step.sensor], out=before, where=~np.isnan(before))
            readings[max(0, step.row - SMOOTHED // 2) :][:SMOOTHED, step.sensor] = STALE
            sensors.remove(step.sensor)
            steps.append(step)
        yield steps


def _steps(readings: Array, sensors: list[int], latest: int, periods: Array) -> list[Step]:
    """The likeliest one of each sensor up to that row."""
    present = ~np.isnan(readings)
    usable = np.flatnonzero(present.sum(0) >= LEAST_READINGS)
    filled = np.array([interpolated(readings[:, k], present[:, k]) for k in usable]).T
    angles = periods[usable] > 0
    steps = []
    for place in np.flatnonzero(np.isin(usable, sensors)).tolist():
        sensor = int(usable[place])
        if period := periods[sensor]:
            values = _against_a_vane(filled[:, angles], angles[:place].sum(), period)
            others = filled[:, :0]
        else:
            values = filled[:, place]
            nearest = neighbours(filled, place)
            others = filled[:, nearest[~angles[nearest]]]
        kept = np.flatnonzero(present[:, sensor])
        columns = np.column_stack([values, others])[kept]
        roughly = _step(median_filter(columns, (SMOOTHED, 1)), kept <= latest)[1]
        sureness, first, size = _step(columns, np.abs(np.arange(len(kept)) - roughly) < SMOOTHED)
        steps.append(Step(sureness, sensor, int(kept[first]), size))
    return steps


def _against_a_vane(angles: Array, own: int, period: float) -> Array:
    """An angle less the one that it follows best, with no leap of a whole turn."""
    turns = np.exp(2j * np.pi * (angles[:, [own]] - angles) / period)
    turns[:, own] = np.exp(2j * np.pi * angles[:, own] / period)
    best = turns[:, np.abs(np.diff(turns, axis=0)).mean(0).argmin()]
    difference: Array = np.angle(best / best.mean()) * period / (2 * np.pi)
    return difference


def _step(columns: Array, allowed: Array) -> tuple[float, int, float]:
    """Regress the first column on the others and a step, with errors that are autoregressive."""
    columns = np.column_stack([columns - columns.mean(0), np.ones(len(columns))])
    remaining = np.arange(len(columns) - 1)[::-1]
    memory = 0.9
    for _ in range(3):
        whitened = columns[1:] - memory * columns[:-1]
        basis = np.linalg.qr(whitened[:, 1:])[0]
        errors = whitened[:, 0] - basis @ (basis.T @ whitened[:, 0])
        both = np.column_stack([errors, basis])
        # Whitened, a step is 1 at its first frame and 1 − memory from then on.
        products = memory * both + (1 - memory) * both[::-1].cumsum(0)[::-1]
        norms = 1 + (1 - memory) ** 2 * remaining - np.square(products[:, 1:]).sum(1)
        gains = allowed[1:] * products[:, 0] ** 2 / norms.clip(1e-6)
        first = int(gains.argmax()) + 1
        design = np.column_stack([columns[:, 1:], np.arange(len(columns)) >= first])
        weights = np.linalg.lstsq(design[1:] - memory * design[:-1], whitened[:, 0])[0]
        left = columns[:, 0] - design @ weights
        memory = float(left[1:] @ left[:-1] / (left @ left + 1e-300))
    variance = (errors @ errors - gains.max()) / len(errors)
    return float(np.sqrt(gains.max() / max(variance, 1e-300))), first, float(weights[-1])
