"""Collocation in two or three coordinates, where the equations are met as closely as matters."""

from dataclasses import replace

import numpy as np

from fieldgate.epinn.answers import Array
from fieldgate.errors import ProblemError
from fieldgate_training.epinn.collocation.fit import LOOSE, Collocation
from fieldgate_training.epinn.collocation.mesh import DEGREE, Mesh
from fieldgate_training.epinn.fit.estimate import FIRST_SMOOTHNESS, Estimate, Solution, Weights
from fieldgate_training.epinn.problem.domain import apply_along, merged, middles, regrade

MOST_WORK = 3e9  # operations in one step, for each run
MOST_COEFFICIENTS = 9000
TIGHT = (1e3, 1e7)  # the least and most tightness at the end
RESOLVED_CHI2 = 5  # of the equations: below this, the mesh's error does not matter
MOST_MODES = 300
NARROW = 0.005  # a term that needs cells like this must be resolved, or it would be dropped
TOO_NARROW = (
    "physics.equation: its terms have too many jumps or too narrow features to be solved. "
    "Widen them, or narrow the ranges of the coordinates"
)


class PartialCollocation(Collocation):
    precision = 3e-4
    tolerance = 0.1
    _probes = 24

    def run(self, weights: Weights) -> Estimate:
        """Tighten while the readings bend the equations, and refine while the mesh does."""
        if not self.tightness:
            # What the conditions leave open, such as an unmeasured inflow, is taken to be smooth.
            self.smoothness |= dict.fromkeys(self.task.equations.solutions, FIRST_SMOOTHNESS)
            for name, form in self._forms().items():
                self.smoothness[name] = min(
                    FIRST_SMOOTHNESS, 1 / max(self.vector @ form @ self.vector, 1)
                )
            for tightness in LOOSE:
                self._solve(weights, tightness)
        tightness = max(self.tightness, 10 * LOOSE[-1])
        before = self.equation_chi2
        refined = False
        for left in reversed(range(24)):
            self._solve(weights, tightness)
            freedom = self._estimate(weights).leverage.sum()
            settled, slack = self._reweigh_priors()
            chi2 = self.equation_chi2
            loose = slack > 1 + freedom / 10 or tightness < TIGHT[0]
            # The readings' pull on the equations falls as those tighten. The mesh's error grows.
            coarse = chi2 > RESOLVED_CHI2 + 3 * slack and (
                refined or chi2 > 1.2 * before or not loose
            )
            stalled = refined and chi2 > 0.7 * before and _load(self.mesh) > 1 / 30
            refined = False
            before = chi2
            if (coarse or left == 1) and np.isinf(self.cap):
                refined = left > 1 and not stalled and self._refine()
                if not refined and self._narrow:
                    raise ProblemError(TOO_NARROW)
                if not refined:
                    # Where no mesh resolves the solution, as in a corner in which conditions clash,
                    # the equations hold only as well as they can, and the errors allow for that.
                    self.cap = RESOLVED_CHI2 / np.sqrt(len(self.rows.weights))
            elif loose and tightness < TIGHT[bool(np.isinf(self.cap))]:
                tightness *= 10
            elif settled:
                break
        return self.estimate

    def solution(self) -> Solution:
        if np.isinf(self.cap) and self.task.by_solution:
            return Solution(self.mean, self._variance)
        pairs = zip(self.mesh.breaks, self.mesh.edges, strict=True)
        return self._compared([merged(regrade(own, 1.4, 1.0), edges) for own, edges in pairs])

    def _first_breaks(self) -> list[Array]:
        fewest = 10 if self.task.domain.dimensions == 2 else 4
        return [np.linspace(-1, 1, max(fewest, cells) + 1) for cells in self.start.detail]

    def _with_features(self, breaks: list[Array], vector: Array) -> Mesh:
        """The steps of held inputs are edges too, unless they are too many."""
        features = self.task.features(self.unknowns.constants(vector))
        for with_inputs in (None, 0):
            steps = (self.task.changes(a, held_only=True)[:with_inputs] for a in range(len(breaks)))
            edges = [np.union1d(own.edges, more) for own, more in zip(features, steps, strict=True)]
            required = (np.r_[f.details, own] for f, own in zip(features, edges, strict=True))
            finer = list(map(merged, breaks, required, edges))
            mesh = Mesh(self.task, self.unknowns, self.start.offsets, finer, edges)
            if _load(mesh) < 10:
                self._narrow = any((np.diff(each.details) < NARROW).any() for each in features)
                return mesh
        raise ProblemError(TOO_NARROW)

    def _refine(self) -> bool:
        """Shrink the cells where the highest derivative of a solution jumps most."""
        mesh = self.mesh
        space = mesh.spaces[0]
        scaled = self.vector[np.array(mesh.entries)] / self.scales[:, None, None]
        coefficients = np.moveaxis(scaled, 1, 0).reshape(*space.shape, -1)
        errors = []
        for axis, breaks in enumerate(mesh.breaks):
            rows = space.bases[axis].matrix(middles(breaks), DEGREE)
            highest = np.moveaxis(apply_along(rows, coefficients, axis), axis, 0)
            jumps = np.abs(np.diff(highest, axis=0)).reshape(len(breaks) - 2, -1).max(axis=1)
            jumps = np.pad(jumps * ~np.isin(breaks[1:-1], mesh.edges[axis]), 1, "edge")
            errors.append(np.maximum(jumps[1:], jumps[:-1]) * np.diff(breaks) ** DEGREE + 1e-300)
        aim = max(each.max() for each in errors) / 30
        shrinks = (np.clip((aim / each) ** (1 / (DEGREE + 1)), 0.5, 0.95) for each in errors)
        finer = (
            regrade(own, shrink, 0.3) for own, shrink in zip(mesh.breaks, shrinks, strict=True)
        )
        mesh = replace(mesh, breaks=list(map(merged, finer, mesh.edges)))
        if _load(mesh) < 1:
            self._move_to(mesh)
        return self.mesh is mesh

    def _estimate(self, weights: Weights) -> Estimate:
        while True:
            estimate = super()._estimate(weights)
            needed = 1.5 * estimate.leverage.sum() - len(estimate.vector)
            if needed < self._probes or self._probes >= MOST_MODES:
                return estimate
            self._probes = min(2 * self._probes, MOST_MODES)

    def _probe_count(self) -> int:
        return self._probes


def _load(mesh: Mesh) -> float:
    """Its size, as a share of the largest."""
    coefficients = mesh.inner / mesh.task.run_count
    work = coefficients * (mesh.band + mesh.size - mesh.inner) ** 2
    return float(work / MOST_WORK if coefficients < MOST_COEFFICIENTS else np.inf)
