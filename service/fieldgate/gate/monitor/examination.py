"""A close look at one frame that has gaps, follows a fault, or is past a limit."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fieldgate.gate.monitor import tuning
from fieldgate.gate.monitor.diagnosis import Search
from fieldgate.gate.monitor.gaussian import Floats, Mask
from fieldgate.gate.monitor.state import COUNT, TIME, UNSETTLED
from fieldgate.gate.monitor.statistics import OUTAGE, Measured, Past, kind_of_step
from fieldgate.gate.verdict import Fault

if TYPE_CHECKING:
    from fieldgate.gate.monitor.monitor import Monitor


class Cause(Enum):
    SENSORS = auto()  # a few are faulty
    EQUATION = auto()
    FROZEN_FRAME = auto()
    GAIN = auto()
    UNFAMILIAR = auto()  # no few sensors explain it


class Accused(NamedTuple):
    index: int
    fault: Fault
    since: float


@dataclass
class Finding:
    """In the user's units."""

    expected: Floats
    band: Floats  # how far from that each reading may be
    aside: Mask  # the sensors that are missing, faulty or unlearned
    cause: Cause | None = None
    accused: list[Accused] = field(default_factory=list)  # worst first
    equation: int | None = None  # the one that is most broken
    gain: float | None = None


class Examination:
    """Gives the `state` after the frame, its channels' `values`, its `score` and a `finding`."""

    def __init__(
        self, monitor: Monitor, before: Floats, time: float, frame: Floats, known: Mask | None
    ) -> None:
        parameters, slots = monitor.parameters, monitor.slots
        self._monitor, self._channels, self._time = monitor, monitor.channels, time
        self._steps = np.array([[(time - before[TIME]) / monitor.step]])
        self._kind = int(kind_of_step(self._steps)[0])
        self.state = before.copy()
        self._memory = self.state[slots.memory]
        self.values = np.zeros(self._channels.count)
        if self._kind == OUTAGE:
            self._forget()

        self._impossible = (frame < parameters.low) | (frame > parameters.high)
        self._frame = np.where(self._impossible, np.nan, frame)
        self._absent = np.isnan(self._frame) | parameters.unlearned
        self._readings = np.nan_to_num(monitor.statistics.standardise(self._frame))[None]
        self._frozen = self._count_repeats()
        self._certain = self._impossible | self._frozen | (False if known is None else known)
        self._held = ~np.isnan(self.state[slots.since])
        repeats = self.values[self._channels.repeats] / monitor.limits[self._channels.repeats]
        if (self._frozen & (repeats <= 1 + 1 / monitor.limits[self._channels.repeats])).any():
            self._acquit(self._held & ~self._certain)
        self._prior = 1 + tuning.REPEAT_WEIGHT * np.square(repeats)

        self._balance()
        self.finding = self._diagnose()
        self._keep(frame)

    def _forget(self) -> None:
        """After an outage only the repeats still mean anything."""
        slots, averages = self._monitor.slots, self._channels.averages
        count = averages.stop - averages.start
        self.state[COUNT], self.state[slots.frame] = 0, np.nan
        self.state[slots.doubt] = 0
        self._memory[:count] = slots.fresh[slots.memory][:count]

    def _acquit(self, sensors: Mask) -> None:
        """Until a sensor is known to be frozen, its error may be put down to these others."""
        slots, channels = self._monitor.slots, self._channels
        for channel in map(channels.kept, (channels.bias, channels.noise)):
            self._memory[channel][sensors] = slots.fresh[slots.memory][channel][sensors]
        self.state[slots.since][sensors], self._held = np.nan, self._held & ~sensors

    def _count_repeats(self) -> Mask:
        monitor, channels = self._monitor, self._channels
        if monitor.parameters.timing:
            latest, time = self.state[None, monitor.slots.latest], np.array([[self._time]])
            keep, add = monitor.statistics.counting(self._frame[None], latest, self._steps, time)
            counts = self._memory[-keep.shape[1] :]
            counts[:] = counts * keep[0] + add[0]
            self.values[channels.repeats.start :] = counts[: len(counts) // 2]
            self.values[channels.repeats] *= ~np.isnan(self._frame)
        return self.values[channels.repeats] > monitor.limits[channels.repeats]

    def _balance(self) -> None:
        monitor, last = self._monitor, self.state[None, self._monitor.slots.frame]
        balances, parameters = monitor.statistics.balances, monitor.parameters
        self._residuals = None
        if balances:
            last = np.where((last < parameters.low) | (last > parameters.high), np.nan, last)
            self._residuals = balances(self._frame[None], last, self._steps * monitor.step)

    def _measure(self, readings: Floats, aside: Mask) -> Measured:
        slots, statistics = self._monitor.slots, self._monitor.statistics
        trusted = statistics.standardise(self.state[None, slots.trusted])
        past = Past(self._steps, trusted, self.state[slots.doubt])
        return statistics.measure(readings, past, self._kind, aside, self._residuals)

    def _diagnose(self) -> Finding:
        monitor, channels = self._monitor, self._channels
        limits, sensors = monitor.limits, len(self._frame)
        search = Search(
            monitor.statistics, self._measure, self._readings, limits[channels.instant], self._prior
        )
        aside = self._absent | self._certain | self._held
        measured = self._measure(self._readings, aside)
        blamed, equation = self._blame(measured, search)
        if blamed:
            self._certain[list(blamed)] = True
            aside = aside | self._certain
            measured = self._measure(self._readings, aside)

        few = int(np.clip(tuning.SUSPECT_SHARE * sensors, 1, tuning.MOST_SUSPECTS))
        room = few - np.count_nonzero(self._held & ~self._certain & ~self._absent)
        found, gain = search.run(measured, aside, room), None
        zero = monitor.statistics.standardise(np.zeros(sensors))
        if (not found or (found[1] & ~aside).sum() > 1) and search.is_gain(measured, aside, zero):
            assert measured.change
            found, gain = None, 1 + measured.change.gain.item()
        if found:
            measured, aside = found
        excess = self._average(measured, aside)
        suspect = (excess > 1) & aside if found else np.zeros(sensors, bool)
        whole = not found
        if found and (lasting := excess * ~aside).max() > 1:
            whole = np.count_nonzero(suspect) >= few or not self._stands_out(lasting, aside)
            suspect[lasting.argmax()] = True
            suspect &= not whole
        suspect |= self._certain
        self._measured, self._aside = measured, self._absent | suspect

        finding = self._estimate(blamed)
        self.score = float((np.abs(self.values) / monitor.parameters.limits).max())
        if self._impossible.any():
            self.score = np.inf
        if self.values[channels.frame_repeats] > limits[channels.frame_repeats] and sensors > 1:
            finding.cause, suspect = Cause.FROZEN_FRAME, ~np.isnan(self._frame)
        elif equation is not None:
            finding.cause, finding.equation = Cause.EQUATION, equation
        elif suspect.any():
            finding.cause = Cause.SENSORS
        elif gain:
            finding.cause, finding.gain = Cause.GAIN, gain
        elif not self.score <= monitor.threshold:
            finding.cause = Cause.UNFAMILIAR
        if finding.cause:
            finding.accused = self._accuse(suspect, excess, finding.cause)
        return finding

    def _blame(self, measured: Measured, search: Search) -> tuple[dict[int, float], int | None]:
        """The sensors that break the equations, with their errors, and the worst equation."""
        monitor, channels, residuals = self._monitor, self._channels, self._residuals
        if not residuals or not monitor.statistics.balances:
            return {}, None
        misfit, limits = residuals.misfit[0], monitor.limits[channels.equation]
        if (np.abs(misfit) <= limits).all():
            averages = self._averaged(measured.values[0], self._absent)[
                channels.kept(channels.equation_bias)
            ]
            misfit, limits = averages * residuals.tested[0], monitor.limits[channels.equation_bias]
            if (np.abs(misfit) <= limits).all():
                return {}, None
        known = [*np.flatnonzero(self._certain), *np.flatnonzero(self._held & ~self._certain)]
        doubt = self._prior * search.own_excess(measured)
        excess, slopes = misfit / limits, residuals.slopes[0] / limits
        return monitor.statistics.balances.blame(excess, slopes, known, doubt), int(
            np.abs(excess).argmax()
        )

    def _averaged(self, values: Floats, aside: Mask) -> Floats:
        """The moving averages with this frame in them. What could not be measured is left alone."""
        monitor, channels = self._monitor, self._channels
        old = self._memory[: channels.averages.stop - channels.averages.start]
        if self._kind == OUTAGE:
            return old
        keep, add = monitor.statistics.averaging(values[None])
        if (aside != monitor.parameters.unlearned).any():
            # The looser estimates of a frame with gaps may err the same way for long.
            share = monitor.statistics.estimator.loosened(aside)
            add[0, channels.kept(channels.bias)] /= np.sqrt(1 + share * monitor.persistence)
        tested = self._residuals.tested[0] if self._residuals else np.empty(0, bool)
        measured = np.concatenate([~self._absent, tested, ~self._absent, [True]])
        return np.where(measured, monitor.remember(old, keep, add[0]), old)

    def _average(self, measured: Measured, aside: Mask) -> Floats:
        """Fill in the values, and give each sensor's worst as a multiple of its limit."""
        channels, slots, values = self._channels, self._monitor.slots, self.values
        values[channels.instant] = measured.values[0]
        values[channels.averages] = self._averaged(measured.values[0], aside)
        # A frozen or impossible reading is a fault of its own, and ends with it.
        for channel in (channels.bias, channels.noise):
            fresh = slots.fresh[slots.memory][channels.kept(channel)]
            np.copyto(values[channel], fresh, where=self._frozen | self._impossible)
        self._memory[: len(values[channels.averages])] = values[channels.averages]
        if self._residuals:
            values[channels.equation_bias] *= self._residuals.tested[0]
        self._own = own = [channels.level, channels.change, channels.bias, channels.noise]
        for channel in own:
            values[channel] *= ~self._absent
        self._excess = np.abs(values) / self._monitor.limits
        excess: Floats = np.max([self._excess[channel] for channel in own], 0)
        return excess

    def _stands_out(self, lasting: Floats, aside: Mask) -> bool:
        """Whether the worst average is one sensor's alone. If so, its neighbours' are lowered."""
        channels, others = self._channels, ~aside
        others[lasting.argmax()] = False
        if others.any() and np.median(self._excess[channels.bias][others]) > tuning.WIDESPREAD:
            return False
        for channel in (channels.bias, channels.noise):
            stored = self._memory[channels.kept(channel)]
            stored[others] /= np.maximum(self._excess[channel][others], 1)
        return True

    def _estimate(self, blamed: dict[int, float]) -> Finding:
        """Each sensor's expected reading, from its frame or from the last, whichever is surer."""
        monitor, channels, level = self._monitor, self._channels, self._measured.level
        error, self._spread = level.error[0], np.ravel(level.tolerance)
        limit = monitor.limits[channels.level]
        band = np.ravel(level.tolerance) * np.where(np.isfinite(limit), limit, 1)
        if self._measured.change:
            change = self._measured.change.estimate
            # An estimate that is made from an estimate may drift, so its errors add up in full.
            doubt, spread = self.state[monitor.slots.doubt], np.ravel(change.spread)
            spread = np.maximum(spread, doubt + np.sqrt(np.abs(spread**2 - doubt**2)))
            wider = np.ravel(change.tolerance) * monitor.limits[channels.change]
            surer = (spread < self._spread) & ((wider < band) | np.isinf(limit))
            error, band = np.where(surer, change.error[0], error), np.where(surer, wider, band)
            self._spread = np.where(surer, spread, self._spread)
        scale = monitor.parameters.scale
        expected = monitor.parameters.mean + (self._readings[0] - error) * scale
        self._estimates, expected = expected, expected.copy()
        for index, excess in blamed.items():
            expected[index] = self._frame[index] - excess
        return Finding(expected, band * scale, self._aside)

    def _accuse(self, suspect: Mask, excess: Floats, cause: Cause) -> list[Accused]:
        monitor, time = self._monitor, float(self._time)
        began, since = self._memory[monitor.slots.remembered :], self.state[monitor.slots.since]
        rank = excess + 1e12 * self._impossible + 1e10 * self._frozen + 1e9 * self._certain
        if not suspect.any():
            fault = Fault.GAIN if cause is Cause.GAIN else Fault.UNFAMILIAR
            return [Accused(int(rank.argmax()), fault, time)]
        accused = []
        for index in np.argsort(-rank * suspect, kind="stable")[: tuning.MOST_SUSPECTS].tolist():
            level, change, bias, noise = (self._excess[channel][index] for channel in self._own)
            start = float(np.fmin(since[index], time))
            if not suspect[index]:
                continue
            if self._impossible[index]:
                fault = Fault.RANGE
            elif cause is Cause.FROZEN_FRAME or self._frozen[index]:
                fault, start = Fault.FROZEN, began[index if cause is not Cause.FROZEN_FRAME else -1]
            elif change > 1 and not self._held[index]:
                fault = Fault.JUMP
            else:
                fault = Fault.NOISE if noise > max(1, level, bias) and bias < 1 else Fault.BIAS
            accused.append(Accused(index, fault, float(start)))
        return accused

    def _keep(self, frame: Floats) -> None:
        """Store the frame, with estimates in place of its gaps and suspects."""
        slots, state, aside = self._monitor.slots, self.state, self._aside
        unlearned = self._monitor.parameters.unlearned
        estimated = aside & ~(unlearned & ~np.isnan(self._frame))
        suspect = aside & (~self._absent | self._impossible)
        state[TIME], state[UNSETTLED] = self._time, estimated.any()
        state[COUNT] += 1
        state[slots.frame] = frame
        np.copyto(state[slots.latest], frame, where=~np.isnan(self._frame))
        state[slots.trusted] = np.where(estimated, self._estimates, frame)
        state[slots.doubt] = self._spread * (estimated & ~unlearned)
        state[slots.since] = np.where(suspect, np.fmin(state[slots.since], self._time), np.nan)
