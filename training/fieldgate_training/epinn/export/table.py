"""Functions on the domain as a polynomial in each cell of a mesh, which may jump between cells."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fieldgate.epinn.answers import Array
from fieldgate_training.epinn.fit.estimate import Surface
from fieldgate_training.epinn.problem.domain import Grid, apply_along, halved, in_cells, middles
from fieldgate_training.epinn.problem.splines import sparse_rows

# Each triple is by the number of coordinates.
NODES = (8, 6, 5)  # along one axis of a cell
NARROWEST = (1e-8, 2e-3, 2e-3)  # cell that is still halved
MOST_NODES = 200_000  # in one run


@dataclass(frozen=True)
class Table:
    """`values` is (function, run, *nodes along each axis)."""

    breaks: list[Array]
    values: Array

    @staticmethod
    def of(surface: Surface, breaks: list[Array], needed: Array, relative: Any) -> "Table":
        """Halve cells until each function is within its `needed` error.

        One that is marked `relative` must be close for its own size everywhere, too.
        """
        while True:
            table = Table(breaks, surface([in_cells(own, _nodes(breaks)) for own in breaks]))
            allowed = np.where(
                relative, np.minimum(needed, 1e-4 * np.abs(table.values.T)), needed
            ).T
            excess = []
            for axis, own in enumerate(breaks):
                shares = np.moveaxis(table._errors(axis) / (allowed + 1e-300), axis + 2, 0)
                wide = np.diff(own) > NARROWEST[len(breaks) - 1]
                excess.append(shares.reshape(len(wide), -1).max(axis=1) * wide)
            limit = max(1, np.concatenate(excess).max() / 100)
            breaks = [halved(own, each > limit) for own, each in zip(breaks, excess, strict=True)]
            count = np.prod([(len(own) - 1) * len(_nodes(breaks)) for own in breaks])
            if not table.values[0, 0].size < count < MOST_NODES:
                return table

    @property
    def grid(self) -> Grid:
        return [in_cells(own, _nodes(self.breaks)) for own in self.breaks]

    @property
    def errors(self) -> Array:
        """About how far the polynomials are off, at each node."""
        return np.asarray(sum(map(self._errors, range(len(self.breaks)))))

    def largest_in_cell(self, values: Array) -> Array:
        count = len(_nodes(self.breaks))
        for axis in range(2, values.ndim):
            starts = np.arange(0, values.shape[axis], count)
            values = np.maximum.reduceat(values, starts, axis).repeat(count, axis)
        return values

    def on_grid(self, grid: Grid) -> Array:
        values = self.values
        for axis, at in enumerate(grid):
            cells, weights = self._locate(axis, at[:, None], np)
            columns = cells * weights.shape[1] + np.arange(weights.shape[1])
            values = apply_along(
                sparse_rows(weights, columns, values.shape[axis + 2]), values, axis + 2
            )
        return values

    def __call__(self, points: Any, runs: Any, xp: Any = np) -> Any:
        """(point, function), in NumPy or traced. `runs` is a column of whole numbers."""
        count = len(_nodes(self.breaks))
        axes = range(len(self.breaks))
        shape = [size for own in self.breaks for size in (len(own) - 1, count)]
        by_cell = self.values.reshape(*self.values.shape[:2], *shape)
        by_cell = by_cell.transpose(1, *(2 + 2 * a for a in axes), *(3 + 2 * a for a in axes), 0)
        located = [self._locate(axis, points[:, axis : axis + 1], xp) for axis in axes]
        for (cells, _), own in zip(located, self.breaks, strict=True):
            runs = runs * np.array([len(own) - 1]) + cells
        width = count ** len(axes) * len(self.values)
        signal = xp.take(by_cell.reshape(-1, width), runs, axis=0)
        for _, weights in located:
            width //= count
            signal = xp.reshape(weights, (-1, 1, count)) @ xp.reshape(signal, (-1, count, width))
        return xp.reshape(signal, (-1, width))

    def _locate(self, axis: int, at: Any, xp: Any) -> tuple[Any, Any]:
        """The cell of each of a column of places, and the weights of that cell's nodes there."""
        breaks = self.breaks[axis]
        nodes = _nodes(self.breaks)
        cells = xp.searchsorted(breaks[1:-1], at)
        local = (at - xp.take(middles(breaks), cells)) * xp.take(2 / np.diff(breaks), cells)
        powers = local ** np.arange(len(nodes), dtype=float)
        return cells, powers @ np.linalg.inv(np.vander(nodes, increasing=True))

    def _errors(self, axis: int) -> Array:
        """The size of the last Chebyshev terms along one axis, which is more than those beyond."""
        nodes = _nodes(self.breaks)
        last = np.linalg.inv(np.polynomial.chebyshev.chebvander(nodes, len(nodes) - 1))[-2:]
        moved = np.moveaxis(self.values, axis + 2, -1)
        terms = np.abs(moved.reshape(*moved.shape[:-1], -1, len(nodes)) @ last.T) @ [0.1, 1]
        return np.moveaxis(terms.repeat(len(nodes), axis=-1), -1, axis + 2)


def _nodes(breaks: list[Array]) -> Array:
    """Chebyshev's, with the outer two just inside the cell."""
    return np.asarray(-0.9999 * np.cos(np.linspace(0, np.pi, NODES[len(breaks) - 1])))
