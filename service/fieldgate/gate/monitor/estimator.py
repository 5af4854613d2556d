"""What each sensor should read, given the other sensors and the last frame."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fieldgate.gate.monitor import tuning
from fieldgate.gate.monitor.gaussian import Conditional, Floats, Mask
from fieldgate.gate.monitor.parameters import Parameters, Transition

# An ONNX graph when serving, and the torch module that it is made from in training.
Function = Callable[[NDArray[np.float32]], list[NDArray[Any]]]


class Estimate(NamedTuple):
    """Of a batch, in standard units. Arrays are (n, sensors), or broadcast to that."""

    error: Floats  # the reading less what was expected
    tolerance: Floats  # the error's usual size
    spread: Floats  # its standard deviation in the linear model
    size: Floats  # (n, 1): the Mahalanobis length, which is 1 for the median clean frame

    @property
    def misfit(self) -> Floats:
        return self.error / self.tolerance


class Change(NamedTuple):
    estimate: Estimate
    gain: Floats  # (n, 1): the common factor that best explains the change, less 1
    gain_misfit: Floats


class Estimator:
    """Readings are in standard units, and finite. A batch shares one pattern of sensors aside."""

    def __init__(self, parameters: Parameters, network: Function | None) -> None:
        self._parameters, self._network = parameters, network
        self._zero = -parameters.mean / parameters.scale
        self._sure = np.zeros(len(self._zero), np.float32)
        kept = max(4, min(256, tuning.CACHED_NUMBERS // (3 * parameters.level.loadings.size + 1)))
        self._level = lru_cache(kept)(self._level_given)
        self._change = lru_cache(kept)(self._change_given)

    def linear(self, readings: Floats, aside: Mask) -> Estimate:
        conditional, _ = self._level(aside.tobytes())
        error, products = conditional(readings[:, None])
        size = np.sqrt(np.abs(products[:, 0]))
        return Estimate(error, conditional.tolerance, conditional.spread, size)

    def level(self, readings: Floats, aside: Mask) -> Estimate:
        """The linear estimate, corrected by the network where all its inputs can be trusted."""
        linear, (_, corrected) = self.linear(readings, aside), self._level(aside.tobytes())
        if corrected is None:
            return linear
        network = self._parameters.network
        assert self._network and network
        inputs = np.concatenate([readings, readings - linear.error], 1, dtype=np.float32)
        shift, spread = self._network(inputs)
        error, tolerance = linear.error, np.repeat(linear.tolerance[None], len(readings), 0)
        sensors = network.sensors[corrected]
        error[:, sensors] -= shift[:, corrected]
        tolerance[:, sensors] = (spread * network.stretch)[:, corrected]
        return linear._replace(tolerance=tolerance)

    def change(
        self,
        readings: Floats,
        last: Floats,
        steps: Floats | None,
        aside: Mask,
        doubt: Floats | None,
    ) -> Change:
        """`steps` (n, 1) is None for regular steps. `doubt` is the spread of `last`."""
        regular = steps is None
        transition = self._transition(regular)
        unsure = self._sure if doubt is None else doubt.astype(np.float32)
        conditional = self._change(regular, aside.tobytes(), unsure.tobytes())
        last = last[:, None]
        expected = last
        if regular:
            crossed = last @ transition.into @ transition.out_of
            expected = transition.drift + transition.own * last + crossed
        pair = np.concatenate([readings[:, None] - expected, expected - self._zero], 1)
        error, products = conditional(pair)
        along, length = products[:, 1, :1], np.abs(products[:, 1, 1:]) + 1e-300
        size, gain = np.sqrt(np.abs(products[:, 0, :1])), along / length
        misfit = gain / np.sqrt(1 / (length * len(aside)) + tuning.LEAST_GAIN**2)
        estimate = Estimate(error, conditional.tolerance, conditional.spread, size)
        if steps is not None:
            wider = np.maximum(steps, 1)
            estimate = Estimate(
                error, estimate.tolerance * wider, estimate.spread * wider, size / wider
            )
            misfit = misfit / wider
        return Change(estimate, gain, misfit)

    def loosened(self, aside: Mask) -> Floats:
        """The share of each sensor's error that is only there because others are set aside."""
        conditional, corrected = self._level(aside.tobytes())
        usual, _ = self._level(self._parameters.unlearned.tobytes())
        share = 1 - np.square(usual.spread / conditional.spread)
        if network := self._parameters.network:
            share[network.sensors if corrected is None else network.sensors[~corrected]] = 1
        return share

    def draws(self, aside: Mask) -> Floats:
        return self._level(aside.tobytes())[0].draws(tuning.DRAWS) * aside

    def _transition(self, regular: bool) -> Transition:
        assert self._parameters.timing
        return self._parameters.timing.regular if regular else self._parameters.timing.irregular

    def _level_given(self, pattern: bytes) -> tuple[Conditional, Mask | None]:
        aside, network = np.frombuffer(pattern, bool), self._parameters.network
        corrected = ~aside[network.neighbours].any(1) if network else None
        useful = corrected is not None and corrected.any()
        return Conditional(self._parameters.level, aside), corrected if useful else None

    def _change_given(self, regular: bool, pattern: bytes, unsure: bytes) -> Conditional:
        transition, doubt = self._transition(regular), np.frombuffer(unsure, np.float32)
        errors = transition.errors
        if doubt.any():  # an estimate in the last frame passes its own error on to the next
            passed_on = np.linalg.qr(transition.into[doubt > 0] * doubt[doubt > 0, None], "r")
            errors = replace(
                errors,
                variance=errors.variance + np.square(transition.own * doubt),
                loadings=np.concatenate([errors.loadings, passed_on @ transition.out_of]),
            )
        return Conditional(errors, np.frombuffer(pattern, bool))
