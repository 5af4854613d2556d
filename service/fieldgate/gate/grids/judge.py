"""Both stages on a batch of fields, and the diagnosis of those that stage 1 rejects."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fieldgate.gate import rule
from fieldgate.gate.grids.graphs import CLASSIFIER, Assessment, Graphs, Mask, load_graph
from fieldgate.gate.grids.version1 import SCORE, Version1Graphs
from fieldgate.gate.judging import FARTHEST_READING, LARGEST_READING, Judgement
from fieldgate.gate.manifest import GateManifest
from fieldgate.gate.own_classifier import own_probabilities
from fieldgate.gate.rule import Floats, Reason, Reasons
from fieldgate.gate.suspects import Isolation, isolate
from fieldgate.runtime import Device

MOST_FAULTY = 64  # sensors that count as a few, within the share that may be missing
GROSS_BIAS = 1000  # standard deviations; it misleads the network that gives the weights
# With these reasons, only judging the field without its suspects shows whether they are to blame.
IN_DOUBT = (Reason.UNFAMILIAR, Reason.UNLIKE_TRAINING, Reason.NOISY)
BROKEN = {
    "equation": Reason.BREAKS_EQUATION,
    "condition": Reason.BREAKS_CONDITION,
    "minimum": Reason.HAS_MINIMUM,
    "noise": Reason.NOISY,
}


class Diagnosis(NamedTuple):
    isolation: Isolation
    worst: int  # the sensor of the largest misfit, for a field without suspects
    explains: bool  # whether the suspects account for the rejection, as far as is known


@dataclass
class Batch:
    """Fields as stage 1 saw them: centred, and with their gaps filled."""

    fields: Floats
    seen: Assessment
    reason: Reasons
    present: Mask | None = None  # None where all the fields are complete
    impossible: Mask | None = None  # such readings count as gaps


class Judged(NamedTuple):
    judgement: Judgement
    batch: Batch
    tests: dict[int, int]  # by field: which of the manifest's tests it fails worst
    diagnoses: dict[int, Diagnosis]  # by field, where its reason needed one


class Judge:
    def __init__(self, manifest: GateManifest, files: Mapping[str, bytes], device: Device) -> None:
        self._manifest, self._thresholds = manifest, manifest.thresholds
        self.graphs: Graphs | Version1Graphs
        if SCORE in files:
            self.graphs = Version1Graphs(manifest, files, device)
            self._broken, self._no_test = [*BROKEN.values()][:3], Reason.FAULTY_OR_UNFAMILIAR
        else:
            self.graphs = Graphs(manifest, files, device)
            self._broken = [BROKEN[test.kind] for test in manifest.tests]
            self._no_test = Reason.UNLIKE_TRAINING
        separate = manifest.labels and (manifest.own_classifier or SCORE in files)
        self._classifier = load_graph(files, CLASSIFIER, device) if separate else None
        self.offset, self._has_offset = (
            np.reshape(manifest.offset, (-1, 1, 1)),
            any(manifest.offset),
        )
        low, high = manifest.range or (-np.inf, np.inf)
        reach = FARTHEST_READING * max(manifest.spread)
        self._low = max(low, min(manifest.offset) - reach, -LARGEST_READING)
        self._high = min(high, max(manifest.offset) + reach, LARGEST_READING)
        self._most = max(
            1, min(MOST_FAULTY, int(self._thresholds.missing * self.graphs.exists.sum()))
        )

    def __call__(self, readings: Floats) -> Judged:
        """Judge (n, components, rows, cols) readings in the user's units."""
        batch = self._stage_1(readings)
        score, count = batch.seen.score.astype(np.float64), len(readings)
        if batch.present is not None:
            score[batch.reason != 0] = np.nan
        passed = rule.passes_stage_1(score, self._thresholds)
        if (passes := np.count_nonzero(passed)) == count:
            reason, entropy, probabilities = self._stage_2(batch, slice(None))
            return Judged(Judgement(reason, score, entropy, probabilities), batch, {}, {})

        unknown = np.full((count, 1 + len(self._manifest.labels)), np.nan)
        reason, entropy, probabilities = batch.reason, unknown[:, 0], unknown[:, 1:]
        judged = Judged(Judgement(reason, score, entropy, probabilities), batch, {}, {})
        if len(failed := np.flatnonzero(~passed & (reason == 0))):
            self._give_reasons(judged, failed)
        if passes:
            reason[passed], entropy[passed], probabilities[passed] = self._stage_2(batch, passed)
        return judged

    def diagnose(self, batch: Batch, index: int) -> Diagnosis:
        """The suspects of one field, which must have enough sensors."""
        graphs, one = self.graphs, slice(index, index + 1)
        field, present = batch.fields[one], None if batch.present is None else batch.present[one]
        seen = Assessment(*[None if part is None else part[one] for part in batch.seen])  # type: ignore[arg-type]
        seen = graphs.residuals(field, present, seen)
        assert seen.residual is not None and seen.weight is not None
        residual, weight = seen.residual.ravel(), seen.weight.ravel()
        gaps = () if present is None else set(np.flatnonzero(~present).tolist())
        found = isolate(residual, weight, graphs.column, graphs.allowance, self._most, gaps)
        if not found.sensors:
            return self._without_outliers(found, field, present, seen, bool(batch.reason[index]))

        explains = found.complete
        misled = bool(gaps) or np.abs(found.biases).max() > GROSS_BIAS
        if explains and (misled or int(batch.reason[index]) in IN_DOUBT):
            # The faults have had a part in the weights, and in what the gaps were filled with.
            mended, again = self._without(found, field, present)
            again = graphs.residuals(mended, present, again)
            assert again.residual is not None and again.weight is not None
            residual = again.residual.ravel() + found.biases @ [*map(graphs.column, found.sensors)]
            weight = again.weight.ravel()
            second = isolate(residual, weight, graphs.column, graphs.allowance, self._most, gaps)
            if second.sensors:
                if present is not None:
                    np.copyto(field, mended, where=~present)
                if set(second.sensors) != set(found.sensors):
                    again = self._without(second, field, present)[1]
                found = second
            explains = found.complete and self.explained(seen.score[0], again.score[0])
        return Diagnosis(found, found.sensors[0], explains)

    def explained(self, before: float, after: float) -> bool:
        """Whether setting suspects aside took a score at least halfway down to the threshold."""
        return bool(after <= max(self._thresholds.physics, (before + self._thresholds.physics) / 2))

    def probabilities(self, fields: Floats) -> Floats | None:
        """From a classifier that is a graph of its own."""
        if self._classifier is None:
            return None
        if own := self._manifest.own_classifier:
            return own_probabilities(self._classifier, own, fields + self.offset)
        return self._classifier(fields)[0]

    def _stage_1(self, readings: Floats) -> Batch:
        reason = np.zeros(len(readings), np.int8)
        # ONNX Runtime's maxima swallow NaN, so the input is checked here. NaN fails this test.
        if self._low <= readings.min() and readings.max() <= self._high:
            fields = self._centred(readings)
            return Batch(fields, self.graphs.assess(fields, None), reason)

        present = (readings >= self._low) & (readings <= self._high)
        impossible = present == np.isnan(readings)
        fields = self._centred(np.where(present, readings, self.offset))
        gappy = np.flatnonzero(~present.all((1, 2, 3)))
        reason[gappy[self.graphs.too_few(present[gappy])]] = Reason.TOO_MANY_MISSING
        if len(gappy := gappy[reason[gappy] == 0]):
            has = present[gappy]
            reason[gappy[self.graphs.hide_faults(has)]] = Reason.GAPS_HIDE_FAULTS
            fields[gappy] = self.graphs.fill(fields[gappy], has)
        if np.count_nonzero(impossible):
            reason[impossible.any((1, 2, 3))] = Reason.IMPOSSIBLE_READING
        return Batch(fields, self.graphs.assess(fields, present), reason, present, impossible)

    def _centred(self, readings: Floats) -> Floats:
        centred = readings - self.offset if self._has_offset else readings
        return np.ascontiguousarray(centred, np.float32)

    def _stage_2(self, batch: Batch, chosen: Mask | slice) -> tuple[Reasons, Floats, Floats]:
        if batch.seen.probabilities is not None:
            probabilities = batch.seen.probabilities[chosen]
        elif (separate := self.probabilities(batch.fields[chosen])) is not None:
            probabilities = separate
        else:
            count = len(reason := batch.reason[chosen])
            return reason, np.full(count, np.nan), np.empty((count, 0))
        probabilities = probabilities.astype(np.float64)
        entropy = rule.predictive_entropy(probabilities)
        return (
            rule.stage_2_reasons(probabilities, entropy, self._thresholds),
            entropy,
            probabilities,
        )

    def _give_reasons(self, judged: Judged, failed: np.ndarray) -> None:
        batch, reason = judged.batch, judged.judgement.reason
        present = None if batch.present is None else batch.present[failed]
        breach = self.graphs.breaches(batch.fields[failed], present)
        otherwise = Reason.UNFAMILIAR if self._manifest.tests_possibility else self._no_test
        reasons = rule.stage_1_reasons(batch.seen.score[failed], breach, self._broken, otherwise)
        reason[failed] = reasons
        judged.tests.update(zip(failed.tolist(), breach.argmax(1).tolist(), strict=True))
        for index in failed[reasons == int(Reason.UNLIKE_TRAINING)].tolist():
            judged.diagnoses[index] = diagnosis = self.diagnose(batch, index)
            if diagnosis.explains:
                reason[index] = Reason.FEW_DISAGREE

    def _without_outliers(
        self, none: Isolation, field: Floats, present: Mask | None, seen: Assessment, rejected: bool
    ) -> Diagnosis:
        """No misfit is large for the field as a whole, but a few may be for their surroundings."""
        assert seen.residual is not None and seen.weight is not None
        residual, weight = seen.residual.ravel(), seen.weight.ravel()
        weight = weight if present is None else weight * present.ravel()
        misfit = np.abs(residual) * weight
        if rejected and none.complete and (local := self.graphs.local_weight(misfit)) is not None:
            found = isolate(residual, weight * local, self.graphs.column, lambda _: 1, self._most)
            if found.sensors and found.complete:
                again = self._without(found, field, present)[1]
                if self.explained(seen.score[0], again.score[0]):
                    return Diagnosis(found, found.sensors[0], True)
        return Diagnosis(none, int(misfit.argmax()), False)

    def _without(
        self, found: Isolation, field: Floats, present: Mask | None
    ) -> tuple[Floats, Assessment]:
        """One field with its suspects' biases removed, and its assessment."""
        field = field.copy()
        field.reshape(-1)[found.sensors] -= found.biases * self.graphs.deviation[found.sensors]
        if present is not None and not present.all():
            field = self.graphs.fill(field, present)
        return field, self.graphs.assess(field, present)
