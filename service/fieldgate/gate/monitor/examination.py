"""A close look at one frame that has gaps, follows a fault, or is past a limit."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from fieldgate.gate.monitor import tuning
from fieldgate.gate.monitor.balances import Balances
from fieldgate.gate.monitor.diagnosis import Search
from fieldgate.gate.monitor.finding import Accused, Cause, Finding
from fieldgate.gate.monitor.gaussian import Floats, Mask
from fieldgate.gate.monitor.state import COUNT, TIME, UNSETTLED
from fieldgate.gate.monitor.statistics import OUTAGE, Measured, Past, kind_of_step
from fieldgate.gate.verdict import Fault

if TYPE_CHECKING:
    from fieldgate.gate.monitor.monitor import Monitor


class Examination:
    """Gives the `state` after the frame, its channels' `values`, its `score` and a `finding`.

    Sensors are set aside for one of three reasons. The `absent` have no reading to judge. The
    `certain` are faulty whatever the others read. The `held` were suspects in the last frame.
    """

    def __init__(
        self, monitor: Monitor, before: Floats, time: float, frame: Floats, known: Mask | None
    ) -> None:
        parameters, slots, channels = monitor.parameters, monitor.slots, monitor.channels
        self._monitor, self._channels, self._time = monitor, channels, float(time)
        self.state, self.values = before.copy(), np.zeros(channels.count)
        self._memory, self._since = self.state[slots.memory], self.state[slots.since]
        steps = np.array([[(time - before[TIME]) / monitor.step]])
        trusted = monitor.statistics.standardise(self.state[slots.trusted])
        self._past = Past(int(kind_of_step(steps)[0]), steps, trusted, self.state[slots.doubt])
        if self._past.kind == OUTAGE:
            self._forget()

        self._impossible = (frame < parameters.low) | (frame > parameters.high)
        self._frame = np.where(self._impossible, np.nan, frame)
        self._gaps = np.isnan(self._frame)
        self._absent = self._gaps | parameters.unlearned
        self._readings = np.where(self._gaps, 0, monitor.statistics.standardise(self._frame))
        self._held = self._since == self._since
        prior = self._count_repeats()
        self._certain = self._impossible | self._frozen | (False if known is None else known)
        self._residuals = None
        if balances := monitor.statistics.balances:
            last = self.state[None, slots.frame]
            last = np.where((last < parameters.low) | (last > parameters.high), np.nan, last)
            self._residuals = balances(self._frame[None], last, steps * monitor.step)
        limits = monitor.limits[channels.instant]
        self._search = Search(monitor.statistics, self._measure, self._readings, limits, prior)
        self.finding = self._diagnose()
        self._keep(frame)

    def _forget(self) -> None:
        """After an outage only the repeats still mean anything."""
        slots, averages = self._monitor.slots, self._channels.kept(self._channels.averages)
        self.state[COUNT], self.state[slots.frame], self.state[slots.doubt] = 0, np.nan, 0
        self._memory[averages] = slots.fresh[slots.memory][averages]

    def _clear(self, sensors: Mask) -> None:
        """Start these sensors' averages afresh."""
        slots, channels = self._monitor.slots, self._channels
        for channel in map(channels.kept, (channels.bias, channels.noise)):
            np.copyto(self._memory[channel], slots.fresh[slots.memory][channel], where=sensors)

    def _count_repeats(self) -> Floats:
        """Finds the frozen sensors. Gives each sensor's prior, which grows as it repeats."""
        monitor, channels = self._monitor, self._channels
        counts = self._memory[channels.kept(channels.repeats).start :]
        limits = monitor.limits[channels.repeats]
        was_frozen = counts[: len(limits)] > limits
        if monitor.parameters.timing:
            latest, time = self.state[None, monitor.slots.latest], np.array([self._time])
            keep, add = monitor.statistics.counted(
                self._frame[None], latest, self._past.steps, time
            )
            counts[:] = counts * keep[0] + add[0]
            self.values[channels.repeats.start :] = counts[: len(limits) + 1]
            self.values[channels.repeats] *= ~self._gaps
        excess = self.values[channels.repeats] / limits
        self._frozen = excess > 1
        if (self._frozen & ~was_frozen & ~self._held).any():  # others may have had the blame
            self._clear(acquitted := self._held & ~self._frozen & ~self._impossible)
            self._since[acquitted], self._held = np.nan, self._held & ~acquitted
        prior: Floats = 1 + tuning.REPEAT_WEIGHT * np.square(excess)
        return prior

    def _measure(self, readings: Floats, aside: Mask) -> Measured:
        return self._monitor.statistics.measure(readings, self._past, aside, self._residuals)

    def _diagnose(self) -> Finding:
        monitor, channels = self._monitor, self._channels
        aside = self._absent | self._certain | self._held
        measured = self._measure(self._readings, aside)
        blamed, equation = self._blame(measured)
        if len(blamed) > 1 and self._search.gain(measured, aside):
            blamed, equation = {}, None
        if blamed:
            self._certain[list(blamed)] = True
            if (self._certain & ~aside).any():
                measured = self._measure(self._readings, aside := aside | self._certain)
        measured, suspect, gain, least = self._isolate(measured, aside)
        finding = self._estimate(measured, self._absent | suspect, blamed)
        if self._confirmed(measured, finding, suspect & ~self._certain):
            suspect, finding.aside = self._certain, self._absent | self._certain

        self.score = max(float((np.abs(self.values) / monitor.parameters.limits).max()), least)
        if self._impossible.any():
            self.score = np.inf
        stuck = self.values[channels.frame_repeats] > monitor.limits[channels.frame_repeats]
        if stuck and len(suspect) > 1:
            finding.cause, suspect = Cause.FROZEN_FRAME, ~self._gaps
        elif equation is not None:
            finding.cause, finding.equation = Cause.EQUATION, equation
        elif suspect.any() and not self._only_settings(suspect):
            finding.cause = Cause.SENSORS
        elif gain:
            finding.cause, finding.gain = Cause.GAIN, gain
        elif not self.score <= monitor.threshold:
            finding.cause = Cause.UNFAMILIAR
        if finding.cause:
            finding.accused = self._accuse(
                suspect & (finding.cause is not Cause.UNFAMILIAR), finding.cause
            )
        return finding

    def _only_settings(self, suspect: Mask) -> bool:
        settings = self._monitor.parameters.settings
        return settings is not None and not (suspect & (self._certain | ~settings)).any()

    def _blame(self, measured: Measured) -> tuple[dict[int, float], int | None]:
        """The sensors that break the equations, with their errors, and the worst equation."""
        monitor, channels, residuals = self._monitor, self._channels, self._residuals
        if not residuals:
            return {}, None
        misfit, limits = residuals.misfit[0], monitor.limits[channels.equation]
        if (np.abs(misfit) <= limits).all():
            averages = self._averages(measured, self._absent)[channels.kept(channels.equation_bias)]
            misfit, limits = averages * residuals.tested[0], monitor.limits[channels.equation_bias]
            if (np.abs(misfit) <= limits).all():
                return {}, None
        balances, worst = monitor.statistics.balances, int((np.abs(misfit) / limits).argmax())
        if transient := monitor.parameters.transient:
            return {}, int(transient.lines[worst])
        assert isinstance(balances, Balances)
        # A rate cannot be blamed for ever on a sensor whose level shows no fault.
        biased = np.abs(self._memory[channels.kept(channels.bias)]) > monitor.limits[channels.bias]
        free = self._certain | biased | (self._since == self.state[TIME])
        order = [*np.flatnonzero(self._certain), *np.flatnonzero(self._held)]
        known = {int(sensor): bool(free[sensor]) for sensor in order}
        guess = measured.level.error[0] * monitor.parameters.scale
        doubt = self._search.prior * self._search.own_excess(measured)
        return balances.blame(residuals, misfit, limits, known, doubt, guess), worst

    def _confirmed(self, measured: Measured, finding: Finding, suspect: Mask) -> bool:
        """Whether the equations bear out a suspect, now or on average: the estimates are wrong."""
        balances, channels = self._monitor.statistics.balances, self._channels
        if not isinstance(balances, Balances) or not self._residuals or not suspect.any():
            return False
        misfit, slopes = self._residuals.misfit[0], self._residuals.slopes[0]
        now = balances.confirm(misfit, slopes, self._frame - finding.expected)
        averages = self.values / tuning.WHITE_AVERAGE
        bias = (
            averages[channels.bias] * measured.level.tolerance[0] * self._monitor.parameters.scale
        )
        lasting = balances.confirm(averages[channels.equation_bias], slopes, bias)
        return bool(((now | lasting) & suspect).any())

    def _isolate(
        self, measured: Measured, aside: Mask
    ) -> tuple[Measured, Mask, float | None, float]:
        """The last measure, the suspects, any common gain, and the least that the score can be."""
        search, tried = self._search, ~self._absent & ~self._certain
        few = min(max(1, int(tuning.SUSPECT_SHARE * len(aside))), tuning.MOST_SUSPECTS)
        found = search.forward(measured, aside, tried, few)
        several = not found.explained or np.count_nonzero(found.aside & ~aside) > 1
        if several and (gain := search.gain(measured, aside)):
            self._commit(self._record(measured, aside))
            return measured, self._certain, gain, 0
        measured, aside, least = found.measured, found.aside, 0.0
        if not found.explained:
            self._commit(self._record(measured, aside))
            return measured, found.suspect | self._certain, None, least

        averages = self._record(measured, aside)
        if (doubtful := aside & tried & (self._own_excess() <= 1)).any():
            measured, aside, least = search.backward(measured, aside, doubtful)
            averages = self._record(measured, aside)
        suspect = aside & tried
        if (lasting := self._own_excess() * ~aside).max() > 1:
            alone = np.count_nonzero(suspect) < few and self._stands_out(lasting, aside, averages)
            suspect[lasting.argmax()] = True
            suspect &= alone | (search.own_excess(measured) > tuning.GROSS * lasting.max())
        self._commit(averages)
        return measured, suspect | self._certain, None, least * self._monitor.threshold

    def _averages(self, measured: Measured, aside: Mask) -> Floats:
        """The moving averages with this frame in them. What could not be measured is left alone."""
        monitor, channels, statistics = self._monitor, self._channels, self._monitor.statistics
        old = self._memory[None, channels.kept(channels.averages)]
        if self._past.kind == OUTAGE:
            return old.flatten()
        add = statistics.averaged(measured.values)
        if (aside != monitor.parameters.unlearned).any():
            # The looser estimates of a frame with gaps may err the same way for long.
            share = statistics.estimator.loosened(aside)
            add[:, channels.kept(channels.bias)] /= np.sqrt(1 + share * monitor.persistence)
        tested = self._residuals.tested[0] if self._residuals else np.empty(0, bool)
        counted = np.concatenate([~self._absent, tested, ~self._absent])
        averages: Floats = np.where(counted, monitor.averaged(old, add), old)[0]
        return averages

    def _record(self, measured: Measured, aside: Mask) -> Floats:
        """Fill in the values. Gives the averages, which are not yet in the state."""
        channels, values = self._channels, self.values
        values[channels.instant] = measured.values[0]
        values[channels.averages] = averages = self._averages(measured, aside)
        if self._residuals:
            values[channels.equation_bias] *= self._residuals.tested[0]
        values[channels.own] *= ~self._absent
        return averages

    def _commit(self, averages: Floats) -> None:
        self._memory[: len(averages)] = averages
        self._clear(self._frozen | self._impossible)  # such a fault ends when its readings do

    def _own_excess(self) -> Floats:
        """Each sensor's worst statistic, as a multiple of its limit."""
        own = self._channels.own
        worst: Floats = (np.abs(self.values[own]) / self._monitor.limits[own]).max(0)
        return worst

    def _stands_out(self, lasting: Floats, aside: Mask, averages: Floats) -> bool:
        """Whether the worst average is one sensor's alone. If so, its neighbours' are lowered."""
        channels, excess, others = (
            self._channels,
            np.abs(self.values) / self._monitor.limits,
            ~aside,
        )
        others[lasting.argmax()] = False
        if others.any() and np.median(excess[channels.bias][others]) > tuning.WIDESPREAD:
            return False
        for channel in (channels.bias, channels.noise):
            averages[channels.kept(channel)][others] /= np.maximum(excess[channel][others], 1)
        return True

    def _estimate(self, measured: Measured, aside: Mask, blamed: dict[int, float]) -> Finding:
        """Each sensor's expected reading, from its frame or from the last, whichever is surer."""
        monitor, channels = self._monitor, self._channels
        error, self._spread = measured.level.error[0], measured.level.tolerance[0]
        band = self._spread * monitor.limits[channels.level]
        if measured.change:
            change, doubt = measured.change.estimate, self.state[monitor.slots.doubt]
            # An estimate that is made from an estimate may drift, so its errors add up in full.
            spread = change.spread[0]
            spread = np.maximum(
                spread, tuning.DOUBT_GROWTH * doubt + np.sqrt(np.abs(spread**2 - doubt**2))
            )
            other = change.tolerance[0] * monitor.limits[channels.change]
            surer = (spread < self._spread) & (other < band)
            error, band = np.where(surer, change.error[0], error), np.where(surer, other, band)
            self._spread = np.where(surer, spread, self._spread)
        scale = monitor.parameters.scale
        self._estimates = monitor.parameters.mean + (self._readings[0] - error) * scale
        expected = self._estimates.copy()
        for sensor, excess in blamed.items():
            expected[sensor] = self._frame[sensor] - excess
        return Finding(expected, band * scale, aside)

    def _accuse(self, suspect: Mask, cause: Cause) -> list[Accused]:
        excess, own = self._own_excess(), self._channels.own
        if not suspect.any():
            fault = Fault.GAIN if cause is Cause.GAIN else Fault.UNFAMILIAR
            return [Accused(int(excess.argmax()), fault, self._time)]
        slots, accused = self._monitor.slots, []
        began = self._memory[slots.remembered :]
        order = np.lexsort((-excess, ~self._certain, ~self._frozen, ~self._impossible, ~suspect))
        for sensor in order[: min(np.count_nonzero(suspect), tuning.MOST_SUSPECTS)].tolist():
            rows = own[:, sensor]
            level, change, bias, noise = np.abs(self.values[rows]) / self._monitor.limits[rows]
            start = np.fmin(self._since[sensor], self._time)
            if self._impossible[sensor]:
                fault = Fault.RANGE
            elif cause is Cause.FROZEN_FRAME or self._frozen[sensor]:
                fault, start = Fault.FROZEN, began[-1 if cause is Cause.FROZEN_FRAME else sensor]
            elif change > 1 and not self._held[sensor]:
                fault = Fault.JUMP
            else:
                last = self.state[slots.frame][sensor] - self.state[slots.trusted][sensor]
                turned = last * (self._frame[sensor] - self._estimates[sensor]) < 0
                erratic = noise > 1 and bias < 1 and (turned or max(level, change) <= 1)
                fault = Fault.NOISE if erratic else Fault.BIAS
            accused.append(Accused(sensor, fault, float(start)))
        return accused

    def _keep(self, frame: Floats) -> None:
        """Store the frame, with estimates in place of its gaps and suspects."""
        slots, state, aside = self._monitor.slots, self.state, self.finding.aside
        unlearned = self._monitor.parameters.unlearned
        estimated = aside & (self._gaps | ~unlearned)
        suspect = aside & (~self._absent | self._impossible)
        state[TIME], state[UNSETTLED] = self._time, estimated.any()
        state[COUNT] += 1
        state[slots.frame] = frame
        np.copyto(state[slots.latest], frame, where=~self._gaps)
        state[slots.trusted] = np.where(estimated, self._estimates, frame)
        state[slots.doubt] = self._spread * (estimated & ~unlearned)
        # A gap in a suspect's readings does not end its fault.
        waiting = np.where(self._gaps, self._since, np.nan)
        state[slots.since] = np.where(suspect, np.fmin(self._since, self._time), waiting)
