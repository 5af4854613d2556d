"""An E-PINN's part in a stream: each reading is judged against the filter's prediction of it."""

import math
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fieldgate.decision import Decision, Fault
from fieldgate.epinn.answers import Expected, LiveVerdict
from fieldgate.epinn.filter import Filter
from fieldgate.epinn.manifest import EpinnManifest
from fieldgate.gate.verdict import ModelId, Physics, Repaired, Suspect
from fieldgate.gate.wording import fault_in_words, finite
from fieldgate.readers.numbers import Array
from fieldgate.stale import is_stale
from fieldgate.streams import holds
from fieldgate.streams.history import blank_state
from fieldgate.streams.order import OUTAGE, Action, Tick
from fieldgate.timing import shown_time

GROSS = 2.5  # times the limit. Such an error is held, and the filter learns from any smaller one
SETTLING = 5  # frames in which a gross error shows that the filter is wrong, and not the sensor
LARGEST = 1e100

NO_INPUT = "The input {} has no value, so the frame cannot be judged. Send it with the readings."
NO_READING = "The frame has no reading to judge."
NO_VALUE = "The equations have no value here, so the model starts again. Check the inputs."
STARTS_AGAIN = (
    "The readings are far from where the model took the plant to be, and it has too few frames "
    "to tell why. It starts again from them."
)


class Seen(NamedTuple):
    """One source's frame. Its sensors are the measured solutions, and then the inputs."""

    frame: Array
    values: Array  # less their offsets, with NaN for those that cannot be used
    mean: Array  # of each solution
    sigma_p: Array


class PlantFollower:
    def __init__(self, manifest: EpinnManifest, filter: Filter) -> None:
        assert manifest.live
        self._manifest = manifest
        self._live = manifest.live
        self._sensors = manifest.sensors
        self._filter = filter
        self._limit = manifest.live.time.threshold
        self._outputs = manifest.outputs
        self._measured = [self._outputs.index(name) for name in manifest.measured]
        self._count = len(self._measured)
        self._most_repeats = np.array(manifest.live.most_repeats)
        ranges = [each or (-LARGEST, LARGEST) for each in self._sensors.ranges]
        self._low, self._high = np.transpose(ranges)
        self._model = ModelId(manifest.name, manifest.version)
        self.names: Sequence[str] = self._sensors.names
        self.key = zlib.crc32(manifest.version.encode())
        own = [
            ("filter", "f8", filter.fresh.shape),
            ("origin", "f8"),  # the time at which the model's coordinate is 0
            ("settled", "i8"),  # frames judged since the filter was last in doubt
            ("errors", "f8", (self._count,)),  # of each held sensor, when it was last read
            ("agreed", "i8", (self._count,)),  # frames in a row in which that was small
        ]
        self.fresh = blank_state(self.names, own)
        self.fresh["filter"] = filter.fresh
        self.fresh["origin"] = self._live.origin

    def watched(self, frames: Array) -> Array:
        return frames

    def advance(
        self, states: Array, ticks: Sequence[Tick], frames: Array, explain: bool, repair: bool
    ) -> list[LiveVerdict]:
        count = self._count
        sensors = states["sensors"]
        times = np.array([tick.time for tick in ticks])
        if self._live.origin is None:
            np.fmin(states["origin"], times, out=states["origin"])
        values = self._take(sensors, times, frames)
        # A reading that has repeated for so long is no news, and may be frozen.
        aside = sensors["held"][:, :count] | (sensors["repeats"][:, :count] > self._most_repeats)
        states["filter"], means, sigmas = self._step(states, times, values, ~aside)
        scores = np.abs(values[:, :count] - means.take(self._measured, 1))
        scores /= sigmas.take(self._measured, 1)
        worst = np.fmax.reduce(scores, 1).tolist()
        gaps = np.isnan(values).sum(1).tolist()
        unsettled = states["source"]["unsettled"].tolist()
        verdicts = []
        for row, tick in enumerate(ticks):
            seen = Seen(frames[row], values[row], means[row], sigmas[row])
            if unsettled[row] or gaps[row] or tick.steps > OUTAGE or not worst[row] <= self._limit:
                verdict = self._examine(states[row : row + 1], tick, seen, repair)
            else:
                verdict = self._verdict(seen, states[row], worst[row])
            if explain:
                self._explain(verdict, seen)
            verdicts.append(verdict)
        states["settled"] += np.isfinite(worst)
        return verdicts

    def _take(self, sensors: Array, times: Array, frames: Array) -> Array:
        """Enter the frames in their sensors' records. An input lasts until it is withdrawn."""
        possible = (frames >= self._low) & (frames <= self._high)
        latest = sensors["latest"]
        repeated = frames == latest
        sensors["reading"] = frames
        sensors["absent"] = ~possible
        np.copyto(sensors["repeats"], (sensors["repeats"] + 1) * repeated, where=possible)
        np.copyto(sensors["changed"], times[:, None], where=possible > repeated)
        np.copyto(latest, frames, where=possible)
        values: Array = latest - sensors["offset"]
        if not possible.all():
            inputs = np.arange(len(self.names)) >= self._count
            lasting = inputs & np.isnan(frames) & ~is_stale(frames)
            latest[inputs & is_stale(frames)] = np.nan
            values[~(possible | lasting)] = np.nan
            sensors["absent"] = np.isnan(values)
        values[sensors["muted"]] = np.nan
        return values

    def _step(
        self, states: Array, times: Array, values: Array, trust: Any
    ) -> tuple[Array, Array, Array]:
        """The filter learns from a reading whose error is under `trust` times a gross one."""
        return self._filter.step(
            states["filter"],
            (times - states["origin"]) / self._live.unit,
            values[:, self._count :],
            values[:, : self._count],
            trust * (GROSS * self._limit),
        )

    def _examine(self, states: Array, tick: Tick, seen: Seen, repair: bool) -> LiveVerdict:
        """Of one source whose frame is not plainly sound."""
        state = states[0]
        sensors = state["sensors"]
        count = self._count
        errors = seen.values[:count] - seen.mean[self._measured]
        spreads = seen.sigma_p[self._measured]
        scores = np.abs(errors) / spreads
        judged = ~np.isnan(scores)
        unknown = np.flatnonzero(np.isnan(seen.values[count:])).tolist()
        doubt = None if judged.any() else NO_READING
        if not np.isfinite(seen.mean + seen.sigma_p).all():
            doubt = NO_VALUE
        if unknown:
            doubt = NO_INPUT.format(self.names[count + unknown[0]])
        # Nothing says what the inputs did during an outage.
        if unknown or doubt == NO_VALUE or (tick.steps > OUTAGE and count < len(self.names)):
            state["settled"] = 0
        held = sensors["held"][:count]
        if state["settled"] < SETTLING and (scores[~held] > GROSS * self._limit).any():
            states["filter"] = self._filter.fresh
            trust = LARGEST * ~held
            states["filter"] = self._step(states, np.array([tick.time]), seen.values[None], trust)[
                0
            ]
            state["settled"] = 0
            doubt = doubt or STARTS_AGAIN

        impossible = sensors["absent"] & ~np.isnan(seen.frame) & ~sensors["muted"]
        faults = dict.fromkeys(np.flatnonzero(impossible).tolist(), Fault.RANGE)
        for index in np.argsort(-scores)[: judged.sum()].tolist():
            if doubt and not held[index]:
                continue
            if fault := self._fault(state, index, errors[index], spreads[index]):
                faults[index] = fault
        holds.note_suspects(sensors, faults, ~np.isnan(seen.values), tick.time)
        state["source"]["unsettled"] = not holds.is_settled(sensors)

        verdict = self._verdict(seen, state, np.fmax.reduce(scores) if not doubt else math.nan)
        verdict.missing = int(np.count_nonzero(np.isnan(seen.frame) & np.isnan(seen.values)))
        if faults:
            self._blame(verdict, seen, sensors, faults)
            if repair and not doubt:
                mended = np.where(np.isin(range(len(sensors)), list(faults)), np.nan, seen.frame)
                mended = np.where(np.isnan(mended), self._expected(verdict, seen), mended)
                verdict.repaired = Repaired(Decision.ACCEPTED, None, readings=self._by_name(mended))
        elif doubt:
            verdict.decision = Decision.MODEL_UNCERTAINTY
            verdict.detail = doubt
        return verdict

    def _fault(self, state: Any, index: int, error: float, spread: float) -> Fault | None:
        """Of a sensor that was read. This begins and ends its hold."""
        sensor = state["sensors"][index]
        is_stuck = sensor["repeats"] > self._most_repeats[index]
        if sensor["held"] and sensor["size"]:
            change = error - state["errors"][index]
            holds.review(sensor, holds.Estimate(error, spread, self._limit * spread, change))
            # Without its sensor the prediction grows too loose for that to see a fault fade.
            agrees = abs(error) < holds.RELEASE * abs(sensor["size"])
            state["agreed"][index] = (state["agreed"][index] + 1) * agrees
            if state["agreed"][index] >= holds.LASTING_FRAMES:
                holds.release(sensor)
        elif sensor["held"] and not sensor["repeats"]:
            holds.release(sensor)
        state["errors"][index] = error
        if sensor["held"]:
            return Fault.FROZEN if is_stuck else Fault.BIAS
        if abs(error) <= self._limit * spread:
            return None
        if is_stuck:
            holds.hold(sensor, 0, 0)
            return Fault.FROZEN
        if abs(error) > GROSS * self._limit * spread:
            holds.hold(sensor, error, spread)
            state["agreed"][index] = 0
            return Fault.JUMP
        return Fault.BIAS

    def _verdict(self, seen: Seen, state: Any, score: float) -> LiveVerdict:
        """An accepted one. What a sensor should read includes its accepted offset."""
        means = seen.mean.tolist()
        for index, offset in zip(self._measured, state["sensors"]["offset"].tolist(), strict=False):
            means[index] += offset
        each = map(Expected, map(finite, means), map(finite, seen.sigma_p.tolist()))
        physics = Physics(finite(score), self._limit, None)
        solutions = dict(zip(self._outputs, each, strict=True))
        return LiveVerdict(
            Decision.ACCEPTED, None, None, physics, None, self._model, solutions=solutions
        )

    def _blame(
        self, verdict: LiveVerdict, seen: Seen, sensors: Array, faults: dict[int, Fault]
    ) -> None:
        expected = self._expected(verdict, seen)
        for index, fault in faults.items():
            since = shown_time(float(sensors["since"][index]), self._live.time)
            readings = finite(seen.frame[index]), finite(expected[index])
            suspect = Suspect(None, None, None, *readings, self.names[index], fault, since)
            verdict.suspects.append(suspect)
        first = next(iter(faults))
        sentence = fault_in_words(
            verdict.suspects[0],
            self.names[first],
            self._sensors.units[first],
            self._sensors.ranges[first],
        )
        verdict.decision = Decision.PHYSICS_VIOLATION
        verdict.detail = f"{sentence} Check that sensor, and then the plant and its inputs."
        # A fault that stands is past its limit, however loose the prediction has become.
        verdict.physics.score = max(verdict.physics.score or 0, 1.01 * self._limit)

    def _explain(self, verdict: LiveVerdict, seen: Seen) -> None:
        bands = np.full(len(self.names), np.nan)
        bands[: self._count] = self._limit * seen.sigma_p[self._measured]
        verdict.reconstruction = self._by_name(self._expected(verdict, seen))
        verdict.band = self._by_name(bands)

    def _expected(self, verdict: LiveVerdict, seen: Seen) -> Array:
        """Of each sensor. An input is taken as it is."""
        means = [verdict.solutions[name].mean for name in self.names[: self._count]]
        return np.array([*means, *seen.values[self._count :]], float)

    def _by_name(self, values: Array) -> dict[str, float | None]:
        return dict(zip(self.names, map(finite, values.tolist()), strict=True))

    def refusal(self, detail: str, frame: Array) -> LiveVerdict:
        unknown = np.full(len(self._outputs), np.nan)
        verdict = self._verdict(Seen(frame, frame, unknown, unknown), self.fresh[0], math.nan)
        verdict.decision = Decision.MODEL_UNCERTAINTY
        verdict.detail = detail
        verdict.missing = int(np.isnan(frame).sum())
        return verdict

    def act(self, state: Any, action: Action, chosen: Array, whole: bool) -> None:
        sensors = state["sensors"]
        if action == Action.UNDO:
            holds.undo(sensors, chosen)
            return
        if sensors["held"][chosen].any():
            state["settled"] = 0
        holds.accept(sensors, chosen, sensors["error"] * sensors["held"])
        sensors["repeats"][chosen] = 0

    def resume(self, state: Any) -> None:
        state["errors"] = np.nan
        state["source"]["unsettled"] = True

    def older(self, history: bytes) -> None:
        """No earlier version had streams."""
