"""The rows of a collocation fit: each residual, relative to the size of its terms."""

from typing import Any

import numpy as np
from scipy import sparse

from fieldgate.epinn.answers import Array
from fieldgate_training.epinn.collocation.mesh import Mesh
from fieldgate_training.epinn.fit.estimate import FitFailedError
from fieldgate_training.epinn.problem.domain import BESIDE
from fieldgate_training.epinn.problem.equations import Residual
from fieldgate_training.epinn.problem.splines import Sparse, sparse_rows


class Block:
    """One residual at some points of every run, less its value at the `opposite` ones, if any."""

    def __init__(
        self, mesh: Mesh, residual: Residual, points: Array, shares: Array, opposite: Any = None
    ) -> None:
        self.mesh = mesh
        self.residual = residual
        count = mesh.task.run_count
        sides = [points] if opposite is None else [points, opposite]
        self.points = np.concatenate([np.tile(side, (count, 1)) for side in sides])
        self.runs = np.tile(np.repeat(np.arange(count), len(points)), len(sides))
        self.shares = np.tile(shares * ~mesh.task.hole(points) / count, count)
        self.weights = np.ones(len(self.shares))  # 0 where the residual has no value
        self.designs = [mesh.design(q, self.points, self.runs) for q in residual.quantities]
        self._x = list(mesh.task.domain.outward(self.points).T.copy())
        self._entries = mesh.unknowns.index[:, self.runs]

    def quantities(self, vector: Array) -> list[Array]:
        return [each.base + each.matrix @ vector for each in self.designs]

    def evaluate(self, formula: Any, vector: Array) -> Array:
        constants = self.mesh.unknowns.values(vector[self.mesh.inner :])[self._entries]
        arguments = [*self._x, *self.quantities(vector), *constants]
        return np.asarray(formula.stacked(arguments, self.runs.shape))

    def normalise(self, vector: Array, scales: Array) -> None:
        """An early fit may stray where, say, sqrt(u) has no value. Those points wait."""
        residual = self.residual
        slopes = self.evaluate(residual.slopes, vector)
        sizes = self.mesh.task.term_sizes(
            residual, self.points, self.quantities(vector), slopes, scales
        )
        sizes += 0 * (self.evaluate(residual.value, vector)[0] + slopes.sum(axis=0))
        sizes = sizes.reshape(-1, len(self.shares)).max(axis=0)
        if not (sizes > 0).any():
            raise FitFailedError(residual.key)
        self.weights = np.where(sizes > 0, 1 / sizes, 0)

    def relative(self, vector: Array) -> Array:
        value = self._folded(self.evaluate(self.residual.value, vector)[0])
        return np.where(self.weights > 0, value * self.weights, 0)

    def jacobian(self, vector: Array, weights: Array) -> Sparse:
        mesh = self.mesh
        slopes = self.evaluate(self.residual.slopes, vector)
        slopes *= np.resize(weights * self.weights, len(self.runs))
        slopes[~np.isfinite(slopes)] = 0
        values: dict[str, Any] = {}
        columns = {}
        for quantity, design, slope in zip(
            self.residual.quantities, self.designs, slopes, strict=False
        ):
            values[quantity.name] = values.get(quantity.name, 0) + slope[:, None] * design.values
            columns[quantity.name] = design.columns
        by_entry = (
            slopes[len(self.designs) :] * mesh.unknowns.slopes(vector[mesh.inner :])[self._entries]
        )
        entries = np.hstack([*columns.values(), mesh.inner + self._entries.T], dtype=np.int32)
        return self._folded(
            sparse_rows(np.hstack([*values.values(), by_entry.T]), entries, mesh.size)
        )

    def _folded(self, rows: Any) -> Any:
        count = len(self.shares)
        return rows if count == len(self.runs) else rows[:count] - rows[count:]


class Rows:
    """All the rows of one mesh. Each residual's squares add up to its mean square."""

    def __init__(self, mesh: Mesh) -> None:
        self.mesh = mesh
        task = mesh.task
        equations = task.equations
        self.blocks = [Block(mesh, r, *mesh.quadrature(r.places)) for r in equations.residuals]
        for axis, (at_edges, at_ends) in equations.joins.items():
            pairs = [(at_edges, edge - BESIDE, edge + BESIDE) for edge in mesh.edges[axis]]
            for joins, *sides in [*pairs, (at_ends, -1.0, 1.0)]:
                left, right = (mesh.quadrature([{axis: side}]) for side in sides)
                self.blocks += [Block(mesh, each, *left, right[0]) for each in joins]
        self.shares = np.concatenate([each.shares for each in self.blocks])
        self.weights = np.sqrt(self.shares)  # of the relative residuals
        self._ends = np.cumsum([len(each.shares) for each in self.blocks])
        parts = [sparse.csr_array((0, mesh.size))]
        for j, own in task.by_solution.items():
            value = equations.quantity(equations.solutions[j])
            parts.append(mesh.design(value, task.points[own], task.runs[own]).matrix)
        self.readings = sparse.vstack(parts, format="csr")

    def values(self, vector: Array) -> Array:
        return np.asarray(self.weights * np.concatenate([b.relative(vector) for b in self.blocks]))

    def jacobian(self, vector: Array) -> Sparse:
        pairs = zip(self.blocks, np.split(self.weights, self._ends), strict=False)
        return sparse.vstack([block.jacobian(vector, own) for block, own in pairs], format="csr")

    def terms(self, vector: Array, scales: Array) -> tuple[Array, list[tuple[str, str]]]:
        """A column for each term, of how the rows change with its size, and for each added one.

        The added terms are powers of an equation's solutions, as in Ramsey's RESET test.
        """
        names = self.mesh.task.equations.solutions
        own, added = [], {}
        for block, end in zip(self.blocks, self._ends, strict=True):
            residual = block.residual
            around = end - len(block.shares), self._ends[-1] - end
            for term in block.evaluate(residual.formula(list(residual.terms.values())), vector):
                own.append(np.pad(np.nan_to_num(term * block.weights), around))
            for quantity, design in zip(residual.quantities, block.designs, strict=True):
                if residual.places == [{}] and quantity.name in names and not any(quantity.orders):
                    value = design.matrix @ vector / scales[names.index(quantity.name)]
                    for power in (2, 3):
                        term = value**power * block.weights / np.median(block.weights)
                        added[residual.key, f"{quantity.name}^{power}"] = np.pad(term, around)
        columns = np.reshape([*own, *added.values()], (-1, len(self.weights)))
        return (columns * self.weights).T, list(added)
