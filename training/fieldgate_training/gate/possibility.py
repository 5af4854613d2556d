"""Tests that a field could be a solution for some admissible coefficient, however unfamiliar.

They do not decide whether a field is rejected, only which reason it is given.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import max_pool2d

from fieldgate_training.gate.optimise import in_chunks
from fieldgate_training.gate.physics import Physics, Wall
from fieldgate_training.gate.score import largest, observed_residual, root_mean_square, tail

MARGIN = 1.25  # over the clean fields' tail
# A rougher solution has a larger discretisation error: this share of its terms, overall and at worst.
ROUGHNESS = (0.05, 0.3)
# The least limit of each measure: the residual's two, the conditions' and the minimum's.
LEAST_LIMITS = (1e-3, 4e-3, 0.45, 3.0)
RINGS = (1, 3)
FAR = 1e30


class Possibility(nn.Module):
    """Gives (n, 3): the equation, the conditions and the maximum principle. Above 1 is a failure."""

    limits: Tensor

    def __init__(self, physics: Physics, noise: Tensor, clean: Tensor) -> None:
        super().__init__()
        self.physics = physics
        self.noise = float(noise.max())
        self.walls = [wall for wall in physics.walls if physics.is_known(wall.residual)]
        self.wall_noise = [wall_noise(physics, wall, clean[:64], noise) for wall in self.walls]
        self.register_buffer("limits", clean.new_tensor(LEAST_LIMITS))
        measures = in_chunks(lambda part: self._measures(part, torch.ones_like(part)), clean)
        self.limits = torch.maximum(self.limits, MARGIN * tail(measures))

    def forward(self, fields: Tensor, present: Tensor) -> Tensor:
        breach = self._measures(fields, present) / self.limits
        return torch.cat([breach[:, :2].amax(1, keepdim=True), breach[:, 2:]], 1)

    def _measures(self, fields: Tensor, present: Tensor) -> Tensor:
        physics = self.physics
        measures = 4 * [torch.zeros_like(fields[:, 0, 0, :1])]
        if physics.is_known(physics.equation):
            residual, whole = observed_residual(physics, fields, present)
            terms = physics.terms(fields, {}).abs().sum(0)
            overall, worst = root_mean_square(residual, whole), largest(residual)
            measures[0] = overall * (overall > ROUGHNESS[0] * root_mean_square(terms))
            measures[1] = worst * (worst > ROUGHNESS[1] * largest(terms * whole))
        if self.walls:
            leans = [
                self._lean(*pair, fields) for pair in zip(self.walls, self.wall_noise, strict=True)
            ]
            measures[2] = torch.stack(leans, 1).amax(1, keepdim=True)
        if physics.spec.maximum_principle:
            measures[3] = deepest_pit(fields, present) / self.noise
        return torch.cat(measures, 1)

    def _lean(self, wall: Wall, noise: float, fields: Tensor) -> Tensor:
        """How consistently a condition is missed along its wall, from 0 to 1.

        A coefficient that jumps between the last two cells moves the extrapolated value by up to
        half the step between them, but not the same way all along a wall.
        """
        residual, step = self.physics.at_wall(wall, fields, {})
        return (residual / (step.abs() / 2 + noise)).clamp(-1, 1).mean(1).abs()


def wall_noise(physics: Physics, wall: Wall, fields: Tensor, noise: Tensor) -> float:
    """What sensor noise alone does to a condition's residual."""
    noisy = fields + noise[:, None, None] * torch.randn_like(fields)
    change = physics.at_wall(wall, noisy, {})[0] - physics.at_wall(wall, fields, {})[0]
    return max(float(change.abs().mean()) * 1.25, 1e-30)


def deepest_pit(fields: Tensor, present: Tensor) -> Tensor:
    """How far a reading lies below every reading of a ring around it, (n, 1).

    A flat field is all minima, and counts as a bottomless pit.
    """
    absent = FAR * (1 - present)
    sunk, inner = -fields - absent, (fields + absent)[..., 1:-1, 1:-1]
    edge = torch.cat([sunk[..., 0, :], sunk[..., -1, :], sunk[..., 0], sunk[..., -1]], 2)
    lowest_edge = -edge.amax(2)
    depths = [_depth(lowest_edge[..., None], inner.flatten(2))]
    for radius in RINGS:
        side = 2 * radius + 1
        across, down = max_pool2d(sunk, (1, side), 1), max_pool2d(sunk, (side, 1), 1)
        ring = torch.maximum(
            torch.maximum(across[..., : 1 - side, :], across[..., side - 1 :, :]),
            torch.maximum(down[..., : 1 - side], down[..., side - 1 :]),
        )
        depths.append(_depth(-ring, -sunk[..., radius:-radius, radius:-radius]))
    highest = (fields - absent).flatten(1).amax(1, keepdim=True)
    flat = (highest <= -sunk.flatten(1).amax(1, keepdim=True)) * FAR**0.5
    return torch.cat([*depths, flat], 1).amax(1, keepdim=True)


def _depth(rim: Tensor, centre: Tensor) -> Tensor:
    """A rim that is wholly missing shows nothing."""
    return ((rim - centre) * (rim < FAR / 2)).flatten(1).amax(1, keepdim=True)
