"""Every channel's value, for a batch of frames that share one pattern of sensors set aside."""

from typing import NamedTuple

import numpy as np

from fieldgate.gate.monitor import tuning
from fieldgate.gate.monitor.balances import Balances, Residuals
from fieldgate.gate.monitor.channels import Channels
from fieldgate.gate.monitor.estimator import Change, Estimate, Estimator, Function
from fieldgate.gate.monitor.gaussian import Floats, Mask
from fieldgate.gate.monitor.parameters import Parameters


class Past(NamedTuple):
    """What came just before each frame of a batch."""

    steps: Floats  # (n, 1): the time since, in usual steps; infinite where there is no last frame
    trusted: Floats  # the last frame, in standard units
    doubt: Floats | None = None


class Measured(NamedTuple):
    values: Floats  # (n, instant channels)
    level: Estimate
    change: Change | None


def kind_of_step(steps: Floats) -> Floats:
    """1 for a regular step, 0 or 2 for a shorter or a longer one, and 3 for an outage."""
    kinds: Floats = _STEP_EDGES.searchsorted(steps[:, 0])
    return kinds


_STEP_EDGES = np.array([*tuning.REGULAR_STEP, tuning.OUTAGE])
REGULAR, OUTAGE = 1, 3


class Statistics:
    def __init__(
        self, parameters: Parameters, network: Function | None, equations: Function | None
    ) -> None:
        self._parameters = parameters
        self.estimator = Estimator(parameters, network)
        self.balances = None
        if parameters.equations and equations:
            self.balances = Balances(parameters.equations, equations)
        count = len(parameters.equations.transient) if parameters.equations else 0
        self.channels = channels = Channels(len(parameters.mean), count)
        self._biased = slice(0, channels.equation.stop)
        rates = np.full(channels.count, tuning.AVERAGE_RATE)
        rates[channels.unrest] = tuning.UNREST_RATE
        self._rates = rates[channels.averages]

    def standardise(self, frames: Floats) -> Floats:
        return (frames - self._parameters.mean) / self._parameters.scale

    def measure(
        self, readings: Floats, past: Past, kind: int, aside: Mask, residuals: Residuals | None
    ) -> Measured:
        """`readings` are in standard units, and all their steps are of one `kind`."""
        channels = self.channels
        values = np.zeros((len(readings), channels.instant.stop))
        level, change = self.estimator.level(readings, aside), None
        values[:, channels.level], values[:, channels.level_size] = level.misfit, level.size
        if residuals:
            values[:, channels.equation] = residuals.misfit
        if kind != OUTAGE:
            steps = None if kind == REGULAR else past.steps
            change = self.estimator.change(readings, past.trusted, steps, aside, past.doubt)
            values[:, channels.change] = change.estimate.misfit
            values[:, channels.change_size] = change.estimate.size
            values[:, channels.gain] = change.gain_misfit
        return Measured(values, level, change)

    def averaging(self, values: Floats) -> tuple[Floats, Floats]:
        """`keep` and `add` of the moving averages, whose next value is last·keep + add."""
        channels, most = self.channels, tuning.LARGEST_MISFIT
        bounded = np.minimum(np.maximum(values, -most), most)
        latest = (
            bounded[:, self._biased],
            np.square(bounded[:, channels.change]),
            np.log1p(np.square(values[:, channels.change_size])),
        )
        return 1 - self._rates, np.concatenate(latest, 1) * self._rates

    def counting(
        self, frames: Floats, latest: Floats, steps: Floats, times: Floats
    ) -> tuple[Floats, Floats]:
        """`keep` and `add` of the counts of repeats, and then of the times at which they began."""
        timing = self._parameters.timing
        assert timing
        same, missing = frames == latest, frames != frames
        stuck = same & (frames != timing.resting[0]) & (frames != timing.resting[1])
        # A frame of nothing but resting values is a plant at rest, not a frozen feed.
        whole = (same | missing).all(1, keepdims=True) & stuck.any(1, keepdims=True)
        keep = np.concatenate([stuck | missing, whole], 1)
        repeated = np.concatenate([stuck, whole], 1) * np.minimum(steps, 1)
        return np.concatenate([keep, keep], 1), np.concatenate([repeated, ~keep * times], 1)
