"""One step of an extended Kalman filter on a batch of sources, in NumPy or traced into a graph.

The variables are the equations' states, an unknown disturbance of each one's rate, and the
constants, which differ a little from source to source. Each is kept over its own size. Over a step
the rates are linearised and then integrated exactly, so linear equations are exact, however stiff.
"""

from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
import sympy

from fieldgate.epinn.answers import Array
from fieldgate_training.epinn.problem.formula import Formula
from fieldgate_training.epinn.problem.task import Task
from fieldgate_training.epinn.shooting.explicit import Explicit, Known
from fieldgate_training.equations import Expr

NUDGE = 1e-6  # of finite differences, in a variable's size


@dataclass
class Step:
    """The noises may each have a first axis, with one for every source."""

    task: Task
    form: Explicit
    constants: Array
    varying: list[int]  # the constants that are variables
    sizes: Array  # of the variables
    drift: Array  # the covariance that the variables gain in a unit of time
    noise: Array  # (1, solution): the variance of each one's sensor, or its factor in `laws`
    laws: dict[int, tuple[float, float]]  # that grow as (u² + offset)^power: the power and offset
    squarings: int = 30

    def __call__(self, table: Any, xp: Any = np) -> Any:
        """The columns of both tables are those of `fieldgate.epinn.filter.Filter`."""
        count = len(self.sizes)
        inputs = len(self.task.inputs)
        measured = list(self.task.by_solution)
        ends = np.cumsum([0, count, count**2, inputs, inputs, 1, 1, 1, 1, *[1] * 2 * len(measured)])
        rows = xp.reshape(table, (-1, 1, int(ends[-1])))
        columns = [rows[..., int(a) : int(b)] for a, b in pairwise(ends)]
        mean, covariance, before, now, time, elapsed, done, share, *given = columns
        covariance = xp.reshape(covariance, (-1, count, count))

        # The rates at the mean, with each variable nudged, and a little later.
        later = np.eye(count + 2)[:, -1:] * NUDGE
        holds = [signals[0].hold for signals in self.task.inputs.values()]
        ramps = np.array([hold is False for hold in holds], float)
        early = np.array([hold == "before" for hold in holds], float)
        between = before + (now - before) * (early + ramps * (done + share * later))
        nudged = mean + NUDGE * np.eye(count + 2, count, -1)
        rates = self._evaluate(self.form.rates, nudged, between, time + elapsed * later, xp)
        states = len(self.form.states)
        disturbances = (nudged * self.sizes)[..., states : 2 * states]
        rates = (rates + disturbances) / self.sizes[:states]
        move, carry, gained = self._integrated(rates, elapsed, xp)
        mean = mean + move
        covariance = carry.mT @ covariance @ carry + gained

        nudged = mean + NUDGE * np.eye(count + 1, count, -1)
        values = self._evaluate(self.form.solutions, nudged, now, time + elapsed, xp)
        predicted = np.eye(1, count + 1) @ values
        slopes = _differences(count) @ values
        noise = self.noise
        if self.laws:
            power, offset = np.transpose([self.laws.get(j, (0, 1)) for j in range(noise.shape[-1])])
            noise = noise * (predicted * predicted + offset) ** power
        variance = np.ones((1, count)) @ (slopes * (covariance @ slopes)) + noise
        moved = 0 * mean
        for j, reading, limit in zip(measured, given, given[len(measured) :], strict=False):
            own = slopes[..., j : j + 1]
            misfit = reading - predicted[..., j : j + 1]
            room = limit * limit * variance[..., j : j + 1]
            taken = xp.where(xp.less(misfit * misfit, room), 1.0, 0.0)
            pull = own.mT @ covariance
            gain = pull * (taken / (pull @ own + noise[..., j : j + 1]))
            moved = moved + (misfit - moved @ own) * gain
            covariance = covariance - pull.mT @ gain
        covariance = xp.reshape(covariance + covariance.mT, (-1, 1, count**2)) / 2
        return xp.concatenate([predicted, xp.sqrt(variance), mean + moved, covariance], axis=2)

    def _evaluate(self, known: Known, variables: Any, inputs: Any, time: Any, xp: Any = np) -> Any:
        """(source, row, expression), from (source, row, variable) and (source, row, input)."""
        states = self.form.states
        variables = variables * self.sizes
        values = {state: variables[..., k : k + 1] for k, state in enumerate(states)}
        for k, name in enumerate(self.task.inputs):
            values[self.task.equations.quantity(name)] = inputs[..., k : k + 1]
        parameters: list[Any] = self.constants.tolist()
        for k, constant in enumerate(self.varying, 2 * len(states)):
            parameters[constant] = variables[..., k : k + 1]
        results = _kept_real(known)([time, *(values[q] for q in known.quantities), *parameters], xp)
        zero = 0 * variables[..., :1]
        return xp.concatenate([zero + result for result in results], axis=2)

    def _integrated(self, rates: Any, elapsed: Any, xp: Any) -> tuple[Any, Any, Any]:
        """The mean's move, the matrix that carries a row of errors, and the covariance gained.

        They come from one matrix exponential, by scaling and squaring. Its last two variables are
        the share of the step that has passed, and 1.
        """
        count = len(self.sizes)
        width = count + 2
        short = elapsed * 0.5**self.squarings
        slopes = np.r_[_differences(count + 1), np.eye(1, width)] @ rates
        generator = slopes @ np.eye(len(self.form.states), width) * short
        generator = generator + np.outer(np.eye(width)[-1], np.eye(width)[-2]) * 0.5**self.squarings
        # The exponential is kept less the identity, whose rounding would swamp so short a step.
        change = generator + generator @ generator * 0.5
        padding = np.eye(count, width)
        gained = padding.T @ self.drift @ padding * short
        for _ in range(self.squarings):
            whole = change + np.eye(width)
            gained = gained + whole.mT @ gained @ whole
            change = change + change @ whole
        whole = (change + np.eye(width))[..., :count]
        return np.eye(width)[-1:] @ whole, padding @ whole, padding @ gained[..., :count]


@lru_cache(2)
def _kept_real(known: Known) -> Formula:
    """An estimate of an empty tank's level may stray below zero, where its root is taken as 0."""

    def guarded(base: Expr, power: Expr) -> Expr:
        return (base if (power % 1).is_zero else sympy.Max(base, 0)) ** power

    return Formula([each.replace(sympy.Pow, guarded) for each in known.exprs], known.arguments)


def _differences(count: int) -> Array:
    """It takes the slopes from a first row and `count` nudged ones."""
    return np.asarray(np.c_[-np.ones(count), np.eye(count)] / NUDGE)
