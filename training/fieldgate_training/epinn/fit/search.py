"""The search among starts. Before the equation is blamed, they rule out a local minimum."""

import logging
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice, zip_longest
from typing import NamedTuple

import numpy as np

from fieldgate.epinn.answers import Array
from fieldgate.errors import ProblemError
from fieldgate_training.epinn.collocation.ordinary import OrdinaryCollocation
from fieldgate_training.epinn.collocation.partial import PartialCollocation
from fieldgate_training.epinn.errors.noise import rms
from fieldgate_training.epinn.errors.refusals import EXPLAINS_NOTHING, FEW_SPARE, GROSS
from fieldgate_training.epinn.fit.estimate import Estimate, Fit, FitFailedError, Weights
from fieldgate_training.epinn.fit.holds import choose_holds
from fieldgate_training.epinn.fit.starts import Start, Starts
from fieldgate_training.epinn.problem.equations import SMOOTH_IT
from fieldgate_training.epinn.problem.task import Task
from fieldgate_training.epinn.shooting.explicit import NotExplicitError
from fieldgate_training.epinn.shooting.fit import Shooting
from fieldgate_training.epinn.shooting.solver import Solver

log = logging.getLogger(__name__)

SAME_MINIMUM = 0.01  # two misfits that differ by less than this share
CLOSE_FIT = 0.03  # in spreads: with several coordinates a start is costly, and this ends the search
MOST_CHANGES = 100  # of the inputs: each slows an integrator, so with more, collocation goes first
PATIENCE = 60  # steps of loose collocation, after which it gives way to a solver


def find_solver(task: Task, starts: Starts) -> Solver | None:
    for time in reversed(range(task.domain.dimensions)):
        with suppress(NotExplicitError):
            return Solver(task, time, starts.constants)
    for key, _ in task.equations.moving_jumps:
        raise ProblemError(
            f"{key}: a jump whose place depends on an unknown or a solution is solved only in "
            f"time, from stated or open starting values. {SMOOTH_IT}"
        )
    return None


class Found(NamedTuple):
    fit: Fit
    bias: Array  # by which another way of holding the inputs might move each constant's entry
    confirmed: bool = True  # its misfits are mere noise, or other starts found it too


def search(task: Task, starts: Starts, solver: Solver | None) -> Found:
    weights = first_weights(task, starts)
    best: Found | None = None
    least = left = np.inf  # the best misfit, before and after the inputs' holds were chosen
    failure = FitFailedError("physics.equation")
    formula = bool(solver and not solver.march)
    confirmations = 0
    for begin in _attempts(task, starts, solver):
        try:
            fit = begin()
            misfit = typical(task, fit.run(weights).misfits)
        except FitFailedError as error:
            failure = error if error.args else failure
            continue
        log.debug("%s: misfit %.4g", type(fit).__name__, misfit)
        confirmations += abs(misfit - least) < SAME_MINIMUM * misfit and left < EXPLAINS_NOTHING
        if misfit < (1 - SAME_MINIMUM) * least:
            best = Found(*choose_holds(fit))
            least = misfit
            left = typical(task, best.fit.estimate.misfits)
            confirmations = 0
            close = CLOSE_FIT if task.domain.dimensions > 1 and not formula else fit.precision
            if left <= close or (left < GROSS and _only_noise(task, best.fit.estimate)):
                return best
        if confirmations >= (4 if formula else 1) * (1 if left < GROSS else 3):
            break
    if best is None:
        raise ProblemError(
            f"{failure.args[0]}: it has no finite value or solution near the readings and guesses; "
            "look for a division by zero, a root or logarithm of a negative number, or a solution "
            "that grows without bound"
            + ", or give the unknowns guesses"
            * bool(starts.declared.any())
        )
    return best._replace(confirmed=confirmations > 0 or not starts.declared.any())


def first_weights(task: Task, starts: Starts) -> Weights:
    """By the noise around the smooth curves. A spike hardly counts until a fit has judged it."""
    sigma = task.spreads[task.which]
    for j, own in task.by_solution.items():
        noise = np.median([curve.noise for key, curve in starts.curves.items() if key[0] == j])
        sigma[own] = np.clip(noise, 3e-3 * sigma[own], 0.1 * sigma[own])
    sigma = np.where(task.logged, 0.1, sigma) * np.where(task.spikes, 1e4, 1)
    return Weights(task.values, sigma).at(task, task.values)


def typical(task: Task, misfits: Array) -> float:
    """The misfit as a share of the spread: a geometric mean over the solutions."""
    shares = misfits / np.where(task.logged, task.values, task.spreads[task.which])
    kept = [own[~task.spikes[own]] for own in task.by_solution.values()]
    logs = [np.log(rms(shares[own]) + 1e-300) for own in kept]
    mean = np.average(logs, weights=list(map(len, kept))) if kept else -np.inf
    return float(np.nan_to_num(np.exp(mean), nan=np.inf))


def _attempts(task: Task, starts: Starts, solver: Solver | None) -> Iterator[Callable[[], Fit]]:
    ordinary = task.domain.dimensions == 1
    kind = OrdinaryCollocation if ordinary else PartialCollocation
    collocations = (partial(kind, task, start, PATIENCE if solver else np.inf) for start in starts)
    if solver is None:
        return islice(collocations, 10 if ordinary else 3)
    screened = _screened(starts, solver, 8 if solver.march else 24)
    shots = (partial(Shooting, solver, each.unknowns, each.unknowns.start) for each in screened)
    if not solver.march or task.equations.moving_jumps:
        return shots
    if not (ordinary and task.by_solution):
        return chain(shots, islice(collocations, 1))
    if len(task.changes(0)) > MOST_CHANGES:
        return chain(islice(collocations, 3), shots)
    # Collocation is the less prone to local minima, copes with chaos, and needs no starting values.
    turns = [shots, islice(collocations, 3)][:: 1 if starts.declared.all() else -1]
    return filter(None, chain.from_iterable(zip_longest(*turns)))


def _screened(starts: Starts, solver: Solver, count: int) -> Iterator[Start]:
    """The guesses and what the curves suggest, and then the best of many random starts."""
    task = starts.task
    every = iter(starts)
    yield from islice(every, 2)
    randoms = list(islice(every, 8 * count))
    fitted = (solver.at_readings(each.unknowns, each.unknowns.start[:, None]) for each in randoms)
    ranks = np.argsort([typical(task, task.values - each[:, 0]) for each in fitted])
    yield from (randoms[rank] for rank in ranks[:count])


def _only_noise(task: Task, estimate: Estimate) -> bool:
    if len(task.values) - estimate.leverage.sum() < FEW_SPARE:
        return False
    groups = ((task.which == solution) & ~task.spikes for solution in task.by_solution)
    each = (task.path.correlation(estimate.misfits / estimate.sigma, among) for among in groups)
    return all(correlation < 2 * error for correlation, error in each)
