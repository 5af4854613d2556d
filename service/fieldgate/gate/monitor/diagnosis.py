"""Which few sensors explain a frame's misfits, if any few do."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fieldgate.gate.monitor import tuning
from fieldgate.gate.monitor.gaussian import Floats, Mask
from fieldgate.gate.monitor.statistics import Measured, Statistics

Measure = Callable[[Floats, Mask], Measured]


@dataclass
class Search:
    """Sets the worst sensor aside and measures again, until the others are within their limits.

    One pass is not enough: a faulty sensor spoils the estimates of its sound neighbours.
    """

    statistics: Statistics
    measure: Measure
    readings: Floats  # (1, sensors), in standard units
    limits: Floats  # of the instant channels
    prior: Floats  # how much likelier each sensor is to be faulty than any other

    def own_excess(self, measured: Measured) -> Floats:
        """Each sensor's worse misfit, as a multiple of its limit."""
        channels, excess = self.statistics.channels, np.abs(measured.values[0]) / self.limits
        return np.maximum(excess[channels.level], excess[channels.change])

    def overall_excess(self, measured: Measured) -> float:
        sizes = slice(self.statistics.channels.level_size.start, None)
        return float((np.abs(measured.values[0, sizes]) / self.limits[sizes]).max())

    def run(self, measured: Measured, aside: Mask, room: int) -> tuple[Measured, Mask] | None:
        """The frame without its faulty sensors, or None if `room` of them cannot explain it."""
        for _ in range(room + 1):
            excess = self.own_excess(measured) * ~aside
            if excess.max() <= 1:
                return (measured, aside) if self.overall_excess(measured) <= 1 else None
            aside = aside.copy()
            aside[self._worst(measured, excess, aside)] = True
            measured = self.measure(self.readings, aside)
        return None

    def is_gain(self, measured: Measured, aside: Mask, zero: Floats) -> bool:
        """Whether one factor on every reading explains the change. `zero` is in standard units."""
        channels = self.statistics.channels
        sudden = abs(measured.values[0, channels.gain]) > self.limits[channels.gain]
        if not measured.change or not sudden or np.count_nonzero(~aside) < tuning.LEAST_FOR_GAIN:
            return False
        if not (factor := 1 + measured.change.gain).item():
            return False
        undone = self.measure(zero + (self.readings - zero) / factor, aside)
        return (self.own_excess(undone) * ~aside).max() <= 1 and self.overall_excess(undone) <= 1

    def _worst(self, measured: Measured, excess: Floats, aside: Mask) -> int:
        channels, level = self.statistics.channels, measured.level
        if (
            level.tolerance.ndim == 1
        ):  # the network had no part, and the largest misfit is likeliest
            change = measured.change.estimate if measured.change else None
            evidence = np.square(level.error[0] / level.spread)
            if change:
                evidence += np.square(change.error / change.spread)[0]
            return int((evidence * self.prior * (excess > 1)).argmax())
        # Without a neighbour the network falls silent, which would clear any of them alike. So each
        # candidate is given its expected value in turn, and the best frame decides.
        linear = self.statistics.estimator.linear(self.readings, aside).misfit[0]
        ranked = np.argsort(-excess)[: tuning.CANDIDATES]
        changes = np.abs(measured.values[0, channels.change])
        candidates = np.unique(
            [*ranked, (np.abs(linear) * ~aside).argmax(), (changes * ~aside).argmax()]
        )
        candidates = candidates[~aside[candidates]]
        trials = np.repeat(self.readings, len(candidates), 0)
        trials[np.arange(len(candidates)), candidates] -= level.error[0, candidates]
        left = np.log1p(np.square(self.statistics.estimator.level(trials, aside).misfit) / 4)
        cost = 5 * (left * ~aside).sum(1) - 5 * np.log1p(np.square(changes[candidates]) / 4)
        cost -= 2 * np.log(self.prior[candidates])
        return int(candidates[cost.argmin()])
