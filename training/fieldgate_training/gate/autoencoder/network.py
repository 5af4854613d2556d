"""The autoencoder's statistical half: a field's latent, and how far each reading may be off.

The outer layers are the linear model, found in closed form. The network between them is trained.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool1d, adaptive_avg_pool2d, linear, pad

from fieldgate_training.gate.autoencoder.linear import LinearModel
from fieldgate_training.gate.autoencoder.outline import Outline
from fieldgate_training.gate.autoencoder.subspace import LEAST_SIZE
from fieldgate_training.gate.cosines import SmoothPlanes
from fieldgate_training.gate.data.examples import Examples
from fieldgate_training.gate.data.sampling import FEW_READINGS, in_chunks, mean_square
from fieldgate_training.gate.optimise import batch_size, optimise

WIDTH = 64
NOISE_MODES = 8  # cosines along each axis
NOISE_CELLS = 16  # along each axis, into which misfits are pooled for training
CLEAR_MODE = 100  # the network sees the modes whose variance is this many times the noise's
SATURATION = 3.0  # standard deviations; the network's inputs level off beyond
LEAST_VARIANCE = 0.1  # of the mean sensor's: none is trusted blindly


@dataclass
class Encoding:
    departures: Tensor
    latent: Tensor
    smooth: Tensor  # the departures as the linear model reconstructs them
    size: Tensor  # (n, 1)
    shape: Tensor  # the latent standardised for a field of that size, and last the size itself
    bounded: Tensor  # so that a wild field gets a large score rather than an overflow
    features: Tensor


class Autoencoder(nn.Module):
    clear: Tensor  # 1 for each entry of the shape that the network sees
    centring: Tensor
    spreading: Tensor
    spreading_bias: Tensor
    log_weight: Tensor  # of each sensor's residual, in any field; all but 0 where there is none
    detail_weight: Tensor  # of what the principal components miss, for a field of size 1

    def __init__(self, sample: Tensor, exists: Tensor, detailed: bool | None) -> None:
        super().__init__()
        self.linear = LinearModel(sample, detailed)
        self.subspace = subspace = self.linear.subspace
        latent = in_chunks(lambda part: subspace.encode(subspace.scaling(part)), sample)
        self.least_size = LEAST_SIZE * float(latent.norm(dim=1).median())
        size = self._square_size(latent).sqrt()
        self._standardise(latent, size)

        few = subspace.few(sample)
        self.unresolved = (subspace.resolution / self.linear.deviation).square()
        deviation = self.linear.deviation
        weight = deviation * _inverse_size(
            lambda part: self._residual(part) * deviation, few, subspace.resolution**2
        )
        self.register_buffer("log_weight", (weight * exists[0]).log().clamp(min=-30))
        if self.linear.detail:
            self.outline = Outline(sample)
            least = (subspace.resolution / float(size.median())) ** 2
            self.register_buffer(
                "detail_weight", _inverse_size(self._missed, few, least) * exists[0]
            )

        self.first = nn.Linear(latent.shape[1] + 1, WIDTH)
        self.hidden = nn.Sequential(nn.SiLU(), nn.Linear(WIDTH, WIDTH), nn.SiLU())
        # From faint modes it would read the noise itself, and so excuse a noisy field.
        clear = subspace.variances > CLEAR_MODE * subspace.noise**2
        self.register_buffer("clear", pad(clear.float(), (0, 1), value=1.0))
        self.quietness = SmoothPlanes(WIDTH, sample.shape[1:], NOISE_MODES)

    def forward(self, fields: Tensor) -> Encoding:
        departures = self.subspace.scaling(fields)
        latent = self.subspace.encode(departures)
        return Encoding(departures, latent, self.subspace.decode(latent), *self.inner(latent))

    def inner(self, latent: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The parts of an encoding from its size on. The shape is in units of SATURATION."""
        square = self._square_size(latent)
        size = square.sqrt()
        centred = torch.addmm(torch.cat([latent, size - self.usual_size], 1), size, self.centring)
        shape = centred / linear(square, self.spreading, self.spreading_bias).sqrt()
        bounded = shape.tanh()
        hidden = linear(bounded, self.first.weight * self.clear, self.first.bias)
        return size, shape, bounded, self.hidden(hidden)

    def weight(self, features: Tensor) -> Tensor:
        """One over the expected size of each reading's residual."""
        weight: Tensor = (self.quietness(features) + self.log_weight).exp()
        return weight

    def _standardise(self, latent: Tensor, size: Tensor) -> None:
        """A latent z of size s becomes (z − s·mean)/√(s²·variance + 2σ²), as two linear layers.

        The size becomes (s − usual)/√(s² + usual²) in the same layers, scaled to its spread.
        """
        noise = self.subspace.noise
        usual = size.median()
        variance = (latent / size).var(0)
        signal = (variance - (noise / size).square().mean()).clamp(min=LEAST_VARIANCE * variance)
        spread = ((size - usual) / (size**2 + usual**2).sqrt()).std().clamp(min=1e-3)
        self.usual_size = float(usual)
        spreading = torch.cat([signal, spread[None] ** 2])
        floor = torch.cat([torch.full_like(signal, 2 * noise**2), (usual * spread)[None] ** 2])
        self.register_buffer("centring", pad(-(latent / size).mean(0), (0, 1))[None])
        self.register_buffer("spreading", SATURATION**2 * spreading[:, None])
        self.register_buffer("spreading_bias", SATURATION**2 * floor)

    def _square_size(self, latent: Tensor) -> Tensor:
        least = latent.new_tensor([self.least_size**2])
        return linear(latent * latent, latent.new_ones(1, latent.shape[1]), least)

    def _residual(self, fields: Tensor) -> Tensor:
        return self.linear.residual(self.subspace.scaling(fields))

    def _missed(self, fields: Tensor) -> Tensor:
        departures = self.subspace.scaling(fields)
        latent = self.subspace.encode(departures)
        size = self._square_size(latent).sqrt()
        missed: Tensor = departures - self.subspace.decode(latent)
        return missed / size[..., None, None]


def _inverse_size(errors: Callable[[Tensor], Tensor], fields: Tensor, least: float) -> Tensor:
    """One over the root mean square of each sensor's errors."""
    variance = mean_square(errors, fields)
    weight: Tensor = (variance + LEAST_VARIANCE * variance.mean() + least).rsqrt()
    return weight


def fit_autoencoder(
    train: Examples, validation: Examples, exists: Tensor, detailed: bool | None = None
) -> Autoencoder:
    sample = train.symmetric_sample()
    network = Autoencoder(sample, exists, detailed).to(sample.device)
    taught = _Objective(network, sample, exists)
    held = _Objective(network, validation.at_most(FEW_READINGS).fields, exists)
    batch = batch_size(taught.energy, 128)
    steps = int(np.clip(20 * len(train) // batch, 200, 2000))
    optimise(
        network,
        lambda: taught(torch.randint(len(taught.latent), (batch,))),
        lambda: float(held(slice(None))),
        steps,
        "Stage 1",
    )
    return network


class _Objective:
    """The loss on some examples. The linear layers are fixed, so they run only once."""

    @torch.no_grad()
    def __init__(self, network: Autoencoder, fields: Tensor, exists: Tensor) -> None:
        self.network = network
        cells = min(NOISE_CELLS, exists.shape[2]), min(NOISE_CELLS, exists.shape[3])
        weight = (2 * network.log_weight).exp()

        def summary(fields: Tensor) -> Tensor:
            made: Encoding = network(fields)
            residual = network.linear.residual(made.departures, made.smooth)
            energy = adaptive_avg_pool2d((residual.square() + network.unresolved) * weight, cells)
            return torch.cat([made.latent, energy.flatten(1)], 1)

        self.sensors = adaptive_avg_pool2d(exists, cells)
        rows = in_chunks(summary, fields)
        self.latent = rows[:, : -self.sensors.numel()]
        self.energy = rows[:, -self.sensors.numel() :].unflatten(1, (-1, *cells))
        self.down = adaptive_avg_pool1d(network.quietness.down.T, cells[0]).T
        self.across = adaptive_avg_pool1d(network.quietness.across, cells[1])

    def __call__(self, chosen: Tensor | slice) -> Tensor:
        """The residuals' Gaussian log loss."""
        features = self.network.inner(self.latent[chosen])[-1]
        quietness: Tensor = self.down @ self.network.quietness.amplitudes(features) @ self.across
        loss: Tensor = self.energy[chosen] * (2 * quietness).exp() / 2 - self.sensors * quietness
        return loss.mean()
