"""Tests that a field could be a solution for some admissible coefficient, however unfamiliar."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import max_pool2d

from fieldgate_training.gate import tuning
from fieldgate_training.gate.autoencoder.tails import tail
from fieldgate_training.gate.data.noise import white_noise
from fieldgate_training.gate.optimise import in_chunks
from fieldgate_training.gate.physics.grid_physics import GridEquation, GridPhysics, Wall
from fieldgate_training.gate.physics.minima import deepest_basin, deepest_pit, lowest
from fieldgate_training.gate.repeatable import largest, root_mean_square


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
        self.walls = {
            wall: wall_noise(physics, wall, clean[: tuning.LEAST_FIELDS], noise) for wall in walls
        }
        self.minima = physics.spec.maximum_principle
        self.floor = physics.lowest_boundary_value(clean) if self.minima else None
        self.limits: dict[Measure, float] = {}
        self.measures = list(self(clean[:1], exists))
        if self.measures:
            values = in_chunks(
                lambda part: torch.stack([v.amax(1) for v in self(part, exists).values()], 1), clean
            )
            self.limits = {
                measure: max(tuning.LEAST_LIMITS[measure.kind], tuning.MARGIN * high)
                for measure, high in zip(self.measures, tail(values).tolist(), strict=True)
            }

    def forward(self, fields: Tensor, present: Tensor) -> dict[Measure, Tensor]:
        breaches = self._equations(fields, present) | self._boundary(fields, present)
        if self.minima:
            # A quiet field shows a shallower pit. In a rough one, the estimate meets its cap.
            noise = white_noise(fields).clamp(
                tuning.QUIETEST * self.noise, self.noise / tuning.CAUTION
            )
            depth = torch.cat([deepest_pit(fields, present), deepest_basin(fields, present)], 1)
            breaches[PIT] = depth / (noise * (tuning.CAUTION * self._limit(PIT)))
        return breaches

    def conditions_and_minima(self, fields: Tensor, present: Tensor) -> Tensor | None:
        """The worst of those tests, in the few operators that every field can afford."""
        breaches = [*self._boundary(fields, present).values()]
        if self.minima:
            limit = self.noise * self._limit(PIT)
            breaches.append(deepest_pit(fields, present) / limit)
        return torch.cat(breaches, 1).amax(1, keepdim=True).relu() if breaches else None

    def _limit(self, measure: Measure) -> float:
        return self.limits.get(measure, 1.0)

    def _equations(self, fields: Tensor, present: Tensor) -> dict[Measure, Tensor]:
        physics, values = self.physics, {}
        for equation in physics.testable:
            residual, whole = observed_residual(physics, equation, fields, present)
            terms = physics.term_sizes(equation, fields) * whole
            overall = root_mean_square(residual, whole)
            rough = tuning.ROUGHNESS * root_mean_square(terms, whole)
            nearby = tuning.LOCAL_ROUGHNESS * max_pool2d(terms[:, None], 3, 1, 1)[:, 0]
            values[Measure("residual", equation.text)] = overall * (overall > rough)
            worst = largest(residual * (residual.abs() > nearby))
            values[Measure("worst residual", equation.text)] = worst
        return {measure: value / self._limit(measure) for measure, value in values.items()}

    def _boundary(self, fields: Tensor, present: Tensor) -> dict[Measure, Tensor]:
        """By how much each condition is missed, the same way, all along one of its walls.

        An unfamiliar coefficient spoils the extrapolation to a wall here and there; an offset or a
        tilt does so everywhere.
        """
        breaches = {}
        for text in dict.fromkeys(wall.text for wall in self.walls):
            measure, misses = Measure("missed condition", text), []
            walls = [wall for wall in self.walls if wall.text == text]
            residual = self.physics.evaluate(walls[0].residual, fields, {})
            for name in dict.fromkeys(wall.axis for wall in walls):
                axis, lines = self.physics.stencils.axis(name), []
                for wall in (wall for wall in walls if wall.axis == name):
                    value, step = axis.at(wall.position)
                    slack, unit = (
                        tuning.WALL_ROUGHNESS * step,
                        self.walls[wall] * self._limit(measure),
                    )
                    lines += [(a * value + b * slack) / unit for a in (1, -1) for b in (1, -1)]
                along = torch.stack(lines) @ (residual if axis.dim == -2 else residual.mT)
                misses.append(along.reshape(fields.shape[0], len(lines) // 2, -1).amin(2))
            breaches[measure] = torch.cat(misses, 1)
        if self.floor is not None:
            measure = Measure("below the boundary", self.floor[1])
            below = self.floor[0] - lowest(fields, present)
            breaches[measure] = below / (self.noise * self._limit(measure))
        return breaches


def observed_residual(
    physics: GridPhysics, equation: GridEquation, fields: Tensor, present: Tensor
) -> tuple[Tensor, Tensor]:
    """The residual of the readings themselves, left out beside a gap, and where it was kept."""
    whole = 1 - max_pool2d(1 - present, 3, 1).amax(1)
    return physics.residual(equation, fields, {}) * whole, whole


def wall_noise(physics: GridPhysics, wall: Wall, fields: Tensor, noise: Tensor) -> float:
    """What sensor noise alone does to a condition's residual."""
    noisy = fields + noise[:, None, None] * torch.randn_like(fields)
    change = physics.at_wall(wall, noisy, {})[0] - physics.at_wall(wall, fields, {})[0]
    return max(float(change.double().std()), 1e-30)
