"""Where the equation and its conditions are imposed."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from fieldgate.epinn.answers import Array
from fieldgate.errors import ProblemError
from fieldgate_training.epinn.joint.constraints import Constraint
from fieldgate_training.epinn.joint.rows import ResidualRows
from fieldgate_training.epinn.joint.scales import Scales
from fieldgate_training.epinn.joint.solver import State
from fieldgate_training.epinn.problem.equations import Place

POINTS_A_WEIGHT = (1.0, 2.0, 2.5)  # for the equation, by the number of coordinates
POINTS_A_CONDITION = (1, 48, 200)  # by the number of coordinates that are left free
SURVEY = 8  # fresh points that are looked at, for each one that is kept
CORNER = 0.15
GOLDEN = (1.6180339887, 1.3247179572, 1.2207440846)


@dataclass(frozen=True)
class Collocation:
    constraints: list[Constraint]
    scales: Scales
    rng: np.random.Generator

    def survey(self, state: State) -> list[ResidualRows]:
        """Fresh points for each constraint, weighted so that its squares sum to their mean."""
        dimensions = len(self.scales.half)
        waves = state.network.layers(state.vector)[0][:-1, : state.network.sines]
        for_waves = int(min(4 * np.abs(waves).max(initial=0), 4000))
        surveys = []
        for constraint in self.constraints:
            free = dimensions - len(constraint.places[0])
            count = (
                POINTS_A_CONDITION[free]
                if free < dimensions
                else int(POINTS_A_WEIGHT[free - 1] * state.network.size)
            )
            count = SURVEY * (count + for_waves) if free else 1
            faces = [self._on(place, count) for place in constraint.places]
            points = np.stack(faces, axis=1).reshape(-1, dimensions)  # any first few are even
            rows = self.rows(constraint, points, state)
            surveys.append(rows.pick(slice(None), self._taper(rows.points) / np.sqrt(count)))
        return surveys

    def choose(self, survey: ResidualRows, misfits: Array, precision: float) -> ResidualRows:
        """Some of a survey's points: half spread evenly, and half where the fit is hard."""
        if len(misfits) < SURVEY * 4:
            return survey.pick(slice(None), np.sqrt(precision))
        half = len(misfits) // (2 * SURVEY)
        # Bends draw points too: their residual is small only for as long as they are watched.
        bends = np.linalg.norm(survey.sizes, axis=0) * survey.weight
        odds = np.abs([misfits, bends])[:, half:].clip(1e-50, 1e50) ** 1.5
        odds = (odds / odds.sum(axis=1, keepdims=True)).sum(axis=0)
        worst = half + self.rng.choice(len(odds), half, replace=False, p=odds / odds.sum())
        return survey.pick(np.r_[:half, worst], np.sqrt(precision * SURVEY))

    def rows(self, residual: Constraint, points: Array, state: State) -> ResidualRows:
        channels = state.channels(points, residual.jet)
        typical = np.maximum(np.median(np.abs(channels), axis=1, keepdims=True), 1)
        coordinates = np.ascontiguousarray(self.scales.outward(points).T)
        sizes = np.hypot(typical, channels)
        rows = ResidualRows(residual, points, coordinates, channels, sizes, np.ones(len(points)))
        # An early fit may stray where, say, sqrt(u) has no value. Those points wait.
        defined = np.isfinite(rows.values(channels, state.estimates))
        if not defined.any():
            raise ProblemError(
                f"{residual.key}: it has no finite value near the readings; "
                "look for a division by zero, or a root or logarithm of a negative number"
            )
        return rows.pick(defined)

    def _on(self, place: Place, count: int) -> Array:
        free = [axis for axis in range(len(self.scales.half)) if axis not in place]
        points = np.empty((count, len(self.scales.half)))
        points[:, list(place)] = list(place.values())
        if free:
            points[:, free] = even_points(count, len(free), self.rng)
        return points

    def _taper(self, points: Array) -> Array:
        """Fade out where two conditions meet, as they often contradict each other there."""
        taper = np.ones(len(points))
        for one, other in combinations(self.constraints[1:], 2):
            for first, second in ((a, b) for a in one.places for b in other.places):
                if not first.keys() & second.keys():
                    corner = first | second
                    offset = (points[:, list(corner)] - list(corner.values())) / CORNER
                    squared = (offset**2).sum(axis=1)
                    taper = np.minimum(taper, squared**2 / (1 + squared**2))
        return taper


def even_points(count: int, dimensions: int, rng: np.random.Generator) -> Array:
    """A low-discrepancy sequence in the scaled domain, with a few points along its very edge."""
    strides = GOLDEN[dimensions - 1] ** -np.arange(1.0, dimensions + 1)
    unit = (rng.random(dimensions) + np.arange(count)[:, None] * strides) % 1
    return np.asarray(np.clip(1.01 * (2 * unit - 1), -0.9999, 0.9999))
