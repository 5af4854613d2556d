"""Stage 1 over time, for the sensors of either layout: from states and frames to findings.

Most frames are within every limit, and pass through the graph together. The others are examined.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fieldgate.decision import Fault
from fieldgate.gate import standing
from fieldgate.gate.case import WILD, Case
from fieldgate.gate.checks.blame import Blame, blamed
from fieldgate.gate.finding import Finding, SensorFault
from fieldgate.gate.manifest import GateManifest
from fieldgate.gate.observer import STATE_FIELDS, Observer
from fieldgate.gate.predictors.lagged import SLOW_ROWS, Row
from fieldgate.gate.rule import PRECEDENCE, Reason
from fieldgate.gate.state import KINDS, Evidence
from fieldgate.gate.verdict import ByName
from fieldgate.readers.numbers import Array
from fieldgate.streams import holds
from fieldgate.streams.order import Tick

PATIENCE = 100  # frames of alarm, after which the baseline moves on: an upset must end some time
DRIFT_CHECKS = 64  # frames apart
MOST_LISTED = 64
WINDUP = 1.5  # limits: an average error goes no higher, so that its alarm ends soon after its cause


class Tracker:
    def __init__(self, observer: Observer, manifest: GateManifest, names: Sequence[str]) -> None:
        self._observer = observer
        self._channels = observer.channels
        self._manifest = manifest
        self._names = names
        self._threshold = observer.timing.threshold
        self._few = max(2, len(names) // 4)

    def advance(
        self, states: Array, ticks: Sequence[Tick], frames: Array, explain: bool, repair: bool
    ) -> tuple[list[Finding], Array]:
        """The findings, and the readings with the values that hold."""
        taken = self._observer.take(states, ticks, frames)
        unsettled = states["source"]["unsettled"].tolist()
        sight = self._observer.observe(states, taken, not any(unsettled))
        frozen = self._channels.frozen(taken.quantities, states["sensors"]["repeats"])
        if np.count_nonzero(frozen) or not taken.complete:
            unsettled |= frozen.any(1) | np.isnan(taken.quantities).any(1)
        if self._observer.is_grid:
            unsettled |= self._observer.has_stepped(taken)
        findings = list(map(Finding, sight.scores.max(1).tolist()))
        for row, (finding, tick) in enumerate(zip(findings, ticks, strict=True)):
            is_due = tick.age % DRIFT_CHECKS == DRIFT_CHECKS - 1 or tick.steps > 2
            if explain or unsettled[row] or is_due or not finding.score <= self._threshold:
                case = Case(self._observer, states[row : row + 1], taken.only(row), sight.only(row))
                findings[row], after = self._examine(case, tick, frozen[row], repair)
                for name, value in after.items():
                    getattr(sight, name)[row] = value
        for name in STATE_FIELDS:
            states[name] = getattr(sight, name)
        for row in states["drifting"].nonzero()[0].tolist():
            findings[row].drifting = self.drifting(states[row])
        return findings, taken.readings

    def drifting(self, state: Any) -> ByName | None:
        sensor = state["drifting"]
        return {self._names[sensor - 1]: float(state["drift"])} if sensor else None

    def _examine(
        self, case: Case, tick: Tick, frozen: Array, repair: bool
    ) -> tuple[Finding, dict[str, Array]]:
        """The finding, and the fields of the next state that the graph gives."""
        state = case.state
        sensors = case.sensors
        frozen = frozen & ~sensors["absent"] & ~sensors["muted"]
        score = float(case.sight.scores.max())
        moving = ~sensors["absent"] & (sensors["repeats"] < 2)  # a retry repeats once
        sent = ~np.isnan(sensors["reading"])
        is_stuck = not moving.any() and np.count_nonzero(sent) > 1
        is_lost = (is_stuck and frozen.any()) or self._observer.is_overwhelmed(case.sight.aside[0])
        gain = state["source"]["gain"]
        if not is_lost:
            doubtful = gain["size"] or score > self._threshold or tick.steps > 2
            if tick.age and (doubtful or self._observer.has_stepped(case.taken).any()):
                case = standing.follow_gain(case, tick.time)
            if not gain["size"]:
                case = standing.review_holds(case, frozen)
                score = float(case.sight.scores.max())
                if tick.age % DRIFT_CHECKS == DRIFT_CHECKS - 1:
                    case = standing.check_drift(case)
                doubted = score > self._threshold or case.follows_outage
                if doubted or frozen.any() or sensors["size"].any():
                    case = standing.begin_holds(case, frozen, self._threshold)
        finding = self._finding(case, tick, frozen, is_lost, score)
        if is_stuck and finding.reason in (Reason.FROZEN_SENSOR, Reason.FEW_DISAGREE):
            self._blame_the_feed(case, finding)
            is_lost = True  # the plant moves on meanwhile
        if repair and finding.is_mendable and not is_lost:
            self._try_repair(case, finding)

        if finding.reason:
            np.copyto(sensors["spread"], case.level.spreads, where=sensors["size"] == 0)

        after = {name: getattr(case.sight, name)[0] for name in STATE_FIELDS}
        scores = case.scores
        most = WINDUP * self._threshold * self._observer.limits.sensors[3]
        most[self._channels.by_channel(scores.network > self._threshold)] = np.inf
        after["memory"][Row.BIAS] = after["memory"][Row.BIAS].clip(-most, most)
        upset = max(scores.statistics.max(), scores.whole.max()) > self._threshold
        state["alarmed"] = min(max(state["alarmed"] + (1 if upset else -1), 0), 2 * PATIENCE)
        if gain["size"] or (upset and state["alarmed"] < PATIENCE):
            after["memory"][SLOW_ROWS] = state["memory"][SLOW_ROWS]
        if gain["size"] and self._observer.is_grid:
            is_lost = is_lost or standing.strays(case)
        if is_lost:
            after = {name: state[name] for name in STATE_FIELDS}
        state["skipped"] = case.steps if is_lost else 0
        lingering = state["alarmed"] or gain["factor"] != 1 or is_lost or after["aside"].any()
        state["source"]["unsettled"] = lingering or not holds.is_settled(sensors)
        return finding, after

    def _finding(
        self, case: Case, tick: Tick, frozen: Array, is_lost: bool, score: float
    ) -> Finding:
        sensors = case.sensors
        gain = case.state["source"]["gain"]
        blames = [] if is_lost or gain["size"] else blamed(case, self._threshold)
        faults = self._faults(case, blames, frozen)
        holds.note_suspects(sensors, faults, ~case.aside, tick.time)
        gaps = sensors["absent"] & np.isnan(sensors["reading"])
        if self._observer.timing.aligned and tick.steps < 2:  # the rest of this scan may yet come
            gaps &= case.taken.were_absent[0]
        learned = ~self._channels.unlearned
        lacking = np.count_nonzero((gaps | sensors["muted"]) & learned) / max(learned.sum(), 1)
        widespread = self._is_widespread(case, faults)
        kinds = set(faults.values())
        equation = next((each.equation for each in blames if each.equation is not None), None)
        if equation is None and not widespread:
            equation = self._broken_by_holds(case)
        odd = case.sight.scores.max() > self._threshold and not is_lost
        checks = {
            Reason.GAIN_STEP: gain["size"] != 0,
            Reason.FROZEN_SENSOR: next(iter(faults.values()), None) in holds.STILL,
            Reason.IMPOSSIBLE_READING: Fault.RANGE in kinds,
            Reason.BREAKS_EQUATION: equation is not None,
            Reason.FEW_DISAGREE: bool(kinds - {Fault.UNFAMILIAR}) and not widespread,
            Reason.TOO_MANY_MISSING: self._manifest.sensors
            and lacking > self._manifest.thresholds.missing,
            self._unfamiliar(): odd or bool(faults),
            Reason.ACCEPTED: True,
        }
        finding = Finding(score, next(reason for reason in PRECEDENCE if checks.get(reason)))
        finding.missing = int(np.count_nonzero(gaps))
        if equation is not None and self._observer.balances:
            lines = (self._manifest.equation or "").split("\n")
            finding.test = lines[self._observer.balances.lines[equation]]
        self._explain(case, finding, faults, blames)
        return finding

    def _unfamiliar(self) -> Reason:
        possible = self._manifest.sensors and self._manifest.tests_possibility
        return Reason.UNFAMILIAR if possible else Reason.UNLIKE_TRAINING

    def _is_widespread(self, case: Case, faults: dict[int, Fault]) -> bool:
        """Whether the suspects are many, or the rest of the frame is as odd without them."""
        sizes = np.abs(case.sensors["size"] * case.sensors["held"]) / self._channels.unit
        if not faults or sizes.max() > WILD:
            return False
        if len(faults) > self._few:
            return True
        return self._is_upset(case) and self._is_upset(case.without(faults))

    def _is_upset(self, case: Case) -> bool:
        odd = np.count_nonzero(case.scores.statistics > self._threshold)
        return bool(odd > self._few and case.scores.whole[:2].max() > self._threshold)

    def _broken_by_holds(self, case: Case) -> int | None:
        """The equation that the held sensors' own readings break most, if any."""
        observer = self._observer
        if not (observer.balances and self._manifest.sensors and case.sensors["held"].any()):
            return None
        now, last = observer.equation_frames(case.states, case.taken)
        now[:, case.sensors["muted"]] = np.nan
        elapsed = np.array([[case.steps * observer.timing.step]])
        scores = (
            np.abs(observer.balances(now, last, elapsed).misfit[0]) / observer.limits.equations[0]
        )
        return int(scores.argmax()) if scores.max() > self._threshold else None

    def _faults(self, case: Case, blames: list[Blame], frozen: Array) -> dict[int, Fault]:
        """Worst first."""
        sensors = case.sensors
        sent = ~np.isnan(sensors["reading"])
        impossible = sent & sensors["absent"] & ~sensors["muted"]
        faults = dict.fromkeys(np.flatnonzero(impossible)[:MOST_LISTED].tolist(), Fault.RANGE)
        held = np.flatnonzero(
            sensors["held"] & ~np.isnan(case.quantities) & ~sensors["muted"] | frozen
        )
        sizes = np.abs(sensors["error"][held]) / self._channels.unit[held]
        new_settings = self._channels.new_settings(case.quantities)
        (evidence,) = case.sight.evidence
        ranked = [*held[np.argsort(-sizes)][:MOST_LISTED].tolist(), *(b.sensor for b in blames)]
        for index in ranked[:MOST_LISTED]:
            sensor = sensors[index]
            kind = KINDS[evidence[Evidence.KINDS :, index].argmax()]
            if case.scores.network[index] <= self._threshold:
                kind = Fault.NOISE if case.scores.noise[index] > self._threshold else Fault.BIAS
            if sensor["held"] and sensor["repeats"] >= self._observer.lagged.longest[index]:
                kind = Fault.FROZEN
            elif sensor["held"]:
                kind = Fault.BIAS if sensor["frames"] or not case.has_past else Fault.JUMP
            if frozen[index] or (kind is Fault.FROZEN and sensor["repeats"]):
                kind = Fault.FROZEN if sent[index] else Fault.SILENT
            elif kind is Fault.FROZEN:
                kind = Fault.BIAS
            faults.setdefault(index, Fault.UNFAMILIAR if new_settings[index] else kind)
        return faults

    def _explain(
        self, case: Case, finding: Finding, faults: dict[int, Fault], blames: list[Blame]
    ) -> None:
        """Add what each sensor should read, and the suspects."""
        sensors = case.sensors
        gain = case.state["source"]["gain"]
        (evidence,) = case.sight.evidence
        values = np.where(
            case.sight.aside[0], case.sight.memory[0, Row.LAST], evidence[Evidence.IMPLIED]
        )
        expected = self._channels.decode(values.astype(np.float64))
        finding.spread = case.level.spreads
        if faults:
            doubted = np.isin(np.arange(len(sensors)), list(faults)) & ~sensors["absent"]
            errors, spreads = case.reconciled(case.reconstruction, doubted)
            expected = np.where(doubted, case.quantities - errors, expected)
            finding.spread = np.where(doubted, spreads, finding.spread)
        expected = (expected + sensors["offset"]) * gain["factor"] / math.exp(gain["size"])
        totals = self._observer.last(case.taken)[0] + expected * min(case.steps, 1e30)
        expected = np.where(self._channels.counters, totals, expected)
        finding.expected = np.where(self._channels.unlearned, np.nan, expected)
        if finding.reason == Reason.TOO_MANY_MISSING:
            finding.score = math.nan
        if finding.reason in (Reason.ACCEPTED, Reason.TOO_MANY_MISSING):
            return

        # A fault that stands is past its limit, however well the other sensors agree.
        sizes = np.abs(sensors["error"] * sensors["held"]) / case.gross(finding.spread + 1e-30)
        finding.score = max(finding.score, self._threshold * max(1.01, float(sizes.max())))
        since = sensors["since"]
        if finding.reason == Reason.GAIN_STEP:
            finding.factor = math.exp(gain["size"])
            largest = int(np.nan_to_num(np.abs(expected) / self._channels.unit).argmax())
            faults = {largest: Fault.GAIN}
            since = np.full(len(sensors), gain["since"])
        elif finding.reason == self._unfamiliar():
            oddest = int(case.scores.statistics.argmax())
            faults = dict.fromkeys(faults or [oddest], Fault.UNFAMILIAR)
            since = np.where(sensors["fault"], since, np.nan)
        else:
            rivals = {k: [sensors["tie"].item(k) - 1] for k in faults if sensors["tie"][k]}
            rivals |= {each.sensor: each.ties for each in blames if each.sensor in faults}
            doubtful = (k for k in rivals if faults[k] not in holds.STILL)
            ties = {tie: faults[k] for k in doubtful for tie in rivals[k]}
            since = np.where(sensors["fault"], since, since[next(iter(faults))])
            finding.ties = len(ties)
            faults = faults | ties
            finding.ties = min(finding.ties, len(faults) - 1)
        finding.faults = [
            SensorFault(
                k, fault, finding.expected[k], None if math.isnan(since[k]) else since.item(k)
            )
            for k, fault in faults.items()
        ]

    def _blame_the_feed(self, case: Case, finding: Finding) -> None:
        since = float(case.sensors["changed"][~case.sensors["absent"]].max())
        finding.reason = Reason.FROZEN_FEED
        finding.ties = 0
        finding.faults = [each._replace(fault=Fault.FROZEN, since=since) for each in finding.faults]

    def _try_repair(self, case: Case, finding: Finding) -> None:
        """Only if nothing else looks faulty, even faintly, once the suspects are set aside."""
        rest = case.without([each.sensor for each in finding.faults])
        if rest.sight.scores.max() <= self._threshold and (
            rest.aside.sum() == 1 or not rest.aside.all()
        ):
            mended = Finding(float(rest.sight.scores.max()))
            mended.expected = finding.expected
            mended.spread = finding.spread
            finding.repaired = mended, np.empty(0)
