"""What the checks of either layout find in one frame, for one frame or as arrays."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from fieldgate.decision import Fault
from fieldgate.gate import rule
from fieldgate.gate.manifest import Thresholds
from fieldgate.gate.rule import Reason
from fieldgate.gate.verdict import ByName, Coefficients
from fieldgate.readers.numbers import Array

LARGEST_READING = 1e38  # float32 ends at 3.4e38
FARTHEST_READING = 1e5  # standard deviations; beside it, float32 would lose the other readings


class SensorFault(NamedTuple):
    sensor: int  # its place in the flat frame
    fault: Fault
    expected: float
    since: float | None = None


@dataclass(slots=True)
class Finding:
    """NaN stands where a stage did not run. Arrays are flat, and in the user's units."""

    score: float
    reason: int = Reason.ACCEPTED
    entropy: float = math.nan
    probabilities: Sequence[float] = ()
    missing: int = 0
    faults: Sequence[SensorFault] = ()  # worst first
    ties: int = 0  # the last so many of those are named as their fault would look the same
    test: str = ""  # the equation or condition that is most broken
    factor: float = 1.0  # of a step in every gain
    of_field: bool = False  # whether a test of a whole field gave the reason
    expected: Array | None = None
    spread: Array | None = None  # of what was expected
    repaired: "tuple[Finding, Array] | None" = None
    coefficients: tuple[Coefficients, Coefficients] | None = None  # and their errors
    drifting: ByName | None = None

    def classify(self, probabilities: Sequence[float], thresholds: Thresholds) -> None:
        """Stage 2, for a frame that has passed stage 1."""
        self.probabilities = probabilities
        self.entropy = rule.entropy_of(probabilities)
        self.reason = rule.stage_2_reason(probabilities, self.entropy, thresholds)

    def label(self, labels: Sequence[str]) -> str | None:
        if self.reason or not labels:
            return None
        return labels[self.probabilities.index(max(self.probabilities))]

    @property
    def is_mendable(self) -> bool:
        """Whether replacing its suspects would leave no faulty reading."""
        vague = any(each.fault in (Fault.UNFAMILIAR, Fault.GAIN) for each in self.faults)
        whole = self.reason == Reason.FROZEN_FEED
        return bool(self.reason and self.faults) and not (vague or whole or self.ties)

    def mended(self, frame: Array) -> tuple[Array, Array]:
        """The flat frame with gaps for its suspects, and with their expected values."""
        gappy = frame.astype(np.float64).ravel()
        filled = gappy.copy()
        for sensor, _, expected, _ in self.faults:
            gappy[sensor] = np.nan
            filled[sensor] = expected
        return gappy, filled


@dataclass
class Judgement:
    """The findings of a batch, as arrays."""

    reason: Array
    score: Array
    entropy: Array
    probabilities: Array

    @property
    def accepted(self) -> Array:
        accepted: Array = self.reason == Reason.ACCEPTED
        return accepted

    def __iter__(self) -> Iterator[Finding]:
        columns = self.score, self.reason, self.entropy, self.probabilities
        return map(Finding, *(column.tolist() for column in columns))

    @classmethod
    def of(cls, findings: Sequence[Finding], classes: int) -> Self:
        unknown = classes * [math.nan]
        return cls(
            np.array([each.reason for each in findings], np.int8),
            np.array([each.score for each in findings]),
            np.array([each.entropy for each in findings]),
            np.array([each.probabilities or unknown for each in findings]),
        )
