"""The Laplace approximation around a fit: error bars of the field and of the unknowns."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import blas, lapack

from fieldgate.epinn.answers import Array
from fieldgate_training.epinn.fit.rows import ReadingRows, ResidualRows
from fieldgate_training.epinn.fit.solver import State, cholesky, gram


class Posterior:
    """With H = JᵀJ + prior = LLᵀ, `root` is L⁻¹: a variance is ‖L⁻¹∇‖², never negative."""

    def __init__(
        self, state: State, readings: Sequence[ReadingRows], physics: Sequence[ResidualRows]
    ) -> None:
        self.physics = physics
        self._readings = [state.linearise(rows) for rows in readings]
        self.misfits: Array = np.concatenate([state.misfits(rows) for rows in readings])
        curvature = gram([*self._readings, *map(state.linearise, physics)], state.prior)
        factor = cholesky(curvature, 1e-14 * curvature.diagonal())
        if factor is None or not np.isfinite(factor).all():
            raise np.linalg.LinAlgError("the fit ran away")
        self.root: Array = lapack.dtrtri(factor, lower=1)[0]

        leverages, share = [], np.zeros_like(self.root)  # the readings' share of H
        for block in self._readings:
            whitened = blas.dtrmm(1.0, self.root, block.jacobian().T, lower=1, overwrite_b=1)
            leverages.append(np.einsum("pn,pn->n", whitened, whitened))
            share += whitened @ whitened.T
        self.leverage: Array = np.concatenate(leverages)
        # Degrees of freedom that the readings have only because the equation is not yet tight.
        rest = share + (self.root * state.prior) @ self.root.T
        self.slack = float(self.leverage.sum() - np.vdot(share, rest))

        # Along each unknown's valley the field follows the unknown, and the equation still holds.
        # A network too stiff to follow one exactly makes H too sure, and holds the fit short of
        # the readings' optimum. So the errors come from what the readings alone say along it.
        pushes = -np.eye(len(self.root))[:, state.network.size :]
        moves, responses = self.respond(pushes)
        laplace = moves[state.network.size :]
        valleys = responses @ np.linalg.inv(laplace)
        covariance = np.linalg.inv(valleys.T @ valleys + np.diag(state.unknowns.prior))
        self.errors: Array = np.sqrt(np.abs(covariance.diagonal()))
        self.firmness: Array = laplace.diagonal() / self.errors**2  # 1 where both agree
        self.shortfall: Array = covariance @ (valleys.T @ self.misfits)

    def respond(self, pushes: Array) -> tuple[Array, Array]:
        """How the vector and the readings' misfits move when a column is added to the gradient."""
        moves = -self.root.T @ (self.root @ pushes)
        return moves, np.concatenate([block.jacobian() @ moves for block in self._readings])
