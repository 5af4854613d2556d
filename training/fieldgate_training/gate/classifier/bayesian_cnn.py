"""Stage 2's network: a CNN with Monte Carlo dropout in its head."""

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, leaky_relu, silu

from fieldgate_training.gate.repeatable import column_totals, mean

PASSES = 50
DROPOUT = 0.1
FEATURES = 64
LEAK = 0.1


class BayesianCnn(nn.Module):
    """The convolutions run once. The head runs under 50 dropout masks that are stored in the
    graph, so that a verdict is repeatable and ONNX Runtime cannot optimise the dropout away.
    """

    masks: Tensor

    def __init__(self, view: nn.Module, example: Tensor, classes: int, side_targets: int) -> None:
        """The `view` gives a field's features, and its size."""
        super().__init__()
        self.view = view.to(example.device)
        self.from_image = nn.Linear(view(example)[0].shape[1], FEATURES)
        self.from_size = nn.Linear(1, FEATURES, bias=False)
        self.hidden = nn.Linear(FEATURES, max(8, 2 * classes))
        self.logits = nn.Linear(self.hidden.out_features, classes)
        self.side = nn.Linear(FEATURES, max(1, side_targets))
        # Each feature is dropped equally often, so that the fixed masks favour none.
        kept = torch.rand(PASSES, FEATURES).argsort(0) >= round(DROPOUT * PASSES)
        self.register_buffer("masks", kept / (1 - DROPOUT))

    def features(self, fields: Tensor) -> Tensor:
        image, size = self.view(fields)
        return silu(self.from_image(image) + self.from_size(size))

    def forward(self, features: Tensor, drop: bool = True) -> Tensor:
        """The logits of one pass, with a fresh mask."""
        logits: Tensor = self.logits(
            leaky_relu(self.hidden(dropout(features, DROPOUT, drop)), LEAK)
        )
        return logits


class MonteCarlo(nn.Module):
    """A trained network's 50 passes as one product: each mask is folded into a copy of the head."""

    def __init__(self, network: BayesianCnn) -> None:
        super().__init__()
        self.network = network
        self.temperature = 1.0
        self.shrink: nn.Module = nn.Identity()
        hidden = network.hidden
        self.hidden = nn.Linear(FEATURES, hidden.out_features * PASSES)
        self.hidden.weight.data = (hidden.weight.data[:, None] * network.masks).flatten(0, 1)
        self.hidden.bias.data = hidden.bias.data.repeat_interleave(PASSES)

    def passes(self, fields: Tensor, temperature: float = 1.0) -> Tensor:
        """Logits, (n, classes, passes)."""
        hidden = leaky_relu(self.hidden(self.network.features(self.shrink(fields))), LEAK)
        weight = self.network.logits.weight / temperature
        bias = self.network.logits.bias / temperature
        return weight @ torch.unflatten(hidden, 1, (-1, PASSES)) + bias[:, None]

    def forward(self, fields: Tensor) -> tuple[Tensor]:
        return (mean_probabilities(self.passes(fields, self.temperature)),)


class Ensemble(nn.Module):
    def __init__(self, first: MonteCarlo, second: MonteCarlo) -> None:
        super().__init__()
        self.first = first
        self.second = second

    def forward(self, fields: Tensor) -> tuple[Tensor]:
        return ((self.first(fields)[0] + self.second(fields)[0]) / 2,)


def mean_probabilities(passes: Tensor) -> Tensor:
    # Softmax by hand: ONNX Runtime's is slow across an axis as short as the classes.
    odds = (passes - passes.amax(1, keepdim=True)).exp()
    return mean(odds / column_totals(odds), 2).squeeze(2)
