"""The evidential head of the default fit: how large the noise is at each point, and its tails.

The logarithm of the noise is a sum of bumps of several widths, and of steps where it jumps. Each
kind has a prior whose strength the misfits choose (MacKay, 1992), so constant noise stays constant.
"""

from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
from scipy.ndimage import median_filter

from fieldgate.epinn.answers import Array
from fieldgate_training.epinn.errors.evidential import Evidence, negative_log_likelihood
from fieldgate_training.epinn.fit.estimate import Estimate
from fieldgate_training.epinn.problem.task import Task

STEP, SIZE = 0, 1  # groups of features that share a prior; those of the bumps follow
MEAN_LOG_CHI2 = 1.27  # the mean of −log χ², with one degree of freedom
ALPHAS = (2.0, 2.5, 3.2, 4.5, 7.0, 12.0, 25.0)  # half the degrees of freedom of the noise's tails
BUMPS = (4, 10, 28)  # along an axis, in each row of them
SIGNIFICANT = 4  # standard errors, for a step or a proportional part to be kept
MOST_READINGS = 4000
SHORTEST_LEVEL = 6  # readings between two steps


@dataclass(frozen=True)
class NoiseHead:
    low: Array  # the readings' range
    high: Array
    centres: Array  # (axis, bump)
    sharpness: Array
    steps: Array  # (axis and then the bias, step)
    zero: float  # the scaled output at which the solution is 0: noise is often proportional
    weights: Array  # of the bumps, the steps, the solution's size and 1
    alpha: float
    readings: int
    floor: float = 0.0
    evidence: float = 0.0  # that the noise varies: the gain in log likelihood on left-out readings
    offset: float = 1e-3  # of the solution's mean square: where proportional noise levels off

    @classmethod
    def constant(cls, points: Array, sigma: float, alpha: float = ALPHAS[-1]) -> "NoiseHead":
        low, high = np.quantile(points, [0, 1], axis=0)
        none = np.empty((0, 0))
        return cls(low, high, none, none, none, 0, 2 * np.log([sigma]), alpha, len(points))

    @property
    def plain(self) -> bool:
        """Whether it has neither bumps nor steps."""
        return not len(self.centres)

    def __call__(self, points: Any, mean: Any, xp: Any = np) -> Evidence:
        nearest = xp.minimum(xp.maximum(points, self.low), self.high)
        logarithm = 0 * mean + self.weights[-1]
        if len(self.weights) > 1:
            logarithm = logarithm + self.features(nearest, mean, xp) @ self.weights[:-1, None]
        variance = xp.maximum(xp.exp(logarithm), self.floor**2)
        # ν counts virtual readings. Past the real ones it falls, and so σ grows up to threefold.
        beyond = ((points - nearest) * (points - nearest)) @ np.full((len(self.low), 1), 25.0)
        nu = 1 / (1 / self.readings + 8 * beyond / (1 + beyond))
        return Evidence(nu, self.alpha, variance * (self.alpha - 1))

    def features(self, points: Any, mean: Any, xp: Any = np) -> Any:
        size = (mean - self.zero) * (mean - self.zero) / (1 + self.zero**2)
        relative = xp.log(xp.minimum(size, 100.0) + self.offset)
        if self.plain:
            return relative
        exponent = (
            points @ (2 * self.sharpness * self.centres)
            - (points * points) @ self.sharpness
            - (self.sharpness * self.centres**2).sum(axis=0)
        )
        steps = xp.tanh(points @ self.steps[:-1] + self.steps[-1])
        return xp.concatenate([xp.exp(exponent), steps, relative], axis=1)

    def sigma(self, points: Array, mean: Array) -> Array:
        evidence = self(points, mean[:, None])
        return np.asarray(np.sqrt(evidence.beta[:, 0] / (self.alpha - 1)))


def head_inputs(task: Task, estimate: Estimate, solution: int) -> tuple[Array, Array]:
    own = task.by_solution[solution]
    return task.points[own], (estimate.fitted[own] - task.means[solution]) / task.spreads[solution]


def fit_noise(points: Array, mean: Array, errors: Array, zero: float, floor: float) -> NoiseHead:
    """The head under which a fit's errors are likeliest."""
    head = NoiseHead.constant(points, 1.0)
    some = np.random.default_rng(0).permutation(len(points))[:MOST_READINGS]
    squares = errors[some] ** 2 + (floor / 4) ** 2
    centres, sharpness, kinds = _bumps(head.low, head.high, len(points))
    steps = _steps(points[some], squares)
    head = replace(head, centres=centres, sharpness=sharpness, steps=steps, zero=zero, floor=floor)
    groups = np.array([*kinds, *[STEP] * steps.shape[1], SIZE])
    features = head.features(points[some], mean[some, None])
    weights, alpha, evidence = _regress(features, groups, squares)
    return replace(head, weights=weights, alpha=alpha, evidence=evidence)


def _regress(features: Array, groups: Any, squares: Array) -> tuple[Array, float, float]:
    """Newton's method on the likelihood. The tails and size are chosen on left-out readings."""
    design = np.c_[features, np.ones(len(features))]
    weights = np.zeros(design.shape[1])
    weights[-1] = np.log(squares).mean() + MEAN_LOG_CHI2
    abrupt = np.append(groups <= SIZE, False)
    dropped = np.zeros(len(weights), bool)
    alpha = 7.0
    precision = np.ones(groups.max() + 1)
    for step in range(1, 17):
        share = squares / (2 * alpha * np.exp(design @ weights) + squares)
        slope = (alpha + 0.5) * share - 0.5
        curvature = (alpha + 0.5) * share * (1 - share)
        curvature = (curvature + alpha / (2 * alpha + 3)) / 2  # halfway to its expectation: stable
        prior = np.where(dropped, 1e6, np.append(precision[groups], 1e-6))
        covariance = np.linalg.inv((design.T * curvature) @ design + np.diag(prior))
        if step > 1 and step % 5 == 1:
            variance = ((design @ covariance) * design).sum(axis=1)
            left_out = design @ weights - variance * slope / (1 - variance * curvature)
            alpha, shift, loss = tails(np.sqrt(squares / np.exp(left_out)))
            loss += left_out.sum() / 2
        change = covariance @ (design.T @ slope - prior * weights)
        weights += change / max(1, np.abs(design @ change).max() / 3)
        used = np.bincount(groups, (1 - prior * covariance.diagonal())[:-1])
        precision = np.clip(used / (np.bincount(groups, weights[:-1] ** 2) + 1e-12), 0.02, 1e4)
        if step in (7, 10):  # a sharp feature stays only where it is significant
            dropped |= abrupt & (weights**2 < SIGNIFICANT**2 * covariance.diagonal())
    # The left-out readings still had a say in the priors, the sharp features and the tails.
    choices = len(precision) + 2 * np.count_nonzero(abrupt & ~dropped)
    weights[-1] += shift + np.log1p(choices / len(squares))
    level = np.log(squares).mean() + MEAN_LOG_CHI2
    constant = tails(np.sqrt(squares / np.exp(level)))[2] + len(squares) * level / 2
    return weights, alpha, float(constant - loss - choices)


def tails(standardised: Array) -> tuple[float, float, float]:
    """The α and log variance under which these errors are likeliest, and their loss there."""
    shifts = np.linspace(-0.5, 1.5, 41)
    alpha, shift = (grid.ravel() for grid in np.meshgrid(ALPHAS, shifts))
    # With ν = 1, the variance is 2β/(α − 1).
    evidence = Evidence(1.0, alpha, np.exp(shift) * (alpha - 1) / 2)
    bins = np.array_split(np.sort(standardised), min(len(standardised), 200))
    summary = np.array([[np.sqrt(np.mean(each**2)), len(each)] for each in bins])
    losses = summary[:, 1] @ negative_log_likelihood(summary[:, :1], evidence)
    best = losses.argmin()
    return float(alpha[best]), float(shift[best]), float(losses[best])


def _bumps(low: Array, high: Array, readings: int) -> tuple[Array, Array, list[int]]:
    """Rows of bumps along each axis, and a coarse grid over all."""
    axes = np.flatnonzero(high - low > 1e-6).tolist()
    counts = [count for count in BUMPS if 5 * count <= readings]
    grids = [{axis: count} for axis in axes for count in counts]
    if len(axes) > 1 and readings >= 100:
        grids.append(dict.fromkeys(axes, 7 - len(axes)))
    centres, sharpness, groups = [], [], []
    for group, grid in enumerate(grids, SIZE + 1):
        count = np.array([grid.get(axis, 1) for axis in range(len(low))])
        spacing = np.maximum(high - low, 1e-6) / np.maximum(count - 1, 1)
        for index in product(*map(range, count)):
            centres.append(low + spacing * index)
            sharpness.append((count > 1) / spacing**2)
            groups.append(group)
    shape = (len(centres), len(low))
    return np.reshape(centres, shape).T, np.reshape(sharpness, shape).T, groups


def _steps(points: Array, squares: Array) -> Array:
    """Steep units where the noise jumps along an axis, as from one sensor to the next."""
    units = []
    for axis, along in enumerate(points.T):
        order = along.argsort()
        # A running median, so that a lone outlier is not a jump.
        ceiling = 10 * median_filter(squares[order], 5, mode="mirror")
        for cut, rises in _change_points(np.minimum(squares[order], ceiling)):
            # A jump's place is only known to a reading or two: the noisy side gets the benefit.
            left, right = along[order[[cut - 2, cut - 1] if rises else [cut, cut + 1]]]
            if left == right:
                left, right = along[order[[cut - 1, cut]]]
            slope = 1 / max(right - left, 1e-3)
            units.append([*np.eye(points.shape[1])[axis] * slope, -slope * (left + right) / 2])
    return np.reshape(units, (-1, points.shape[1] + 1)).T


def _change_points(squares: Array) -> list[tuple[int, bool]]:
    """The best split into runs of constant variance: where each ends, and if the next is larger."""
    ends = np.linspace(0, len(squares), min(len(squares), 256) + 1).astype(int)
    sums = np.append(0, squares.cumsum())[ends]
    lengths = ends[:, None] - ends
    variance = (sums[:, None] - sums) / np.where(lengths, lengths, 1)
    cost = np.where(lengths >= SHORTEST_LEVEL, lengths * np.log(np.abs(variance) + 1e-300), np.inf)
    best = np.zeros(len(ends))
    previous = np.zeros(len(ends), int)
    for end in range(1, len(ends)):
        totals = best[:end] + cost[end, :end]
        previous[end] = totals.argmin()
        best[end] = totals[previous[end]] + SIGNIFICANT * np.log(len(squares))
    cuts = []
    end = len(ends) - 1
    while previous[end]:
        cut = previous[end]
        cuts.append((int(ends[cut]), bool(variance[end, cut] > variance[cut, previous[cut]])))
        end = cut
    return cuts
