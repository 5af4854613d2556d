"""One pure step of stage 1: (state, time, frame) → (state, finding).

Most frames are complete and within every limit, and are swept through in batches. The others are
examined one at a time.
"""

from typing import NamedTuple

import numpy as np

from fieldgate.gate.monitor import tuning
from fieldgate.gate.monitor.estimator import Function
from fieldgate.gate.monitor.examination import Examination, Finding
from fieldgate.gate.monitor.gaussian import Floats, Mask
from fieldgate.gate.monitor.parameters import Parameters
from fieldgate.gate.monitor.state import COUNT, TIME, UNSETTLED, Slots
from fieldgate.gate.monitor.statistics import OUTAGE, Past, Statistics, kind_of_step

# The rows that are to be examined in any case, each with the sensors already found faulty, if any.
Known = dict[int, Mask | None]
FIRST_BLOCK, BLOCK_READINGS = 4, 2**15


class Outcome(NamedTuple):
    states: Floats  # after each frame
    values: Floats  # (n, channels)
    scores: Floats
    findings: dict[int, Finding]  # of the frames that were examined


class Monitor:
    def __init__(
        self,
        parameters: Parameters,
        network: Function | None = None,
        equations: Function | None = None,
        threshold: float = 1.0,
    ) -> None:
        self.parameters, self.threshold = parameters, threshold
        self._functions = network, equations
        self.statistics = Statistics(parameters, network, equations)
        self.channels = channels = self.statistics.channels
        self.slots = Slots(len(parameters.mean), channels)
        self.step = float(parameters.timing.step) if parameters.timing else 1.0
        self.limits = parameters.limits * threshold
        # By how much a bias's variance would grow, were its misfits not to average out at all.
        with np.errstate(invalid="ignore"):
            ratio = (
                np.fmin(self.limits[channels.level], tuning.LARGEST_MISFIT)
                / self.limits[channels.bias]
            )
        self.persistence = np.square(ratio).clip(1) - 1
        self._most = tuning.HIGHEST_AVERAGE * self.limits[channels.averages]

    def at(self, threshold: float) -> "Monitor":
        return Monitor(self.parameters, *self._functions, threshold)

    def advance(
        self, states: Floats, times: Floats, frames: Floats, known: Known | None = None
    ) -> Outcome:
        """One frame for each of several sources."""
        kinds = kind_of_step(self._steps(states[:, TIME], times))
        plain = self._complete(frames) & (states[:, UNSETTLED] == 0)
        plain &= (kinds != OUTAGE) | (states[:, COUNT] == 0)
        plain[list(known or ())] = False
        if plain.all() and (len(kinds) == 1 or (kinds == kinds[0]).all()):
            outcome = self._sweep(states, times, frames, int(kinds[0]))
        else:
            outcome = self._blank(len(frames))
            for kind in set(kinds[plain].tolist()):
                rows = plain & (kinds == kind)
                swept = self._sweep(states[rows], times[rows], frames[rows], kind)
                for whole, part in zip(outcome[:3], swept[:3], strict=True):
                    whole[rows] = part
        for row in np.flatnonzero(~(outcome.scores <= self.threshold)).tolist():
            faulty = known.get(row) if known else None
            seen = Examination(self, states[row], times[row], frames[row], faulty)
            outcome.states[row], outcome.values[row] = seen.state, seen.values
            outcome.scores[row], outcome.findings[row] = seen.score, seen.finding
        return outcome

    def alone(self, frames: Floats, known: Known | None = None) -> Outcome:
        """Each frame with no history."""
        fresh = np.repeat(self.slots.fresh[None], len(frames), 0)
        return self.advance(fresh, np.zeros(len(frames)), frames, known)

    def run(
        self, state: Floats, times: Floats, frames: Floats, known: Known | None = None
    ) -> Outcome:
        """Frames of one source, in order: the same bits as `advance` gives one at a time.

        A block is swept as if all its frames were sound, and kept up to the first that is not.
        """
        outcome, known = self._blank(len(frames)), known or {}
        steps = self._steps(np.append(state[TIME], times[:-1]), times)
        plain = self._complete(frames) & (kind_of_step(steps) != OUTAGE)
        plain[list(known)] = False
        stops = np.append(np.flatnonzero(~plain), len(frames))
        start, block = 0, FIRST_BLOCK
        while start < len(frames):
            stop = min(start + block, stops[stops.searchsorted(start)])
            if stop > start and not state[UNSETTLED]:
                swept = self._sweep_in_order(state, times[start:stop], frames[start:stop])
                count = int(np.append(swept.scores <= self.threshold, False).argmin())
                for whole, part in zip(outcome[:3], swept[:3], strict=True):
                    whole[start : start + count] = part[:count]
                start, state = start + count, swept.states[count - 1] if count else state
                if start == stop:
                    block = min(4 * block, 1 + BLOCK_READINGS // frames.shape[1])
                    continue
                block = max(FIRST_BLOCK, block // 4)
            # A frame that the sweep would pass gets the same bits from an examination.
            seen = Examination(self, state, times[start], frames[start], known.get(start))
            state = outcome.states[start] = seen.state
            outcome.values[start], outcome.scores[start] = seen.values, seen.score
            outcome.findings[start] = seen.finding
            start += 1
        return outcome

    def remember(self, memory: Floats, keep: Floats, add: Floats) -> Floats:
        """The moving averages after one more frame."""
        return np.maximum(np.minimum(memory * keep + add, self._most), -self._most)

    def _steps(self, before: Floats, times: Floats) -> Floats:
        return ((times - before) / self.step)[:, None]

    def _complete(self, frames: Floats) -> Mask:
        within: Mask = (frames >= self.parameters.low) & (frames <= self.parameters.high)
        return np.asarray(within.all(1))

    def _blank(self, count: int) -> Outcome:
        states, values = (
            np.empty((count, len(self.slots.fresh))),
            np.empty((count, len(self.limits))),
        )
        return Outcome(states, values, np.full(count, np.nan), {})

    def _measure(self, last: Floats, steps: Floats, frames: Floats, kind: int) -> Floats:
        statistics, aside = self.statistics, self.parameters.unlearned
        balances, past = statistics.balances, Past(steps, statistics.standardise(last))
        residuals = balances(frames, last, steps * self.step) if balances else None
        values = statistics.measure(statistics.standardise(frames), past, kind, aside, residuals)
        values.values[:, self.channels.level] *= ~aside
        values.values[:, self.channels.change] *= ~aside
        return values.values

    def _sweep(self, states: Floats, times: Floats, frames: Floats, kind: int) -> Outcome:
        last, steps = states[:, self.slots.frame], self._steps(states[:, TIME], times)
        values = self._measure(last, steps, frames, kind)
        after = states.copy()
        if self.parameters.timing:
            memory, count = after[:, self.slots.memory], len(self._most)
            if kind != OUTAGE:
                averaging = self.statistics.averaging(values)
                memory[:, :count] = self.remember(memory[:, :count], *averaging)
            keep, add = self.statistics.counting(frames, last, steps, times[:, None])
            memory[:, count:] = memory[:, count:] * keep + add
        after[:, COUNT] += 1
        return self._scored(after, times, frames, values)

    def _sweep_in_order(self, state: Floats, times: Floats, frames: Floats) -> Outcome:
        last = np.concatenate([state[None, self.slots.frame], frames[:-1]])
        steps = self._steps(np.append(state[TIME], times[:-1]), times)
        kinds, values = kind_of_step(steps), np.empty((len(frames), self.channels.instant.stop))
        for kind in set(kinds.tolist()):
            rows = kinds == kind
            values[rows] = self._measure(last[rows], steps[rows], frames[rows], kind)
        after, count = np.repeat(state[None], len(frames), 0), len(self._most)
        memory, (kept, added) = after[:, self.slots.memory], self.statistics.averaging(values)
        averages, counts = memory[0, :count], memory[0, count:]
        keep, add = self.statistics.counting(frames, last, steps, times[:, None])
        for row in range(len(frames)):
            averages = memory[row, :count] = self.remember(averages, kept, added[row])
            counts = memory[row, count:] = counts * keep[row] + add[row]
        after[:, COUNT] += np.arange(1, len(frames) + 1)
        return self._scored(after, times, frames, values)

    def _scored(self, after: Floats, times: Floats, frames: Floats, instant: Floats) -> Outcome:
        slots = self.slots
        after[:, TIME] = times
        after[:, slots.frame] = after[:, slots.latest] = after[:, slots.trusted] = frames
        values = np.concatenate([instant, after[:, slots.memory][:, : slots.remembered]], 1)
        return Outcome(after, values, (np.abs(values) / self.parameters.limits).max(1), {})
