"""What both stages found, for one frame or as arrays, and the verdicts that follow from it."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fieldgate.gate import rule
from fieldgate.gate.manifest import GateManifest, Thresholds
from fieldgate.gate.rule import DECISIONS, IMPOSSIBLE, Floats, Reason, Reasons
from fieldgate.gate.verdict import ModelId, Physics, Uncertainty, Verdict

LARGEST_READING = 1e38  # float32 ends at 3.4e38
FARTHEST_READING = 1e5  # standard deviations; beside it, float32 would lose the other readings
POSSIBLE: dict[int, bool] = {**dict.fromkeys(IMPOSSIBLE, False), Reason.UNFAMILIAR: True}
STAGE_2_DETAILS: dict[int, str] = {
    Reason.UNSURE: (
        "The readings look sound, but the classifier is not sure of their label. Have them "
        "reviewed, or train on more frames like this one."
    ),
    Reason.NO_ANSWER: "The classifier gave no finite output for these readings. Check the model.",
}


@dataclass(slots=True)
class Ruling:
    """Of one frame. NaN stands where a stage did not run."""

    score: float
    reason: int = Reason.ACCEPTED
    entropy: float = math.nan
    probabilities: Sequence[float] = ()

    def classify(self, probabilities: Sequence[float], thresholds: Thresholds) -> None:
        """Stage 2, for a frame that has passed stage 1."""
        self.probabilities = probabilities
        self.entropy = rule.entropy_of(probabilities)
        self.reason = rule.stage_2_reason(probabilities, self.entropy, thresholds)

    def label(self, labels: Sequence[str]) -> str | None:
        if self.reason or not labels:
            return None
        return labels[self.probabilities.index(max(self.probabilities))]


@dataclass
class Judgement:
    """The rulings of a batch, as arrays."""

    reason: Reasons
    score: Floats
    entropy: Floats
    probabilities: Floats

    @property
    def accepted(self) -> NDArray[np.bool_]:
        accepted: NDArray[np.bool_] = self.reason == Reason.ACCEPTED
        return accepted

    def __iter__(self) -> Iterator[Ruling]:
        columns = self.score, self.reason, self.entropy, self.probabilities
        return map(Ruling, *(column.tolist() for column in columns))

    @classmethod
    def of(cls, rulings: Sequence[Ruling], classes: int) -> Self:
        unknown = classes * [math.nan]
        return cls(
            np.array([each.reason for each in rulings], np.int8),
            np.array([each.score for each in rulings]),
            np.array([each.entropy for each in rulings]),
            np.array([each.probabilities or unknown for each in rulings]),
        )

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


def plain_verdicts(
    rulings: Iterable[Ruling], manifest: GateManifest, threshold: float
) -> list[Verdict]:
    """With their decisions, labels and scores, and as yet no details or suspects."""
    model = ModelId(manifest.name, manifest.version)
    labels = manifest.labels
    entropy_limit = manifest.thresholds.entropy or 0.0
    verdicts = []
    for ruling in rulings:
        uncertainty = None
        if math.isfinite(ruling.entropy):
            by_label = dict(zip(labels, ruling.probabilities, strict=True))
            uncertainty = Uncertainty(ruling.entropy, entropy_limit, by_label)
        physics = Physics(finite(ruling.score), threshold, POSSIBLE.get(ruling.reason))
        decision = DECISIONS[ruling.reason]
        verdicts.append(Verdict(decision, ruling.label(labels), None, physics, uncertainty, model))
    return verdicts


def finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
