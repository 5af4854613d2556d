"""A Gaussian in factor form, Σ = diag(variance) + loadingsᵀ·loadings, and its conditionals.

The factor form costs time and memory in proportion to the sensors, not to their square.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[Any]  # of float64
Mask = NDArray[Any]  # of bool


@dataclass(frozen=True)
class Gaussian:
    variance: Floats  # (sensors,)
    loadings: Floats  # (rank, sensors)
    stretch: Floats  # how much larger each sensor's errors were on held-out frames than Σ implies
    usual: Floats  # the median of the mean square on held-out frames


class Conditional:
    """Each sensor's error given all the others, but for those that are set aside.

    `spread` and `tolerance` are rows, (1, sensors).
    """

    def __init__(self, gaussian: Gaussian, aside: Mask) -> None:
        variance, self._loadings = gaussian.variance, gaussian.loadings
        precision = ~aside / variance
        weighted = self._loadings * precision
        information = np.eye(len(weighted)) + weighted @ self._loadings.T
        root = np.linalg.inv(np.linalg.cholesky(information))
        self._posterior = root @ self._loadings
        self._to_latent = np.ascontiguousarray((root.T @ (self._posterior * precision)).T)
        leverage = np.square(self._posterior).sum(0) / variance
        self._noise = np.sqrt(variance)
        self._leave_out = np.where(aside, 1, 1 / np.maximum(1 - leverage, 1e-12))[None]
        self._weights = precision / (gaussian.usual * (np.count_nonzero(~aside) or 1))
        self.spread = self._noise * np.sqrt(np.where(aside, 1 + leverage, self._leave_out))
        self.tolerance = self.spread * gaussian.stretch

    def __call__(self, departures: Floats) -> tuple[Floats, Floats]:
        """For (n, k, sensors): the errors of each first vector, and the (n, k, k) mean products.

        Each frame is a product of its own, so it gets the same bits in any batch.
        """
        rest = departures - departures @ self._to_latent @ self._loadings
        return rest[:, 0] * self._leave_out, (departures * self._weights) @ rest.mT

    def of_many(self, departures: Floats) -> tuple[Floats, Floats]:
        """The errors and mean squares of (n, sensors), in one product, for training."""
        rest = departures - departures @ self._to_latent @ self._loadings
        return rest * self._leave_out, np.vecdot(departures * self._weights, rest)

    def draws(self, count: int) -> Floats:
        """Likely errors of the sensors that are set aside: the same each time, in ± pairs."""
        rng = np.random.default_rng(0)
        shared = rng.standard_normal((count // 2, len(self._posterior))) @ self._posterior
        half = shared + self._noise * rng.standard_normal(shared.shape)
        return np.concatenate([half, -half])
