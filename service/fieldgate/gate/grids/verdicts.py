"""From a grid's judgement to its verdicts, with suspects and repairs."""

import math
from collections.abc import Mapping

import numpy as np

from fieldgate.gate.grids.details import detail
from fieldgate.gate.grids.judge import Judge, Judged
from fieldgate.gate.judging import Judgement, finite, plain_verdicts
from fieldgate.gate.manifest import GateManifest
from fieldgate.gate.rule import DECISIONS, STOPPED_AT_STAGE_1, UNJUDGED, Floats
from fieldgate.gate.verdict import Fault, Repaired, Suspect, Verdict
from fieldgate.runtime import Device

MOST_LISTED = 10  # where no few sensors explain a rejection
MOST_IMPOSSIBLE = 64


class GridGate:
    """Takes batches of one field or more, as users send them."""

    def __init__(self, manifest: GateManifest, files: Mapping[str, bytes], device: Device) -> None:
        assert manifest.grid is not None
        self._manifest, self._grid = manifest, manifest.grid
        self._judge = Judge(manifest, files, device)
        self._exists = self._judge.graphs.exists
        self._planes = (-1, *self._exists.shape)
        self._offset = np.repeat(manifest.offset, self._exists[0].size)

    def judge(self, readings: Floats) -> Judgement:
        return self._judge(readings.reshape(self._planes)).judgement

    def reference_results(self, fields: Floats) -> dict[str, Floats]:
        """What every graph makes of some centred fields."""
        results = self._judge.graphs.reference_results(fields)
        separate = self._judge.probabilities(fields)
        return results if separate is None else results | {"probabilities": separate}

    def verdicts(self, readings: Floats, explain: bool, repair: bool) -> list[Verdict]:
        readings = readings.reshape(self._planes)
        judged = self._judge(readings)
        verdicts = plain_verdicts(
            judged.judgement, self._manifest, self._manifest.thresholds.physics
        )
        reasons = judged.judgement.reason.tolist()
        if judged.batch.present is not None:
            missing = (np.isnan(readings) & self._exists).sum((1, 2, 3)).tolist()
            for verdict, count in zip(verdicts, missing, strict=True):
                verdict.missing = count
        if explain or any(reasons):
            for index, (verdict, reason) in enumerate(zip(verdicts, reasons, strict=True)):
                if reason in STOPPED_AT_STAGE_1 or (explain and reason not in UNJUDGED):
                    self._explain(verdict, readings[index], judged, index, explain, repair)
                if reason:
                    test = judged.tests.get(index)
                    verdict.detail = detail(reason, verdict.suspects, test, self._manifest)
        return verdicts

    def _explain(
        self,
        verdict: Verdict,
        readings: Floats,
        judged: Judged,
        index: int,
        explain: bool,
        repair: bool,
    ) -> None:
        batch, graphs = judged.batch, self._judge.graphs
        rejected = int(judged.judgement.reason[index]) in STOPPED_AT_STAGE_1
        faults: dict[int, Fault] = {}
        if batch.impossible is not None and batch.present is not None:
            out_of_range = np.flatnonzero(batch.impossible[index])[:MOST_IMPOSSIBLE].tolist()
            faults = dict.fromkeys(out_of_range, Fault.RANGE)
            if faults and graphs.too_few(batch.present[index : index + 1])[0]:
                listed = out_of_range[:MOST_LISTED]
                verdict.suspects = [
                    self._suspect(k, readings, math.nan, Fault.RANGE) for k in listed
                ]
                return

        diagnosis = judged.diagnoses.get(index) or self._judge.diagnose(batch, index)
        found = diagnosis.isolation
        if diagnosis.explains:
            faults |= dict.fromkeys(found.sensors, Fault.BIAS)
        elif not faults and (rejected or found.sensors):
            listed = found.sensors[:MOST_LISTED] or [diagnosis.worst]
            faults = dict.fromkeys(listed, Fault.UNFAMILIAR)
        errors = found.left.astype(np.float64)
        errors[found.sensors] = found.biases
        expected = batch.fields[index].ravel() - errors * graphs.deviation + self._offset
        verdict.suspects = [self._suspect(k, readings, expected[k], f) for k, f in faults.items()]
        if explain and np.isfinite(expected).all():
            verdict.reconstruction = expected.reshape(self._grid.shape).tolist()
        if repair and rejected and Fault.UNFAMILIAR not in faults.values():
            verdict.repaired = self._repaired(verdict, readings, list(faults), expected)

    def _suspect(self, sensor: int, readings: Floats, expected: float, fault: Fault) -> Suspect:
        observed, name = float(readings.flat[sensor]), self._grid.sensor(sensor)
        place = self._grid.place(sensor)
        return Suspect(*place, finite(observed), finite(float(expected)), name, fault)

    def _repaired(
        self, verdict: Verdict, readings: Floats, suspects: list[int], expected: Floats
    ) -> Repaired | None:
        """The suspects are judged as gaps, so that a repair can hide no more than gaps may."""
        field = readings.astype(np.float64)
        field.flat[suspects] = np.nan
        judged = self._judge(field[None]).judgement
        reason = int(judged.reason[0])
        if not self._judge.explained(verdict.physics.score or 0, judged.score[0]):
            return None
        field.flat[suspects] = expected[suspects]
        labels = [] if reason else self._manifest.labels
        label = labels[judged.probabilities[0].argmax()] if labels else None
        return Repaired(DECISIONS[reason], label, field.reshape(self._grid.shape).tolist())
