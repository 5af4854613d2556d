"""The splines of every solution on one mesh, and the points at which the equations are imposed."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from fieldgate.epinn.answers import Array
from fieldgate_training.epinn.problem.domain import Grid, in_cells, points_of
from fieldgate_training.epinn.problem.equations import Place, Quantity
from fieldgate_training.epinn.problem.splines import Basis, Space, Sparse, gauss_points, sparse_rows
from fieldgate_training.epinn.problem.task import Task
from fieldgate_training.epinn.problem.unknowns import Unknowns

# With one coordinate the splines have exactly the freedom to meet the equations at the Radau
# points of each cell, which suit stiff equations. With more, they meet them by least squares.
NODES = np.append(special.roots_jacobi(4, 1, 0)[0], 1 - 1e-5)
DEGREE = 5


@dataclass(frozen=True)
class Design:
    """A quantity at some points: `base` plus a few entries of the vector, times `values`."""

    base: Any
    values: Array
    columns: Any
    matrix: Sparse


@dataclass
class Mesh:
    """The vector holds each solution's coefficients, less its offset, and then the unknowns.

    `entries` has each solution's (coefficient, run). At the `edges` a term of the equations jumps.
    """

    task: Task
    unknowns: Unknowns
    offsets: Array
    breaks: list[Array]
    edges: list[Array]

    def __post_init__(self) -> None:
        equations = self.task.equations
        names = equations.solutions
        self.ordinary = len(self.breaks) == 1
        if self.ordinary:
            orders = [equations.order(name, 0) for name in names]
            bases = [self._basis(0, len(NODES) - 1 + order, order) for order in orders]
            self.spaces = [Space(self.task.domain, {0: basis}) for basis in bases]
            ends = np.cumsum([space.size for space in self.spaces])
            entries = np.split(np.arange(ends[-1]), ends[:-1])
        else:
            axes = range(len(self.breaks))
            orders = [max(equations.order(name, axis) for name in names) for axis in axes]
            space = Space(self.task.domain, {a: self._basis(a, DEGREE, orders[a]) for a in axes})
            self.spaces = [space] * len(names)
            numbers, band = _numbering(space.shape, equations.periodic, equations.joins)
            self.band = len(names) * (band + 1) - 1
            entries = [len(names) * numbers + solution for solution in range(len(names))]
        each_run = sum(map(len, entries))
        self.entries = [own[:, None] + each_run * np.arange(self.task.run_count) for own in entries]
        self.inner = each_run * self.task.run_count
        self.size = self.inner + len(self.unknowns.start)

    def design(self, quantity: Quantity, points: Array, runs: Any) -> Design:
        names = self.task.equations.solutions
        base: Any = 0.0
        values = columns = np.empty((len(points), 0))
        if quantity.name in names:
            solution = names.index(quantity.name)
            base = 0.0 if any(quantity.orders) else self.offsets[solution]
            values = self.spaces[solution].values(points, quantity.orders)
            columns = self.entries[solution][self.spaces[solution].columns(points), runs[:, None]]
        elif field := self.unknowns.fields.get(quantity.name):
            values = field.unit * field.space.values(points, quantity.orders)
            columns = self.inner + field.entries.start + field.space.columns(points)
        else:
            base = self.task.input_at(quantity, points, runs)
        indices = columns.astype(np.int32)
        return Design(base, values, indices, sparse_rows(values, indices, self.size))

    def quadrature(self, places: list[Place]) -> tuple[Array, Array]:
        """The collocation points, and weights that add up to 1 in each place."""
        points, weights = [], []
        for place in places:
            each = [
                (np.array([place[axis]]), np.ones(1)) if axis in place else self._along(own)
                for axis, own in enumerate(self.breaks)
            ]
            points.append(points_of([at for at, _ in each]))
            weights.append(points_of([share for _, share in each]).prod(axis=1))
        return np.concatenate(points), np.concatenate(weights)

    def on_grid(self, vectors: Array, grid: Grid) -> Iterator[Array]:
        """Each solution less its offset, and each field's spline, as (run, *grid, column)."""
        for space, entries in zip(self.spaces, self.entries, strict=True):
            values = np.moveaxis(space.on_grid(vectors[entries], grid), -2, 0)
            yield values
        for field in self.unknowns.fields.values():
            spline = field.unit * field.space.on_grid(vectors[self.inner :][field.entries], grid)
            yield np.broadcast_to(spline, values.shape)

    def transfer(self, vector: Array, other: "Mesh") -> Array:
        """The same functions on another mesh."""
        moved = np.r_[np.empty(other.inner), vector[self.inner :]]
        for j, space in enumerate(other.spaces):
            own = partial(self.spaces[j].on_grid, vector[self.entries[j]])
            moved[other.entries[j]] = space.project(own)
        return np.asarray(moved)

    def _basis(self, axis: int, degree: int, order: int) -> Basis:
        """At an edge the highest derivative may jump, and at an interface the one below too."""
        breaks = self.breaks[axis]
        at_edge = degree + 1 - order + (axis in self.task.equations.interfaces)
        usual = len(NODES) if self.ordinary else 1
        return Basis(breaks, degree, np.where(np.isin(breaks, self.edges[axis]), at_edge, usual))

    def _along(self, breaks: Array) -> tuple[Array, Array]:
        if self.ordinary:
            return in_cells(breaks, NODES), np.repeat(np.diff(breaks), len(NODES)) / len(NODES) / 2
        # The cells beside an end or an edge have more splines, and so need more points.
        ends = np.isin(breaks, np.concatenate([[-1, 1], *self.edges]))
        beside = (breaks[1:] + breaks[:-1])[ends[1:] | ends[:-1]] / 2
        return gauss_points(np.union1d(breaks, beside), 2 if len(beside) < 3 else 3)


def _numbering(shape: tuple[int, ...], periodic: list[int], joined: Any) -> tuple[Any, int]:
    """Numbers for the coefficients that keep the band narrow, and the width of that band."""
    reach = [DEGREE + (DEGREE + 1) * (axis in joined) for axis in range(len(shape))]
    numbers = np.zeros(shape, int)
    stride = 1
    band = 0
    for axis in sorted(range(len(shape)), key=lambda axis: shape[axis] / reach[axis]):
        index = np.arange(shape[axis])
        if axis in periodic:  # it is folded flat, so that its two ends are neighbours
            index = np.minimum(2 * index, 2 * (len(index) - index) - 1)
            reach[axis] *= 1 + bool(joined[axis][0])
        numbers += stride * index.reshape([-1 if a == axis else 1 for a in range(len(shape))])
        band += stride * min(reach[axis], shape[axis] - 1)
        stride *= shape[axis]
    return numbers.ravel(), band
