"""Tests that a field could be a solution for some admissible coefficient, however unfamiliar.

They do not decide whether a field is rejected, only which reason it is given.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import max_pool2d

from fieldgate_training.gate.data.noise import white_noise
from fieldgate_training.gate.optimise import in_chunks
from fieldgate_training.gate.physics.grid_physics import Physics, Wall
from fieldgate_training.gate.physics.minima import deepest_pit, is_flat
from fieldgate_training.gate.stage1.score import observed_residual, tail
from fieldgate_training.gate.steady import largest, root_mean_square

# Each measure's limit is this much over the clean fields' tail, and at least as given below.
MARGIN = 1.1
LEAST_LIMITS = {
    "residual": 1e-3,  # in units of the equation's typical term
    "worst residual": 4e-3,
    "missed condition": 1.2,  # the rest are in units of the noise
    "below the boundary": 4.5,
    "pit": 2.8,
}
# A rougher solution has a larger discretisation error: up to this share of its terms, overall and
# at one point, and of the last step before a wall.
ROUGHNESS, LOCAL_ROUGHNESS, WALL_ROUGHNESS = 0.05, 0.15, 0.04


class Possibility(nn.Module):
    """Gives (n, 3): the equation, the conditions and the maximum principle. Above 1 fails."""

    limits: Tensor

    def __init__(self, physics: Physics, noise: Tensor, clean: Tensor, fitted: Tensor) -> None:
        super().__init__()
        self.physics = physics
        self.noise = float(noise.max())
        self.walls = [wall for wall in physics.walls if physics.is_known(wall.residual)]
        self.wall_noise = [wall_noise(physics, wall, clean[:64], noise) for wall in self.walls]
        self.floor = (
            physics.lowest_boundary_value(clean) if physics.spec.maximum_principle else None
        )
        measures = in_chunks(lambda part: self._measures(part, fitted.expand_as(part)), clean)
        least = clean.new_tensor(list(LEAST_LIMITS.values()))
        self.register_buffer("limits", torch.maximum(least, MARGIN * tail(measures)))

    def forward(self, fields: Tensor, present: Tensor) -> Tensor:
        breach = self._measures(fields, present) / self.limits
        equation, condition, minimum = breach[:, :2].amax(1), breach[:, 2:4].amax(1), breach[:, 4]
        if self.physics.spec.maximum_principle:
            # A pit below the boundary's value is still a pit, unless a whole wall is off too.
            condition = torch.where((minimum > 1) & (breach[:, 2] <= 1), 0.0, condition)
            minimum = minimum + 10 * is_flat(fields)[:, 0]
        return torch.stack([equation, condition, minimum], 1)

    def _measures(self, fields: Tensor, present: Tensor) -> Tensor:
        physics = self.physics
        measures = dict.fromkeys(LEAST_LIMITS, torch.zeros_like(fields[:, 0, 0, :1]))
        if physics.is_known(physics.equation):
            residual, whole = observed_residual(physics, fields, present)
            terms = physics.term_sizes(fields, {}) * (1 if whole is None else whole)
            overall, nearby = root_mean_square(residual, whole), max_pool2d(terms[:, None], 3, 1, 1)
            measures["residual"] = overall * (overall > ROUGHNESS * root_mean_square(terms, whole))
            measures["worst residual"] = largest(
                residual * (residual.abs() > LOCAL_ROUGHNESS * nearby[:, 0])
            )
        if self.walls:
            pairs = zip(self.walls, self.wall_noise, strict=True)
            misses = [self._miss(wall, fields) / noise for wall, noise in pairs]
            measures["missed condition"] = torch.stack(misses, 1).amax(1, keepdim=True)
        if self.floor is not None:
            below = (self.floor - fields) * present
            measures["below the boundary"] = below.flatten(1).amax(1, keepdim=True) / self.noise
        if physics.spec.maximum_principle:
            # A quiet field shows a shallower pit. In a rough one, the estimate meets its cap.
            noise = (1.3 * white_noise(fields)).clamp(0.4 * self.noise, self.noise)
            measures["pit"] = deepest_pit(fields, present) / noise
        return torch.cat(list(measures.values()), 1)

    def _miss(self, wall: Wall, fields: Tensor) -> Tensor:
        """By how much a condition is missed, the same way, all along its wall.

        An unfamiliar coefficient spoils the extrapolation to a wall here and there; an offset or a
        tilt does so everywhere.
        """
        residual, step = self.physics.at_wall(wall, fields, {})
        least = torch.maximum(residual.amin(1), -residual.amax(1))
        return least - WALL_ROUGHNESS * step.abs().mean(1)


def wall_noise(physics: Physics, wall: Wall, fields: Tensor, noise: Tensor) -> float:
    """What sensor noise alone does to a condition's residual."""
    noisy = fields + noise[:, None, None] * torch.randn_like(fields)
    change = physics.at_wall(wall, noisy, {})[0] - physics.at_wall(wall, fields, {})[0]
    return max(float(change.double().std()), 1e-30)
