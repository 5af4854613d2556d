"""What every fit gives: the best values, and the linear model of the errors around them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from fieldgate.epinn.answers import Array
from fieldgate_training.epinn.problem.domain import Grid
from fieldgate_training.epinn.problem.task import Task
from fieldgate_training.epinn.problem.unknowns import Unknowns

Surface = Callable[[Grid], Array]  # of every output, as (output, run, *grid)

# The weight of a field's roughness: at first, and at most, so that its band allows for one wave.
FIRST_SMOOTHNESS = 1e-4
SMOOTHEST_FIELD = 3e-3


class FitFailedError(Exception):
    """This start led to no finite fit."""


class Weights(NamedTuple):
    """What a fit is to meet, and how closely."""

    values: Array
    sigma: Array
    around: Any = 1.0  # for each log-normal reading, the value at which its logarithm is linearised

    def at(self, task: Task, fitted: Array) -> "Weights":
        """The same, with the log-normal readings linearised around a new solution."""
        around = np.where(task.logged, np.clip(fitted, task.values / 20, task.values * 20), 1)
        values = np.where(task.logged, around * (1 + np.log(task.values / around)), self.values)
        return Weights(values, self.sigma * around / self.around, around)


@dataclass(frozen=True)
class Estimate:
    """A fit's errors are a sum of modes, each with a coefficient of unit variance.

    That holds if the readings have independent noise of the size `sigma`.
    """

    unknowns: Unknowns
    vector: Array
    weights: Weights
    fitted: Array  # the solution at each reading
    slopes: Array  # (reading, mode)
    moves: Array  # (constant's entry, mode)
    penalty: float = 0.0  # what the priors add to χ²

    @property
    def sigma(self) -> Array:
        return self.weights.sigma

    @property
    def misfits(self) -> Array:
        return self.weights.values - self.fitted

    @property
    def chi2(self) -> float:
        return float(np.sum((self.misfits / self.sigma) ** 2)) + self.penalty

    @cached_property
    def whitened(self) -> Array:
        return self.slopes / self.sigma[:, None]

    @cached_property
    def leverage(self) -> Array:
        return np.asarray((self.whitened**2).sum(axis=1))

    @property
    def held_out(self) -> Array:
        """By how much a fit to all the other readings would miss each one, to first order."""
        return self.misfits / np.maximum(1 - self.leverage, 0.05)

    @cached_property
    def data_modes(self) -> tuple[Array, Array]:
        """Rotated modes, as columns, and the share of each one's precision due to the readings."""
        shares, rotation = np.linalg.eigh(self.whitened.T @ self.whitened)
        return rotation, np.clip(shares, 0, 1)

    @cached_property
    def columns(self) -> Array:
        """The slopes of the modes that the readings decide, rather than a prior."""
        rotation, shares = self.data_modes
        return np.asarray(self.slopes @ rotation[:, shares > 0.5])

    def towards(self, entry: int, value: float) -> Array:
        """The modes' coefficients that move one constant's entry to a value at the least cost."""
        own = self.moves[entry]
        return np.asarray(own * (value - self.vector[entry]) / (own @ own))


@dataclass(frozen=True)
class Solution:
    """The fitted solutions and unknown fields, wherever they are asked for."""

    mean: Surface
    variance: Callable[[Grid, Array], Array]  # given a root of the modes' covariance
    second: Surface | None = None  # by other numerical means, which shows the error of these
    method: str | None = None  # those means, if they make an independent solution
    bias: Array | float = 0.0  # how far that error may have moved each constant's entry


@dataclass(frozen=True)
class Effects:
    """How a fit follows a change in the size of each term, and then each of the `added` terms."""

    responses: Array  # (reading, term)
    moves: Array  # (constant's entry, term)
    added: Sequence[tuple[str, str]] = ()  # the equation's key, and the term


class Fit(Protocol):
    """One start of one method."""

    task: Task
    estimate: Estimate  # of the last run
    precision: float  # the smallest noise that it can tell, as a share of the readings' spread

    def run(self, weights: Weights) -> Estimate:
        """Go on from the last run."""

    def held(self, entry: int, value: float, weights: Weights) -> "Fit":
        """A copy that is fitted again with one constant's entry held at a value."""

    def for_task(self, task: Task) -> "Fit":
        """A copy that goes on from here, on a variant of the problem."""

    def mean(self, grid: Grid) -> Array: ...

    def term_effects(self) -> Effects: ...

    def solution(self) -> Solution: ...


def settled(task: Task, estimate: Estimate) -> bool:
    """Whether the log-normal readings were linearised around the solution itself."""
    return bool(
        np.allclose(estimate.weights.at(task, estimate.fitted).sigma, estimate.sigma, 1e-3, 0)
    )


def chosen_smoothness(estimate: Estimate, shares: Array, roughness: float, most: float) -> float:
    """The weight of a smoothness prior that maximises the evidence (MacKay, 1992).

    `shares` gives that prior's part in holding each of the `data_modes`.
    """
    determined = max(float(estimate.data_modes[1] @ shares), 0.5)
    return float(min(determined / max(roughness, 1e-300), most))
