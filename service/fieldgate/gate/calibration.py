"""The physics threshold, by split conformal calibration on clean fields."""

import math

import numpy as np
from numpy.typing import NDArray

from fieldgate.errors import InputError
from fieldgate.gate.rule import Floats

# A clean tail that is exponential passes this many steps in 3 of 100,000 cases.
GROSS_STEPS = 5
UNLIKELY = 0.05
STEADY_RANK = 10  # from here on, twice the rate is unlikely anyway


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


def physics_threshold(scores: Floats, false_alarm: float) -> tuple[float, NDArray[np.bool_]]:
    """The score that a new clean field exceeds with at most that chance, and the fields dropped.

    Real "clean" files hold faults, which would drag the threshold up among them.
    """
    dropped = gross_outliers(scores, least_step=0.1)
    kept = np.sort(scores[~dropped])
    if len(kept) < fields_needed(false_alarm):
        raise InputError(
            f"a false-alarm rate of {false_alarm:g} needs at least {fields_needed(false_alarm)} "
            f"clean fields; there are {len(kept)}"
            + (f", after {dropped.sum()} were dropped as faulty" if dropped.any() else "")
        )
    return float(kept[-_rank_from_top(len(kept), false_alarm)]), dropped


def _rank_from_top(count: int, false_alarm: float) -> int:
    """The conformal rank, which keeps the rate on average over calibration sets.

    One small set can be far off, so its rank is lowered until twice the rate is unlikely.
    """
    rank, twice = math.floor(round((count + 1) * false_alarm, 9)), min(2 * false_alarm, 1)

    def chance_of_twice(rank: int) -> float:
        return sum(math.comb(count, k) * twice**k * (1 - twice) ** (count - k) for k in range(rank))

    while 1 < rank <= STEADY_RANK and chance_of_twice(rank) > UNLIKELY:
        rank -= 1
    return rank
