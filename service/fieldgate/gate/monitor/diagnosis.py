"""Which few sensors explain a frame's misfits, if any few do."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fieldgate.gate.monitor import tuning
from fieldgate.gate.monitor.gaussian import Floats, Mask
from fieldgate.gate.monitor.statistics import Measured, Statistics


class Isolated(NamedTuple):
    measured: Measured
    aside: Mask
    suspect: Mask  # where they do not explain the frame, only those far worse than the rest
    explained: bool


@dataclass
class Search:
    """Sets the worst sensor aside and measures again, until the others are within their limits.

    One pass is not enough: a faulty sensor spoils the estimates of its sound neighbours.
    """

    statistics: Statistics
    measure: Callable[[Floats, Mask], Measured]
    readings: Floats  # (1, sensors), in standard units
    limits: Floats  # of the instant channels
    prior: Floats  # how much likelier each sensor is to be faulty than any other

    def own_excess(self, measured: Measured) -> Floats:
        """Each sensor's worse misfit, as a multiple of its limit."""
        channels, excess = self.statistics.channels, np.abs(measured.values[0]) / self.limits
        worse: Floats = np.maximum(excess[channels.level], excess[channels.change])
        return worse

    def excess(self, measured: Measured, aside: Mask) -> float:
        """The worst statistic of the sensors that are trusted, alone or together."""
        sizes = slice(self.statistics.channels.level_size.start, None)
        together = (np.abs(measured.values[0, sizes]) / self.limits[sizes]).max()
        return float(max(together, (self.own_excess(measured) * ~aside).max()))

    def forward(self, measured: Measured, aside: Mask, tried: Mask, few: int) -> Isolated:
        """Set up to a few of the `tried` sensors aside, until the rest are within their limits."""
        gross = Isolated(measured, aside, np.zeros_like(aside), explained=False)
        while (rest := self.excess(measured, aside)) > 1:
            own = self.own_excess(measured)
            if (outstanding := aside & tried & (own > tuning.GROSS * rest)).any():
                gross = Isolated(measured, aside, outstanding, explained=False)
            if np.count_nonzero(aside & tried) >= few or (own * ~aside).max() <= 1:
                return gross
            aside = aside.copy()
            aside[self._worst(measured, own * ~aside, aside)] = True
            measured = self.measure(self.readings, aside)
        return Isolated(measured, aside, aside & tried, explained=True)

    def backward(
        self, measured: Measured, aside: Mask, doubtful: Mask
    ) -> tuple[Measured, Mask, float]:
        """Trust each doubtful sensor again, unless the frame is then past a limit: by how much."""
        worst = 0.0
        for sensor in sorted(np.flatnonzero(doubtful), key=self.own_excess(measured).__getitem__):
            fewer = aside.copy()
            fewer[sensor] = False
            trial = self.measure(self.readings, fewer)
            if (excess := self.excess(trial, fewer)) <= 1:
                measured, aside = trial, fewer
            else:
                worst = max(worst, excess)
        return measured, aside, worst

    def gain(self, measured: Measured, aside: Mask) -> float | None:
        """The one factor on every reading that explains the change, if there is one."""
        channel, zero = self.statistics.channels.gain, self.statistics.estimator.zero
        sudden = abs(measured.values[0, channel]) > tuning.CLEAR_GAIN * self.limits[channel]
        if not measured.change or not sudden or np.count_nonzero(~aside) < tuning.LEAST_FOR_GAIN:
            return None
        factor, left = 1.0, self.excess(measured, aside)
        for _ in range(tuning.NEWTON_ROUNDS):
            assert measured.change
            share = measured.change.gain.item()  # of readings about halfway through their change
            if not (
                factor := factor * ((2 + share) / (2 - share) if abs(share) < 2 else 1 + share)
            ):
                return None
            measured = self.measure(zero + (self.readings - zero) / factor, aside)
            before, left = left, self.excess(measured, aside)
            if left <= 1:
                return float(factor)
            if left > before / 2:
                return None
        return None

    def _worst(self, measured: Measured, excess: Floats, aside: Mask) -> int:
        level, estimator = measured.level, self.statistics.estimator
        if not level.corrected:  # under a Gaussian, the largest misfit is the likeliest fault
            estimates = [level, *([measured.change.estimate] if measured.change else [])]
            evidence = sum(np.square(each.error / each.spread)[0] for each in estimates)
            return int((evidence * self.prior * (excess > 1)).argmax())
        # Without a neighbour the network falls silent, which would clear any of them alike. So each
        # candidate is given its expected value in turn, and the likeliest frame decides.
        linear = estimator.level(self.readings, aside, linear=True)
        changes = np.abs(measured.values[0, self.statistics.channels.change])
        ranked = np.argsort(-excess)[: tuning.CANDIDATES]
        others = [
            (np.abs(each) * ~aside).argmax() for each in (linear.error / linear.spread, changes)
        ]
        candidates = np.unique([*ranked, *others])
        candidates = candidates[~aside[candidates]]
        trials = np.repeat(self.readings, len(candidates), 0)
        trials[np.arange(len(candidates)), candidates] -= level.error[0, candidates]
        mended = estimator.level(trials, aside)
        left = (_student_loss(mended.error / mended.tolerance) * ~aside).sum(1)
        cost = left - _student_loss(changes[candidates]) - np.log(self.prior[candidates])
        return int(candidates[cost.argmin()])


def _student_loss(misfit: Floats) -> Floats:
    loss: Floats = (tuning.DEGREES + 1) / 2 * np.log1p(np.square(misfit) / tuning.DEGREES)
    return loss
