"""Fitting a Gaussian to rows, and filling their gaps."""

from collections.abc import Callable

import numpy as np

from fieldgate.gate.predictors.precision import DENSE_UP_TO, Precision
from fieldgate.readers.numbers import Array

SHRINKAGES = (1e-5, 1e-4, 1e-3, 0.01, 0.03, 0.1, 0.3)  # shares of each variance, added to it
MOST_LOADINGS = 2**19  # numbers


def principal_loadings(rows: Array, rank: int) -> Array:
    """The leading right singular vectors, each times its singular value."""
    if 4 * rank < min(rows.shape):  # randomised, after Halko, Martinsson and Tropp
        sketch = np.random.default_rng(0).standard_normal((rank + 16, len(rows)))
        for _ in range(2):
            sketch = np.linalg.qr(rows @ (sketch @ rows).T)[0].T
        rows = sketch @ rows
    if len(rows) < rows.shape[1]:
        loadings: Array = np.linalg.eigh(rows @ rows.T)[1].T[::-1][:rank] @ rows
        return loadings
    values, vectors = np.linalg.eigh(rows.T @ rows)
    axes: Array = vectors * np.sqrt(values.clip(min=0))
    return axes.T[::-1][:rank]


def fit_gaussian(rows: Array, floor: Array) -> Callable[[float], Precision]:
    """Of centred rows, for any shrinkage. `floor` is the least variance of each column."""
    count, width = rows.shape
    rank = width if width <= DENSE_UP_TO else min(DENSE_UP_TO, count // 4, MOST_LOADINGS // width)
    variance = np.square(rows).mean(0)
    spread = np.sqrt(variance + floor)
    loadings = principal_loadings(rows / (spread * count**0.5), max(rank, 1)) * spread
    rest = (variance - np.square(loadings).sum(0)).clip(min=0) + floor
    return lambda shrinkage: Precision.of(rest + shrinkage * variance, loadings)


def best_shrinkage(rows: Array, held_out: Array, floor: Array) -> float:
    gaussian = fit_gaussian(rows, floor)
    return min(SHRINKAGES, key=lambda each: log_error(gaussian(each).errors(held_out), floor))


def log_error(errors: Array, floor: Array) -> float:
    return float(np.log(np.abs(errors).mean(0) + np.sqrt(floor)).mean())


def impute(rows: Array, floor: Array) -> Array:
    """Rows whose gaps hold what the other columns imply."""
    gaps = np.isnan(rows)
    gappy = gaps.any(1)
    if not gappy.any():
        return rows
    filled = interpolated(rows)
    for shrinkage in (0.1, 0.01, 1e-3):
        mean = filled.mean(0)
        precision = fit_gaussian(filled - mean, floor)(shrinkage)
        filled[gappy] = mean + _conditional_means(precision, filled[gappy] - mean, gaps[gappy])
    # A lone gap keeps its column's error from both sides, so that it makes no jump.
    errors = np.where(gaps, np.nan, precision.errors(filled - mean))
    complete: Array = filled + interpolated(errors) * gaps * (gaps.sum(1, keepdims=True) == 1)
    return complete


def interpolated(rows: Array) -> Array:
    filled = np.zeros(rows.shape)
    places = np.arange(len(rows))
    for column, values in enumerate(rows.T):
        known = ~np.isnan(values)
        if known.any():
            filled[:, column] = np.interp(places, places[known], values[known])
    return filled


def _conditional_means(precision: Precision, rows: Array, gaps: Array) -> Array:
    """Conjugate gradients on every row at once, since each has gaps of its own."""
    residual = -precision(rows) * gaps
    direction = residual / precision.own
    energy = np.vecdot(residual, direction)[:, None]
    for _ in range(8):
        image = precision(direction) * gaps
        length = energy / (np.vecdot(direction, image)[:, None] + 1e-300)
        rows = rows + length * direction
        residual = residual - length * image
        step = residual / precision.own
        before = energy
        energy = np.vecdot(residual, step)[:, None]
        direction = step + energy / (before + 1e-300) * direction
    return rows
