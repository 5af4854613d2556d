"""Smooth random fields on cell centres."""

from functools import cache

import numpy as np
from numpy.typing import NDArray


def cell_centres(cells: int, extent: float = 1.0) -> NDArray[np.float64]:
    return (np.arange(cells, dtype=np.float64) + 0.5) * extent / cells


def gaussian_field(cells: int, length: float, rng: np.random.Generator) -> NDArray[np.float64]:
    """A unit field on the unit square, with covariance exp(−d²/(2·length²))."""
    root = covariance_root(cells, length)
    return root @ rng.standard_normal((cells, cells)) @ root.T


@cache
def covariance_root(cells: int, length: float) -> NDArray[np.float64]:
    """The covariance is a product over the axes, so one axis's square root serves both."""
    x = cell_centres(cells)
    values, vectors = np.linalg.eigh(np.exp(-((x[:, None] - x) ** 2) / (2 * length**2)))
    root: NDArray[np.float64] = (vectors * np.sqrt(values.clip(min=0))) @ vectors.T
    return root
