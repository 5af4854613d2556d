"""A Gaussian's precision matrix Q, which gives each sensor's error given all the others."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from fieldgate.readers.numbers import Array

DENSE_UP_TO = 128  # sensors; beyond them, factors keep the cost in proportion to their number


class Marginal(NamedTuple):
    """With r = Qd, the errors are r·weights − (r·directionsᵀ)·corrections."""

    weights: Array
    corrections: Array
    loosening: Array  # of each error's spread, against that with all sensors


@dataclass(frozen=True)
class Precision:
    """Q = diag(diagonal) + left·right."""

    diagonal: Array
    left: Array
    right: Array

    @classmethod
    def of(cls, variance: Array, loadings: Array) -> Self:
        """The inverse of diag(variance) + loadingsᵀ·loadings."""
        count = len(variance)
        if count <= DENSE_UP_TO:
            covariance = np.diag(variance) + loadings.T @ loadings
            return cls(np.zeros(count), np.linalg.inv(covariance), np.eye(count))
        weighted = loadings / variance
        inner = np.eye(len(loadings)) + weighted @ loadings.T
        root = np.linalg.solve(np.linalg.cholesky(inner), weighted)
        return cls(1 / variance, -root.T, root)

    @cached_property
    def own(self) -> Array:
        own: Array = self.diagonal + np.vecdot(self.left, self.right.T)
        return own

    def __call__(self, rows: Array) -> Array:
        product: Array = rows * self.diagonal + rows @ self.left @ self.right
        return product

    def errors(self, rows: Array) -> Array:
        errors: Array = self(rows) / self.own
        return errors

    def filled(self, departures: Array) -> Array:
        """With each NaN replaced by its mean, given the rest."""
        gaps = np.flatnonzero(np.isnan(departures))
        filled = np.nan_to_num(departures)
        images = self((gaps[:, None] == np.arange(len(filled))).astype(float))
        filled[gaps] = -np.linalg.solve(images[:, gaps], images @ filled)
        return filled

    def without(self, directions: Array, priors: Array, aside: Array, spread: Array) -> Marginal:
        """With an unknown error along each direction, whose precision is its prior.

        The first directions are those of the sensors in `aside`. Their errors are the fitted ones.
        `spread` is that of held-out errors with all sensors, which may be less than Q allows.
        """
        images = self(directions)
        inverse = np.linalg.inv(images @ directions.T + np.diag(priors + 1e-9))
        solved = inverse @ images
        variance = 1 / np.maximum(self.own - np.vecdot(images.T, solved.T), 1e-9)
        corrections = solved * variance
        corrections[:, aside] = -inverse[:, : len(aside)]
        weights = variance.copy()
        weights[aside] = 0
        variance[aside] = inverse.diagonal()[: len(aside)]
        added = (variance - 1 / self.own).clip(0) * np.maximum(self.own, spread**-2.0)
        return Marginal(weights, corrections, np.sqrt(1 + added))
