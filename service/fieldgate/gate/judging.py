"""A batch's verdicts as arrays, and what every layout makes of them."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fieldgate.gate.manifest import GateManifest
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


def plain_verdicts(judged: Judgement, manifest: GateManifest, threshold: float) -> list[Verdict]:
    """With their decisions, labels and scores, and as yet no details or suspects."""
    model, labels = ModelId(manifest.name, manifest.version), manifest.labels
    entropy_limit, verdicts = manifest.thresholds.entropy or 0.0, []
    columns = (array.tolist() for array in vars(judged).values())
    for reason, score, entropy, chances in zip(*columns, strict=True):
        uncertainty = label = None
        if math.isfinite(entropy):
            by_label = dict(zip(labels, chances, strict=True))
            uncertainty = Uncertainty(entropy, entropy_limit, by_label)
            label = None if reason else labels[chances.index(max(chances))]
        physics = Physics(finite(score), threshold, POSSIBLE.get(reason))
        verdicts.append(Verdict(DECISIONS[reason], label, None, physics, uncertainty, model))
    return verdicts


def finite(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
