"""Finite differences and interpolation on uneven nodes."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fieldgate.epinn.answers import Array
from fieldgate_training.epinn.problem.domain import Domain
from fieldgate_training.epinn.problem.splines import Sparse, sparse_rows

WIDTH = 5  # nodes in a stencil, which gives fourth-order accuracy


@dataclass(frozen=True)
class Nodes:
    """A mesh along the space axis. If it is periodic, its last break is its first again."""

    domain: Domain
    axis: int
    breaks: Array
    periodic: bool

    @property
    def at(self) -> Array:
        return self.breaks[:-1] if self.periodic else self.breaks

    @property
    def storage_order(self) -> Any:
        """An order in which neighbours are close. A ring is folded flat."""
        index = np.arange(len(self.at))
        return np.argsort(np.minimum(index, len(index) - index - 0.5)) if self.periodic else index

    def stencil(self, targets: Array, order: int) -> tuple[Array, Any]:
        """The weights and nodes that give a derivative at each target, in the user's units."""
        count = len(self.at)
        nearest = np.rint(np.interp(targets, self.breaks, np.arange(len(self.breaks)))).astype(int)
        first = nearest - WIDTH // 2
        first = first if self.periodic else np.clip(first, 0, count - WIDTH)
        turns, nodes = np.divmod(first[:, None] + np.arange(WIDTH), count)
        offsets = self.at[nodes] + 2 * turns - targets[:, None]
        weights = self.domain.derivative(self.axis, targets, order, partial(_weights, offsets))
        return weights, nodes

    def matrix(self, targets: Array, order: int) -> Sparse:
        return sparse_rows(*self.stencil(targets, order), len(self.at))


def _weights(offsets: Array, order: int) -> Array:
    """The weights that differentiate every polynomial of degree under WIDTH exactly."""
    span = np.ptp(offsets, axis=1, keepdims=True)
    powers = (offsets / span)[:, None, :] ** np.arange(WIDTH)[:, None]
    wanted = math.factorial(order) * np.eye(WIDTH)[order]
    return np.asarray(np.linalg.solve(powers, wanted) / span**order)
