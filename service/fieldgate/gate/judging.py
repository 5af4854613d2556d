"""Both stages, on arrays: which graph runs on which field."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from fieldgate.gate import rule
from fieldgate.gate.graphs import Graphs
from fieldgate.gate.inspector import Inspector
from fieldgate.gate.manifest import GateManifest
from fieldgate.gate.rule import Floats, Reason, Reasons

LARGEST_READING = 1e38  # float32 ends at 3.4e38
FARTHEST_READING = 1e5  # standard deviations; beside it, float32 would lose the other readings


@dataclass
class Judgement:
    """One entry a field. NaN stands where a stage did not run."""

    reason: Reasons
    score: Floats
    entropy: Floats
    probabilities: Floats
    worst: NDArray[np.intp]  # for a field that failed stage 1, its worst sensor's flat index
    inspector: Inspector | None = None  # what has been seen, where any field needed a closer look

    @property
    def accepted(self) -> NDArray[np.bool_]:
        accepted: NDArray[np.bool_] = self.reason == Reason.ACCEPTED
        return accepted

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        names = ("reason", "score", "entropy", "probabilities", "worst")
        joined = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
        return cls(**joined, inspector=None)


class Judge:
    def __init__(self, manifest: GateManifest, graphs: Graphs) -> None:
        self._manifest = manifest
        self._graphs = graphs
        low, high = manifest.range or (-np.inf, np.inf)
        reach = FARTHEST_READING * max(manifest.spread)
        self._low = max(low, min(manifest.offset) - reach, -LARGEST_READING)
        self._high = min(high, max(manifest.offset) + reach, LARGEST_READING)

    def __call__(self, readings: Floats) -> Judgement:
        """Judge (n, components, rows, cols) readings in the user's units."""
        thresholds = self._manifest.thresholds
        worst = np.zeros(len(readings), np.intp)
        # ONNX Runtime's maxima swallow NaN, so the input is checked here. NaN fails this test.
        if self._low <= readings.min() and readings.max() <= self._high:
            centred, inspector = self._graphs.centre(readings), None
            score, reason = self._graphs.score(centred), np.zeros(len(readings), np.int8)
        else:
            inspector, score, reason = self._score_incomplete(readings, worst)
            centred = inspector.fields
        score = score.astype(np.float64)

        passed = rule.passes_stage_1(score, thresholds)
        if np.count_nonzero(passed) == len(passed):
            reason, entropy, probabilities = self._stage_2(centred)
            return Judgement(reason, score, entropy, probabilities, worst, inspector)

        if (failed := ~passed & (reason == int(Reason.ACCEPTED))).any():
            inspector = inspector or Inspector(self._graphs, centred)
            seen = inspector.inspect(failed)
            reason[failed] = rule.stage_1_reasons(
                score[failed], seen.breach, self._manifest.tests_possibility
            )
            worst[failed] = inspector.misfit(failed, seen).reshape(len(seen.score), -1).argmax(1)
        entropy = np.full(len(readings), np.nan)
        probabilities = np.full((len(readings), len(self._manifest.labels)), np.nan)
        if passed.any():
            reason[passed], entropy[passed], probabilities[passed] = self._stage_2(centred[passed])
        return Judgement(reason, score, entropy, probabilities, worst, inspector)

    def impossible(self, readings: Floats) -> NDArray[np.bool_]:
        return (readings < self._low) | (readings > self._high)

    def _stage_2(self, centred: Floats) -> tuple[Reasons, Floats, Floats]:
        count = len(centred)
        if not self._manifest.labels:
            return np.zeros(count, np.int8), np.full(count, np.nan), np.empty((count, 0))
        probabilities = self._graphs.probabilities(centred)
        entropy = rule.predictive_entropy(probabilities)
        reason = rule.stage_2_reasons(probabilities, entropy, self._manifest.thresholds)
        return reason, entropy, probabilities

    def _score_incomplete(
        self, readings: Floats, worst: NDArray[np.intp]
    ) -> tuple[Inspector, Floats, Reasons]:
        """Score a batch that holds gaps or impossible readings. Fills in `worst` for the latter."""
        count = len(readings)
        impossible = self.impossible(readings)
        broken = impossible.reshape(count, -1).any(1)
        worst[:] = impossible.reshape(count, -1).argmax(1)
        reason = np.where(broken, int(Reason.IMPOSSIBLE_READING), 0).astype(np.int8)
        inspector = Inspector(
            self._graphs, self._graphs.centre(np.where(impossible, np.nan, readings))
        )
        score = np.full(count, np.nan)
        if (whole := inspector.whole).any():
            score[whole] = self._graphs.score(inspector.fields[whole])
        if (gappy := ~whole & ~broken).any():
            seen = inspector.inspect(gappy)
            enough = rule.enough_sensors(seen.missing, seen.hole, self._manifest.thresholds)
            score[gappy] = np.where(enough, seen.score, np.nan)
            reason[gappy] = np.where(enough, 0, int(Reason.TOO_MANY_MISSING))
        return inspector, score, reason
