"""Tensor-product B-splines, which stand for solutions and unknown fields during a fit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np
from scipy import sparse
from scipy.interpolate import BSpline
from scipy.sparse.linalg import splu

from fieldgate.epinn.answers import Array
from fieldgate_training.epinn.problem.domain import Domain, Grid, apply_along, in_cells

Sparse = Any  # a SciPy CSR array


def gauss_points(breaks: Array, count: int) -> tuple[Array, Array]:
    """The points and weights of Gauss quadrature on each cell. The weights add up to 1."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return in_cells(breaks, nodes), np.outer(np.diff(breaks), weights / 4).ravel()


def sparse_rows(values: Array, columns: Any, width: int) -> Sparse:
    """A matrix with the same number of entries in each row."""
    starts = np.arange(len(values) + 1) * values.shape[1]
    return sparse.csr_array((values.ravel(), columns.ravel(), starts), (len(values), width))


@dataclass(frozen=True)
class Basis:
    """The B-splines along one scaled axis."""

    breaks: Array
    degree: int
    multiplicity: Any = 1  # of the knot at each break

    @cached_property
    def knots(self) -> Array:
        counts = np.minimum(np.full(len(self.breaks), self.multiplicity), self.degree + 1)
        counts[[0, -1]] = self.degree + 1
        return np.repeat(self.breaks, counts)

    @property
    def size(self) -> int:
        return len(self.knots) - self.degree - 1

    def columns(self, at: Array) -> Any:
        """The splines that are not zero at each point, ordered by number modulo degree + 1."""
        last = np.clip(np.searchsorted(self.knots, at, "right") - 1, self.degree, self.size - 1)
        first = last[:, None] - self.degree
        return first + (np.arange(self.degree + 1) - first) % (self.degree + 1)

    def values(self, at: Array, order: int = 0) -> Array:
        # Splines that are degree + 1 apart never overlap, so their sum gives each one's value.
        combs = np.eye(self.degree + 1)[np.arange(self.size) % (self.degree + 1)]
        return np.asarray(BSpline.construct_fast(self.knots, combs, self.degree)(at, order))

    def matrix(self, at: Array, order: int = 0) -> Sparse:
        return sparse_rows(self.values(at, order), self.columns(at), self.size)

    def gram(self, order: int) -> Sparse:
        """The quadratic form of a derivative's mean square."""
        at, weights = gauss_points(self.breaks, self.degree + 1)
        rows = self.matrix(at, order)
        return rows.T @ sparse.diags_array(weights) @ rows


@dataclass(frozen=True)
class Space:
    """Functions of some of the domain's axes."""

    domain: Domain
    bases: dict[int, Basis]

    @classmethod
    def even(cls, domain: Domain, cells: dict[int, int], degree: int) -> "Space":
        return cls(domain, {a: Basis(np.linspace(-1, 1, n + 1), degree) for a, n in cells.items()})

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(basis.size for basis in self.bases.values())

    @property
    def size(self) -> int:
        return int(np.prod(self.shape))

    def columns(self, points: Array) -> Any:
        columns = np.zeros((len(points), 1), np.int32)
        for axis, basis in self.bases.items():
            own = basis.columns(points[:, axis]).astype(np.int32)
            columns = columns[:, :, None] * basis.size + own[:, None]
            columns = columns.reshape(len(points), columns.shape[1] * columns.shape[2])
        return columns

    def values(self, points: Array, orders: Sequence[int] = (0, 0, 0)) -> Array:
        """A derivative, in the user's units, of the splines in `columns`."""
        values = np.ones((len(points), 1))
        for axis, basis in self.bases.items():
            at = points[:, axis]
            own = basis.values(at, orders[axis])
            if orders[axis] == 2 and self.domain.log[axis]:
                own -= self.domain.half[axis] * basis.values(at, 1)
            own /= np.reshape(self.domain.stretch(axis, at), (-1, 1)) ** orders[axis]
            width = values.shape[1] * own.shape[1]
            values = (values[:, :, None] * own[:, None]).reshape(len(points), width)
        return values

    def matrix(self, points: Array, orders: Sequence[int] = (0, 0, 0)) -> Sparse:
        return sparse_rows(self.values(points, orders), self.columns(points), self.size)

    def on_grid(self, coefficients: Array, grid: Grid) -> Array:
        """The values of (coefficient, *columns), as (*grid, *columns)."""
        sizes = [self.bases[axis].size if axis in self.bases else 1 for axis in range(len(grid))]
        values = coefficients.reshape(*sizes, *coefficients.shape[1:])
        for axis, basis in self.bases.items():
            values = apply_along(basis.matrix(grid[axis]), values, axis)
        return np.broadcast_to(values, (*map(len, grid), *coefficients.shape[1:]))

    def project(self, function: Callable[[Grid], Array]) -> Array:
        """The coefficients that come closest to a function of all the axes, or to several."""
        grid = [gauss_points(basis.breaks, basis.degree + 1)[0] for basis in self.bases.values()]
        values = function(grid)
        for axis, basis in self.bases.items():
            rows = basis.matrix(grid[axis])
            moved = np.moveaxis(apply_along(rows.T, values, axis), axis, 0)
            solved = splu((rows.T @ rows).tocsc()).solve(moved.reshape(basis.size, -1))
            values = np.moveaxis(solved.reshape(moved.shape), 0, axis)
        return values.reshape(self.size, *values.shape[len(grid) :])

    @cached_property
    def roughness(self) -> Sparse:
        """The quadratic form of Σ over the axes of the mean square third derivative."""
        masses = {axis: basis.gram(0) for axis, basis in self.bases.items()}
        each = ({**masses, axis: basis.gram(3)} for axis, basis in self.bases.items())
        kron = partial(sparse.kron, format="csr")
        return sparse.csr_array(sum(reduce(kron, grams.values()) for grams in each))
