"""Both stages on a batch of a grid's fields."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from fieldgate.gate import rule
from fieldgate.gate.finding import FARTHEST_READING, LARGEST_READING, Finding
from fieldgate.gate.grids.batch import Batch
from fieldgate.gate.grids.diagnosis import Diagnoser, Diagnosis
from fieldgate.gate.grids.graphs import CLASSIFIER, Graphs, load_graph
from fieldgate.gate.grids.version1 import SCORE, Version1Graphs
from fieldgate.gate.manifest import GateManifest
from fieldgate.gate.own_classifier import own_probabilities
from fieldgate.gate.rule import Floats, Reason
from fieldgate.runtime import Device

MOST_IMPOSSIBLE = 64  # readings that are named
BROKEN = {
    "equation": Reason.BREAKS_EQUATION,
    "condition": Reason.BREAKS_CONDITION,
    "minimum": Reason.HAS_MINIMUM,
    "noise": Reason.NOISY,
}


@dataclass(slots=True)
class Judged:
    """The dicts are by field."""

    batch: Batch
    findings: list[Finding]
    missing: list[int] | None = None  # how many sensors each field lacks, unless none does
    too_few: frozenset[int] = frozenset()  # the fields that lack too many
    impossible: dict[int, list[int]] = field(default_factory=dict)  # readings that count as gaps
    tests: dict[int, int] = field(default_factory=dict)  # the manifest's test that it fails worst
    diagnoses: dict[int, Diagnosis] = field(default_factory=dict)


class Judge:
    def __init__(self, manifest: GateManifest, files: Mapping[str, bytes], device: Device) -> None:
        self._manifest = manifest
        self._thresholds = manifest.thresholds
        self.graphs: Graphs | Version1Graphs
        if SCORE in files:
            self.graphs = Version1Graphs(manifest, files, device)
            self._broken = [*rule.BREACHES]
            untested = Reason.FAULTY_OR_UNFAMILIAR
        else:
            self.graphs = Graphs(manifest, files, device)
            self._broken = [BROKEN[test.kind] for test in manifest.tests]
            untested = Reason.UNLIKE_TRAINING
        self._otherwise = Reason.UNFAMILIAR if manifest.tests_possibility else untested
        self._diagnoser = Diagnoser(self.graphs, self._thresholds)
        separate = manifest.labels and (manifest.own_classifier or SCORE in files)
        self._classifier = load_graph(files, CLASSIFIER, device) if separate else None
        self._offset = np.reshape(manifest.offset, (-1, 1, 1))
        self._has_offset = any(manifest.offset)
        low, high = manifest.range or (-np.inf, np.inf)
        reach = FARTHEST_READING * max(manifest.spread)
        self._low = max(low, min(manifest.offset) - reach, -LARGEST_READING)
        self._high = min(high, max(manifest.offset) + reach, LARGEST_READING)

    def __call__(self, readings: Floats) -> Judged:
        """Judge (n, components, rows, cols) readings in the user's units."""
        # ONNX Runtime's maxima swallow NaN, so the input is checked here. NaN fails this test.
        least = readings.item(readings.argmin())
        if self._low <= least and readings.item(readings.argmax()) <= self._high:
            fields = self._centred(readings)
            seen = self.graphs.assess(fields, None)
            judged = Judged(Batch(fields, None, seen), [*map(Finding, seen.score.tolist())])
        else:
            judged = self._with_gaps(readings)
        passed = []
        failed = []
        for row, finding in enumerate(judged.findings):
            if rule.passes_stage_1(finding.score, self._thresholds):
                passed.append(row)
            elif not finding.reason:
                failed.append(row)
        if failed:
            self._give_reasons(judged, failed)
        if passed and self._manifest.labels:
            for row, chances in zip(passed, self._stage_2(judged.batch, passed), strict=True):
                judged.findings[row].classify(chances, self._thresholds)
        return judged

    def diagnose(self, judged: Judged, rows: list[int]) -> None:
        """Find the suspects of those fields, unless their reasons needed them already."""
        rows = [row for row in rows if row not in judged.diagnoses]
        if rows:
            reasons = [judged.findings[row].reason for row in rows]
            diagnoses = self._diagnoser(judged.batch.only(rows), reasons)
            judged.diagnoses.update(zip(rows, diagnoses, strict=True))

    def probabilities(self, fields: Floats) -> Floats | None:
        """From a classifier that is a graph of its own."""
        if self._classifier is None:
            return None
        own = self._manifest.own_classifier
        if own:
            return own_probabilities(self._classifier, own, fields + self._offset)
        return self._classifier(fields)[0]

    def coefficients(self, fields: Floats) -> list[Floats]:
        """The values and then the errors of each of the manifest's coefficients in turn."""
        assert isinstance(self.graphs, Graphs) and self.graphs.coefficients
        return self.graphs.coefficients(fields)

    def _with_gaps(self, readings: Floats) -> Judged:
        graphs = self.graphs
        present = (readings >= self._low) & (readings <= self._high)
        fields = self._centred(np.where(present, readings, self._offset.astype(readings.dtype)))
        missing, reasons = graphs.coverage(present)
        too_few = frozenset(k for k, why in enumerate(reasons) if why == Reason.TOO_MANY_MISSING)
        if too_few:
            enough = [row for row in range(len(fields)) if row not in too_few]
            fields[enough] = graphs.fill(fields[enough], present[enough])
        else:
            fields = graphs.fill(fields, present)
        impossible: dict[int, list[int]] = {}
        beyond = present == np.isnan(readings)
        if np.count_nonzero(beyond):
            for row in np.flatnonzero(beyond.any((1, 2, 3))).tolist():
                impossible[row] = np.flatnonzero(beyond[row])[:MOST_IMPOSSIBLE].tolist()
                missing[row] -= int(np.count_nonzero(beyond[row] & graphs.exists))
                reasons[row] = Reason.IMPOSSIBLE_READING
        seen = graphs.assess(fields, present)
        findings = [
            Finding(math.nan if reason else score, reason)
            for score, reason in zip(seen.score.tolist(), reasons, strict=True)
        ]
        return Judged(Batch(fields, present, seen), findings, missing, too_few, impossible)

    def _centred(self, readings: Floats) -> Floats:
        centred = readings - self._offset if self._has_offset else readings
        return np.ascontiguousarray(centred, np.float32)

    def _stage_2(self, batch: Batch, rows: list[int]) -> list[list[float]]:
        if batch.seen.probabilities is not None:
            every = batch.seen.probabilities.tolist()
            return [every[row] for row in rows]
        separate = self.probabilities(batch.only(rows).fields)
        assert separate is not None
        chances: list[list[float]] = separate.tolist()
        return chances

    def _give_reasons(self, judged: Judged, failed: list[int]) -> None:
        fields, present, _ = judged.batch.only(failed)
        breaches = self.graphs.breaches(fields, present)
        unexplained = []
        for row, breach, worst in zip(
            failed, breaches.tolist(), breaches.argmax(1).tolist(), strict=True
        ):
            finding = judged.findings[row]
            judged.tests[row] = worst
            broken = self._broken[worst]
            finding.reason = rule.stage_1_reason(
                finding.score, breach[worst], broken, self._otherwise
            )
            if finding.reason == Reason.UNLIKE_TRAINING:
                unexplained.append(row)
        self.diagnose(judged, unexplained)
        for row in unexplained:
            if judged.diagnoses[row].explains:
                judged.findings[row].reason = Reason.FEW_DISAGREE
