"""Stage 1's slower graph, for fields that have gaps, were rejected or are to be explained."""

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d

from fieldgate_training.gate.autoencoder import Reconstruction
from fieldgate_training.gate.possibility import Possibility
from fieldgate_training.gate.score import Score

OUTPUTS = ("score", "breach", "missing", "hole", "reconstruction", "tolerance")


class Inspection(nn.Module):
    """Takes gap-filled fields followed, along the component axis, by 1 for each sensor present."""

    fitted: Tensor

    def __init__(self, score: Score, possibility: Possibility | None, absent: Tensor) -> None:
        super().__init__()
        self.score, self.possibility = score, possibility
        self.register_buffer("fitted", (~absent).float())
        self.patch = [max(3, round(side / 6)) for side in absent.shape[1:]]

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
            avg_pool2d(gaps, self.patch, 1).amax((1, 2, 3)),
            made.field,
            self.score.worst_sensor / autoencoder.subspace.scaling.gain / made.precision,
        )
