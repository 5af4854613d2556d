"""Named sensors: stage 1 for a frame that is judged alone, and stage 2."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from fieldgate.decision import Fault
from fieldgate.gate.checks.equations import Balances
from fieldgate.gate.checks.frame import FrameChecks
from fieldgate.gate.finding import Finding, SensorFault
from fieldgate.gate.manifest import GateManifest
from fieldgate.gate.own_classifier import own_probabilities
from fieldgate.gate.parameters import CLASSIFIER, Parameters, required
from fieldgate.gate.rule import VIOLATIONS, Reason
from fieldgate.readers.numbers import Array
from fieldgate.runtime import Device, Graph

DRAWS = 8  # ways of filling a frame's gaps, each with its opposite


class NamedSensors:
    """Takes batches of one frame or more, as (n, sensors)."""

    def __init__(
        self,
        manifest: GateManifest,
        files: Mapping[str, bytes],
        device: Device,
        parameters: Parameters,
        balances: Balances | None,
    ) -> None:
        self._manifest = manifest
        self._channels = parameters.channels
        self._threshold = manifest.thresholds.physics
        self._checks = FrameChecks(parameters, files, device, balances, self._threshold)
        self._unfamiliar = Reason.UNFAMILIAR if balances else Reason.UNLIKE_TRAINING
        self._offset = np.array(manifest.offset)
        self._spread = np.array(manifest.spread)
        draws = np.random.default_rng(0).standard_normal((DRAWS, len(self._offset)))
        self._draws = np.concatenate([draws, -draws])
        self._classifier = (
            Graph(required(files, CLASSIFIER), device, 1) if manifest.labels else None
        )

    def findings(self, frames: Array, explain: bool, repair: bool) -> list[Finding]:
        channels = self._channels
        possible = channels.possible(frames)
        usable = np.where(possible & ~channels.counters, frames, np.nan)
        values = channels.encode(usable)
        filled, spreads, scores = self._checks.assess(values, usable)
        findings = list(map(Finding, scores.tolist()))
        whole = np.count_nonzero(possible) == possible.size and spreads is None
        for row, finding in enumerate(findings):
            if explain or not (finding.score <= self._threshold and (whole or possible[row].all())):
                self._examine(finding, frames[row], usable[row], filled[row])
        self._label(findings, np.where(possible, frames, np.nan))
        for frame, finding in zip(frames, findings, strict=True) if repair else ():
            if finding.is_mendable:
                self._repair(frame, finding)
        return findings

    def in_stream(
        self, findings: list[Finding], frames: Array, explain: bool, repair: bool
    ) -> list[Finding]:
        """The baseline follows the seasons, but the classifier knows only its training frames."""
        rows = [row for row, each in enumerate(findings) if not each.reason]
        if not (self._classifier and rows):
            return findings
        complete = np.array([self._filled(findings[row], frames[row]) for row in rows])
        values = np.nan_to_num(
            self._channels.encode(np.where(self._channels.counters, np.nan, complete))
        )
        for row, value, distance in zip(rows, values, self._checks.distances(values), strict=True):
            if distance > self._threshold:
                sensor = int(self._channels.by_sensor(np.abs(value)).argmax())
                findings[row].reason = self._unfamiliar
                findings[row].faults = [SensorFault(sensor, Fault.UNFAMILIAR, self._offset[sensor])]
        self._label(findings, frames)
        return findings

    def label(self, finding: Finding, frame: Array) -> str | None:
        rival = Finding(0, expected=finding.expected, spread=finding.spread)
        self._label([rival], frame[None])
        return rival.label(self._manifest.labels)

    def reference_results(self, frames: Array) -> dict[str, Array]:
        results = {"scores": np.array([each.score for each in self.findings(frames, False, False)])}
        return results | ({"probabilities": self._classify(frames)} if self._classifier else {})

    def _examine(self, finding: Finding, frame: Array, usable: Array, filled: Array) -> None:
        channels = self._channels
        gaps = np.isnan(frame)
        impossible = np.flatnonzero(~gaps & ~channels.possible(frame)).tolist()
        found = self._checks.diagnose(filled, usable, finding.score)
        finding.missing = int(np.count_nonzero(gaps))
        finding.expected = np.where(channels.unlearned | channels.counters, np.nan, found.expected)
        finding.spread = found.spread
        new_settings = channels.new_settings(usable)
        kinds = dict.fromkeys(impossible, Fault.RANGE)
        for sensor in found.suspects:
            is_fault = found.explains or found.equation is not None
            kinds[sensor] = (
                Fault.BIAS if is_fault and not new_settings[sensor] else Fault.UNFAMILIAR
            )
        learned = ~channels.unlearned
        lacking = np.count_nonzero(gaps & learned) / max(learned.sum(), 1)
        if impossible:
            finding.reason = Reason.IMPOSSIBLE_READING
            kinds = {k: kind for k, kind in kinds.items() if kind is not Fault.UNFAMILIAR}
        elif found.equation is not None:
            finding.reason = Reason.BREAKS_EQUATION
            finding.test = (self._manifest.equation or "").split("\n")[found.equation]
        elif Fault.BIAS in kinds.values():
            finding.reason = Reason.FEW_DISAGREE
        elif lacking > self._manifest.thresholds.missing:
            finding.reason = Reason.TOO_MANY_MISSING
            finding.score = math.nan
            return
        elif kinds:
            finding.reason = self._unfamiliar
        finding.faults = [SensorFault(k, kind, finding.expected[k]) for k, kind in kinds.items()]
        finding.ties = found.ties * (finding.reason in VIOLATIONS)

    def _repair(self, frame: Array, finding: Finding) -> None:
        """A label must hold with the suspects as gaps too, since their values are estimates."""
        gappy, filled = finding.mended(frame)
        if np.isnan(gappy).all() and len(gappy) > 1:
            return
        with_gaps, mended = self.findings(np.stack([gappy, filled]), False, False)
        if with_gaps.reason in VIOLATIONS or mended.reason in VIOLATIONS:
            return
        labels = self._manifest.labels
        if mended.label(labels) not in (None, with_gaps.label(labels)):
            mended.reason = with_gaps.reason or Reason.UNSURE
        finding.repaired = mended, filled

    def _label(self, findings: Sequence[Finding], frames: Array) -> None:
        """Over likely fillings of any gaps, so that a label which hangs on one is unsure."""
        if not self._classifier:
            return
        gappy = np.any(np.isnan(frames), axis=1).tolist()
        passed = [row for row, each in enumerate(findings) if not each.reason]
        whole = [row for row in passed if not gappy[row]]
        answers = dict(
            zip(whole, self._classify(frames[whole]).tolist() if whole else (), strict=True)
        )
        for row in passed:
            finding = findings[row]
            if gappy[row]:
                assert finding.spread is not None
                errors = self._draws * finding.spread * np.isnan(frames[row])
                answers[row] = (
                    self._classify(self._filled(finding, frames[row]) + errors).mean(0).tolist()
                )
            finding.classify(answers[row], self._manifest.thresholds)

    def _filled(self, finding: Finding, frame: Array) -> Array:
        if finding.expected is None:
            return frame
        expected = np.where(np.isnan(finding.expected), self._offset, finding.expected)
        return np.where(np.isnan(frame), expected, frame)

    def _classify(self, frames: Array) -> Array:
        assert self._classifier
        own = self._manifest.own_classifier
        if own:
            return own_probabilities(self._classifier, own, frames)
        standard = ((frames - self._offset) / self._spread).astype(np.float32)
        return self._classifier(standard)[0].astype(np.float64)
