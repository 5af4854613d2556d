"""Least squares over the unknowns alone, with a solver giving the solution for each trial."""

from copy import copy
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import least_squares

from fieldgate.epinn.answers import Array
from fieldgate_training.epinn.fit.estimate import (
    FIRST_SMOOTHNESS,
    SMOOTHEST_FIELD,
    Effects,
    Estimate,
    FitFailedError,
    Solution,
    Weights,
    chosen_smoothness,
)
from fieldgate_training.epinn.problem.domain import Grid
from fieldgate_training.epinn.problem.equations import bounded
from fieldgate_training.epinn.problem.task import Task
from fieldgate_training.epinn.problem.unknowns import Unknowns
from fieldgate_training.epinn.shooting.solver import Solver

ROUNDS = 10  # of refining the mesh and choosing the smoothness of fields
ROUGH_MESH = 1e-2  # its error in spreads, while the unknowns are rough
FINE_MESH = 0.1  # and at the end, as a share of the noise
LAST_GAIN = 1e-3  # in χ²: a step that would gain less is lost in the integrator's own error


class _ConvergedError(Exception):
    """Ends the minimisation, at the step that it holds."""


class Shooting:
    def __init__(self, solver: Solver, unknowns: Unknowns, start: Array) -> None:
        self.solver = copy(solver)
        self.task = solver.task
        self.unknowns = unknowns
        self.precision = solver.precision
        self.vector = start
        self._step = max(1e-7, self.precision / 3)  # of finite differences, in an entry
        self._roots = {k: _root(form.toarray()) for k, form in unknowns.roughness().items()}
        self._smoothness = dict.fromkeys(self._roots, FIRST_SMOOTHNESS)
        self._rough = bool(self.task.by_solution)
        self.solver.adapt(unknowns, start, np.full(len(solver.sizes), ROUGH_MESH))

    def run(self, weights: Weights) -> Estimate:
        """The first run keeps to its mesh, as another start may do better."""
        for _ in range(ROUNDS):
            converged = self._minimise(weights)
            reweighed = self._choose_smoothness()
            refined = not self._rough and self.solver.adapt(
                self.unknowns, self.vector, self._aims()
            )
            if not (refined or reweighed) and (converged or self._rough or self.solver.march):
                break
        self._rough = False
        return self.estimate

    def held(self, entry: int, value: float, weights: Weights) -> "Shooting":
        other = self.for_task(self.task)
        step = self._modes @ self.estimate.towards(entry, value)
        if (np.abs(step) < 3 * self.unknowns.sizes(self.vector)).all():
            other.vector = self.vector + step
        other.vector = np.where(np.arange(len(step)) == entry, value, other.vector)
        other._minimise(weights, entry)
        return other

    def for_task(self, task: Task) -> "Shooting":
        other = copy(self)
        other.solver = copy(self.solver)
        other.task = other.solver.task = task
        other._smoothness = dict(self._smoothness)
        other._rough = True
        return other

    def mean(self, grid: Grid, solver: Solver | None = None) -> Array:
        return self._outputs(solver or self.solver, self.vector[:, None], grid)[..., 0]

    def term_effects(self) -> Effects:
        estimate = self.estimate
        terms = self.solver.terms
        vectors = np.repeat(self.vector[:, None], terms + 1, axis=1)
        epsilons = self._step * np.eye(terms, terms + 1, 1)
        values = self.solver.at_readings(self.unknowns, vectors, epsilons)
        direct = np.nan_to_num((values[:, 1:] - values[:, :1]) / self._step, posinf=0, neginf=0)
        refit = -estimate.whitened.T @ (direct / estimate.sigma[:, None])
        return Effects(direct + estimate.slopes @ refit, estimate.moves @ refit)

    def solution(self) -> Solution:
        estimate = self.estimate
        finer = self.solver.finer()
        change = finer.at_readings(self.unknowns, self.vector[:, None])[:, 0] - estimate.fitted
        bias = np.abs(estimate.moves @ estimate.whitened.T @ np.nan_to_num(change / estimate.sigma))
        second = partial(self.mean, solver=finer)
        return Solution(self.mean, self._variance, second, finer.method, bias)

    def linearised(self, vector: Array) -> tuple[Array, Array]:
        """The solution at the readings, and its slope by each entry."""
        values = self.solver.at_readings(self.unknowns, self._around(vector))
        slopes = (values[:, 1:] - values[:, :1]) / self._step
        if not self.solver.march:  # a formula is cheap, and may need all its digits
            behind = self.solver.at_readings(self.unknowns, self._around(vector, -1))
            slopes = (values[:, 1:] - behind[:, 1:]) / (2 * self._step)
        if not np.isfinite(slopes).all():
            raise FitFailedError
        return values[:, 0], slopes

    def _around(self, vector: Array, sign: int = 1) -> Array:
        return np.asarray(
            vector[:, None] + sign * self._step * np.eye(len(vector), len(vector) + 1, 1)
        )

    def _outputs(self, solver: Solver, vectors: Array, grid: Grid) -> Array:
        outputs = list(solver.on_grid(self.unknowns, vectors, grid))
        for field in self.unknowns.fields.values():
            spline = field.unit * field.space.on_grid(vectors[field.entries], grid)
            outputs.append(np.broadcast_to(bounded(field.declared, spline), outputs[0].shape))
        return np.stack(outputs)

    def _variance(self, grid: Grid, root: Array) -> Array:
        values = self._outputs(self.solver, self._around(self.vector), grid)
        slopes = (values[..., 1:] - values[..., :1]) / self._step
        return np.asarray(((slopes @ (self._modes @ root)) ** 2).sum(axis=-1))

    def _prior_rows(self) -> Array:
        rows = (np.sqrt(self._smoothness[name]) * root for name, root in self._roots.items())
        return np.vstack([np.empty((0, len(self.vector))), *rows])

    def _minimise(self, weights: Weights, held: Any = None) -> bool:
        """By SciPy's trust-region method, which says whether it converged."""
        unknowns = self.unknowns
        prior = self._prior_rows()
        formula = not self.solver.march
        margin = 1e-9 * np.minimum(unknowns.high - unknowns.low, 1)
        origin = np.clip(self.vector, unknowns.low + margin, unknowns.high - margin)
        moving = np.arange(len(origin)) != held
        free = np.eye(len(origin))[:, moving]
        # An unknown that the readings do not feel would drift to where the solver is slow.
        restraint = (free / (10 * unknowns.sizes(origin)[:, None]))[
            : 0 if formula else unknowns.count
        ]
        scale = np.where(unknowns.log, 1, np.maximum(np.abs(origin[: unknowns.count]), 1))
        scale = np.r_[scale, np.full(len(origin) - unknowns.count, 3.0)]
        last: dict[bytes, tuple[Array, Array]] = {}

        def rows(step: Array, fitted: Array | None = None) -> Array:
            vector = origin + free @ step
            if fitted is None:
                fitted = self.solver.at_readings(unknowns, vector[:, None])[:, 0]
            misfits = (fitted - weights.values) / weights.sigma
            return np.asarray(np.r_[misfits, prior @ vector, restraint @ step])

        def jacobian(step: Array) -> Array:
            last.clear()
            fitted, slopes = last[step.tobytes()] = self.linearised(origin + free @ step)
            matrix = np.r_[np.r_[slopes / weights.sigma[:, None], prior] @ free, restraint]
            left = rows(step, fitted)
            gain = np.sum((np.linalg.qr(matrix).Q.T @ left) ** 2)
            if gain <= (1e-12 if formula else LAST_GAIN) * np.mean(left**2):
                raise _ConvergedError(step)
            return np.asarray(matrix)

        step = np.zeros(free.shape[1])
        bounds = [(each - origin)[moving] for each in (unknowns.low, unknowns.high)]
        converged = True
        try:
            if len(step):
                result = least_squares(
                    *(rows, step, jacobian, bounds),
                    x_scale=scale @ free,
                    ftol=1e-14 if formula else LAST_GAIN / len(weights.sigma),
                    xtol=1e-14 if formula else 1e-8,
                    gtol=None,
                    max_nfev=400 if formula else 50,
                )
                step, converged = result.x, result.success
        except _ConvergedError as end:
            step = end.args[0]
        except ValueError as error:
            raise FitFailedError from error
        self.vector = origin + free @ step
        self._fitted, self._slopes = last.get(step.tobytes()) or self.linearised(self.vector)
        self._estimate(weights)
        return converged

    def _estimate(self, weights: Weights) -> None:
        prior = self._prior_rows()
        ridge = np.diag(np.sqrt(self.unknowns.ridge(self.vector)))
        triangle = np.linalg.qr(np.r_[self._slopes / weights.sigma[:, None], prior, ridge], "r")
        self._modes = solve_triangular(triangle, np.eye(len(triangle)))
        self.estimate = Estimate(
            *(self.unknowns, self.vector, weights, self._fitted, self._slopes @ self._modes),
            self._modes[: self.unknowns.count],
            float(np.sum((prior @ self.vector) ** 2)),
        )

    def _choose_smoothness(self) -> bool:
        """On the linearised problem, where it is cheap. Says whether a weight changed much."""
        before = dict(self._smoothness)
        for _ in range(ROUNDS if before else 0):
            estimate = self.estimate
            prior = self._prior_rows() @ self._modes
            pull = estimate.whitened.T @ (estimate.misfits / estimate.sigma)
            vector = self.vector + self._modes @ (
                pull - prior.T @ (self._prior_rows() @ self.vector)
            )
            modes = self._modes @ estimate.data_modes[0]
            held = {
                k: self._smoothness[k] * ((r @ modes) ** 2).sum(0) for k, r in self._roots.items()
            }
            total = sum(held.values(), self.unknowns.ridge(self.vector) @ modes**2)
            for name, root in self._roots.items():
                roughness = np.sum((root @ vector) ** 2)
                shares = held[name] / total
                self._smoothness[name] = chosen_smoothness(
                    estimate, shares, roughness, SMOOTHEST_FIELD
                )
            self._estimate(estimate.weights)
        return any(not 0.5 < self._smoothness[name] / before[name] < 2 for name in before)

    def _aims(self) -> Array:
        """For the mesh's error in each solution, as a share of its spread."""
        task = self.task
        misfits = self.estimate.misfits
        shares = [misfits[own].std() / task.spreads[j] for j, own in task.by_solution.items()]
        aim = max(FINE_MESH * min(shares, default=0), self.precision)
        return np.where(task.measured | (not shares), aim, 10 * aim)


def _root(form: Array) -> Array:
    sizes, directions = np.linalg.eigh(form)
    kept = sizes > 1e-14 * sizes.max()
    return np.asarray((directions[:, kept] * np.sqrt(sizes[kept])).T)
