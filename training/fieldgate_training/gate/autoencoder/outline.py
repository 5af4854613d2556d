"""A detailed field's outline: its few smoothest cosine modes, as a Gaussian of their own.

Neighbours predict a tilt or a warm corner well, and the principal components are spent on the
scene's detail, so neither shows such a fault.
"""

import torch
from torch import Tensor, nn

from fieldgate_training.gate.cosines import cosines
from fieldgate_training.gate.repeatable import length

MODES = 4  # cosines along each axis


class Outline(nn.Module):
    """Gives the Mahalanobis distance of each field's outline from those of the clean fields."""

    down: Tensor
    across: Tensor
    usual: Tensor
    whitening: Tensor

    def __init__(self, fields: Tensor) -> None:
        super().__init__()
        rows, cols = fields.shape[2:]
        self.register_buffer("down", cosines(rows, MODES).to(fields) / rows)
        self.register_buffer("across", cosines(cols, MODES).T.contiguous().to(fields) / cols)
        amplitudes = self._amplitudes(fields).double()
        # Each component in a unit of its own, so that one floor suits them all.
        units = amplitudes.var(0).mean((1, 2), keepdim=True).sqrt().clamp(min=1e-30)
        units = units.expand_as(amplitudes[0]).flatten()
        scaled = amplitudes.flatten(1) / units
        variances, axes = torch.linalg.eigh(scaled.T.cov())
        whitening = axes / (variances + 0.1).sqrt()
        self.register_buffer("whitening", (whitening / units[:, None]).float())
        self.register_buffer("usual", amplitudes.mean(0).flatten().float())

    def forward(self, fields: Tensor) -> Tensor:
        return length((self._amplitudes(fields).flatten(1) - self.usual) @ self.whitening)

    def _amplitudes(self, fields: Tensor) -> Tensor:
        return self.down @ fields @ self.across
