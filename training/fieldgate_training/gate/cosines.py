"""Smooth planes on a grid, from a few cosine modes along each axis."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn


class SmoothPlanes(nn.Module):
    """Features to (n, *shape), which ends with the rows and the columns. They start at zero."""

    down: Tensor
    across: Tensor

    def __init__(self, features: int, shape: Sequence[int], modes: int) -> None:
        super().__init__()
        *planes, rows, cols = shape
        self.register_buffer("down", _damped(rows, modes).T.contiguous())
        self.register_buffer("across", _damped(cols, modes))
        self.shape = (*planes, self.down.shape[1], self.across.shape[0])
        self.weights = nn.Linear(features, math.prod(self.shape))
        nn.init.zeros_(self.weights.weight)
        nn.init.zeros_(self.weights.bias)

    def forward(self, features: Tensor) -> Tensor:
        return self.down @ self.amplitudes(features) @ self.across

    def amplitudes(self, features: Tensor) -> Tensor:
        return torch.unflatten(self.weights(features), 1, self.shape)

    def modes(self) -> Tensor:
        """What each amplitude adds to its plane, (amplitudes, rows, cols)."""
        return torch.einsum("ri,jc->ijrc", self.down, self.across).flatten(0, 1)


def cosines(points: int, modes: int) -> Tensor:
    """One mode a row, each with a mean square of 1."""
    k = np.arange(min(modes, points))[:, None]
    basis = np.where(k, 2**0.5, 1) * np.cos(np.pi * k * (np.arange(points) + 0.5) / points)
    return torch.tensor(basis)


def _damped(points: int, modes: int) -> Tensor:
    """Higher modes are damped, so that one step size suits them all."""
    basis = cosines(points, modes)
    return (basis / (1 + torch.arange(len(basis))[:, None] / 2)).float()
