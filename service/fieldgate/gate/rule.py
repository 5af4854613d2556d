"""The reject rule. Calibration, evaluation and every interface decide here.

Each comparison is written so that NaN fails it: the paper's `score > τ` would let NaN through.
It takes one frame at a time, since NumPy would cost a lone frame more than its networks do.
"""

import math
from collections.abc import Sequence
from enum import IntEnum
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from fieldgate.decision import Decision
from fieldgate.gate.manifest import Thresholds

Floats = NDArray[np.floating]
Reasons = NDArray[np.int8]


class Reason(IntEnum):
    ACCEPTED = 0
    IMPOSSIBLE_READING = 1
    BREAKS_EQUATION = 2
    BREAKS_CONDITION = 3
    HAS_MINIMUM = 4
    FAULTY_OR_UNFAMILIAR = 5
    UNFAMILIAR = 6
    TOO_MANY_MISSING = 7
    UNSURE = 8
    NO_ANSWER = 9
    NO_SCORE = 10
    NOISY = 11
    FEW_DISAGREE = 12
    UNLIKE_TRAINING = 13  # as a whole, where nothing can test whether it is possible
    GAPS_HIDE_FAULTS = 14
    GAIN_STEP = 15
    FROZEN_FEED = 16
    FROZEN_SENSOR = 17
    HANGS_ON_OFFSET = 18  # the label differs with and without what an operator accepted


BREACHES = (Reason.BREAKS_EQUATION, Reason.BREAKS_CONDITION, Reason.HAS_MINIMUM)
IMPOSSIBLE = (Reason.IMPOSSIBLE_READING, *BREACHES)
OVER_TIME = (Reason.GAIN_STEP, Reason.FROZEN_FEED, Reason.FROZEN_SENSOR)
FAULTY = (Reason.NO_SCORE, Reason.NOISY, Reason.FEW_DISAGREE, Reason.FAULTY_OR_UNFAMILIAR)
VIOLATIONS = (*OVER_TIME, *IMPOSSIBLE, *FAULTY)
STOPPED_AT_STAGE_1 = (*VIOLATIONS, Reason.UNFAMILIAR, Reason.UNLIKE_TRAINING)
UNJUDGED = (Reason.TOO_MANY_MISSING, Reason.GAPS_HIDE_FAULTS)
UNFAMILIAR = (Reason.UNFAMILIAR, Reason.UNLIKE_TRAINING)
UNLABELLED = (Reason.NO_ANSWER, Reason.UNSURE, Reason.HANGS_ON_OFFSET)
# Where several checks fail, the first of these decides.
PRECEDENCE = (*VIOLATIONS, *UNJUDGED, *UNFAMILIAR, *UNLABELLED, Reason.ACCEPTED)

DECISIONS: dict[int, Decision] = {
    **dict.fromkeys(Reason, Decision.MODEL_UNCERTAINTY),
    **dict.fromkeys(VIOLATIONS, Decision.PHYSICS_VIOLATION),
    Reason.ACCEPTED: Decision.ACCEPTED,
}


def enough_sensors(missing: float, hole: float, thresholds: Thresholds) -> bool:
    return missing <= thresholds.missing and hole <= thresholds.hole


@overload
def passes_stage_1(score: float, thresholds: Thresholds) -> bool: ...
@overload
def passes_stage_1(score: Floats, thresholds: Thresholds) -> NDArray[np.bool_]: ...
def passes_stage_1(score: Any, thresholds: Thresholds) -> Any:
    return (-math.inf < score) & (score <= thresholds.physics)


def stage_1_reason(score: float, breach: float, broken: Reason, otherwise: Reason) -> Reason:
    """Why a field failed stage 1. A `breach` above 1 fails the test whose reason is `broken`."""
    if not math.isfinite(score):
        return Reason.NO_SCORE
    return otherwise if breach <= 1 else broken


def is_explained(before: float, after: float, thresholds: Thresholds) -> bool:
    """Whether setting suspects aside took a score at least halfway down to the threshold."""
    return bool(after <= max(thresholds.physics, (before + thresholds.physics) / 2))


def entropy_of(probabilities: Sequence[float]) -> float:
    """−Σ p ln p."""
    return 0.0 - sum([each * math.log(each) for each in probabilities if not each <= 0])


def stage_2_reason(
    probabilities: Sequence[float], entropy: float, thresholds: Thresholds
) -> Reason:
    assert thresholds.entropy is not None
    if entropy <= thresholds.entropy and max(probabilities) >= thresholds.probability:
        return Reason.ACCEPTED
    return Reason.NO_ANSWER if math.isnan(entropy) else Reason.UNSURE


def predictive_entropy(probabilities: Floats) -> Floats:
    """`entropy_of` each row."""
    return np.array([*map(entropy_of, probabilities.tolist())])


def stage_2_reasons(probabilities: Floats, entropy: Floats, thresholds: Thresholds) -> Reasons:
    """`stage_2_reason` for each row."""
    rows = zip(probabilities.tolist(), entropy.tolist(), strict=True)
    return np.array([stage_2_reason(*row, thresholds) for row in rows], np.int8)
