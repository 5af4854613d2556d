"""Levenberg–Marquardt over the splines' coefficients and the unknowns together."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from fieldgate.epinn.answers import Array
from fieldgate_training.epinn.collocation.linear import Augmented, Banded, Solve
from fieldgate_training.epinn.collocation.rows import Rows
from fieldgate_training.epinn.fit.estimate import FitFailedError, Weights
from fieldgate_training.epinn.problem.splines import Sparse

HELD = 1e30  # the damping that holds an entry in place
MOST_STEPS = 30
CORRECTIONS = 6  # of one step with the same factors, so that it follows a curved valley
LONGEST_LOG_STEP = 2  # an unknown that jumps to where its term vanishes never returns


@dataclass(frozen=True)
class Progress:
    vector: Array
    damping: float
    steps: int = 0


class Objective:
    """χ² of the readings + χ² of the equations and conditions + the priors."""

    def __init__(
        self, rows: Rows, weights: Weights, prior: Sparse, scale: Array, ridge: Array
    ) -> None:
        """`scale` is a large change of each entry. `ridge` keeps steps finite, without bias."""
        mesh = rows.mesh
        self.rows = rows
        self.prior = prior
        self.ridge = ridge
        self.readings = sparse.diags_array(1 / weights.sigma) @ rows.readings
        self.targets = (weights.values - mesh.offsets[mesh.task.which]) / weights.sigma
        self._metric = scale**-2.0
        self._metric[: mesh.inner] /= mesh.inner
        unbounded = np.full(mesh.inner, np.inf)
        self._low = np.r_[-unbounded, mesh.unknowns.low]
        self._high = np.r_[unbounded, mesh.unknowns.high]
        self._logs = mesh.inner + np.flatnonzero(mesh.unknowns.log)
        self.linear = (
            Augmented(self.readings, prior, scale)
            if mesh.ordinary
            else Banded(self.readings, prior, mesh.band, mesh.size - mesh.inner)
        )

    def evaluate(self, vector: Array) -> tuple[float, Array, Array]:
        """The loss, half the gradient of all but the equations' part, and the equations' rows."""
        misfits = self.readings @ vector - self.targets
        pull = self.prior @ vector
        residuals = self.rows.values(vector)
        loss = float(misfits @ misfits + residuals @ residuals + vector @ pull)
        return loss if np.isfinite(loss) else np.inf, misfits @ self.readings + pull, residuals

    def linearise(self, vector: Array) -> None:
        self.jacobian = self.rows.jacobian(vector)
        self.linear.set_rows(self.jacobian)

    def minimise(self, start: Progress, tolerance: float, held: Any) -> Progress:
        """Stop when a step gains under `tolerance`, in χ² where the readings fit as expected."""
        vector = start.vector
        damping = start.damping
        current = self.evaluate(vector)
        if np.isinf(current[0]):
            raise FitFailedError
        for step in range(1, MOST_STEPS + 1):  # noqa: B007
            self.linearise(vector)
            enough = tolerance * max(current[0] / max(len(self.targets), 100), 1)
            for attempt in range(10):  # noqa: B007
                trial, found = self._step(vector, current, damping, held, enough)
                if found[0] < current[0] + 1e-3 * enough:
                    break
                damping = max(10 * damping, 1e-6 * current[0], 1.0)
            else:
                break
            gained = current[0] - found[0] >= enough
            vector = trial
            current = found
            if not gained and (attempt or damping <= 1):
                break
            damping = max(damping / (3 if attempt else 10 if gained else 1e3), 1e-4)
        return Progress(vector, min(damping, max(start.damping, 1.0)), start.steps + step)

    def _step(
        self,
        vector: Array,
        current: tuple[float, Array, Array],
        damping: float,
        held: Any,
        enough: float,
    ) -> tuple[Array, tuple[float, Array, Array]]:
        best = vector, (np.inf, *current[1:])
        try:
            solve, diagonal = self._factor(
                vector, current, self.ridge + damping * self._metric, held
            )
        except np.linalg.LinAlgError:
            return best
        trial = vector
        found = current
        for _ in range(1 + CORRECTIONS):
            trial = trial + solve(found[1] + diagonal * (trial - vector), found[2])
            trial = np.clip(trial, self._low, self._high)
            found = self.evaluate(trial)
            far = (np.abs(trial - vector)[self._logs] > LONGEST_LOG_STEP).any()
            gain = best[1][0] - found[0]
            if far or not gain > 0:
                break
            best = trial, found
            if gain < enough:
                break
        return best

    def _factor(
        self, vector: Array, current: tuple[float, Array, Array], diagonal: Array, held: Any
    ) -> tuple[Solve, Array]:
        """An unknown at an end of its range is held there if the step would take it further."""
        diagonal = np.where(held, HELD, diagonal)
        while True:
            solve = self.linear.factor(diagonal)
            at_low = vector <= self._low
            at_high = vector >= self._high
            step = solve(*current[1:]) if (at_low | at_high).any() else 0
            leaving = ((at_low & (step < 0)) | (at_high & (step > 0))) & (diagonal < HELD)
            if not leaving.any():
                return solve, np.where(diagonal < HELD, diagonal, 0)
            diagonal = np.where(leaving, HELD, diagonal)

    def modes(self, vector: Array, probes: Array) -> Array:
        """Directions of unit variance that span H⁻¹·probes, where H is the curvature."""
        self.linearise(vector)
        for floor in (0, 1e-4, 1e-2, 1):
            try:
                self.solve = self.linear.factor(self.ridge + floor * self._metric)
                break
            except np.linalg.LinAlgError:
                continue
        else:
            raise FitFailedError
        modes = self.solve(probes, np.zeros((self.jacobian.shape[0], probes.shape[1])))
        if not np.isfinite(modes).all():
            raise FitFailedError
        variances = -(probes * modes).sum(axis=0)
        for _ in range(2):  # the second pass removes the rounding of the first
            readings = self.readings @ modes
            equations = self.jacobian @ modes
            priors = self.prior @ modes + self.ridge[:, None] * modes
            gram = readings.T @ readings + equations.T @ equations + modes.T @ priors
            norms = np.sqrt(np.abs(gram.diagonal())) + 1e-150
            sizes, rotation = np.linalg.eigh(gram / np.outer(norms, norms))
            kept = sizes > 1e-13 * sizes.max()
            modes = (modes / norms) @ (rotation[:, kept] / np.sqrt(sizes[kept]))
        if (((probes.T @ modes) ** 2).sum(axis=1) < variances / 4).any():
            raise FitFailedError  # rounding would pass for certainty
        return modes
