"""A model of the noise's covariance, known up to one factor, and how well it explains misfits."""

from typing import Any

import numpy as np
from scipy import linalg

from fieldgate.epinn.answers import Array


class Autoregression:
    """The correlation matrix share·R + (1 − share)·I, where Rᵢⱼ = ρ^|i − j| within a series.

    With L the bidiagonal matrix that whitens R, L(share·R + (1 − share)·I)Lᵀ is tridiagonal.
    Its rows and columns are multiplied by `sigma`.
    """

    def __init__(self, follows: Array, rho: float, share: float, sigma: Any = 1.0) -> None:
        self.share = share
        self._sigma = np.broadcast_to(sigma, follows.shape)[:, None]
        diagonal = np.where(follows, (1 - rho**2) ** -0.5, 1.0)
        self._whitener = np.array([diagonal, np.r_[(-rho * follows * diagonal)[1:], 0]])
        below = self._whitener[1]
        product = np.array([diagonal**2 + np.r_[0, below[:-1]] ** 2, below * diagonal])
        self._factor = linalg.cholesky_banded((1 - share) * product + [[share], [0]], lower=True)
        self.log_determinant = 2 * np.sum(np.log(sigma * self._factor[0] / diagonal))

    def whiten(self, columns: Array) -> Array:
        columns = columns / self._sigma
        product = self._whitener[0, :, None] * columns
        product[1:] += self._whitener[1, :-1, None] * columns[:-1]
        return np.asarray(linalg.lapack.dtbtrs(self._factor, product, uplo="L")[0])

    def quadratic(self, columns: Array) -> Array:
        """columnsᵀ · the matrix · columns."""
        columns = columns * self._sigma
        coloured = linalg.lapack.dtbtrs(self._whitener, columns, uplo="L", trans="T")[0]
        return np.asarray(
            self.share * coloured.T @ coloured + (1 - self.share) * columns.T @ columns
        )


def restricted_likelihood(
    matrix: Autoregression, table: Array, least: float = 0
) -> tuple[float, float]:
    """The log likelihood (REML) of a fit's misfits, and the likeliest factor above `least`.

    `table` holds a basis of the fit's slopes, and then the misfits.
    """
    diagonal = np.abs(linalg.qr(matrix.whiten(table), mode="raw")[1].diagonal()) + 1e-150
    spare = len(table) - len(diagonal) + 1
    squares = diagonal[-1] ** 2
    factor = max(squares / spare, least)
    loss = matrix.log_determinant + spare * np.log(factor) + squares / factor
    return float(-loss / 2 - np.log(diagonal[:-1]).sum()), float(factor)
