"""A fit of splines to the readings and the equations at once, which needs no conditions.

The equations start loose, so that the splines follow the readings and lead rough guesses to the
right unknowns. They are tightened, and the mesh is refined, until neither changes the answer.
"""

import logging
from abc import ABC, abstractmethod
from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from fieldgate.epinn.answers import Array
from fieldgate_training.epinn.collocation.mesh import Mesh
from fieldgate_training.epinn.collocation.objective import Objective, Progress
from fieldgate_training.epinn.collocation.rows import Rows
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
from fieldgate_training.epinn.fit.starts import Start
from fieldgate_training.epinn.problem.domain import Grid
from fieldgate_training.epinn.problem.equations import bounded
from fieldgate_training.epinn.problem.splines import Sparse
from fieldgate_training.epinn.problem.task import Task
from fieldgate_training.epinn.problem.unknowns import LINEAR_PRIOR, embed

log = logging.getLogger(__name__)

LOOSE = (0.1, 10)  # the first tightnesses: what the equations weigh, against all the readings
SMOOTHEST_SOLUTION = 1e2  # the largest weight of its roughness


class Collocation(ABC):
    precision: float
    tolerance: float  # the gain in χ² at which the steps end
    estimate: Estimate

    def __init__(self, task: Task, start: Start, patience: float) -> None:
        """The fit fails if it takes more steps than `patience` while the equations are loose."""
        self.task = task
        self.start = start
        self.patience = patience
        self.unknowns = start.unknowns
        self.scales = start.scales.copy()
        self.smoothness = dict.fromkeys(self.unknowns.fields, FIRST_SMOOTHNESS)
        self.tightness = 0.0
        self.cap = np.inf  # the χ² beyond which a row counts ever less
        self.mesh = mesh = self._with_features(self._first_breaks(), start.unknowns.start)
        self.rows = Rows(mesh)
        vector = np.r_[np.zeros(mesh.inner), self.unknowns.start]
        for (j, run), curve in start.curves.items():
            vector[mesh.entries[j][:, run]] = mesh.spaces[j].project(curve) - start.offsets[j]
        self.progress = Progress(vector, 1.0)

    @abstractmethod
    def run(self, weights: Weights) -> Estimate: ...

    @abstractmethod
    def solution(self) -> Solution: ...

    @abstractmethod
    def _first_breaks(self) -> list[Array]: ...

    @abstractmethod
    def _with_features(self, breaks: list[Array], vector: Array) -> Mesh:
        """A mesh like this, which also has a break wherever the equations or inputs need one."""

    @abstractmethod
    def _probe_count(self) -> int:
        """Of the random directions that span the fit's uncertainty, beside the unknowns."""

    @property
    def vector(self) -> Array:
        return self.progress.vector

    def held(self, entry: int, value: float, weights: Weights) -> Self:
        other = self._copy()
        step = self.modes @ self.estimate.towards(entry, value)
        near = np.abs(step[self.mesh.inner :]) < 3 * self.unknowns.sizes(self.estimate.vector)
        held = np.arange(self.mesh.size) == self.mesh.inner + entry
        other.progress = Progress(np.where(held, value, self.vector + step * near.all()), 1.0)
        other._solve(weights, self.tightness, held)
        other._estimate(weights)
        return other

    def for_task(self, task: Task) -> Self:
        other = self._copy()
        other.task = task
        other._move_to(other._with_features(self.mesh.breaks, self.estimate.vector))
        other.tightness = LOOSE[-1]
        other.cap = np.inf
        return other

    def mean(self, grid: Grid) -> Array:
        values = [each[..., 0] for each in self.mesh.on_grid(self.vector[:, None], grid)]
        solutions = map(np.add, values, self.mesh.offsets)
        declared = self.task.equations.fields.values()
        return np.stack([*solutions, *map(bounded, declared, values[len(self.scales) :])])

    def term_effects(self) -> Effects:
        terms, added = self.rows.terms(self.vector, self.scales)
        moves = self.objective.solve(np.zeros((self.mesh.size, terms.shape[1])), terms)
        constants = moves[self.mesh.inner :][: self.unknowns.count]
        return Effects(self.rows.readings @ moves, constants, added)

    def _copy(self) -> Self:
        other = copy(self)
        other.rows = Rows(self.mesh)
        other.scales = self.scales.copy()
        other.smoothness = dict(self.smoothness)
        return other

    def _compared(self, breaks: list[Array], method: str | None = None) -> Solution:
        """With a second fit on another mesh, which measures how much the mesh matters."""
        other = self._copy()
        other._move_to(replace(self.mesh, breaks=breaks))
        for _ in range(2):
            other._solve(self.estimate.weights, self.tightness)
        moved = (other.vector[other.mesh.inner :] - self.estimate.vector)[: self.unknowns.count]
        return Solution(self.mean, self._variance, other.mean, method, abs(moved))

    def _data_precision(self, sigma: Array) -> float:
        each = self.task.by_solution.items()
        return (
            sum(len(own) * (self.task.spreads[j] / np.median(sigma[own])) ** 2 for j, own in each)
            or 1e4
        )

    def _solve(self, weights: Weights, tightness: float, held: Any = False) -> None:
        mesh = self.mesh
        rows = self.rows
        self.tightness = tightness
        self._rescale()
        for block in rows.blocks:
            block.normalise(self.vector, self.scales)
        rows.weights = np.sqrt(rows.shares * tightness * self._data_precision(weights.sigma))
        rows.weights /= np.sqrt(1 + rows.values(self.vector) ** 2 / self.cap)
        border = self.vector[mesh.inner :]
        scale = np.r_[np.empty(mesh.inner), self.unknowns.sizes(border)]
        for entries, size in zip(mesh.entries, self.scales, strict=True):
            scale[entries] = size
        ridge = (LINEAR_PRIOR * scale[: mesh.inner]) ** -2.0 / mesh.inner
        self.forms = self._forms()
        priors = (self.smoothness[name] * form for name, form in self.forms.items())
        prior = sum(priors, sparse.csr_array((mesh.size, mesh.size)))
        ridge = np.r_[ridge, self.unknowns.ridge(border)]
        self.objective = Objective(rows, weights, prior, scale, ridge)
        loose = tightness <= LOOSE[-1]
        self.progress = self.objective.minimise(
            self.progress, self.tolerance * (1 + 9 * loose), held
        )
        if loose and self.progress.steps > self.patience:
            raise FitFailedError
        self.equation_chi2 = float(np.sum(rows.values(self.vector) ** 2))
        cells = [len(each) - 1 for each in mesh.breaks]
        state = tightness, cells, self.progress.steps, self.equation_chi2
        log.debug("tightness %.0e, cells %s, %d steps, the equations' χ² %.3g", *state)

    def _rescale(self) -> None:
        for solution in np.flatnonzero(~self.task.measured):
            own = self.vector[self.mesh.entries[solution]]
            size = max(own.std(), 0.01 * abs(self.mesh.offsets[solution] + own.mean()))
            if own.std() > 0:
                self.scales[solution] = max(size, self.scales[solution] / 100)

    def _forms(self) -> dict[str, Sparse]:
        """The roughness of each function that has a smoothness prior."""
        mesh = self.mesh
        forms = self.unknowns.roughness(mesh.inner)
        for j, name in enumerate(self.task.equations.solutions):
            if name in self.smoothness:
                form = mesh.spaces[j].roughness / self.scales[j] ** 2
                forms[name] = sum(embed(form, own, mesh.size) for own in mesh.entries[j].T)
        return forms

    def _move_to(self, mesh: Mesh) -> None:
        self.progress = replace(self.progress, vector=self.mesh.transfer(self.vector, mesh))
        self.mesh = mesh
        self.rows = Rows(mesh)

    def _estimate(self, weights: Weights) -> Estimate:
        """The modes answer pulls on each unknown, on the readings at random, and anywhere."""
        mesh = self.mesh
        border = self.vector[mesh.inner :]
        count = self._probe_count()
        anywhere = np.zeros((mesh.size, count))
        for entries, scale in zip(mesh.entries, self.scales, strict=True):
            anywhere[entries] = self.task.rng.normal(size=(*entries.shape, count)) / scale
        noise = self.task.rng.normal(size=(len(weights.sigma), min(count, len(weights.sigma))))
        own = np.eye(mesh.size, len(border), -mesh.inner)
        probes = np.c_[own, self.objective.readings.T @ noise, anywhere]
        self.modes = self.objective.modes(self.vector, probes)
        fitted = mesh.offsets[self.task.which] + self.rows.readings @ self.vector
        self.estimate = Estimate(
            *(self.unknowns, border, weights, fitted, self.rows.readings @ self.modes),
            self.modes[mesh.inner :][: self.unknowns.count],
            self.equation_chi2 + float(self.vector @ (self.objective.prior @ self.vector)),
        )
        return self.estimate

    def _reweigh_priors(self) -> tuple[bool, float]:
        """Let the readings choose each smoothness.

        Says whether those have settled, and gives the degrees of freedom that the readings have
        only because the equations are loose.
        """
        rotation, shares = self.estimate.data_modes
        modes = self.modes @ rotation
        equations = ((self.objective.jacobian @ modes) ** 2).sum(axis=0)
        priors = {
            name: self.smoothness[name] * np.abs(np.einsum("im,im->m", modes, form @ modes))
            for name, form in self.forms.items()
        }
        total = sum(priors.values(), equations + self.objective.ridge @ modes**2)
        settled = True
        for name, form in self.forms.items():
            roughness = self.vector @ (form @ self.vector)
            most = SMOOTHEST_FIELD if name in self.unknowns.fields else SMOOTHEST_SOLUTION
            chosen = chosen_smoothness(self.estimate, priors[name] / total, roughness, most)
            if shares @ (priors[name] / total) > 1:  # or else this prior hardly matters
                settled &= 0.6 < chosen / self.smoothness[name] < 1 / 0.6
            self.smoothness[name] = chosen
        return settled, float(shares @ equations)

    def _variance(self, grid: Grid, root: Array) -> Array:
        directions = self.modes @ root
        parts = np.array_split(directions, directions.shape[1] // 16 + 1, axis=1)
        each = ([(v**2).sum(axis=-1) for v in self.mesh.on_grid(part, grid)] for part in parts)
        variance = np.asarray(sum(map(np.array, each)))
        splines = list(self.mesh.on_grid(self.vector[:, None], grid))
        for output, field in enumerate(self.task.equations.fields.values(), len(self.scales)):
            # The slope by a complex step, which is exact.
            variance[output] *= (bounded(field, splines[output][..., 0] + 1e-20j).imag * 1e20) ** 2
        return variance
