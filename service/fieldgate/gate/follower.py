"""A gate's part in a stream: the tests over time, and then what its layout adds to them."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from fieldgate.decision import Decision
from fieldgate.gate import actions
from fieldgate.gate.coasting import coast
from fieldgate.gate.finding import Finding
from fieldgate.gate.manifest import GateManifest
from fieldgate.gate.migration import older_history
from fieldgate.gate.observer import Observer
from fieldgate.gate.rule import VIOLATIONS, Reason
from fieldgate.gate.state import fresh_state
from fieldgate.gate.tracker import Tracker
from fieldgate.gate.verdict import Verdict
from fieldgate.gate.wording import Verdicts
from fieldgate.readers.numbers import Array
from fieldgate.stale import STALE
from fieldgate.streams.history import Clock
from fieldgate.streams.order import Action, Tick, Ticks


class FrameJudge(Protocol):
    """What differs between the layouts. Frames have the batch first."""

    def findings(self, frames: Array, explain: bool, repair: bool) -> list[Finding]:
        """Of frames that are judged alone."""

    def in_stream(
        self, findings: list[Finding], frames: Array, explain: bool, repair: bool
    ) -> list[Finding]:
        """The findings of the tests over time, with the frames' own tests and labels added."""

    def label(self, finding: Finding, frame: Array) -> str | None:
        """What the classifier makes of other readings in place of a finding's."""

    def reference_results(self, frames: Array) -> dict[str, Array]: ...


class GateFollower:
    def __init__(
        self, manifest: GateManifest, observer: Observer, judge: FrameJudge, verdicts: Verdicts
    ) -> None:
        self._manifest = manifest
        self._observer = observer
        self._judge = judge
        self._verdicts = verdicts
        self._cells = manifest.layout.followed(observer.timing.stride)
        self.names: Sequence[str] = list(map(manifest.layout.sensor, self._cells.tolist()))
        self._tracker = Tracker(observer, manifest, self.names)
        self._adds = bool(manifest.grid or manifest.labels)
        equations = observer.limits.equations.shape[1]
        self.fresh = fresh_state(self.names, len(observer.channels.scale), equations)
        learned = self.fresh.tobytes() + observer.lagged.traits.tobytes()
        self.key = zlib.crc32(learned + observer.channels.mean.tobytes())

    def watched(self, frames: Array) -> Array:
        if self._manifest.sensors:
            return frames
        return frames.reshape(len(frames), -1).take(self._cells, 1).astype(np.float64)

    def advance(
        self, states: Array, ticks: Sequence[Tick], frames: Array, explain: bool, repair: bool
    ) -> list[Verdict]:
        """Part of a scan may be yet to come, so a new alarm must not hang on a value that holds.

        The state notes the fault all the same, so that the next frame shows it.
        """
        if not (self._observer.timing.aligned and self._observer.carries):
            return self._advance(states, ticks, frames, explain, repair)
        earlier = states.copy()
        verdicts = self._advance(states, ticks, frames, explain, repair)
        for row, verdict in enumerate(verdicts):
            sensors = earlier["sensors"][row]
            unsent = np.isnan(frames[row]) & self._observer.channels.carried
            stands = sensors["held"] | (sensors["fault"] > 0) & (sensors["calm"] == 0)
            if verdict.suspects and unsent.any() and not stands.any():
                one = slice(row, row + 1)
                sent = np.where(unsent, STALE, frames[one])
                (other,) = self._advance(earlier[one], ticks[one], sent, explain, repair)
                verdicts[row] = other if other.decision is Decision.ACCEPTED else verdict
        return verdicts

    def _advance(
        self, states: Array, ticks: Sequence[Tick], frames: Array, explain: bool, repair: bool
    ) -> list[Verdict]:
        named = self._manifest.sensors
        watched = self.watched(frames)
        findings, readings = self._tracker.advance(
            states, ticks, watched, explain and bool(named), repair
        )
        if not named:
            readings = frames.reshape(len(frames), -1)
            for finding in findings:
                finding.faults = [
                    each._replace(sensor=self._cells.item(each.sensor)) for each in finding.faults
                ]
        mending = [
            (row, each, each.repaired[0]) for row, each in enumerate(findings) if each.repaired
        ]
        if self._adds:
            findings = self._labelled(findings, states, readings, explain, repair)
        for row, finding, mended in mending:
            gappy, filled = finding.mended(readings[row])
            (mended,) = self._labelled([mended], states[row : row + 1], gappy[None], False, False)
            finding.repaired = None if mended.reason in VIOLATIONS else (mended, filled)
        return self._verdicts(
            findings, readings if named and self._observer.carries else frames, explain
        )

    def coast(self, states: Array, ticks: Ticks, frames: Array, repair: bool) -> list[Verdict]:
        scores = coast(self._observer, states, ticks, self.watched(frames))
        if not scores:
            return []
        findings = [Finding(score) for score in scores]
        for finding in findings if states["drifting"] else ():
            finding.drifting = self._tracker.drifting(states[0])
        frames = frames[: len(scores)]
        if self._adds:
            findings = self._judge.in_stream(
                findings, frames.reshape(len(frames), -1), False, repair
            )
        return self._verdicts(findings, frames, False)

    def _labelled(
        self, findings: list[Finding], states: Array, readings: Array, explain: bool, repair: bool
    ) -> list[Finding]:
        """A label must hold both with and without what an operator has accepted."""
        if not np.count_nonzero(states["source"]["unsettled"]):
            return self._judge.in_stream(findings, readings, explain, repair)
        sensors = states["sensors"]
        factors = states["source"]["gain"]["factor"][:, None]
        offsets = np.zeros(readings.shape)
        offsets[:, self._cells] = np.where(sensors["muted"], np.nan, sensors["offset"])
        offsets[:, self._cells[self._observer.channels.counters]] *= 0
        findings = self._judge.in_stream(findings, readings / factors - offsets, explain, repair)
        labels = self._manifest.labels
        for row in np.flatnonzero(sensors["offset"].any(1) | (factors[:, 0] != 1)):
            finding = findings[row]
            # One cell that is off breaks a field, and is no rival to it.
            rival = readings[row] - offsets[row] * bool(self._manifest.grid)
            if finding.label(labels) not in (None, self._judge.label(finding, rival)):
                findings[row] = replace(finding, reason=Reason.HANGS_ON_OFFSET, of_field=False)
        return findings

    def refusal(self, detail: str, frame: Array) -> Verdict:
        finding = Finding(math.nan, Reason.UNSURE, missing=int(np.isnan(frame).sum()))
        (verdict,) = self._verdicts([finding], frame[None], False)
        verdict.detail = detail
        return verdict

    def act(self, state: Any, action: Action, chosen: Array, whole: bool) -> None:
        change = actions.undo if action is Action.UNDO else actions.accept
        change(self._observer.channels, state, chosen, whole)

    def resume(self, state: Any) -> None:
        actions.resume(self._observer, state)

    def older(self, history: bytes) -> tuple[Clock, Array] | None:
        return older_history(history, self._manifest, self.names, self._observer)
