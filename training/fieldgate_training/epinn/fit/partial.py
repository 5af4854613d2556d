"""Collocation in two or three coordinates, where the equations are met as closely as matters."""

import logging
from copy import copy
from functools import partial

import numpy as np

from fieldgate.epinn.answers import Array
from fieldgate_training.epinn.fit.collocation import Collocation
from fieldgate_training.epinn.fit.estimate import Estimate, Solution, difference
from fieldgate_training.epinn.fit.mesh import Mesh
from fieldgate_training.epinn.fit.starts import Start
from fieldgate_training.epinn.problem.task import Task
from fieldgate_training.epinn.problem.unknowns import FIRST_SMOOTHNESS

FEWEST_CELLS = {2: 10, 3: 4}  # along each axis, by the number of coordinates
MOST_WORK, MOST_COEFFICIENTS = 3e9, 9000  # of one step
LOOSE = (0.1, 10)  # tightnesses, from a start
FIRST_TIGHT, LEAST_TIGHT, TIGHTEST = 100, 1e3, 1e7
ROUNDS = 24
STALLED = 0.7  # refinement of a large mesh ends if it leaves this share of the equations' χ²
SLACK = (1, 0.1)  # degrees of freedom that loose equations may leave, and share of all
RESOLVED = 5  # the equations' χ² below which the mesh's error does not matter
SETTLED_SMOOTHNESS = 2  # a factor
FIRST_PROBES, MOST_PROBES = 24, 300

log = logging.getLogger(__name__)


class PartialCollocation(Collocation):
    precision, starts = 3e-4, 3

    def __init__(self, task: Task, start: Start, patience: float) -> None:
        fewest = FEWEST_CELLS[task.domain.dimensions]
        super().__init__(
            task, start, [np.linspace(-1, 1, max(fewest, n) + 1) for n in start.detail], patience
        )
        # What the conditions leave open, such as an unmeasured inflow, is taken to be smooth.
        for j, name in enumerate(task.equations.solutions):
            own = self.vector[self.mesh.entries[j]] / self.scales[j]
            roughness = own @ (self.mesh.spaces[j].roughness @ own)
            self.smoothness[name] = min(FIRST_SMOOTHNESS, 1 / max(roughness, 1))
        self._probe_count, self._cap = FIRST_PROBES, np.inf

    def run(self, sigma: Array) -> Estimate:
        """Tighten while the readings bend the equations, and refine while the mesh does."""
        if not self.tightness:
            self._begin(sigma)
            for tightness in LOOSE:
                self._solve(sigma, tightness, tolerance=1.0)
        tightness, before = max(self.tightness, FIRST_TIGHT), self.equation_chi2
        refined = False
        for _ in range(ROUNDS):
            self._solve(sigma, tightness, tolerance=0.1, cap=self._cap)
            self._estimate(sigma)
            change, slack = self._reweigh_priors()
            freedom, chi2 = self.estimate.leverage.sum(), self.equation_chi2
            log.debug("slack %.2f of %.1f, smoothness %s", slack, freedom, self.smoothness)
            loose = slack > SLACK[0] + SLACK[1] * freedom or tightness < LEAST_TIGHT
            # The readings' pull on the equations falls as those tighten. The mesh's error grows.
            coarse = chi2 > RESOLVED + 3 * slack and (refined or chi2 > 1.2 * before or not loose)
            stalled = refined and chi2 > STALLED * before and self.mesh.work > MOST_WORK / 30
            refined, before = False, chi2
            if coarse and np.isinf(self._cap):
                refined = not stalled and self._refine()
                if not refined:
                    # Where no mesh resolves the solution, as in a corner in which conditions clash,
                    # the equations hold only as well as they can, and the errors allow for that.
                    self._cap = RESOLVED / np.sqrt(len(self.rows.weights))
            elif loose and tightness < (TIGHTEST if np.isinf(self._cap) else LEAST_TIGHT):
                tightness *= 10
            elif change < SETTLED_SMOOTHNESS:
                break
        else:  # the rounds ran out
            self._cap = RESOLVED / np.sqrt(len(self.rows.weights))
            self._solve(sigma, self.tightness, tolerance=0.1, cap=self._cap)
        return self._estimate(sigma)

    def solution(self) -> Solution:
        """Where the mesh may matter, a fit on a coarser one measures by how much."""
        error, doubt = None, np.zeros(self.unknowns.count)
        if np.isfinite(self._cap) or not self.task.groups:
            coarse = copy(self)
            coarse._move_to(self.mesh.coarsened())
            for _ in range(2):
                coarse._solve(self.estimate.sigma, self.tightness, tolerance=0.1, cap=self._cap)
            doubt = np.abs(coarse.vector[coarse.mesh.inner :] - self.estimate.vector)[: len(doubt)]
            error = partial(difference, self._mean, coarse._mean)
        residuals = self._fresh_residuals()
        return Solution(
            self._mean, self._variance, error, self.mesh.breaks, residuals, None, None, doubt
        )

    def _refine(self) -> bool:
        mesh: Mesh = self.mesh.refined(self.vector, self.scales)
        if mesh.work > MOST_WORK or mesh.inner > MOST_COEFFICIENTS:
            return False
        self._move_to(mesh)
        return True

    def _estimate(self, sigma: Array) -> Estimate:
        while True:
            estimate = super()._estimate(sigma)
            needed = 1.5 * estimate.leverage.sum() - self.mesh.size + self.mesh.inner
            if needed < self._probe_count or self._probe_count >= MOST_PROBES:
                return estimate
            self._probe_count = min(2 * self._probe_count, MOST_PROBES)

    def _probes(self) -> Array:
        """Random pulls on the readings, and random pulls anywhere."""
        rng, count = self.task.rng, self._probe_count
        noise = rng.normal(size=(len(self.task.values), min(count, len(self.task.values))))
        anywhere = np.zeros((self.mesh.size, count))
        for entries, scale in zip(self.mesh.entries, self.scales, strict=True):
            anywhere[entries] = rng.normal(size=(len(entries), count)) / scale
        return np.asarray(np.c_[self.objective.readings.T @ noise, anywhere])
