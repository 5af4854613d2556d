"""The linear algebra of a Gauss–Newton step, which minimises δᵀ(AᵀA + P)δ/2 + gᵀδ + |Dδ + d|²/2.

A holds the readings' rows, P the priors, and D the rows of the equations and conditions.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import splu

from fieldgate.epinn.answers import Array
from fieldgate_training.epinn.problem.splines import Sparse

Solve = Callable[[Array, Array], Array]  # from g and d to δ; each may have several columns
CHUNK = 96  # rows that are multiplied as one dense block
ROUNDING = 2e-14  # of the diagonal, added so that rounding leaves the matrix positive definite


class Augmented:
    """Solves [[AᵀA + P, Dᵀ], [D, −I]], for one coordinate.

    It never forms DᵀD, so the equations may weigh all but infinitely.
    """

    def __init__(self, readings: Sparse, prior: Sparse, scale: Array) -> None:
        self._scale = scale
        soft = (readings.T @ readings + prior) * scale * scale[:, None]
        self._size = max(soft.diagonal().mean(), 1.0)
        self._soft = soft / self._size

    def set_rows(self, rows: Sparse) -> None:
        rows = rows * self._scale
        self._norms = np.sqrt(np.maximum((rows * rows).sum(axis=1), self._size))
        rows = (rows / self._norms[:, None]).tocsr()
        rows.eliminate_zeros()
        # The columns of most unknowns are dense. They would fill the factors, and are kept apart.
        self._border = np.flatnonzero((rows != 0).sum(axis=0) > 60)
        slack = sparse.diags_array(-self._size / self._norms**2)
        self._matrix = sparse.block_array([[self._soft, rows.T], [rows, slack]], format="csc")

    def factor(self, diagonal: Array) -> Solve:
        scale = self._scale
        border = self._border
        added = np.r_[diagonal * scale**2 / self._size, np.zeros(len(self._norms))]
        matrix = self._matrix + sparse.diags_array(added)
        inner = np.delete(np.arange(len(added)), border)
        try:
            factors = splu(matrix[:, inner][inner])
        except RuntimeError as error:
            raise np.linalg.LinAlgError from error
        edge = matrix[:, border].toarray()
        across = factors.solve(edge[inner])
        schur = edge[border] - edge[inner].T @ across

        def solve(gradient: Array, residuals: Array) -> Array:
            step = -np.r_[(gradient.T * scale).T / self._size, (residuals.T / self._norms).T]
            step[border] = np.linalg.solve(schur, step[border] - across.T @ step[inner])
            step[inner] = factors.solve(step[inner]) - across @ step[border]
            return np.asarray((step[: len(scale)].T * scale).T)

        return solve


class Banded:
    """Cholesky's method on a band with a dense border, which is the last `border` entries."""

    def __init__(self, readings: Sparse, prior: Sparse, band: int, border: int) -> None:
        self._band = band
        self._inner = prior.shape[0] - border
        self._soft = np.zeros((prior.shape[0], band + 1 + border))
        upper = sparse.triu(prior, format="coo")
        self._soft[upper.row, self._slots(upper.row, upper.col)] = upper.data
        self._add_gram(self._soft, readings)

    def set_rows(self, rows: Sparse) -> None:
        self._rows = rows
        self._table = self._soft.copy()
        self._add_gram(self._table, rows)

    def factor(self, diagonal: Array) -> Solve:
        inner = self._inner
        rows = self._rows
        band = np.array(self._table[:inner, : self._band + 1].T, order="F")
        band[0] = band[0] * (1 + ROUNDING) + diagonal[:inner]
        edge, corner = np.vsplit(self._table[:, self._band + 1 :], [inner])
        added = np.diag(diagonal[inner:] + ROUNDING * corner.diagonal())
        corner = corner + np.triu(corner, 1).T + added
        factor = linalg.cholesky_banded(band, True, lower=True, check_finite=False), True
        across = linalg.cho_solve_banded(factor, edge, check_finite=False)
        schur = linalg.cho_factor(corner - edge.T @ across, check_finite=False)

        def solve(gradient: Array, residuals: Array) -> Array:
            right = -(gradient + rows.T @ residuals)
            last = right[inner:] - across.T @ right[:inner]
            last = linalg.cho_solve(schur, last, check_finite=False)
            first = linalg.cho_solve_banded(factor, right[:inner], check_finite=False)
            return np.asarray(np.r_[first - across @ last, last])

        return solve

    def _slots(self, row: Any, column: Any) -> Any:
        return np.where(column < self._inner, column - row, self._band + 1 + column - self._inner)

    def _add_gram(self, table: Array, rows: Sparse) -> None:
        """Rows that start near each other share most columns, so dense products are quickest."""
        if not rows.nnz:
            return
        rows = rows[np.argsort(np.minimum.reduceat(rows.indices, rows.indptr[:-1]), kind="stable")]
        place = np.zeros(len(table), np.int32)
        flat = table.ravel()
        for first in range(0, rows.shape[0], CHUNK):
            starts = rows.indptr[first : first + CHUNK + 1]
            indices = rows.indices[starts[0] : starts[-1]]
            columns = np.flatnonzero(np.bincount(indices))
            place[columns] = np.arange(len(columns))
            own = rows.data[starts[0] : starts[-1]], place[indices], starts - starts[0]
            block = sparse.csr_array(own, (len(starts) - 1, len(columns))).toarray()
            gram = block.T @ block
            i, j = np.nonzero(np.triu(gram))
            flat[columns[i] * table.shape[1] + self._slots(columns[i], columns[j])] += gram[i, j]
