"""The autoencoder's physics half: a field's reconstruction, and the coefficients behind it.

It starts as the linear model's reconstruction, and is trained on the reconstruction's error and
on the H⁻¹ norm of the equation's residual. Coefficients that the data holds are taught directly.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from fieldgate_training.gate.autoencoder.network import SATURATION, WIDTH, Autoencoder, Encoding
from fieldgate_training.gate.cosines import SmoothPlanes
from fieldgate_training.gate.data.examples import Examples
from fieldgate_training.gate.data.sampling import CHUNK_READINGS
from fieldgate_training.gate.optimise import batch_size, optimise
from fieldgate_training.gate.physics.coefficients import coefficient_planes
from fieldgate_training.gate.physics.grid_physics import GridPhysics
from fieldgate_training.gate.repeatable import log

CORRECTION_MODES = 8  # cosines along each axis
TAUGHT_WEIGHT = 10  # of a known coefficient's error, against the residual
LEAST_ERROR = 1e-6  # squared: no loss gains from less


class Decoding(NamedTuple):
    field: Tensor
    codes: dict[str, Tensor]  # of each coefficient
    features: Tensor


class PhysicsDecoder(nn.Module):
    def __init__(self, autoencoder: Autoencoder, physics: GridPhysics) -> None:
        super().__init__()
        self.physics = physics
        self.scaling = autoencoder.subspace.scaling
        self.noise = autoencoder.subspace.noise
        self.usual_size = autoencoder.usual_size
        grid = self.scaling.origin[None]
        inputs = len(autoencoder.subspace.variances) + 2
        self.hidden = nn.Sequential(
            nn.Linear(inputs, WIDTH), nn.SiLU(), nn.Linear(WIDTH, WIDTH), nn.SiLU()
        )
        self.correction = SmoothPlanes(WIDTH, grid.shape[1:], CORRECTION_MODES)
        self.planes = coefficient_planes(physics.inferred, inputs + WIDTH, grid)
        self.to(grid.device)

    def forward(self, fields: Tensor, made: Encoding) -> Decoding:
        # A coefficient often scales as a power of the field's size.
        shape = torch.cat([SATURATION * made.bounded, log(made.size / self.usual_size)], 1)
        features = self.hidden(shape)
        field = self.scaling.undo(made.smooth + self.noise * self.correction(features))
        if not self.physics.is_always_finite:  # it is finite within the readings' range
            field = field.maximum(fields.amin((2, 3), True)).minimum(fields.amax((2, 3), True))
        inputs = torch.cat([shape, features], 1)
        pairs = zip(self.physics.inferred, self.planes, strict=True)
        codes = {each.name: plane(inputs) for each, plane in pairs}
        return Decoding(field, codes, features)

    def residuals(self, decoded: Decoding) -> list[Tensor]:
        """The H⁻¹ norm of each equation's residual, (n, 1)."""
        physics = self.physics
        return [physics.dual_residual(e, decoded.field, decoded.codes) for e in physics.equations]


def fit_decoder(
    autoencoder: Autoencoder, physics: GridPhysics, train: Examples, validation: Examples
) -> PhysicsDecoder:
    decoder = PhysicsDecoder(autoencoder, physics)

    def loss(examples: Examples) -> Tensor:
        """A Gaussian log loss, in which each error but the readings' has an unknown variance."""
        with torch.no_grad():
            made = autoencoder(examples.fields)
        decoded: Decoding = decoder(examples.fields, made)
        missed = (decoded.field - examples.fields) * (decoder.scaling.gain / decoder.noise)
        imbalance = physics.imbalance(decoded.field, decoded.codes).square().sum(1)
        total: Tensor = missed.square().mean() + (imbalance + LEAST_ERROR).log().mean()
        for name in sorted(examples.codes.keys() & decoded.codes.keys()):
            error = (decoded.codes[name] - examples.codes[name]).square().mean()
            total = total + TAUGHT_WEIGHT * (error + LEAST_ERROR).log()
        return total

    batch = batch_size(train.fields, 64)
    # Without a coefficient, the linear model leaves little to learn.
    steps = int(np.clip(30 * len(train) // batch, 1500, 10_000)) if physics.inferred else 100
    held = validation.at_most(2 * CHUNK_READINGS, 8)
    optimise(
        decoder, lambda: loss(train.draw(batch)), lambda: float(loss(held)), steps, "Physics", 0.01
    )
    return decoder
