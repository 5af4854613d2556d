"""For fields with more detail than the subspace holds: what a reading's neighbours cannot explain.

What the subspace misses is then smooth and far larger than the noise, and would hide a small fault.
"""

import numpy as np
import torch
from scipy.fft import dct
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d

NOISE_QUANTILE = 0.25  # of the spectrum
WORTHWHILE = 2.0  # the residual's variance over the noise's


class HighPass(nn.Module):
    """Each reading's departure from its best prediction by the others, for stationary residuals."""

    down: Tensor
    across: Tensor
    weights: Tensor

    def __init__(self, residuals: Tensor, least_variance: float) -> None:
        super().__init__()
        self.register_buffer("down", cosine_basis(residuals.shape[2]).to(residuals))
        self.register_buffer(
            "across", cosine_basis(residuals.shape[3]).to(residuals).T.contiguous()
        )
        power = (self.down @ residuals @ self.across).square().mean(0)
        power = avg_pool2d(power, 3, 1, 1, count_include_pad=False) + least_variance
        noise = power.flatten(1).quantile(NOISE_QUANTILE, 1)[:, None, None]
        self.worthwhile = bool((power / noise).mean() > WORTHWHILE)
        weights = (noise / power).clamp(max=1)
        self.register_buffer("weights", weights / weights.mean((1, 2), keepdim=True))

    def forward(self, residuals: Tensor) -> Tensor:
        return self.down.T @ (self.down @ residuals @ self.across * self.weights) @ self.across.T


def cosine_basis(points: int) -> Tensor:
    """Orthonormal, one mode a row."""
    return torch.tensor(dct(np.eye(points), 2, norm="ortho", axis=0), dtype=torch.float32)
