"""The convolutional half of stage 2, in three kinds. Each gives features and a field's size."""

import torch
from torch import Tensor, nn

from fieldgate_training.gate.autoencoder.subspace import Scaling
from fieldgate_training.gate.repeatable import log, mean


class ShapeView(nn.Module):
    """Each field's shape, standardised sensor by sensor: for labels that hang on fine detail."""

    centre: Tensor
    gain: Tensor

    def __init__(self, sample: Tensor) -> None:
        super().__init__()
        self.scaling = Scaling(sample)
        departures = self.scaling(sample)
        size = self.scaling.size(departures)
        shapes = departures / size[..., None, None]
        variance = shapes.var(0)
        self.register_buffer("centre", shapes.mean(0))
        self.register_buffer("gain", (variance + 0.02 * variance.mean()).rsqrt())
        self.log_size = float(size.log().mean()), max(float(size.log().std()), 1e-3)
        self.convolutions = _pyramid(sample.shape[1:], channels=(16, 32, 32))

    def forward(self, fields: Tensor) -> tuple[Tensor, Tensor]:
        departures = self.scaling(fields)
        size = self.scaling.size(departures)
        image = (departures / size.view(-1, 1, 1, 1) - self.centre) * self.gain
        return self.convolutions(image), (log(size) - self.log_size[0]) / self.log_size[1]


class Contrast(nn.Module):
    """Readings against the usual background, with all sensors treated alike."""

    background: Tensor
    unit: Tensor

    def __init__(self, sample: Tensor) -> None:
        super().__init__()
        background = sample.transpose(0, 1).flatten(1).median(1).values[:, None, None]
        unit = (sample - background).abs().mean((0, 2, 3))[:, None, None]
        self.register_buffer("background", background)
        self.register_buffer("unit", torch.where(unit > 0, unit, unit.max()))

    def forward(self, fields: Tensor) -> Tensor:
        return (fields - self.background) / self.unit


class PictureView(nn.Module):
    """The field as a picture, with extreme readings compressed: for labels that name an object."""

    def __init__(self, sample: Tensor) -> None:
        super().__init__()
        self.contrast = Contrast(sample)
        self.convolutions = _pyramid(sample.shape[1:], channels=(32, 48, 64))

    def forward(self, fields: Tensor) -> tuple[Tensor, Tensor]:
        scaled = self.contrast(fields)
        image = 1.5 * scaled.sign() * log(scaled.abs() + 1)
        return self.convolutions(image), mean(image)


class TextureView(nn.Module):
    """Local patterns, averaged over the grid: for labels that say how much there is of a thing."""

    def __init__(self, sample: Tensor) -> None:
        super().__init__()
        self.contrast = Contrast(sample)
        rows, cols = (max(1, side // 24) for side in sample.shape[2:])
        self.convolutions = nn.Sequential(
            nn.Conv2d(sample.shape[1], 24, 3, (rows, cols), 1),
            nn.SiLU(),
            nn.Conv2d(24, 32, 3, 2, 1),
            nn.SiLU(),
        )

    def forward(self, fields: Tensor) -> tuple[Tensor, Tensor]:
        scaled = self.contrast(fields)
        return 3 * mean(self.convolutions(3 * scaled), 2).squeeze(2), mean(scaled)


View = ShapeView | PictureView | TextureView


def _pyramid(shape: torch.Size, channels: tuple[int, ...]) -> nn.Sequential:
    """Patches of up to 4×4 sensors, then halvings until a few positions are left."""
    stride = [4 if side >= 24 else 2 if side >= 12 else 1 for side in shape[1:]]
    kernel = (stride[0] + 2, stride[1] + 2)
    rows, cols = (1 + (side % step > 1) for side, step in zip(shape[1:], stride, strict=True))
    first = nn.Conv2d(shape[0], channels[0], kernel, (stride[0], stride[1]), padding=(rows, cols))
    layers = [first, nn.SiLU()]
    longest = max(side // step for side, step in zip(shape[1:], stride, strict=True))
    depth = 0
    while depth < 2 or longest > 4:
        inputs, outputs = (channels[min(depth + k, len(channels) - 1)] for k in (0, 1))
        layers += [nn.Conv2d(inputs, outputs, 3, 2, 1), nn.SiLU()]
        longest = (longest + 1) // 2
        depth += 1
    return nn.Sequential(*layers, nn.Flatten())
