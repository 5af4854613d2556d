"""Tests that a field could be a solution for some admissible coefficient, however unfamiliar."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import max_pool2d

from fieldgate_training.gate.autoencoder.tails import tail
from fieldgate_training.gate.data.noise import white_noise
from fieldgate_training.gate.data.sampling import in_chunks
from fieldgate_training.gate.physics.grid_physics import GridPhysics, Wall, surrounded
from fieldgate_training.gate.physics.minima import deepest_basin, deepest_pit, lowest
from fieldgate_training.gate.repeatable import largest, root_mean_square

MARGIN = 1.1  # a limit is this much over the clean fields' tail, and at least as below
LEAST_LIMITS = {
    "residual": 1e-3,  # in units of the equation's typical term
    "worst residual": 4e-3,
    "missed condition": 1.2,  # the rest are in units of the noise
    "below the boundary": 4.5,
    "pit": 2.8,
}
# A rougher solution has a larger discretisation error: up to this share of an equation's terms
# or of the last step before a wall, and three times as much at one point.
ROUGHNESS = 0.05
CAUTION = 1.3  # on a field's own noise
QUIETEST = 0.3  # that noise's least share of the largest


class Measure(NamedTuple):
    kind: str  # a key of LEAST_LIMITS
    text: str  # of its equation or condition


PIT = Measure("pit", "")


class Possibility(nn.Module):
    """Gives each measure as a multiple of its limit, in one column or more. Above 1 fails."""

    def __init__(self, physics: GridPhysics, noise: Tensor, clean: Tensor, exists: Tensor) -> None:
        super().__init__()
        self.physics = physics
        self.noise = float(noise.max())
        walls = [wall for wall in physics.walls if physics.is_known(wall.residual)]
        self.walls = {wall: wall_noise(physics, wall, clean[:64], noise) for wall in walls}
        self.minima = physics.spec.maximum_principle
        self.floor = physics.lowest_boundary_value(clean) if self.minima else None
        self.limits: dict[Measure, float] = {}
        self.measures = list(self(clean[:1], exists))
        if self.measures:
            values = in_chunks(
                lambda part: torch.stack([v.amax(1) for v in self(part, exists).values()], 1), clean
            )
            self.limits = {
                measure: max(LEAST_LIMITS[measure.kind], MARGIN * high)
                for measure, high in zip(self.measures, tail(values).tolist(), strict=True)
            }

    def forward(self, fields: Tensor, present: Tensor) -> dict[Measure, Tensor]:
        breaches = self._equations(fields, present) | self._conditions(fields)
        if self.floor is not None:
            measure = Measure("below the boundary", self.floor[1])
            below = self.floor[0] - lowest(fields, present)
            breaches[measure] = below / (self.noise * self._limit(measure))
        if self.minima:
            # A quiet field shows a shallower pit. In a rough one, the estimate meets its cap.
            noise = white_noise(fields).clamp(QUIETEST * self.noise, self.noise / CAUTION)
            depth = torch.cat([deepest_pit(fields, present), deepest_basin(fields, present)], 1)
            breaches[PIT] = depth / (noise * (CAUTION * self._limit(PIT)))
        return breaches

    def worst_condition(self, fields: Tensor) -> Tensor:
        return torch.cat([*self._conditions(fields).values()], 1).amax(1, keepdim=True).relu()

    def _limit(self, measure: Measure) -> float:
        return self.limits.get(measure, 1.0)

    def _equations(self, fields: Tensor, present: Tensor) -> dict[Measure, Tensor]:
        physics = self.physics
        values = {}
        for equation in physics.testable:
            whole = surrounded(present)
            residual = physics.residual(equation, fields, {}) * whole
            terms = physics.term_sizes(equation, fields) * whole
            overall = root_mean_square(residual, whole)
            rough = ROUGHNESS * root_mean_square(terms, whole)
            nearby = 3 * ROUGHNESS * max_pool2d(terms[:, None], 3, 1, 1)[:, 0]
            values[Measure("residual", equation.text)] = overall * (overall > rough)
            worst = largest(residual * (residual.abs() > nearby))
            values[Measure("worst residual", equation.text)] = worst
        return {measure: value / self._limit(measure) for measure, value in values.items()}

    def _conditions(self, fields: Tensor) -> dict[Measure, Tensor]:
        """By how much each condition is missed, the same way, all along one of its walls.

        An unfamiliar coefficient spoils the extrapolation to a wall here and there; an offset or a
        tilt does so everywhere.
        """
        breaches = {}
        for text in dict.fromkeys(wall.text for wall in self.walls):
            measure = Measure("missed condition", text)
            misses = []
            walls = [wall for wall in self.walls if wall.text == text]
            residual = self.physics.evaluate(walls[0].residual, fields, {})
            for name in dict.fromkeys(wall.axis for wall in walls):
                axis = self.physics.stencils.axis(name)
                lines = []
                for wall in (wall for wall in walls if wall.axis == name):
                    value, step = axis.at(wall.position)
                    slack = ROUGHNESS * step
                    unit = self.walls[wall] * self._limit(measure)
                    lines += [(a * value + b * slack) / unit for a in (1, -1) for b in (1, -1)]
                along = torch.stack(lines) @ (residual if axis.dim == -2 else residual.mT)
                misses.append(along.reshape(fields.shape[0], len(lines) // 2, -1).amin(2))
            breaches[measure] = torch.cat(misses, 1)
        return breaches


def wall_noise(physics: GridPhysics, wall: Wall, fields: Tensor, noise: Tensor) -> float:
    """What sensor noise alone does to a condition's residual."""
    noisy = fields + noise[:, None, None] * torch.randn_like(fields)
    change = physics.at_wall(wall, noisy, {})[0] - physics.at_wall(wall, fields, {})[0]
    return max(float(change.double().std()), 1e-30)
