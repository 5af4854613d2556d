"""The reject rule, on arrays. Calibration, evaluation and every interface decide here.

Each comparison is written so that NaN fails it: the paper's `score > τ` would let NaN through.
"""

from collections.abc import Sequence
from enum import IntEnum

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


BREACHES = (Reason.BREAKS_EQUATION, Reason.BREAKS_CONDITION, Reason.HAS_MINIMUM)
IMPOSSIBLE = (Reason.IMPOSSIBLE_READING, *BREACHES)
FAULTY = (Reason.NOISY, Reason.FEW_DISAGREE, Reason.FAULTY_OR_UNFAMILIAR, Reason.NO_SCORE)
VIOLATIONS = (*IMPOSSIBLE, *FAULTY)
STOPPED_AT_STAGE_1 = (*VIOLATIONS, Reason.UNFAMILIAR, Reason.UNLIKE_TRAINING)
UNJUDGED = (Reason.TOO_MANY_MISSING, Reason.GAPS_HIDE_FAULTS)

DECISIONS: dict[int, Decision] = {
    **dict.fromkeys(Reason, Decision.MODEL_UNCERTAINTY),
    **dict.fromkeys(VIOLATIONS, Decision.PHYSICS_VIOLATION),
    Reason.ACCEPTED: Decision.ACCEPTED,
}


def enough_sensors(missing: Floats, hole: Floats, thresholds: Thresholds) -> NDArray[np.bool_]:
    return (missing <= thresholds.missing) & (hole <= thresholds.hole)


def passes_stage_1(score: Floats, thresholds: Thresholds) -> NDArray[np.bool_]:
    return np.isfinite(score) & (score <= thresholds.physics)


def stage_1_reasons(
    score: Floats, breach: Floats, broken: Sequence[Reason], otherwise: Reason
) -> Reasons:
    """Why fields failed stage 1. A `breach` above 1 fails the test whose reason `broken` has."""
    reasons = np.where(breach.max(1) <= 1, int(otherwise), np.take(broken, breach.argmax(1)))
    return np.where(np.isfinite(score), reasons, int(Reason.NO_SCORE)).astype(np.int8)


def predictive_entropy(probabilities: Floats) -> Floats:
    """−Σ p ln p."""
    entropy: Floats = 0 - np.vecdot(probabilities, np.log(np.maximum(probabilities, 1e-300)))
    return entropy


def stage_2_reasons(probabilities: Floats, entropy: Floats, thresholds: Thresholds) -> Reasons:
    assert thresholds.entropy is not None
    sure = (entropy <= thresholds.entropy) & (probabilities.max(1) >= thresholds.probability)
    reasons = np.zeros(len(sure), np.int8)
    if np.count_nonzero(sure) < len(sure):
        reasons[~sure] = Reason.UNSURE
        reasons[np.isnan(entropy)] = Reason.NO_ANSWER
    return reasons
