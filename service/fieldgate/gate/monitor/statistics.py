"""Every channel's value, for a batch of frames that share one pattern of sensors set aside."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fieldgate.gate.monitor import tuning
from fieldgate.gate.monitor.balances import Balances, Residuals
from fieldgate.gate.monitor.channels import Channels
from fieldgate.gate.monitor.estimator import Change, Estimate, Estimator, Function
from fieldgate.gate.monitor.gaussian import Floats, Mask
from fieldgate.gate.monitor.parameters import Parameters
from fieldgate.gate.monitor.transient import FieldBalances

# The kinds of step, by its length: 0 and 2 are shorter and longer than a regular one.
REGULAR, OUTAGE = 1, 3
_STEP_EDGES = np.array([*tuning.REGULAR_STEP, tuning.OUTAGE])


def kind_of_step(steps: Floats) -> NDArray[np.intp]:
    return _STEP_EDGES.searchsorted(steps[:, 0])


class Past(NamedTuple):
    """What came just before each frame of a batch."""

    kind: int
    steps: Floats  # (n, 1): the time since, in usual steps; infinite where there is no last frame
    trusted: Floats  # the last frame, in standard units
    doubt: Floats | None = None


class Measured(NamedTuple):
    values: Floats  # (n, instant channels)
    level: Estimate
    change: Change | None


class Statistics:
    def __init__(
        self, parameters: Parameters, network: Function | None, equations: Function | None
    ) -> None:
        self._mean, self._scale = parameters.mean[None], parameters.scale[None]
        self.estimator = Estimator(parameters, network)
        self.balances: Balances | FieldBalances | None = None
        count = 0
        if parameters.equations and equations:
            self.balances = Balances(parameters.equations, equations)
            count = len(parameters.equations.stretch)
        elif parameters.transient and parameters.timing and equations:
            step = float(parameters.timing.step)
            self.balances = FieldBalances(parameters.transient, equations, step)
            count = len(parameters.transient.stretch)
        self.channels = Channels(len(parameters.mean), count)
        self._resting = parameters.timing.resting[:, None] if parameters.timing else None

    def standardise(self, frames: Floats) -> Floats:
        readings: Floats = (frames - self._mean) / self._scale
        return readings

    def measure(
        self, readings: Floats, past: Past, aside: Mask, residuals: Residuals | None
    ) -> Measured:
        """`readings` are in standard units."""
        level, change = self.estimator.level(readings, aside), None
        parts = [level.error / level.tolerance, *([residuals.misfit] if residuals else [])]
        if past.kind == OUTAGE:
            parts += [np.zeros(readings.shape), level.size, np.zeros((len(readings), 2))]
        else:
            steps = None if past.kind == REGULAR else past.steps
            change = self.estimator.change(readings, past.trusted, steps, aside, past.doubt)
            estimate = change.estimate
            parts += [estimate.error / estimate.tolerance, level.size, estimate.size]
            parts.append(change.gain_misfit)
        return Measured(np.concatenate(parts, 1), level, change)

    def averaged(self, values: Floats) -> Floats:
        """What a frame adds to the moving averages of the misfits, and of the changes' squares."""
        misfits = values[:, : self.channels.change.stop]
        added: Floats = np.minimum(
            np.maximum(misfits, -tuning.LARGEST_MISFIT), tuning.LARGEST_MISFIT
        )
        added[:, self.channels.change] **= 2
        added *= tuning.AVERAGE_RATE
        return added

    def counted(
        self, frames: Floats, latest: Floats, steps: Floats, times: Floats
    ) -> tuple[Floats, Floats]:
        """For the counts of repeats, and the times at which they began: next = last·keep + add."""
        assert self._resting is not None
        unchanged = np.logical_not((frames < latest) | (frames > latest))  # a gap breaks no run
        stuck = (frames == latest) & (frames != self._resting[0]) & (frames != self._resting[1])
        whole = stuck[:, :1]
        if np.count_nonzero(stuck):  # a frame of resting values alone is a plant at rest
            whole = unchanged.all(1, keepdims=True) & stuck.any(1, keepdims=True)
        going = np.concatenate([stuck | np.isnan(frames), whole], 1)
        repeated = np.concatenate([stuck, whole], 1) * np.minimum(steps, 1)
        add = np.concatenate([repeated, np.where(going, 0.0, times[:, None])], 1)
        return np.concatenate([going, going], 1, dtype=np.float64), add
