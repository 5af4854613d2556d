"""A smooth curve through one solution's readings, without the equations: a penalised spline."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy import linalg, sparse

from fieldgate.epinn.answers import Array
from fieldgate_training.epinn.problem.domain import Domain, Grid
from fieldgate_training.epinn.problem.splines import Space

MOST_COEFFICIENTS = (4000, 700, 600)  # by the number of coordinates
MOST_READINGS = 8000
FREEDOM_COST = 1.3  # each degree of freedom counts this much, or the curve is often too rough
MISSED_WAVE = 0.4  # a curve that leaves this share of the spread may have missed a fast wave


@dataclass(frozen=True)
class Curve:
    space: Space
    coefficients: Array
    noise: float
    freedom: float
    box: Array  # of the readings, beyond which it stays level

    def __call__(self, grid: Grid) -> Array:
        return self.space.on_grid(self.coefficients, list(map(np.clip, grid, *self.box)))

    def at(self, points: Array, orders: Sequence[int]) -> Array:
        return np.asarray(self.space.matrix(np.clip(points, *self.box), orders) @ self.coefficients)


def smooth(domain: Domain, points: Array, values: Array, rng: np.random.Generator) -> Curve:
    some = rng.permutation(len(values))[:MOST_READINGS]
    points = points[some]
    values = values[some]
    curve = _penalised(domain, points, values, rng)
    if domain.dimensions == 1 and curve.noise > MISSED_WAVE * values.std():
        return _with_wave(domain, points, values) or curve
    return curve


def _penalised(domain: Domain, points: Array, values: Array, rng: np.random.Generator) -> Curve:
    """The penalty is chosen by generalised cross-validation (GCV)."""
    distinct = np.array([len(np.unique(along)) for along in points.T])
    cells = np.maximum(distinct // 2, 2)
    while np.prod(cells + 4) > MOST_COEFFICIENTS[len(cells) - 1]:
        cells[cells.argmax()] = cells.max() * 0.9
    space = Space.even(domain, dict(enumerate(cells.tolist())), degree=4)
    rows = space.matrix(points)
    mean = values.mean()
    box = np.quantile(points, [0, 1], axis=0)
    penalty = sum(_differences(space.shape, axis) for axis in range(len(cells)))
    gram, penalty = _bands(rows.T @ rows, penalty)
    # Random probes estimate the trace, unless it is cheap to find.
    probes = rng.choice([-1.0, 1.0], (len(values), 8))
    if len(values) <= 64:
        probes = np.eye(len(values)) * np.sqrt(len(values))
    right = rows.T @ np.c_[values - mean, probes]
    best = np.inf, Curve(space, np.full(space.size, mean), float(values.std()), 1, box)
    for weight in np.geomspace(1e-4, 1e8, 13):
        matrix = gram + weight * penalty
        matrix[0] += 1e-6 + 1e-13 * matrix[0]
        solved = linalg.solveh_banded(matrix, right, lower=True, check_finite=False)
        freedom = float(np.mean((right * solved).sum(axis=0)[1:]))
        squares = np.sum((values - mean - rows @ solved[:, 0]) ** 2)
        left = len(values) - FREEDOM_COST * freedom
        if left > 0.5 and squares / left**2 < best[0]:
            noise = float(np.sqrt(squares / (len(values) - freedom)))
            best = squares / left**2, Curve(space, mean + solved[:, 0], noise, freedom, box)
    return best[1]


def _differences(shape: tuple[int, ...], axis: int) -> sparse.csr_array:
    """The quadratic form of the third differences along an axis, with a little of the first."""
    factors = [sparse.eye_array(size, format="csr") for size in shape]
    first = factors[axis][1:] - factors[axis][:-1]
    third = first[2:] - 2 * first[1:-1] + first[:-2]
    factors[axis] = third.T @ third + (2 / shape[axis]) ** 4 * (first.T @ first)
    return reduce(sparse.kron, factors)


def _bands(*matrices: sparse.csr_array) -> list[Array]:
    lower = [sparse.tril(matrix, format="coo") for matrix in matrices]
    width = max((each.row - each.col).max() for each in lower) + 1
    bands = [np.zeros((width, each.shape[0])) for each in lower]
    for band, each in zip(bands, lower, strict=True):
        band[each.row - each.col, each.col] = each.data
    return bands


def _with_wave(domain: Domain, points: Array, values: Array) -> Curve | None:
    """The strongest peak of the periodogram, with an amplitude and phase that change slowly."""
    along = points[:2000, 0]
    centred = values[:2000] - values.mean()
    cycles = np.arange(1, len(np.unique(points)) / 2, 0.2)[:10_000]
    if not len(cycles):
        return None
    frequencies = 2 * np.pi * cycles / np.ptp(along)
    blocks = np.array_split(frequencies, len(frequencies) // 200 + 1)
    amplitudes = np.concatenate([np.exp(1j * np.outer(each, along)) @ centred for each in blocks])
    peak = int(np.abs(amplitudes).argmax())
    # For noise alone this ratio is exponentially distributed, and passes 1 time in 20.
    if abs(amplitudes[peak]) ** 2 / (centred @ centred) < np.log(20 * len(cycles)):
        return None

    def features(at: Array) -> Array:
        slow = np.polynomial.legendre.legvander(at, 3)
        phase = frequencies[peak] * at[:, None]
        return np.asarray(np.c_[slow, slow * np.sin(phase), slow * np.cos(phase)])

    weights = np.linalg.lstsq(features(points[:, 0]), values)[0]
    cells = int(8 * (frequencies[peak] / np.pi + 1))
    space = Space.even(domain, {0: cells}, degree=4)
    coefficients = space.project(lambda grid: features(grid[0]) @ weights)
    noise = float(np.std(values - features(points[:, 0]) @ weights))
    return Curve(space, coefficients, noise, cells, np.quantile(points, [0, 1], axis=0))
