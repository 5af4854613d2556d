"""The fewest sensors whose errors explain a frame's broken equations."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fieldgate.gate.monitor import tuning
from fieldgate.gate.monitor.gaussian import Floats, Mask


class Explanation(NamedTuple):
    sensors: list[int]
    errors: Floats  # of the readings, in this frame and then in the last
    left: Floats  # of each equation's misfit

    @property
    def cost(self) -> float:
        return float(self.left @ self.left)

    @property
    def broken(self) -> Mask:
        return np.abs(self.left) > 1


@dataclass
class Blame:
    """Sensors are numbered as in `involved`, and misfits are multiples of their limits."""

    involved: Mask  # (equations, sensors)
    misfit: Floats
    slopes: Floats  # (2·sensors, equations)
    corrected: Callable[[Floats], tuple[Floats, Floats]]  # those two, with errors taken off
    known: dict[int, bool]  # suspects that had this error in the last frame, or if true any error
    doubt: Floats  # decides between sensors where the equations cannot
    guess: Floats  # each sensor's error by the other sensors

    def errors(self) -> dict[int, float]:
        best = self._explain([])
        while best.broken.any() and len(best.sensors) < tuning.MOST_SUSPECTS:
            able = np.flatnonzero(self.involved[best.broken].sum(0)).tolist()
            if not (able := [sensor for sensor in able if sensor not in best.sensors]):
                break
            if suspects := [sensor for sensor in self.known if sensor in able]:
                best = self._explain([*best.sensors, suspects[0]])
                continue
            before, best = best, self._with_one_of(best, able)
            if not best.cost < before.cost:  # as where an equation has no finite value
                break
        for sensor in best.sensors[-2::-1]:  # a later one may have made it needless
            fewer = self._explain([other for other in best.sensors if other != sensor])
            best = best if fewer.broken.any() else fewer
        return {sensor: float(best.errors[sensor]) for sensor in best.sensors}

    def _with_one_of(self, best: Explanation, able: list[int]) -> Explanation:
        rough = sorted(
            (self._explain([*best.sensors, sensor], rounds=0) for sensor in able),
            key=lambda each: (round(each.cost, 6), -self.doubt[each.sensors[-1]]),
        )
        trials = [self._explain(each.sensors) for each in rough[: tuning.MOST_SUSPECTS]]
        close = min(each.cost for each in trials) + tuning.TIE
        tied = [each for each in trials if each.cost <= close] or trials
        return max(tied, key=lambda each: self.doubt[each.sensors[-1]])

    def _explain(self, sensors: list[int], rounds: int = tuning.NEWTON_ROUNDS) -> Explanation:
        """By least squares. A gross error takes Gauss–Newton steps, as equations are not linear."""
        count = self.involved.shape[1]
        directions = np.zeros((2, len(sensors), 2 * count))
        for place, sensor in enumerate(sensors):
            directions[0, place, sensor] = 1
            if sensor in self.known:
                directions[int(self.known[sensor]), place, count + sensor] = 1
        directions = directions.reshape(-1, 2 * count)
        misfit, slopes, errors = self.misfit, self.slopes, np.zeros(2 * count)
        if sensors and rounds and np.abs(misfit).max() > tuning.FAR_FROM_LINEAR:
            errors = self.guess[sensors] @ directions[: len(sensors)]
            misfit, slopes = self.corrected(errors)
        for remaining in range(rounds, -1, -1) if sensors else ():
            basis = directions @ slopes
            sizes = np.linalg.norm(basis, axis=1) + 1e-300
            step = np.linalg.lstsq(basis.T / sizes, misfit, 1e-6)[0] / sizes
            errors, mended = errors + step @ directions, step @ basis
            if not remaining or np.abs(mended).max() < tuning.NEARLY_LINEAR:
                return Explanation(sensors, errors, misfit - mended)
            misfit, slopes = self.corrected(errors)
        return Explanation(sensors, errors, misfit)
