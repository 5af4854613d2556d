"""The Laplace approximation around a network's fit, which gives the error bars of its output."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import blas, lapack

from fieldgate.epinn.answers import Array
from fieldgate_training.epinn.joint.rows import ReadingRows, ResidualRows
from fieldgate_training.epinn.joint.solver import State, cholesky, gram


class Posterior:
    """With H = JᵀJ + prior = LLᵀ, `root` is L⁻¹: a variance is ‖L⁻¹∇‖², never negative."""

    def __init__(
        self, state: State, readings: Sequence[ReadingRows], physics: Sequence[ResidualRows]
    ) -> None:
        linear = [state.linearise(rows) for rows in readings]
        curvature = gram([*linear, *map(state.linearise, physics)], state.prior)
        factor = cholesky(curvature, 1e-14 * curvature.diagonal())
        if factor is None or not np.isfinite(factor).all():
            raise np.linalg.LinAlgError("the fit ran away")
        self.root: Array = lapack.dtrtri(factor, lower=1)[0]
        whitened = (blas.dtrmm(1.0, self.root, each.jacobian().T, lower=1) for each in linear)
        self.leverage: Array = np.concatenate([(each**2).sum(axis=0) for each in whitened])
