"""Real "clean" files hold faults and gaps. Neither may teach the networks what is normal."""

import warnings

import numpy as np
from scipy.ndimage import uniform_filter

from fieldgate.errors import ProblemError
from fieldgate.gate.calibration import gross_outliers
from fieldgate.gate.judging import LARGEST_READING
from fieldgate_training.gate.data import Array, Dataset

MOST_DROPPED = 0.2
MOST_MISSING = 0.15  # of a field's sensors
LEAST_STEP = 0.1  # in natural logarithms: nothing within a factor of 1.6 of the usual is gross
CHUNK_READINGS = 2**22


def screen(data: Dataset, sensor_range: tuple[float, float] | None) -> Array:
    """True for each field with an impossible reading, too many gaps, or a gross size or roughness.

    Each class is judged against its own kind, so that a rare one is not taken for a fault.
    """
    low, high = sensor_range or (-LARGEST_READING, LARGEST_READING)
    impossible = ((data.readings < low) | (data.readings > high)).any((1, 2, 3))
    gappy = (np.isnan(data.readings) & ~absent_sensors(data)).mean((1, 2, 3)) > MOST_MISSING
    for share, fault in (
        (impossible.mean(), "hold a reading that is infinite or outside sensor.range"),
        (gappy.mean(), f"lack more than {MOST_MISSING:.0%} of their sensors"),
    ):
        if share > MOST_DROPPED:
            raise ProblemError(f"{share:.0%} of the fields {fault}; a gate learns from clean ones")
    dropped: Array = impossible | gappy
    typical = typical_field(data.readings)
    if (empty := np.isnan(typical).all((1, 2))).any():
        raise ProblemError(f"data.field: {data.grid.components[empty.argmax()]} holds no readings")
    classes = np.zeros(len(data)) if data.classes is None else data.classes
    for members in (np.flatnonzero((classes == c) & ~dropped) for c in np.unique(classes)):
        if len(members):
            parts = _chunks(members, data.readings[0].size)
            traits = np.vstack(
                [_traits(fill_gaps(data.readings[p], typical), typical) for p in parts]
            )
            dropped[members] = gross_outliers(traits, LEAST_STEP).any(1)
    return dropped


def absent_sensors(data: Dataset) -> Array:
    """Places on the grid that hold no sensor: they are missing from most fields."""
    absent: Array = np.isnan(data.readings).mean(0) > 0.5
    return absent


def typical_field(readings: Array) -> Array:
    with warnings.catch_warnings(action="ignore"):  # a sensor may be absent throughout
        typical = np.nanmedian(readings[:: max(1, len(readings) // 500)], 0).astype(np.float64)
    return _spread_into_gaps(np.where(np.isinf(typical), np.nan, typical)[None])[0]  # type: ignore[no-any-return]


def fill_gaps(readings: Array, typical: Array) -> Array:
    """For training alone: a gap departs from the typical field as its neighbours do."""
    gappy = np.isnan(readings).any((1, 2, 3))
    if not gappy.any():
        return readings
    filled = readings.astype(np.float64)
    filled[gappy] = typical + np.nan_to_num(_spread_into_gaps(readings[gappy] - typical))
    return filled


def _spread_into_gaps(fields: Array) -> Array:
    for _ in range(max(fields.shape[-2:])):
        if not (gaps := np.isnan(fields)).any():
            break
        weight = _smooth((~gaps).astype(np.float64))
        guess = _smooth(np.nan_to_num(fields)) / np.where(weight > 0.01, weight, np.nan)
        fields = np.where(gaps, guess, fields)
    return fields


def _traits(fields: Array, typical: Array) -> Array:
    departure = (fields - typical).astype(np.float64)
    rough = np.abs(np.diff(np.diff(departure, 2, axis=2), 2, axis=3))
    spread = np.abs(fields - fields.mean((2, 3), keepdims=True)).mean((2, 3))
    sizes = (rough.max((2, 3)), rough.mean((2, 3)), np.abs(departure).mean((2, 3)), spread)
    logs = np.log(np.hstack(sizes) + np.finfo(np.float64).tiny)
    return np.hstack([logs, -logs[:, -spread.shape[1] :]])  # a blank field has too little spread


def _smooth(fields: Array) -> Array:
    smooth: Array = uniform_filter(fields, 3, mode="nearest", axes=(-2, -1))
    return smooth


def _chunks(members: Array, size: int) -> list[Array]:
    return np.array_split(members, 1 + min(len(members) - 1, len(members) * size // CHUNK_READINGS))
