"""Collocation in one coordinate, where the equations can be met exactly."""

from dataclasses import replace

import numpy as np

from fieldgate.epinn.answers import Array
from fieldgate_training.epinn.collocation.fit import LOOSE, Collocation
from fieldgate_training.epinn.collocation.mesh import NODES, Mesh
from fieldgate_training.epinn.collocation.rows import Block
from fieldgate_training.epinn.fit.estimate import Estimate, FitFailedError, Solution, Weights
from fieldgate_training.epinn.problem.domain import halved, in_cells, merged, subdivide

TIGHT = (1e5, 1e8, 1e12)
HEAVIEST_EQUATION = 1e18  # beyond this weight the residuals are rounding errors
MOST_COEFFICIENTS = 100_000
REFINING_STEPS = 200  # at the first mesh's size, after which refinement ends
ROUNDING = 1e-13  # of what a residual sums. To refine a cell for less would only make it worse
UNRESOLVED = 0.01  # a relative residual between the nodes that shows the splines to be no solution


class OrdinaryCollocation(Collocation):
    precision = 1e-7
    tolerance = 0.02
    _work = 0.0

    def run(self, weights: Weights) -> Estimate:
        if not self.tightness:
            self._first_size = max(self.mesh.inner, 1000)
            for tightness, defect in zip((*LOOSE, 1e3), (np.inf, 0.1, UNRESOLVED), strict=True):
                self._solve_and_refine(weights, tightness, defect)
        heaviest = max(HEAVIEST_EQUATION / self._data_precision(weights.sigma), TIGHT[0])
        shares = weights.sigma / self.task.spreads[self.task.which]
        defect = np.clip(0.03 * np.median(shares) if len(shares) else 0, self.precision, 1e-4)
        for tightness in np.unique(np.minimum(TIGHT, heaviest)):
            self._solve_and_refine(weights, tightness, defect)
        # A fit can also meet every reading by making the equations' terms vanish.
        for block in self.rows.blocks:
            block.normalise(self.vector, self.scales)
        left = (
            np.abs(block.relative(self.vector)).mean()
            for block in self.rows.blocks[: len(self.scales)]
        )
        if max(self._defects().max(), *left) > UNRESOLVED:
            raise FitFailedError
        for _ in range(12):
            self._estimate(weights)
            if not self.smoothness or self._reweigh_priors()[0]:
                return self.estimate
            self._solve(weights, self.tightness)
        return self._estimate(weights)

    def solution(self) -> Solution:
        return self._compared([subdivide(self.mesh.breaks[0], 2)], "collocation on a finer mesh")

    def _first_breaks(self) -> list[Array]:
        """Where the readings crowd, as at the start of a reaction, the solution changes fast."""
        read = np.unique(self.task.points)
        cells = max(16, min(len(read) // 4 or 150, 150), self.start.detail[0] // 2)
        read = read[:: max(len(read) // cells, 2)]
        crowded = read[np.diff(read, append=np.inf) < 0.4 / cells]
        return [merged(np.linspace(-1, 1, cells + 1), crowded)]

    def _with_features(self, breaks: list[Array], vector: Array) -> Mesh:
        task = self.task
        (features,) = task.features(self.unknowns.constants(vector))
        stated = [place[0] for each in task.equations.conditions for place in each.places]
        changes = task.changes(0)
        size = len(changes) * len(NODES) * len(self.scales) * task.run_count
        required = np.r_[
            features.breaks, stated, changes[: None if size < MOST_COEFFICIENTS else 0]
        ]
        breaks = [merged(breaks[0], required, features.edges)]
        return Mesh(task, self.unknowns, self.start.offsets, breaks, [features.edges])

    def _probe_count(self) -> int:
        """Each order of derivative leaves at most one value for the readings to settle."""
        return len(self.task.equations.states(0)) * self.task.run_count + 2

    def _solve_and_refine(self, weights: Weights, tightness: float, defect: float) -> None:
        while True:
            before = self.progress.steps
            self._solve(weights, tightness)
            self._work += (self.progress.steps - before) * self.mesh.inner / self._first_size
            split = self._defects() > defect
            large = self.mesh.inner * (1 + split.mean()) > MOST_COEFFICIENTS
            if self._work > REFINING_STEPS or large or not split.any():
                return
            self._move_to(replace(self.mesh, breaks=[halved(self.mesh.breaks[0], split)]))

    def _defects(self) -> Array:
        """How far the equations' relative residuals leave their course near each cell's ends.

        That counts for less in a narrow cell, where it adds up to little.
        """
        breaks = self.mesh.breaks[0]
        ends = np.array([-0.999, 0.9])
        extend = np.vander(ends, len(NODES)) @ np.linalg.inv(np.vander(NODES))
        points = in_cells(breaks, ends)[:, None]
        shape = self.task.run_count, len(breaks) - 1, -1
        worst = np.zeros(len(breaks) - 1)
        for block in self.rows.blocks[: len(self.scales)]:
            beside = Block(self.mesh, block.residual, points, np.ones(len(points)))
            inside, outside = (
                each.evaluate(block.residual.value, self.vector).reshape(shape)
                for each in (block, beside)
            )
            weights = block.weights.reshape(shape).min(axis=2, keepdims=True)
            defects = (np.abs(outside - inside @ extend.T) * weights).max(axis=(0, 2))
            terms = abs(block.jacobian(self.vector, np.ones(1))) @ np.abs(self.vector)
            worst = np.fmax(worst, defects - ROUNDING * terms.reshape(shape).max(axis=(0, 2)))
        return np.asarray(worst * np.minimum(1e3 * np.diff(breaks), 1) * (np.diff(breaks) > 1e-8))
