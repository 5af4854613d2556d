"""A grid's findings, with their suspects, repairs and coefficients."""

import math
from collections.abc import Mapping

import numpy as np

from fieldgate.decision import Fault
from fieldgate.gate import rule
from fieldgate.gate.finding import Finding, SensorFault
from fieldgate.gate.grids.judge import Judge, Judged
from fieldgate.gate.manifest import GateManifest
from fieldgate.gate.rule import PRECEDENCE, STOPPED_AT_STAGE_1, UNJUDGED, VIOLATIONS, Floats, Reason
from fieldgate.gate.verdict import Coefficients
from fieldgate.runtime import Device

MOST_LISTED = 10  # where no few sensors explain a rejection
WHOLLY_WRONG = (Reason.GAIN_STEP, Reason.FROZEN_FEED, Reason.BREAKS_EQUATION)


class Fields:
    """Takes batches of one field or more, as users send them or flat."""

    def __init__(self, manifest: GateManifest, files: Mapping[str, bytes], device: Device) -> None:
        self._manifest = manifest
        self._judge = Judge(manifest, files, device)
        self._graphs = self._judge.graphs
        self._planes = (-1, *self._graphs.exists.shape)
        self._offset = np.repeat(manifest.offset, self._graphs.exists[0].size)

    def findings(self, frames: Floats, explain: bool, repair: bool) -> list[Finding]:
        judged = self._judge(frames.reshape(self._planes))
        findings = judged.findings
        for finding, count in zip(findings, judged.missing or (), strict=False):
            finding.missing = count
        reasons = [finding.reason for finding in findings]
        if not (explain or any(reasons)):
            return findings

        wanted = [
            row
            for row, reason in enumerate(reasons)
            if reason in STOPPED_AT_STAGE_1 or (explain and reason not in UNJUDGED)
        ]
        self._judge.diagnose(judged, [row for row in wanted if row not in judged.too_few])
        mended = {}
        for row in wanted:
            field = self._explain(frames[row], judged, row, explain, repair)
            if field is not None:
                mended[row] = field
        if mended:
            self._infer(judged, mended)
        tests = self._manifest.tests
        for row, finding in enumerate(findings):
            finding.of_field = finding.reason in (*STOPPED_AT_STAGE_1, *UNJUDGED)
            if tests and row in judged.tests:
                finding.test = tests[judged.tests[row]].text
        return findings

    def in_stream(
        self, findings: list[Finding], frames: Floats, explain: bool, repair: bool
    ) -> list[Finding]:
        return list(map(self._joined, self.findings(frames, explain, repair), findings))

    def label(self, finding: Finding, frame: Floats) -> str | None:
        return self._judge(frame.reshape(self._planes)).findings[0].label(self._manifest.labels)

    def reference_results(self, frames: Floats) -> dict[str, Floats]:
        """What every graph makes of some centred fields."""
        results = self._graphs.reference_results(frames)
        separate = self._judge.probabilities(frames)
        return results if separate is None else results | {"probabilities": separate}

    def _joined(self, alone: Finding, over_time: Finding) -> Finding:
        """The graver of the two, with what the other knows."""
        assert self._manifest.time
        scaled = over_time.score / self._manifest.time.threshold * self._manifest.thresholds.physics
        graver = min(alone, over_time, key=lambda each: PRECEDENCE.index(each.reason))
        graver.score = max(alone.score, scaled)
        if graver is alone and over_time.faults:
            since = {each.sensor: each.since for each in over_time.faults}
            alone.faults = [each._replace(since=since.get(each.sensor)) for each in alone.faults]
            named = {each.sensor for each in alone.faults}
            unnamed = [each for each in over_time.faults if each.sensor not in named]
            if over_time.reason in VIOLATIONS and unnamed:
                alone.faults += unnamed
                alone.repaired = None
        graver.missing = alone.missing
        graver.expected = alone.expected
        graver.coefficients = None if over_time.reason in WHOLLY_WRONG else alone.coefficients
        graver.drifting = over_time.drifting
        return graver

    def _explain(
        self, readings: Floats, judged: Judged, row: int, explain: bool, repair: bool
    ) -> Floats | None:
        """Add the suspects and what was asked for. Gives the field to infer coefficients from."""
        finding = judged.findings[row]
        impossible = judged.impossible.get(row, [])
        if row in judged.too_few:
            finding.faults = [
                SensorFault(k, Fault.RANGE, math.nan) for k in impossible[:MOST_LISTED]
            ]
            return None

        found = judged.diagnoses[row]
        faults = dict.fromkeys(impossible, Fault.RANGE)
        if found.explains:
            faults |= dict.fromkeys(found.suspects, Fault.BIAS)
        elif not faults:
            faults = dict.fromkeys(found.suspects[:MOST_LISTED], Fault.UNFAMILIAR)
        expected = found.field - found.errors * self._graphs.deviation
        finding.faults = [
            SensorFault(k, fault, expected.item(k) + self._offset.item(k))
            for k, fault in faults.items()
        ]
        mendable = finding.reason in STOPPED_AT_STAGE_1 and finding.is_mendable
        if repair and mendable:
            self._repair(finding, readings)
        if not (explain and np.isfinite(expected).all()):
            return None
        finding.expected = expected + self._offset
        if not self._manifest.coefficients:
            return None
        field = found.field.copy()
        if mendable:
            field[[*faults]] = expected[[*faults]]
        return field

    def _repair(self, finding: Finding, readings: Floats) -> None:
        """The suspects are judged as gaps, so that a repair can hide no more than gaps may."""
        gappy, filled = finding.mended(readings)
        (mended,) = self._judge(gappy.reshape(self._planes)).findings
        before = 0 if math.isnan(finding.score) else finding.score
        if rule.is_explained(before, mended.score, self._manifest.thresholds):
            finding.repaired = mended, filled

    def _infer(self, judged: Judged, mended: dict[int, Floats]) -> None:
        """The errors are known for fields like the clean ones, and widen with the score beyond."""
        rows = list(mended)
        fields = np.reshape(list(mended.values()), self._planes).astype(np.float32)
        scores = judged.batch.seen.score[rows]
        stopped = [judged.findings[row].reason in STOPPED_AT_STAGE_1 for row in rows]
        if any(stopped):
            scores[stopped] = self._graphs.assess(fields[stopped], None).score
        outputs = self._judge.coefficients(fields)
        for k, row in enumerate(rows):
            finding = judged.findings[row]
            explained = rule.is_explained(finding.score, scores[k], self._manifest.thresholds)
            if finding.reason in VIOLATIONS and not explained:
                continue  # no coefficient could have produced it
            values = [each[k] for each in outputs[0::2]]
            errors = [each[k] * np.maximum(scores[k], 1) for each in outputs[1::2]]
            if all(np.isfinite(each).all() for each in values + errors):
                finding.coefficients = self._by_name(values), self._by_name(errors)

    def _by_name(self, planes: list[Floats]) -> Coefficients:
        pairs = zip(self._manifest.coefficients, planes, strict=True)
        return {name: plane.tolist() if plane.size > 1 else plane.item() for name, plane in pairs}
