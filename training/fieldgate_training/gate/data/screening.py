"""Real "clean" files hold faults, which must not teach the networks what is normal."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch

from fieldgate.errors import ProblemError
from fieldgate.gate.calibration import gross_outliers
from fieldgate.gate.finding import LARGEST_READING
from fieldgate_training.gate.data.dataset import Array, Dataset
from fieldgate_training.gate.data.gaps import Filling
from fieldgate_training.gate.data.sampling import FEW_READINGS, chunks_of, sample_of
from fieldgate_training.gate.data.splits import LEAST_TRAINING

MOST_MISSING = 0.15  # of a field's sensors
MOST_DROPPED = 0.2  # of the fields, for impossible readings or for gaps
# In natural logarithms: nothing within a factor of 1.6 of its class, or 55 of all, is gross.
LEAST_STEP = 0.1
LEAST_STEP_ACROSS_CLASSES = 0.8

Traits = Callable[[Array], Array]  # logarithms, (fields, traits), that a fault makes large


def screen(data: Dataset, sensor_range: tuple[float, float] | None) -> Array:
    """True for each field with an impossible reading, too many gaps, a gross fault or a spike."""
    rough = Filling.rough(data.readings)
    dropped = _unusable(data, sensor_range, rough)
    dropped |= _outliers(data, ~dropped, partial(_gross_traits, rough))
    # Twice, since large spikes blur the model by which smaller ones are found.
    for _ in range(2 if len(data) >= LEAST_TRAINING else 0):
        kept = data.readings[~dropped] if dropped.any() else data.readings
        spiked = _outliers(data, ~dropped, _spikiness(kept))
        dropped |= spiked
        if not spiked.any():
            break
    return dropped


def _unusable(data: Dataset, sensor_range: tuple[float, float] | None, rough: Filling) -> Array:
    low, high = sensor_range or (-LARGEST_READING, LARGEST_READING)
    impossible = ((data.readings < low) | (data.readings > high)).any((1, 2, 3))
    gappy = rough.gaps(data.readings).mean((1, 2, 3)) > MOST_MISSING
    for share, fault in (
        (impossible.mean(), "hold a reading that is infinite or outside sensor.range"),
        (gappy.mean(), f"lack more than {MOST_MISSING:.0%} of their sensors"),
    ):
        if share > MOST_DROPPED:
            raise ProblemError(f"{share:.0%} of the fields {fault}; a gate learns from clean ones")
    if (empty := np.isnan(rough.typical).all((1, 2))).any():
        raise ProblemError(f"data.field: {data.grid.components[empty.argmax()]} holds no readings")
    unusable: Array = impossible | gappy
    return unusable


def _outliers(data: Dataset, among: Array, traits: Traits) -> Array:
    """Each class is judged against its own kind, so that a rare one is not taken for a fault."""
    classes = np.zeros(len(data)) if data.classes is None else data.classes
    values = np.vstack([traits(data.readings[part]) for part in chunks_of(data.readings, among)])
    gross = np.zeros(values.shape, bool)
    for kind in np.unique(classes[among]):
        members = classes[among] == kind
        gross[members] = gross_outliers(values[members], LEAST_STEP)
        values[members] -= np.median(values[members], 0)
    # In a small class, a few faults would set their own bar.
    gross |= gross_outliers(values, LEAST_STEP_ACROSS_CLASSES)
    outliers = np.zeros(len(data), bool)
    outliers[among] = gross.any(1)
    return outliers


def _gross_traits(filling: Filling, readings: Array) -> Array:
    fields = filling(readings)
    departure = fields - filling.typical
    known = np.where(filling.gaps(readings), np.nan, departure)  # a guess is rough, but no fault
    rough = np.fmax(np.abs(np.diff(np.diff(known, 2, axis=2), 2, axis=3)), 0)
    spread = np.abs(fields - fields.mean((2, 3), keepdims=True)).mean((2, 3))
    sizes = (rough.max((2, 3)), rough.mean((2, 3)), np.abs(departure).mean((2, 3)), spread)
    logs = np.log(np.hstack(sizes) + np.finfo(np.float64).tiny)
    return np.hstack([logs, -logs[:, -spread.shape[1] :]])  # a blank field has too little spread


def _spikiness(readings: Array) -> Traits:
    """How far a field's worst reading is from what the others imply, against its usual one.

    A model learns the spikes that it is fitted to. That shrinks the residual at their sensors in
    clean fields too, so each sensor's is taken against its own median.
    """
    filling = Filling.learned(readings)
    model = filling.model
    assert model is not None

    def residual(part: Array) -> Array:
        return model.residual(model.subspace.scaling(filling.departures(part))).abs().numpy()

    sample = readings[sample_of(readings, FEW_READINGS)]
    sizes = np.where(filling.gaps(sample), np.nan, residual(sample))
    usual = torch.from_numpy(sizes).nanmedian(0).values.nan_to_num().numpy()
    usual += 0.01 * (usual.mean() + float(model.subspace.resolution / model.deviation.mean()))

    def traits(part: Array) -> Array:
        sizes = (residual(part) / usual * ~np.isnan(part)).reshape(len(part), -1)
        ratios: Array = sizes.max(1, keepdims=True) / (sizes.mean(1, keepdims=True) + 0.3)
        return np.log(ratios + 1e-3)

    return traits
