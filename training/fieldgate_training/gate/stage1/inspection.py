"""Stage 1's slower graph, for fields that have gaps, were rejected or are to be explained."""

import torch
from torch import Tensor, nn

from fieldgate_training.gate.physics.possibility import Possibility
from fieldgate_training.gate.stage1.autoencoder import Reconstruction
from fieldgate_training.gate.stage1.score import Score

OUTPUTS = ("score", "breach", "missing", "hole", "reconstruction", "tolerance")


class Inspection(nn.Module):
    """Takes gap-filled fields followed, along the component axis, by 1 for each sensor present."""

    fitted: Tensor
    down: Tensor
    across: Tensor

    def __init__(self, score: Score, possibility: Possibility | None, fitted: Tensor) -> None:
        super().__init__()
        self.score, self.possibility = score, possibility
        self.register_buffer("fitted", fitted[0])
        self.register_buffer("down", _patch_means(fitted.shape[2]))
        self.register_buffer("across", _patch_means(fitted.shape[3]).T.contiguous())

    def forward(self, stacked: Tensor) -> tuple[Tensor, ...]:
        components = len(self.fitted)
        fields, present = stacked[:, :components], stacked[:, components:]
        autoencoder = self.score.terms.autoencoder
        made: Reconstruction = autoencoder(fields)
        gaps = (1 - present) * self.fitted
        no_test = torch.zeros_like(fields[:, 0, 0, :3])
        return (
            self.score.combine(self.score.terms(fields, made, present)),
            self.possibility(fields, present) if self.possibility else no_test,
            gaps.sum((1, 2, 3)) / self.fitted.sum(),
            (self.down @ gaps @ self.across).flatten(1).amax(1),
            made.expected,
            self.score.worst_sensor / autoencoder.subspace.scaling.gain / made.precision,
        )


def _patch_means(side: int) -> Tensor:
    """A moving average over a sixth of the side, as a matrix."""
    width = max(3, round(side / 6))
    return torch.ones(side - width + 1, side).triu().tril(width - 1) / width
