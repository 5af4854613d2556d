"""What each sensor should read, given the other sensors and the last frame.

Constants are rows of shape (1, sensors): on a lone frame, NumPy then has nothing to broadcast,
which halves the cost of each operation.
"""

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
    """Of a batch, in standard units. Arrays are (n, sensors), or one row for all."""

    error: Floats  # the reading less what was expected
    tolerance: Floats  # the error's usual size
    spread: Floats  # its standard deviation in the linear model
    size: Floats  # (n, 1): the Mahalanobis length, which is 1 for the median clean frame
    corrected: bool = False  # whether the network had a part


class Change(NamedTuple):
    estimate: Estimate
    gain: Floats  # (n, 1): the share of the readings that best explains the change
    gain_misfit: Floats


class Correction(NamedTuple):
    """How the network's outputs enter the estimates, for one pattern of sensors set aside."""

    used: Floats  # 1 for a sensor whose neighbours can all be trusted
    stretch: Floats
    otherwise: Floats  # the linear tolerance of the other sensors


def common_gain(
    transition: Transition, pair: Floats, products: Floats, aside: Mask
) -> tuple[Floats, Floats]:
    """The least-squares share of the readings in their change, and its variance, up to a factor.

    `pair` holds the change and the readings, and `products` their mean products by the Gaussian.
    """
    if transition.unweighted_gain:
        products = (pair * ~aside) @ pair.mT / len(aside)
    variance = 1 / (np.abs(products[:, 1, 1:]) + 1e-100)
    return products[:, 1, :1] * variance, variance


class Estimator:
    """Readings are in standard units, and finite. A batch shares one pattern of sensors aside."""

    def __init__(self, parameters: Parameters, network: Function | None) -> None:
        self._parameters, self._network = parameters, network
        self.zero = (-parameters.mean / parameters.scale)[None]
        self._sensors, self._usual_pattern = len(parameters.mean), parameters.unlearned.tobytes()
        kept = max(4, min(256, tuning.CACHED_NUMBERS // (3 * parameters.level.loadings.size)))
        self._level = lru_cache(kept)(self._level_given)
        self._change = lru_cache(kept)(self._change_given)
        if timing := parameters.timing:
            self._drift, self._own = timing.regular.drift[None], timing.regular.own[None]
            self._transitions = timing.irregular, timing.regular
        if parameters.network:
            self._output_of = np.zeros(self._sensors, np.intp)
            self._output_of[parameters.network.sensors] = range(len(parameters.network.sensors))

    def level(self, readings: Floats, aside: Mask, linear: bool = False) -> Estimate:
        """The linear estimate, corrected by the network where all its inputs can be trusted."""
        conditional, correction = self._level(aside.tobytes())
        error, products = conditional(readings[:, None])
        size = np.sqrt(np.abs(products[:, 0]))
        if correction is None or self._network is None or linear:
            return Estimate(error, conditional.tolerance, conditional.spread, size)
        inputs = np.concatenate([readings, readings - error], 1, dtype=np.float32)
        # ONNX Runtime has a kernel of its own for a lone row, which rounds differently.
        (both,) = self._network(inputs if len(inputs) > 1 else inputs.repeat(2, 0))
        both = both[: len(inputs)].take(self._output_of, 1).astype(np.float64)
        tolerance = both[..., 1] * correction.stretch + correction.otherwise
        error -= both[..., 0] * correction.used
        return Estimate(error, tolerance, conditional.spread, size, corrected=True)

    def change(
        self,
        readings: Floats,
        last: Floats,
        steps: Floats | None,
        aside: Mask,
        doubt: Floats | None,
    ) -> Change:
        """`steps` (n, 1) is None for regular steps. `doubt` is the spread of `last`."""
        unsure = doubt.astype(np.float32).tobytes() if doubt is not None and doubt.any() else None
        conditional = self._change(steps is None, pattern := aside.tobytes(), unsure)
        transition, expected = self._transitions[steps is None], last
        if steps is None:
            crossed = last[:, None] @ transition.into @ transition.out_of
            expected = self._drift + self._own * last + crossed[:, 0]
        departure = readings - expected
        pair = np.concatenate([departure, expected + transition.blend * departure - self.zero], 1)
        error, products = conditional(pair := pair.reshape(len(pair), 2, -1))
        size = np.sqrt(np.abs(products[:, 0, :1]))
        gain, variance = common_gain(transition, pair, products, aside)
        by_size, constant = transition.gain_variance.tolist()
        if pattern != self._usual_pattern:  # the sensors that show a gain best may be aside
            by_size = max(by_size, 1 / self._sensors)
        misfit = gain / np.sqrt(by_size * variance + constant)
        tolerance, spread = conditional.tolerance, conditional.spread
        if steps is not None:
            wider = np.maximum(steps, 1)
            tolerance, spread = tolerance * wider, spread * wider
            size, misfit = size / wider, misfit / wider
        return Change(Estimate(error, tolerance, spread, size), gain, misfit)

    def loosened(self, aside: Mask) -> Floats:
        """The share of each sensor's error that is only there because others are set aside."""
        conditional, correction = self._level(aside.tobytes())
        usual, corrected = self._level(self._usual_pattern)
        lost = (corrected.used if corrected else 0) - (correction.used if correction else 0)
        share: Floats = np.maximum(1 - np.square(usual.spread / conditional.spread), lost)
        return share

    def draws(self, aside: Mask) -> Floats:
        return self._level(aside.tobytes())[0].draws(tuning.DRAWS)

    def _level_given(self, pattern: bytes) -> tuple[Conditional, Correction | None]:
        aside, network = np.frombuffer(pattern, bool), self._parameters.network
        conditional = Conditional(self._parameters.level, aside)
        if not network or not (trusted := aside[network.neighbours].sum(1) == 0).any():
            return conditional, None
        used, stretch = np.zeros((2, 1, self._sensors))
        used[0, network.sensors], stretch[0, network.sensors] = trusted, trusted * network.stretch
        return conditional, Correction(used, stretch, conditional.tolerance * (1 - used))

    def _change_given(self, regular: bool, pattern: bytes, unsure: bytes | None) -> Conditional:
        transition = self._transitions[regular]
        errors = transition.errors
        if unsure:  # an estimate in the last frame passes its own error on to the next
            doubt = np.frombuffer(unsure, np.float32)
            passed_on = transition.into[doubt > 0] * doubt[doubt > 0, None]
            if len(passed_on) > passed_on.shape[1]:
                passed_on = np.linalg.qr(passed_on).R
            errors = replace(
                errors,
                variance=errors.variance + np.square(transition.own * doubt),
                loadings=np.concatenate([errors.loadings, passed_on @ transition.out_of]),
            )
        return Conditional(errors, np.frombuffer(pattern, bool))
