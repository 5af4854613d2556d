"""The physics threshold, by split conformal calibration on clean fields."""

import math

import numpy as np
from numpy.typing import NDArray

from fieldgate.errors import InputError
from fieldgate.gate.rule import Floats

GROSS_STEPS = 5  # a clean tail that is exponential passes this many in 3 of 100,000 cases
LEAST_SCORE_STEP = 0.1


def fields_needed(false_alarm: float) -> int:
    return math.ceil(round(1 / false_alarm, 9)) - 1


def gross_outliers(values: Floats, least_step: float = 0.0) -> NDArray[np.bool_]:
    """Values that are not finite, or far above the rest along the first axis.

    A step is the distance from the median to the 90th percentile, so that faults in fewer than a
    tenth of the fields cannot hide each other.
    """
    finite = np.isfinite(values)
    if not finite.any():
        return ~finite
    median, high = np.nanquantile(np.where(finite, values, np.nan), [0.5, 0.9], axis=0)
    far: NDArray[np.bool_] = values > high + GROSS_STEPS * np.maximum(high - median, least_step)
    return ~finite | far


def gross_scores(scores: Floats) -> NDArray[np.bool_]:
    return gross_outliers(scores, LEAST_SCORE_STEP)


def physics_threshold(scores: Floats, false_alarm: float) -> tuple[float, NDArray[np.bool_]]:
    """The score that a new clean field exceeds with at most that chance, and the fields dropped.

    Real "clean" files hold faults, which would drag the threshold up among them.
    """
    dropped = gross_scores(scores)
    kept = np.sort(scores[~dropped])
    if len(kept) < fields_needed(false_alarm):
        raise InputError(
            f"a false-alarm rate of {false_alarm:g} needs at least {fields_needed(false_alarm)} "
            f"clean fields; there are {len(kept)}"
            + (f", after {dropped.sum()} were dropped as faulty" if dropped.any() else "")
        )
    return float(kept[-math.floor(round((len(kept) + 1) * false_alarm, 9))]), dropped
