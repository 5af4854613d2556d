"""A batch's verdicts as arrays, for calibration and evaluation."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fieldgate.gate.rule import Floats, Reason, Reasons

LARGEST_READING = 1e38  # float32 ends at 3.4e38
FARTHEST_READING = 1e5  # standard deviations; beside it, float32 would lose the other readings


@dataclass
class Judgement:
    """One entry a frame. NaN stands where a stage did not run."""

    reason: Reasons
    score: Floats
    entropy: Floats
    probabilities: Floats

    @property
    def accepted(self) -> NDArray[np.bool_]:
        accepted: NDArray[np.bool_] = self.reason == Reason.ACCEPTED
        return accepted

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))
