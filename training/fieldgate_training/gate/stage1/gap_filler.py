"""Gives each missing sensor its expected value, given the others, by conjugate gradients."""

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d

from fieldgate_training.gate.stage1.subspace import Subspace
from fieldgate_training.gate.steady import total

ITERATIONS = 8
ITERATIONS_WITH_HIGH_PASS = 16  # it couples neighbouring gaps far more


class GapFiller(nn.Module):
    def __init__(self, subspace: Subspace) -> None:
        super().__init__()
        self.subspace = subspace

    def forward(self, fields: Tensor) -> tuple[Tensor]:
        scaling, missing = self.subspace.scaling, fields.isnan()
        gaps = missing.float()
        known = torch.where(missing, 0.0, scaling(fields))
        neighbours = avg_pool2d(known, 3, 1, 1) / avg_pool2d(1 - gaps, 3, 1, 1).clamp(min=0.01)
        guess = known + gaps * neighbours
        residual = direction = -self.subspace.surprise(guess) * gaps
        energy = _dot(residual, residual)
        for _ in range(ITERATIONS_WITH_HIGH_PASS if self.subspace.high_pass else ITERATIONS):
            pushed = self.subspace.surprise(direction) * gaps
            step = energy / _dot(direction, pushed).clamp(min=1e-20)
            guess, residual = guess + step * direction, residual - step * pushed
            energy, before = _dot(residual, residual), energy
            direction = residual + energy / before.clamp(min=1e-20) * direction
        return (torch.where(missing, scaling.undo(guess), fields),)


def _dot(left: Tensor, right: Tensor) -> Tensor:
    return total(left * right).view(-1, 1, 1, 1)
