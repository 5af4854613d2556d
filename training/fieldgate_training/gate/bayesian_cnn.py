"""Stage 2's network: a CNN with Monte Carlo dropout in its head (eq. 18)."""

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, silu

from fieldgate_training.gate.subspace import Scaling

PASSES = 50
DROPOUT = 0.1
CHANNELS = (32, 48, 64)
FEATURES, HEAD = 64, 16


class ShapeView(nn.Module):
    """Each field's shape, standardised sensor by sensor, and its size. It keeps every digit."""

    mean: Tensor
    gain: Tensor

    def __init__(self, sample: Tensor) -> None:
        super().__init__()
        self.scaling = Scaling(sample)
        departures = self.scaling(sample)
        size = self.scaling.size(departures)
        shapes = departures / size[..., None, None]
        variance = shapes.var(0)
        self.register_buffer("mean", shapes.mean(0))
        self.register_buffer("gain", (variance + 0.02 * variance.mean()).rsqrt())
        self.log_size = float(size.log().mean()), max(float(size.log().std()), 1e-3)

    def forward(self, fields: Tensor) -> tuple[Tensor, Tensor]:
        departures = self.scaling(fields)
        size = self.scaling.size(departures)
        image = (departures / size[..., None, None] - self.mean) * self.gain
        return image, (size.log() - self.log_size[0]) / self.log_size[1]


class PictureView(nn.Module):
    """The field as a picture: all sensors treated alike, and extreme readings compressed."""

    background: Tensor
    unit: Tensor

    def __init__(self, sample: Tensor) -> None:
        super().__init__()
        background = sample.transpose(0, 1).flatten(1).median(1).values[:, None, None]
        unit = (sample - background).abs().mean((0, 2, 3))[:, None, None]
        self.register_buffer("background", background)
        self.register_buffer("unit", torch.where(unit > 0, unit, unit.max()))

    def forward(self, fields: Tensor) -> tuple[Tensor, Tensor]:
        scaled = (fields - self.background) / self.unit
        image = 1.5 * scaled.sign() * (scaled.abs() + 1).log()
        return image, image.flatten(1).mean(1, keepdim=True)


class BayesianCnn(nn.Module):
    """The convolutions run once. The head runs under 50 dropout masks that are stored in the
    graph, so that a verdict is repeatable and ONNX Runtime cannot optimise the dropout away.
    """

    masks: Tensor

    def __init__(self, view: nn.Module, shape: torch.Size, classes: int, side_targets: int) -> None:
        super().__init__()
        self.view = view
        self.convolutions = _convolutions(shape)
        self.from_image = nn.Linear(self.convolutions(torch.zeros(1, *shape)).shape[1], FEATURES)
        self.from_size = nn.Linear(1, FEATURES, bias=False)
        width = max(HEAD, 2 * classes)
        self.head = nn.Sequential(
            nn.Linear(FEATURES, width), nn.LeakyReLU(0.1), nn.Linear(width, classes)
        )
        self.side = nn.Linear(FEATURES, max(1, side_targets))
        self.temperature = 1.0
        # Each feature is dropped equally often, so that the fixed masks favour none.
        kept = torch.rand(PASSES, FEATURES).argsort(0) >= round(DROPOUT * PASSES)
        self.register_buffer("masks", kept / (1 - DROPOUT))

    def features(self, fields: Tensor) -> Tensor:
        image, size = self.view(fields)
        return silu(self.from_image(self.convolutions(image)) + self.from_size(size))

    def one_pass(self, features: Tensor) -> Tensor:
        logits: Tensor = self.head(dropout(features, DROPOUT, self.training))
        return logits

    def all_passes(self, fields: Tensor) -> Tensor:
        """Logits, (n, passes, classes)."""
        logits: Tensor = self.head(self.features(fields)[:, None] * self.masks)
        return logits

    def forward(self, fields: Tensor) -> tuple[Tensor]:
        return (mean_probabilities(self.all_passes(fields), self.temperature),)


def mean_probabilities(passes: Tensor, temperature: float) -> Tensor:
    # With the passes last, ONNX Runtime works along 50 values at a time rather than two.
    scaled = passes.mT / temperature
    odds = (scaled - scaled.amax(1, keepdim=True)).exp()
    return (odds / odds.sum(1, keepdim=True)).mean(2)


def _convolutions(shape: torch.Size) -> nn.Sequential:
    """Patches of up to 4×4 sensors, then halvings until a few positions are left."""
    stride = [4 if side >= 24 else 2 if side >= 12 else 1 for side in shape[1:]]
    kernel = (stride[0] + 2, stride[1] + 2)
    layers = [nn.Conv2d(shape[0], CHANNELS[0], kernel, (stride[0], stride[1]), 1), nn.SiLU()]
    longest, depth = max(side // step for side, step in zip(shape[1:], stride, strict=True)), 0
    while depth < 2 or longest > 4:
        inputs, outputs = (CHANNELS[min(depth + k, len(CHANNELS) - 1)] for k in (0, 1))
        layers += [nn.Conv2d(inputs, outputs, 3, 2, 1), nn.SiLU()]
        longest, depth = (longest + 1) // 2, depth + 1
    return nn.Sequential(*layers, nn.Flatten())
