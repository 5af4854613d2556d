"""A grid in a stream: each field is judged alone, and then by the tests over time."""

from collections.abc import Mapping

import numpy as np

from fieldgate.decision import Decision
from fieldgate.gate.grids.verdicts import GridGate
from fieldgate.gate.manifest import GateManifest
from fieldgate.gate.monitor.finding import Cause, Finding
from fieldgate.gate.monitor.gaussian import Floats, Mask
from fieldgate.gate.monitor.loading import load_monitor
from fieldgate.gate.monitor.monitor import Known, Monitor, Outcome
from fieldgate.gate.monitor.state import TIME
from fieldgate.gate.monitor.wording import detail_of, reason_for, shown_time, suspects_of
from fieldgate.gate.named.verdicts import Advance
from fieldgate.gate.rule import DECISIONS
from fieldgate.gate.verdict import Fault, Repaired, Suspect, Verdict
from fieldgate.runtime import Device


class GridStream:
    def __init__(
        self, fields: GridGate, manifest: GateManifest, files: Mapping[str, bytes], device: Device
    ) -> None:
        assert manifest.grid and manifest.time
        self._fields, self._manifest = fields, manifest
        self._grid, self._timing = manifest.grid, manifest.time
        self.monitor = Monitor(*load_monitor(files, device), manifest.time.threshold)

    def follow(
        self, advance: Advance, frames: Floats, explain: bool, repair: bool
    ) -> tuple[Outcome, list[Verdict]]:
        verdicts = self._fields.verdicts(frames, explain, repair)
        rows = np.asarray(frames, np.float64).reshape(len(frames), -1)
        rejected = {row: v for row, v in enumerate(verdicts) if v.label is None and v.suspects}
        known: Known = {row: self._faulty(verdict) for row, verdict in rejected.items()}
        outcome = advance(rows, known)
        for row, (verdict, score) in enumerate(zip(verdicts, outcome.scores.tolist(), strict=True)):
            finding, physics = outcome.findings.get(row), verdict.physics
            if physics.score is not None and np.isfinite(score):
                physics.score = max(
                    physics.score, score / self.monitor.threshold * physics.threshold
                )
            if finding and finding.cause and self._says_more(finding, verdict):
                self._overrule(verdict, finding, rows[row], repair)
            elif verdict.suspects:
                since = np.fmin(
                    outcome.states[row, self.monitor.slots.since], outcome.states[row, TIME]
                )
                for suspect in verdict.suspects:
                    suspect.since = shown_time(float(since[self._index(suspect)]), self._timing)
        return outcome, verdicts

    def _index(self, suspect: Suspect) -> int:
        grid = self._grid
        assert suspect.row is not None and suspect.col is not None and suspect.component
        plane = grid.components.index(suspect.component)
        return (plane * grid.rows + suspect.row) * grid.cols + suspect.col

    def _faulty(self, verdict: Verdict) -> Mask | None:
        """The sensors that the field alone shows to be faulty: they stay out of the history."""
        if verdict.decision is not Decision.PHYSICS_VIOLATION:
            return None
        faulty = np.zeros(len(self.monitor.parameters.mean), bool)
        faulty[[self._index(s) for s in verdict.suspects if s.fault is not Fault.UNFAMILIAR]] = True
        return faulty

    @staticmethod
    def _says_more(finding: Finding, verdict: Verdict) -> bool:
        """A violation stands, unless time shows its cause to be a frozen sensor or a gain."""
        if finding.cause is Cause.GAIN or finding.accused[0].fault is Fault.FROZEN:
            return True
        if verdict.decision is Decision.PHYSICS_VIOLATION:
            return False
        return verdict.decision is Decision.ACCEPTED or finding.cause is not Cause.UNFAMILIAR

    def _overrule(self, verdict: Verdict, finding: Finding, frame: Floats, repair: bool) -> None:
        verdict.decision = DECISIONS[reason_for(finding, tests_possibility=False)]
        verdict.label = verdict.uncertainty = verdict.repaired = None
        verdict.physics.possible = False if finding.cause is Cause.EQUATION else None
        verdict.suspects = suspects_of(finding, frame, self._manifest, timed=True)
        verdict.detail = detail_of(finding, verdict.suspects, self._manifest)
        if repair and finding.cause is Cause.SENSORS:
            suspects, field = [accused.sensor for accused in finding.accused], frame.copy()
            field[suspects] = finding.expected[suspects]
            field = field.reshape(self._grid.shape)
            (again,) = self._fields.verdicts(field[None], False, False)
            if again.decision is not Decision.PHYSICS_VIOLATION:
                verdict.repaired = Repaired(again.decision, again.label, field.tolist())
