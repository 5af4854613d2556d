"""Noise that grows with the size of the solution, as with a sensor that is good to 2%.

It has one number to fit, so a handful of readings can show it, where `head.py` needs dozens.
"""

from dataclasses import replace

import numpy as np
from scipy import linalg

from fieldgate.epinn.answers import Array
from fieldgate_training.epinn.errors.covariances import Autoregression, restricted_likelihood
from fieldgate_training.epinn.errors.head import ALPHAS, NoiseHead, head_inputs
from fieldgate_training.epinn.fit.estimate import Estimate
from fieldgate_training.epinn.problem.task import Task

# The variance follows (u² / its mean + offset) to a power. Each pair is that power and offset.
LAWS = ((0.5, 1e-3), (1.0, 1e-1), (1.0, 1e-3), (1.0, 1e-5))
FEWEST_SPARE = 4  # readings beyond those that the unknowns need


def law(task: Task, solution: int, power: float, offset: float) -> NoiseHead:
    level = NoiseHead.constant(task.points[task.by_solution[solution]], 1.0)
    zero = -task.means[solution] / task.spreads[solution]
    return replace(level, zero=zero, offset=offset, weights=np.array([power, 0.0]))


def proportional_shapes(task: Task, estimate: Estimate, scale: Array) -> Array:
    """(law, reading): standard deviations over `scale`, with a geometric mean of 1 a solution."""
    shapes = np.empty((len(LAWS), len(task.values)))
    for solution, own in task.by_solution.items():
        inputs = head_inputs(task, estimate, solution)
        logs = np.log([law(task, solution, *each).sigma(*inputs) / scale[own] for each in LAWS])
        shapes[:, own] = np.exp(logs - logs.mean(axis=1, keepdims=True))
    return shapes


def fit_proportional(
    task: Task, estimate: Estimate, solution: int, excess: Array, floor: float
) -> NoiseHead | None:
    """The likeliest law, with its gain in log likelihood over noise of one size.

    `excess` is 0, or for an outlier its misfit in standard deviations. The largest readings look
    like outliers until the law is known, so each model is tried with and without them.
    """
    order, follows = task.path.through(task.which == solution)
    columns = linalg.orth(estimate.columns[order])
    spare = len(order) - columns.shape[1]
    if spare < FEWEST_SPARE:
        return None
    table = np.c_[columns, estimate.misfits[order] / task.spreads[solution]]
    excess = excess[order]
    cost = np.count_nonzero(excess) * (np.log(len(order)) + 2)  # of each one's place and size

    def likeliest(sigma: Array, rho: float = 0.0) -> tuple[float, float]:
        least = (floor / sigma.max()) ** 2
        found = [restricted_likelihood(Autoregression(follows, rho, 1.0, sigma), table, least)]
        if cost:
            matrix = Autoregression(follows, rho, 1.0, np.maximum(sigma, excess * sigma.mean()))
            likelihood, factor = restricted_likelihood(matrix, table, least)
            found.append((likelihood - cost, factor))
        return max(found)

    inputs = head_inputs(task, estimate, solution)
    laws = [law(task, solution, *each) for each in LAWS]
    fits = [likeliest(each.sigma(*inputs)[order - order.min()]) for each in laws]
    (best, variance), found = max(zip(fits, laws, strict=True), key=lambda each: each[0])
    # A misfit that swings slowly can pass for one that grows, so correlated noise is a rival too.
    rival = max(likeliest(np.ones(len(order)), rho)[0] for rho in (0, 0.5, 0.9))
    weights = np.array([found.weights[0], np.log(variance)])
    alpha = float(np.clip(spare / 2, ALPHAS[0], ALPHAS[-1]))
    return replace(found, weights=weights, alpha=alpha, floor=floor, evidence=best - rival)
