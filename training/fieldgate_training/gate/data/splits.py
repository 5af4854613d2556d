"""Training, validation, calibration and test data that share no field and no group.

Neighbouring frames of a recording are near copies, so ungrouped data is split in blocks.
"""

import math
from dataclasses import dataclass

import numpy as np

from fieldgate.errors import ProblemError
from fieldgate.gate.calibration import fields_needed
from fieldgate_training.gate.data.dataset import Array, Dataset

BLOCKS = 100
CALIBRATION, TEST, VALIDATION = 0.2, 0.1, 0.1  # the last is a share of what the others leave
LEAST_TRAINING = 50
ATTEMPTS = 200


@dataclass(frozen=True)
class Splits:
    train: Dataset
    validation: Dataset  # stops training, fits the temperature and scales the score's terms
    calibration: Dataset
    test: Dataset


def split(data: Dataset, false_alarm: float, rng: np.random.Generator) -> Splits:
    needed = math.ceil(1.05 * fields_needed(false_alarm))  # calibration may drop a few more
    if len(data) < (least := math.ceil((needed + LEAST_TRAINING) / (1 - TEST - VALIDATION))):
        raise ProblemError(
            f"a false-alarm rate of {false_alarm:g} needs at least {least} clean fields, {needed} "
            f"of them for calibration; there are {len(data)}. Add fields, or raise "
            "decision.false_alarm"
        )
    units = blocks(len(data)) if data.groups is None else data.groups
    if len(np.unique(units)) < 3:
        raise ProblemError("data.group: training, calibration and test need three groups or more")
    for _ in range(ATTEMPTS):
        calibration = _draw(units, np.ones(len(data), bool), CALIBRATION * len(data), needed, rng)
        test = _draw(units, ~calibration, TEST * len(data), 1, rng)
        rest = ~calibration & ~test
        validation = _draw(blocks(len(data)), rest, VALIDATION * rest.sum(), 8, rng)
        train = rest & ~validation
        if train.sum() >= LEAST_TRAINING and _has_every_class(data, train):
            return Splits(data[train], data[validation], data[calibration], data[test])
    raise ProblemError(
        f"no split by group or block leaves {needed} fields for calibration, and {LEAST_TRAINING} "
        "with every class among them for training. Add fields of the rarest class, or more groups"
    )


def blocks(count: int) -> Array:
    return np.arange(count) * BLOCKS // count


def _draw(units: Array, free: Array, wanted: float, least: int, rng: np.random.Generator) -> Array:
    """Whole units, at random, that hold about `wanted` fields and no fewer than `least`."""
    names, sizes = np.unique(units[free], return_counts=True)
    order = rng.permutation(len(names))
    totals = sizes[order].cumsum()
    count = (
        1 + max(np.searchsorted(totals, least), np.searchsorted(totals, wanted - sizes.mean() / 2))
        if len(names)
        else 0
    )
    drawn: Array = free & np.isin(units, names[order[:count]])
    return drawn


def _has_every_class(data: Dataset, chosen: Array) -> bool:
    return data.classes is None or set(data.classes[chosen]) == set(data.classes)
