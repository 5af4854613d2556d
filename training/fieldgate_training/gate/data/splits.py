"""Training, validation, calibration and test data that share no field and no group.

Neighbouring frames of a recording are near copies, so ungrouped data is split in blocks.
"""

import math
from dataclasses import dataclass

import numpy as np

from fieldgate.errors import ProblemError, note
from fieldgate.gate.calibration import fields_needed
from fieldgate_training.gate.data.dataset import Array, Dataset

CALIBRATION = 0.2  # of the fields
TEST = 0.1
VALIDATION = 0.1  # of what those two leave
LEAST_TRAINING = 50  # fields
LEAST_VALIDATION = 8
MOST_BLOCKS = 100
FEWEST_BLOCKS = 20
BLOCK_LENGTH = 10  # in correlation times
ATTEMPTS = 200


@dataclass(frozen=True)
class Splits:
    train: Dataset
    validation: Dataset  # stops training, fits the temperature and scales the score's terms
    calibration: Dataset
    test: Dataset


def split(data: Dataset, false_alarm: float, rng: np.random.Generator) -> Splits:
    """One recording with times is tested on its last part, as it will be used on later frames."""
    needed = math.ceil(1.05 * fields_needed(false_alarm))  # calibration may drop a few
    least = math.ceil((needed + LEAST_TRAINING) / (1 - TEST - VALIDATION))
    if len(data) < least:
        raise ProblemError(
            f"a false-alarm rate of {false_alarm:g} needs at least {least} clean fields, {needed} "
            f"of them for calibration; there are {len(data)}. Add fields, or raise "
            "decision.false_alarm"
        )
    # Calibration on near copies of training fields would flatter the classifier, or later frames.
    apart = 1 if data.times is None and data.classes is None else correlation_time(data)
    stretches = len(data) // (1 + BLOCK_LENGTH * (apart - 1))
    stretches = min(max(stretches, FEWEST_BLOCKS), MOST_BLOCKS)
    units = blocks(len(data), stretches) if data.groups is None else data.groups
    count = len(np.unique(units))
    if count < 3:
        raise ProblemError("data.group: training, calibration and test need three groups or more")
    last = np.zeros(len(data), bool)
    if data.times is not None and data.groups is None:
        last[np.argsort(data.times.values, kind="stable")[-int(TEST * len(data)) :]] = True

    # Failing all else, a class that only the last part has is trained on, and one group is shared.
    for held_back, whole in ((last, True), (last, False), (last & False, False)):
        finer = units if whole or data.groups is None else blocks(len(data))
        attempts = (_attempt(data, units, finer, held_back, needed, rng) for _ in range(ATTEMPTS))
        best = None
        covered = -1
        for parts in attempts:
            if parts is not None and _classes(data, parts[2]) > covered:
                best = parts
                covered = _classes(data, parts[2])
                if covered == _classes(data, slice(None)):
                    break
        if best is not None:
            if finer is not units:
                note(f"{count} groups are too few to keep one for validation; it shares training's")
            return Splits(*(data[part] for part in best))
    raise ProblemError(
        f"no split by group or block leaves {needed} fields for calibration, and "
        f"{LEAST_TRAINING} with every class among them for training. Add fields of the "
        "rarest class, or more groups"
    )


def blocks(count: int, number: int = MOST_BLOCKS) -> Array:
    return np.arange(count) * number // count


def recordings(data: Dataset) -> Array:
    """A number for each field, which it shares with those that are not independent of it."""
    return np.arange(len(data)) // correlation_time(data) if data.groups is None else data.groups


def correlation_time(data: Dataset) -> int:
    """How many fields in a row are worth one independent field."""
    flat = data.readings.reshape(len(data), -1)
    chosen = np.random.default_rng(0).permutation(flat.shape[1])[:128]
    return autocorrelation_time(flat[:, chosen], data.classes)


def autocorrelation_time(series: Array, classes: Array | None) -> int:
    """1 + 2 Σ autocorrelations, of the columns together."""
    values = np.ma.masked_invalid(series.astype(np.float64))
    count = len(series)
    classes = np.zeros(count) if classes is None else classes
    for kind in np.unique(classes):  # or a file that is sorted by class would seem one recording
        values[classes == kind] -= values[classes == kind].mean(0)
    spectrum = np.fft.rfft((values / values.std(0)).filled(0), 2 * count, 0)
    covariance = np.fft.irfft((np.abs(spectrum) ** 2).sum(1))[:count]
    # Independent fields reach 3/√n by chance, where all their sensors move together.
    least = max(0.05, 3 / count**0.5) * covariance[0]
    lags = int(np.argmin(covariance > least))
    return max(1, round(2 * covariance[:lags].sum() / covariance[0]) - 1) if lags else 1


def _attempt(
    data: Dataset, units: Array, finer: Array, test: Array, needed: int, rng: np.random.Generator
) -> list[Array] | None:
    """Which fields are in each part. Validation is drawn from the `finer` units."""
    calibration = _draw(units, ~test, CALIBRATION * len(data), needed, rng)
    if not test.any():
        test = _draw(units, ~calibration, TEST * len(data), 1, rng)
    rest = ~calibration & ~test
    validation = _draw(finer, rest, VALIDATION * rest.sum(), LEAST_VALIDATION, rng)
    train = rest & ~validation
    if train.sum() < LEAST_TRAINING or _classes(data, train) < _classes(data, slice(None)):
        return None
    return [train, validation, calibration, test]


def _draw(units: Array, free: Array, wanted: float, least: int, rng: np.random.Generator) -> Array:
    """Whole units, at random, that hold about `wanted` fields and no fewer than `least`."""
    names, sizes = np.unique(units[free], return_counts=True)
    if not len(names):
        return free
    order = rng.permutation(len(names))
    enough = np.searchsorted(sizes[order].cumsum(), max(least, wanted - sizes.mean() / 2))
    drawn: Array = free & np.isin(units, names[order[: enough + 1]])
    return drawn


def _classes(data: Dataset, chosen: Array | slice) -> int:
    return 0 if data.classes is None else len(np.unique(data.classes[chosen]))
