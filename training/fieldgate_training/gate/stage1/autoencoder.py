"""Stage 1's network: u → (û, â), and how far each reading is expected to be from û."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from fieldgate_training.gate.data.examples import Examples
from fieldgate_training.gate.layouts.high_pass import cosine_basis
from fieldgate_training.gate.optimise import batch_size, optimise
from fieldgate_training.gate.physics.grid_physics import Physics
from fieldgate_training.gate.stage1.subspace import Subspace
from fieldgate_training.gate.steady import length, log

WIDTH = 64
COEFFICIENT_MODES = 12
NOISE_MODES = 8
PHYSICS_WEIGHT = 10.0  # β of eq. 16, for a residual measured against the equation's own terms
EPOCHS, LEAST_STEPS, MOST_STEPS = 20, 400, 8000


class Reconstruction(NamedTuple):
    field: Tensor  # û
    codes: Mapping[str, Tensor]  # â
    expected: Tensor  # each reading, given the others: û, and any detail that û cannot hold
    misfit: Tensor  # (u − expected) × precision
    detail: Tensor | None  # u − û against its usual size, where that is more than noise
    precision: Tensor  # one over the expected size of each reading's misfit, after scaling
    novelty: Tensor  # the latent's Mahalanobis length, (n, 1)
    size: Tensor


class SmoothPlanes(nn.Module):
    """Features to (n, planes, rows, cols), through a few cosine modes along each axis."""

    down: Tensor
    across: Tensor

    def __init__(self, features: int, planes: int, rows: int, cols: int, modes: int) -> None:
        super().__init__()
        self.register_buffer("down", _cosines(rows, modes).T.contiguous())
        self.register_buffer("across", _cosines(cols, modes))
        self.shape = (planes, self.down.shape[1], self.across.shape[0])
        self.weights = _zero_linear(features, int(np.prod(self.shape)))

    def forward(self, features: Tensor) -> Tensor:
        planes: Tensor = self.down @ self.weights(features).unflatten(1, self.shape) @ self.across
        return planes


class Autoencoder(nn.Module):
    shape_mean: Tensor
    shape_variance: Tensor
    base_precision: Tensor
    detail_precision: Tensor

    def __init__(self, sample: Tensor, physics: Physics | None, detailed: bool | None) -> None:
        super().__init__()
        self.subspace = subspace = Subspace(sample, detailed)
        departures = subspace.scaling(sample)
        size, latent = subspace.scaling.size(departures), subspace.encode(departures)
        self.register_buffer("shape_mean", (latent / size).mean(0))
        variance = (latent / size).var(0)
        self.register_buffer(
            "shape_variance",
            (variance - (subspace.noise / size).square().mean()).clamp(min=0.1 * variance),
        )
        self.log_size = float(size.log().mean()), max(float(size.log().std()), 1e-3)
        rest = subspace.outside(departures)
        local = subspace.high_pass(rest) if subspace.high_pass else rest
        self.register_buffer("base_precision", _precision(local, subspace.resolution).log())
        self.register_buffer("detail_precision", _precision(rest / size[..., None, None], 0))

        components, rows, cols = sample.shape[1:]
        count = latent.shape[1]
        self.hidden = nn.Sequential(
            nn.Linear(count + 1, WIDTH), nn.SiLU(), nn.Linear(WIDTH, WIDTH), nn.SiLU()
        )
        self.correction = _zero_linear(WIDTH, count)
        self.precision = SmoothPlanes(WIDTH, components, rows, cols, NOISE_MODES)
        coefficients = physics.coefficients if physics else []
        self.names = [c.name for c in coefficients]
        self.coefficients = nn.ModuleList(
            SmoothPlanes(WIDTH, 1, rows, cols, COEFFICIENT_MODES)
            if c.varies
            else SmoothPlanes(WIDTH, 1, 1, 1, 1)
            for c in coefficients
        )

    def forward(self, fields: Tensor) -> Reconstruction:
        subspace = self.subspace
        departures = subspace.scaling(fields)
        size, latent = subspace.scaling.size(departures), subspace.encode(departures)
        variance = size.square() * self.shape_variance + 2 * subspace.noise**2
        whitened = (latent - size * self.shape_mean) / variance.sqrt()
        log_size = (log(size) - self.log_size[0]) / self.log_size[1]
        # Bounded, so that a wild field gets a large score rather than an overflow.
        features = self.hidden(torch.tanh(torch.cat([whitened, log_size], 1) / 3))
        rebuilt = subspace.decode(latent + subspace.noise * self.correction(features))
        precision = (self.precision(features) + self.base_precision).exp()
        rest, detail = departures - rebuilt, None
        if subspace.high_pass:
            rest, detail = (
                subspace.high_pass(rest),
                rest * self.detail_precision / size[..., None, None],
            )
        return Reconstruction(
            field=subspace.scaling.undo(rebuilt),
            codes={
                n: head(features).squeeze(1)
                for n, head in zip(self.names, self.coefficients, strict=True)
            },
            expected=subspace.scaling.undo(departures - rest),
            misfit=rest * precision,
            detail=detail,
            precision=precision,
            novelty=length(whitened),
            size=size,
        )


def fit_autoencoder(
    train: Examples, validation: Examples, physics: Physics | None, detailed: bool | None
) -> Autoencoder:
    network = Autoencoder(train.symmetric_sample(), physics, detailed).to(train.fields.device)
    batch = batch_size(train.fields, 128)
    steps = int(np.clip(EPOCHS * len(train) // batch, LEAST_STEPS, MOST_STEPS))
    held = validation.at_most(2**21)
    optimise(
        network,
        lambda: _loss(network, train.draw(batch), physics),
        lambda: float(_loss(network, held, physics)),
        steps,
        "Stage 1",
    )
    return network


def _loss(network: Autoencoder, examples: Examples, physics: Physics | None) -> Tensor:
    """Eq. 16, with the misfit of u measured against its expected size: a Gaussian likelihood."""
    made: Reconstruction = network(examples.fields)
    unresolved = network.subspace.resolution * made.precision
    loss = ((made.misfit.square() + unresolved.square()) / 2 - made.precision.log()).mean()
    if made.detail is not None:
        loss = loss + made.detail.square().mean() / 2
    for name, code in examples.codes.items():
        loss = loss + mse_loss(made.codes[name], code)
    if physics:
        loss = loss + PHYSICS_WEIGHT * physics.imbalance(made.field, made.codes).square().mean()
    return loss


def _cosines(points: int, modes: int) -> Tensor:
    """Higher modes are damped, so that one step size suits them all."""
    basis: Tensor = cosine_basis(points)[:modes] * points**0.5
    return basis / (1 + torch.arange(len(basis))[:, None] / 2)


def _precision(residuals: Tensor, least: float) -> Tensor:
    variance = residuals.square().mean(0)
    return (variance + 0.1 * variance.mean() + least**2).rsqrt()  # no sensor is trusted blindly


def _zero_linear(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer
