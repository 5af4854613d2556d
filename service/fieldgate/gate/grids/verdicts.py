"""From a grid's judgement to its verdicts, with suspects, repairs and coefficients."""

import math
from collections.abc import Mapping

import numpy as np

from fieldgate.gate import rule
from fieldgate.gate.grids.details import detail
from fieldgate.gate.grids.diagnosis import Diagnosis
from fieldgate.gate.grids.judge import Judge, Judged
from fieldgate.gate.judging import Judgement, finite, plain_verdicts
from fieldgate.gate.manifest import GateManifest
from fieldgate.gate.rule import DECISIONS, STOPPED_AT_STAGE_1, UNJUDGED, VIOLATIONS, Floats
from fieldgate.gate.verdict import Coefficients, Fault, Repaired, Suspect, Verdict
from fieldgate.runtime import Device

MOST_LISTED = 10  # where no few sensors explain a rejection


class GridGate:
    """Takes batches of one field or more, as users send them."""

    def __init__(self, manifest: GateManifest, files: Mapping[str, bytes], device: Device) -> None:
        assert manifest.grid is not None
        self._manifest = manifest
        self._grid = manifest.grid
        self._shape = manifest.grid.shape
        self._judge = Judge(manifest, files, device)
        self._graphs = self._judge.graphs
        self._planes = (-1, *self._graphs.exists.shape)
        self._offset = np.repeat(manifest.offset, self._graphs.exists[0].size)

    def judge(self, readings: Floats) -> Judgement:
        rulings = self._judge(readings.reshape(self._planes)).rulings
        return Judgement.of(rulings, len(self._manifest.labels))

    def reference_results(self, fields: Floats) -> dict[str, Floats]:
        """What every graph makes of some centred fields."""
        results = self._graphs.reference_results(fields)
        separate = self._judge.probabilities(fields)
        return results if separate is None else results | {"probabilities": separate}

    def verdicts(self, readings: Floats, explain: bool, repair: bool) -> list[Verdict]:
        manifest = self._manifest
        judged = self._judge(readings.reshape(self._planes))
        verdicts = plain_verdicts(judged.rulings, manifest, manifest.thresholds.physics)
        if judged.missing:
            for verdict, count in zip(verdicts, judged.missing, strict=True):
                verdict.missing = count
        reasons = [ruling.reason for ruling in judged.rulings]
        if not (explain or any(reasons)):
            return verdicts

        wanted = [
            row
            for row, reason in enumerate(reasons)
            if reason in STOPPED_AT_STAGE_1 or (explain and reason not in UNJUDGED)
        ]
        self._judge.diagnose(judged, [row for row in wanted if row not in judged.too_few])
        mended = {}
        for row in wanted:
            field = self._explain(verdicts[row], readings[row], judged, row, explain, repair)
            if field is not None:
                mended[row] = field
        if mended:
            self._infer(verdicts, judged, mended)
        for row, (verdict, reason) in enumerate(zip(verdicts, reasons, strict=True)):
            if reason:
                verdict.detail = detail(reason, verdict.suspects, judged.tests.get(row), manifest)
        return verdicts

    def _explain(
        self,
        verdict: Verdict,
        readings: Floats,
        judged: Judged,
        row: int,
        explain: bool,
        repair: bool,
    ) -> Floats | None:
        """Add the suspects and what was asked for. Gives the field to infer coefficients from."""
        impossible = judged.impossible.get(row, [])
        if row in judged.too_few:
            listed = impossible[:MOST_LISTED]
            verdict.suspects = [self._suspect(k, readings, math.nan, Fault.RANGE) for k in listed]
            return None

        found = judged.diagnoses[row]
        faults = dict.fromkeys(impossible, Fault.RANGE)
        if found.explains:
            faults |= dict.fromkeys(found.suspects, Fault.BIAS)
        elif not faults:
            faults = dict.fromkeys(found.suspects[:MOST_LISTED], Fault.UNFAMILIAR)
        verdict.suspects = [
            self._suspect(sensor, readings, self._expected(found, sensor), fault)
            for sensor, fault in faults.items()
        ]
        if not (explain or repair):
            return None

        expected = found.field - found.errors * self._graphs.deviation
        reason = judged.rulings[row].reason
        mendable = reason in STOPPED_AT_STAGE_1 and Fault.UNFAMILIAR not in faults.values()
        if repair and mendable:
            verdict.repaired = self._repaired(verdict, readings, [*faults], expected + self._offset)
        if not (explain and np.isfinite(expected).all()):
            return None
        verdict.reconstruction = (expected + self._offset).reshape(self._shape).tolist()
        if not self._manifest.coefficients:
            return None
        field = found.field.copy()
        if mendable:
            field[[*faults]] = expected[[*faults]]
        return field

    def _expected(self, found: Diagnosis, sensor: int) -> float:
        error: float = found.errors.item(sensor) * self._graphs.deviation.item(sensor)
        return found.field.item(sensor) - error + self._offset.item(sensor)  # type: ignore[no-any-return]

    def _suspect(self, sensor: int, readings: Floats, expected: float, fault: Fault) -> Suspect:
        observed = finite(readings.item(sensor))
        name = self._grid.sensor(sensor)
        return Suspect(*self._grid.place(sensor), observed, finite(expected), name, fault)

    def _repaired(
        self, verdict: Verdict, readings: Floats, suspects: list[int], expected: Floats
    ) -> Repaired | None:
        """The suspects are judged as gaps, so that a repair can hide no more than gaps may."""
        field = readings.astype(np.float64)
        field.flat[suspects] = np.nan
        (ruling,) = self._judge(field.reshape(self._planes)).rulings
        before = verdict.physics.score or 0
        if not rule.is_explained(before, ruling.score, self._manifest.thresholds):
            return None
        field.flat[suspects] = expected[suspects]
        label = ruling.label(self._manifest.labels)
        return Repaired(DECISIONS[ruling.reason], label, field.reshape(self._shape).tolist())

    def _infer(self, verdicts: list[Verdict], judged: Judged, mended: dict[int, Floats]) -> None:
        """The errors are known for fields like the clean ones, and widen with the score beyond."""
        rows = list(mended)
        fields = np.reshape(list(mended.values()), self._planes).astype(np.float32)
        scores = judged.batch.seen.score[rows]
        stopped = [judged.rulings[row].reason in STOPPED_AT_STAGE_1 for row in rows]
        if any(stopped):
            scores[stopped] = self._graphs.assess(fields[stopped], None).score
        outputs = self._judge.coefficients(fields)
        for k, row in enumerate(rows):
            ruling = judged.rulings[row]
            explained = rule.is_explained(ruling.score, scores[k], self._manifest.thresholds)
            if ruling.reason in VIOLATIONS and not explained:
                continue  # no coefficient could have produced it
            values = [each[k] for each in outputs[0::2]]
            errors = [each[k] * np.maximum(scores[k], 1) for each in outputs[1::2]]
            if all(np.isfinite(each).all() for each in values + errors):
                verdicts[row].coefficients = self._by_name(values)
                verdicts[row].coefficient_errors = self._by_name(errors)

    def _by_name(self, planes: list[Floats]) -> Coefficients:
        pairs = zip(self._manifest.coefficients, planes, strict=True)
        return {name: plane.tolist() if plane.size > 1 else plane.item() for name, plane in pairs}
