"""The linear span of the clean fields: the autoencoder's outer layers, found in closed form.

Principal components reach the noise floor, which a network trained by descent does not. They are
taken inside a separable basis, so that their cost grows only with the number of sensors.
"""

import torch
from torch import Tensor, nn

from fieldgate.errors import ProblemError
from fieldgate_training.gate.data.sampling import (
    FEW_READINGS,
    FITTED_FIELDS,
    MANY_READINGS,
    in_chunks,
    sample_of,
)
from fieldgate_training.gate.repeatable import total

MOST_PER_AXIS = 32
MOST_MODES = 192
ABOVE_NOISE = 1.3  # a mode is kept where its variance is this many times the noise's
AXIS_ABOVE_NOISE = 1.02  # the same, for the modes of a row or a column
RESOLUTION = 1e-3  # of a field's size: noise-free data is taken to have this much noise
LEAST_SIZE = 0.05  # of the median size: a smaller field has no shape to speak of


class Scaling(nn.Module):
    """Fields as departures from an origin about which they scale, in a unit near 1."""

    origin: Tensor
    gain: Tensor

    def __init__(self, fields: Tensor) -> None:
        super().__init__()
        mean = fields.mean(0)
        unit = (fields - mean).abs().mean((0, 2, 3))[:, None, None]
        if not unit.max() > 0:
            raise ProblemError("data.field: all the training fields are the same")
        gain = 1 / torch.where(unit > 0, unit, unit.max())
        departures = (fields - mean) * gain
        spread = ((fields - fields.mean((2, 3), keepdim=True)) * gain).flatten(1).norm(dim=1)
        # The origin that leaves (field − origin)/spread least variable. Where the spread itself
        # hardly varies, the ridge keeps the mean.
        weight = 1 / (spread + 0.01 * spread.median() + 1e-6)
        lever = weight - weight.mean()
        shift = torch.tensordot(lever * weight, departures, 1) / len(fields)
        shift /= lever.square().mean() + (0.05 * weight.mean()) ** 2
        self.register_buffer("origin", mean + shift / gain)
        self.register_buffer("gain", gain)
        self.least_size = LEAST_SIZE * float(self(fields).flatten(1).norm(dim=1).median())

    def forward(self, fields: Tensor) -> Tensor:
        return (fields - self.origin) * self.gain

    def undo(self, departures: Tensor) -> Tensor:
        return departures * (1 / self.gain) + self.origin

    def size(self, departures: Tensor) -> Tensor:
        """(n, 1)."""
        return (total(departures * departures) + self.least_size**2).sqrt()


class Subspace(nn.Module):
    down: Tensor
    across: Tensor
    modes: Tensor
    variances: Tensor  # of the modes, about the origin

    def __init__(self, fields: Tensor) -> None:
        super().__init__()
        some = fields[sample_of(fields, MANY_READINGS // 2, 64)]
        self.scaling = Scaling(some)
        some = self.scaling(some)
        self.resolution = RESOLUTION * float(some.square().mean().sqrt())
        down, across = self._separable_basis(some)
        self.register_buffer("down", down.T.contiguous())
        self.register_buffer("across", across.contiguous())
        cores = in_chunks(lambda part: self._core(self.scaling(part)), fields)
        self.core_shape = cores.shape[1:]
        variances, vectors = _principal(cores.flatten(1))

        cells = fields[0].numel()
        most = min(cells // 4, len(fields) // 8, MOST_MODES, len(variances))
        self.register_buffer("modes", vectors[:, :most].contiguous())
        noise = float(self.outside(some).square().mean()) * cells / (cells - most)
        noise = max(noise, self.resolution**2)
        count = max(1, int((variances[:most] > ABOVE_NOISE * noise).sum()))
        self.modes = vectors[:, :count].contiguous()
        self.noise = noise**0.5
        self.register_buffer("variances", variances[:count].clamp(min=noise))
        # A fixed pattern that the modes cannot draw belongs to the origin.
        pattern = self.outside(self.scaling(fields.mean(0, keepdim=True)))
        self.scaling.origin = self.scaling.undo(pattern)[0]

    @staticmethod
    def few(fields: Tensor) -> Tensor:
        """Enough of the fields for a figure about each sensor."""
        chosen = sample_of(fields, FEW_READINGS, least=FITTED_FIELDS)
        return fields if len(chosen) == len(fields) else fields[chosen]

    def outside(self, departures: Tensor) -> Tensor:
        return departures - self._decode(self.encode(departures), self.modes)

    def encode(self, departures: Tensor) -> Tensor:
        return self._core(departures).flatten(1) @ self.modes

    def decode(self, latent: Tensor) -> Tensor:
        """The departures that are expected without the noise: each mode is shrunk by its share."""
        return self._decode(latent, self.modes * (1 - self.noise**2 / self.variances))

    def leverage(self) -> Tensor:
        """How much of each sensor's own departure comes back through `encode` and `decode`."""
        each = torch.eye(len(self.variances)).to(self.variances)
        return (self._decode(each, self.modes) * self.decode(each)).sum(0)

    def _decode(self, latent: Tensor, modes: Tensor) -> Tensor:
        cores = torch.unflatten(latent @ modes.T, 1, self.core_shape)
        return self.down.T @ cores @ self.across.T

    def _core(self, departures: Tensor) -> Tensor:
        return self.down @ (departures @ self.across)

    def _separable_basis(self, departures: Tensor) -> tuple[Tensor, Tensor]:
        """Each axis's modes above the noise, or all where some fields share a rough pattern."""
        whole = []
        trimmed = []
        for lines in (departures.mT, departures):
            variances, vectors = _principal(lines.reshape(-1, lines.shape[-1]))
            noise = max(float(variances[-1 - len(variances) // 4]), self.resolution**2)
            count = int((variances > AXIS_ABOVE_NOISE * noise).sum().clamp(2, MOST_PER_AXIS))
            whole.append(vectors[:, :MOST_PER_AXIS])
            trimmed.append(vectors[:, :count])
        if all(a.shape == b.shape for a, b in zip(whole, trimmed, strict=True)):
            return whole[0], whole[1]
        sample = departures[sample_of(departures, 0, least=FITTED_FIELDS)]
        # Noise is spread over as many directions as there are fields; a pattern is not.
        lost = (_within(whole, sample) - _within(trimmed, sample)).flatten(1)
        patterns = _principal((lost - lost.mean(0)).T)[0]
        shared = float(patterns[: len(patterns) // 16].sum())
        rough = shared > max(0.75 * float(patterns.sum()), len(sample) * self.resolution**2)
        down, across = whole if rough else trimmed
        return down, across


def _within(basis: list[Tensor], fields: Tensor) -> Tensor:
    down, across = basis
    return down @ (down.T @ fields @ across) @ across.T


def _principal(rows: Tensor) -> tuple[Tensor, Tensor]:
    """The second moments of the rows along their principal axes, largest first, and those axes."""
    if len(rows) < rows.shape[1]:  # the smaller of the two Gram matrices has the same eigenvalues
        variances, mixtures = torch.linalg.eigh(rows.double() @ rows.double().T / len(rows))
        vectors = torch.linalg.qr(rows.double().T @ mixtures.flip(1))[0]
        return variances.flip(0).float(), vectors.float()
    moments = torch.stack([part.double().T @ part.double() for part in rows.chunk(8)]).sum(0)
    variances, vectors = torch.linalg.eigh(moments / len(rows))
    return variances.flip(0).float(), vectors.flip(1).float()
