"""Faults in a training file become gaps, or the gate would learn them as normal.

A row in which several sensors move together is a rare state, and stays.
"""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.ndimage import binary_opening, find_objects, label

from fieldgate.gate.calibration import gross_outliers
from fieldgate.readers.numbers import Array
from fieldgate.stale import STALE
from fieldgate_training.gate.data.recording import Recording
from fieldgate_training.gate.sensors.gaussians import fit_gaussian, impute
from fieldgate_training.gate.sensors.kinds import LEAST_READINGS, rare_states
from fieldgate_training.gate.sensors.series import LEAST_VARIANCE, repeats_of

FAR = 3.0  # times the span of a sensor's usual values
SPIKE = 10.0  # times the 95th percentile of its changes
STUCK = 5.0  # times that of its runs of repeats


@dataclass
class Screened:
    recording: Recording
    faulty: Array  # how many readings of each sensor became gaps
    error_values: list[tuple[int, float]] = field(default_factory=list)  # with their sensors
    frozen_frames: int = 0


def screen(
    recording: Recording, resolution: Array, states: Array, linear: Array, carried: Array
) -> Screened:
    """Only the `linear` sensors can be far from anything: angles and counters cannot."""
    frozen = _frozen_feed(recording, carried)
    recording = recording.without(frozen)
    readings = recording.readings.copy()
    measured = ~states & ((~np.isnan(readings)).sum(0) >= LEAST_READINGS)
    ordinary = ~np.any([np.zeros(len(readings), bool), *rare_states(readings, states)], 0)
    screened = Screened(recording, np.zeros(0), frozen_frames=int(frozen.sum()))
    odd = np.zeros(readings.shape, bool)
    for sensor in np.flatnonzero(measured & linear).tolist():
        column = readings[:, sensor]
        distances = _distances(column, resolution[sensor])
        for value in _error_values(column, distances):
            screened.error_values.append((sensor, value))
            column[column == value] = STALE
        column[(distances > 10 * FAR) & (column != 0) & ordinary] = STALE
        far = (distances > FAR) & ~np.isnan(column)
        odd[:, sensor] = far & ~binary_opening(far, np.ones(5, bool)) & (np.mean(far) < 0.1)
        if recording.times is not None:
            odd[:, sensor] |= _spikes(column)
    count = odd.sum(1)
    readings[odd & (ordinary & ((count == 1) | (count > measured.sum() / 2)))[:, None]] = STALE
    for sensor in np.flatnonzero(measured).tolist() if recording.times is not None else ():
        readings[_stuck(readings[:, sensor]), sensor] = STALE
    for _ in range(2 * (linear.sum() > 1)):
        _remove_disagreement(readings, resolution, linear, measured, ordinary)
    screened.faulty = (np.isnan(readings) & ~np.isnan(recording.readings)).sum(0)
    screened.recording = replace(recording, readings=readings)
    return screened


def _frozen_feed(recording: Recording, carried: Array) -> Array:
    """Runs of frames that repeat as a whole, where the sensors seldom do so by themselves."""
    repeats = repeats_of(recording.readings)
    same = np.all((repeats > 0) | np.isnan(recording.readings), axis=1)
    if recording.times is None or same.all():
        return np.zeros(len(same), bool)
    chance = np.prod((repeats[~same] > 0).mean(0).clip(0.01), where=~carried)
    run = max(3, int(np.log(len(same)) / -np.log(min(chance, 0.99))) + 1)
    frozen: Array = binary_opening(same & (repeats.max(1) > 0), np.ones(run, bool))
    return frozen


def _distances(column: Array, resolution: float) -> Array:
    """Beyond the usual values, in their spans. Each value counts once, however often it came."""
    values = np.unique(column[~np.isnan(column)])
    trimmed = max(len(values) // 20, len(values) > 3)
    low, high = values[[trimmed, -1 - trimmed]]
    distances: Array = np.fmax(low - column, column - high) / max(high - low, SPIKE * resolution)
    return distances


def _error_values(column: Array, distances: Array) -> list[float]:
    """Far values that come again and again. A zero that is common is a state of rest."""
    values, counts = np.unique(column[distances > FAR], return_counts=True)
    shares = counts / np.count_nonzero(~np.isnan(column))
    found: list[float] = values[(counts > 2) & (shares < np.where(values, 0.5, 0.02))].tolist()
    return found


def _spikes(column: Array) -> Array:
    """Readings that leap away and come straight back."""
    changes = np.nan_to_num(np.diff(column))
    if not changes.any():
        return np.zeros(len(column), bool)
    large = SPIKE * np.quantile(np.abs(changes[changes != 0]), 0.95)
    leaps = np.sign(changes) * (np.abs(changes) > large)
    return np.pad(leaps[:-1] * leaps[1:] < 0, 1)


def _stuck(column: Array) -> Array:
    """Runs of repeats far longer than the others. At either end, a sensor may be resting."""
    present = ~np.isnan(column)
    runs = (present & (repeats_of(column) == 0)).cumsum()
    lengths = np.bincount(runs, present)
    inside = (column > np.nanmin(column)) & (column < np.nanmax(column)) & (column != 0)
    if not inside.any():
        return np.zeros(len(column), bool)
    usual = np.quantile(lengths[np.unique(runs[inside])], 0.95)
    stuck: Array = inside & (lengths[runs] > STUCK * (usual + 2))
    return stuck


def _remove_disagreement(
    readings: Array, resolution: Array, linear: Array, measured: Array, ordinary: Array
) -> None:
    """The worst reading of each frame that is grossly at odds with the others."""
    columns = np.flatnonzero(linear & (np.fmax.reduce(readings) > np.fmin.reduce(readings)))
    if len(columns) < 2:
        return
    values = readings[:, columns]
    scale = np.nanstd(values, 0)
    floor = np.square(resolution[columns] / scale) / 12 + LEAST_VARIANCE
    filled = impute((values - np.nanmean(values, 0)) / scale, floor)
    errors = fit_gaussian(filled - filled.mean(0), floor)(1e-3).errors(filled - filled.mean(0))
    # Spikes swell their own sensor's variance, but not its 90th percentile.
    usual = np.quantile(np.abs(errors), 0.9, 0) + np.sqrt(floor)
    moving = (np.diff(values, axis=0) == 0).mean(0) < 0.5
    misfits = np.abs(errors) / usual * (~np.isnan(values) & measured[columns] & moving)
    gross = gross_outliers(np.log(misfits.max(1).clip(1)), 0.2) & ordinary
    worst = misfits.argmax(1)
    # A real event builds up or dies away, where a fault begins and ends at once.
    for (run,) in find_objects(label(gross)[0]):
        column = np.pad(misfits[:, worst[run.start]], 1)
        edges = column[[run.start, run.stop + 1]] < column[[run.start + 1, run.stop]] / 2
        if edges.all():
            readings[np.arange(run.start, run.stop), columns[worst[run]]] = STALE
