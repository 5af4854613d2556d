"""The two graphs of single sensors. A plant's parameters are inputs, so each is exported once."""

import torch
from torch import Tensor, nn

from fieldgate.gate.predictors.lagged import Row, View
from fieldgate.gate.predictors.level import Relations
from fieldgate.gate.state import UNITS
from fieldgate_training.gate.recurrent.network import Outputs, RecurrentAutoencoder
from fieldgate_training.gate.recurrent.predictor import Plant, predict, relate


class StreamStep(nn.Module):
    """One frame for each of a batch of sources."""

    def __init__(self, network: RecurrentAutoencoder) -> None:
        super().__init__()
        self.network = network

    def forward(
        self,
        inputs: Tensor,
        memory: Tensor,
        hidden: Tensor,
        cell: Tensor,
        view: View[Tensor],
        plant: Plant,
        relations: Relations[Tensor],
        median: Tensor,
        limits: Tensor,
        mean: Tensor,
        whole: Tensor,
    ) -> tuple[Tensor, ...]:
        """Gives the new state, the rows of `state.Evidence`, and each score over its limit."""
        network = self.network
        seen = predict(inputs, memory, view, plant, relations)
        code = network.encode(seen.features.mT, view.traits)
        state = (hidden.reshape(-1, UNITS), cell.reshape(-1, UNITS))
        count = plant.anchors.shape[1]
        hidden, cell = (
            part.reshape(-1, count, UNITS)
            for part in network.recall(code.reshape(-1, UNITS), state)
        )
        outputs = Outputs.of(network.decode(code, hidden).mT, 1)

        added = mean.new_ones((1, seen.errors.shape[1])) @ (outputs.mixture * seen.errors)
        error = added + outputs.carry.sigmoid() * memory[:, Row.ERROR :]
        evidence = [seen.implied, seen.spread, error, outputs.log_spread, outputs.kinds]
        doubt = (outputs.logit - median) * view.rows[:, 2:3]
        each = torch.cat([doubt, seen.signed.abs(), seen.noise], 1) * limits
        together = ((seen.signed * seen.signed) @ mean).reshape(-1, 4) * whole
        scores = torch.cat([each.reshape(-1, 6 * count), together], 1)
        return torch.cat([seen.memory, error], 1), hidden, cell, torch.cat(evidence, 1), scores


class FrameScores(nn.Module):
    """Of lone frames: each channel's two misfits, and the squared distance, over their limits."""

    def forward(
        self,
        readings: Tensor,
        diagonal: Tensor,
        left: Tensor,
        right: Tensor,
        relations: Relations[Tensor],
        weights: Tensor,
        length: Tensor,
    ) -> tuple[Tensor, ...]:
        pulls = readings * diagonal + readings @ left @ right
        estimate, spread = relate(readings.unsqueeze(1), relations)
        misfits = (readings - estimate.squeeze(1)) / spread.squeeze(1)
        return torch.cat([pulls, misfits], 1) * weights, (pulls * readings) @ length
