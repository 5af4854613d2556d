"""A grid in a stream: each field is judged alone, and then by the tests over time."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from fieldgate.decision import Decision
from fieldgate.gate.grids.verdicts import GridGate
from fieldgate.gate.layouts import Grid
from fieldgate.gate.manifest import GateManifest
from fieldgate.gate.monitor.finding import Cause, Finding
from fieldgate.gate.monitor.gaussian import Floats
from fieldgate.gate.monitor.monitor import Known, Monitor, Outcome
from fieldgate.gate.monitor.parameters import load_monitor
from fieldgate.gate.monitor.state import TIME
from fieldgate.gate.monitor.wording import detail_of, reason_for, suspects_of
from fieldgate.gate.named.verdicts import Advance
from fieldgate.gate.rule import DECISIONS
from fieldgate.gate.verdict import Fault, Repaired, Suspect, Verdict
from fieldgate.timing import shown_time


def watched_cells(grid: Grid, stride: int) -> NDArray[np.intp]:
    """The flat indices of the sensors that are followed over time."""
    every = np.arange(math.prod(grid.shape)).reshape(-1, grid.rows, grid.cols)
    return every[:, stride // 2 :: stride, stride // 2 :: stride].ravel()


class GridStream:
    def __init__(
        self, fields: GridGate, manifest: GateManifest, files: Mapping[str, bytes]
    ) -> None:
        assert manifest.grid and manifest.time
        self._fields, self._manifest = fields, manifest
        self._grid, self._timing = manifest.grid, manifest.time
        self.monitor = Monitor(*load_monitor(files), manifest.time.threshold)
        self._cells = watched_cells(self._grid, self._timing.stride)

    def watched(self, frames: Floats) -> Floats:
        return frames.reshape(len(frames), -1).take(self._cells, 1).astype(np.float64)

    def follow(
        self, advance: Advance, frames: Floats, explain: bool, repair: bool
    ) -> tuple[Outcome, list[Verdict]]:
        verdicts = self._fields.verdicts(frames, explain, repair)
        known: Known = {
            row: np.isin(self._cells, self._faulty(verdict))
            for row, verdict in enumerate(verdicts)
            if verdict.decision is Decision.PHYSICS_VIOLATION
        }
        outcome = advance(self.watched(frames), known)
        for row, (verdict, score) in enumerate(zip(verdicts, outcome.scores.tolist(), strict=True)):
            finding, physics = outcome.findings.get(row), verdict.physics
            if physics.score is not None and math.isfinite(score):
                scaled = score / self.monitor.threshold * physics.threshold
                physics.score = max(physics.score, scaled)
            if finding and finding.cause and self._says_more(finding, verdict):
                self._overrule(verdict, self._on_grid(finding), frames[row].ravel(), repair)
            else:
                self._date(verdict.suspects, outcome.states[row])
        return outcome, verdicts

    def _index(self, suspect: Suspect) -> int:
        grid = self._grid
        assert suspect.row is not None and suspect.col is not None and suspect.component
        plane = grid.components.index(suspect.component)
        return (plane * grid.rows + suspect.row) * grid.cols + suspect.col

    def _faulty(self, verdict: Verdict) -> list[int]:
        """The sensors that the field alone shows to be faulty: they stay out of the history."""
        return [
            self._index(each) for each in verdict.suspects if each.fault is not Fault.UNFAMILIAR
        ]

    def _date(self, suspects: list[Suspect], state: Floats) -> None:
        for suspect in suspects:
            since = state[self.monitor.slots.since][self._cells == self._index(suspect)]
            suspect.since = shown_time(float(np.nanmin([*since, state[TIME]])), self._timing)

    def _on_grid(self, finding: Finding) -> Finding:
        """With the sensors numbered as on the whole grid."""
        expected = np.full(math.prod(self._grid.shape), np.nan)
        expected[self._cells] = finding.expected
        faults = [each._replace(sensor=int(self._cells[each.sensor])) for each in finding.faults]
        return replace(finding, expected=expected, faults=faults)

    @staticmethod
    def _says_more(finding: Finding, verdict: Verdict) -> bool:
        """A violation stands, unless time shows its cause to be a frozen sensor or a gain."""
        if finding.cause is Cause.GAIN or finding.faults[0].fault is Fault.FROZEN:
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
        if repair and finding.cause is Cause.SENSORS and not finding.ties:
            suspects, field = [each.sensor for each in finding.faults], frame.astype(np.float64)
            field[suspects] = finding.expected[suspects]
            field = field.reshape(self._grid.shape)
            (again,) = self._fields.verdicts(field[None], False, False)
            if again.decision is not Decision.PHYSICS_VIOLATION:
                verdict.repaired = Repaired(again.decision, again.label, field.tolist())
