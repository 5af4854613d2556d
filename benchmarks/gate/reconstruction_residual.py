"""The paper's own physics score: the H⁻¹ residual of the reconstruction.

A network infers the permeability from the latent, and is trained on its error and on that
residual. The product leaves this score out, since it catches nothing more.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from fieldgate_training.gate.autoencoder.cosines import SmoothPlanes
from fieldgate_training.gate.autoencoder.network import Autoencoder
from fieldgate_training.gate.data.examples import Examples
from fieldgate_training.gate.data.preparation import Prepared
from fieldgate_training.gate.optimise import optimise

WIDTH, MODES, BATCH, PHYSICS_WEIGHT = 64, 12, 64, 10


def fit_reconstruction_residual(
    autoencoder: Autoencoder, prepared: Prepared, steps: int
) -> Callable[[Tensor], Tensor]:
    physics, sample = prepared.physics, prepared.train.fields[:1]
    (equation,), (coefficient,) = physics.equations, physics.coefficients
    network = nn.Sequential(
        *(nn.Linear(autoencoder(sample).shape.shape[1], WIDTH), nn.SiLU()),
        *(nn.Linear(WIDTH, WIDTH), nn.SiLU()),
        SmoothPlanes(WIDTH, 1, *sample.shape[2:], MODES),
    )

    def reconstruct(fields: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        with torch.no_grad():
            made = autoencoder(fields)
        code = network(made.shape.tanh())[:, 0]
        return autoencoder.subspace.field(made.latent), {coefficient.name: code}

    def loss(examples: Examples) -> Tensor:
        field, codes = reconstruct(examples.fields)
        error = mse_loss(codes[coefficient.name], examples.codes[coefficient.name])
        return error + PHYSICS_WEIGHT * physics.imbalance(field, codes).square().mean()

    def score(fields: Tensor) -> Tensor:
        return physics.dual_norm(physics.residual(equation, *reconstruct(fields)))[:, 0]

    held = prepared.validation[:256]
    optimise(
        network, lambda: loss(prepared.train.draw(BATCH)), lambda: float(loss(held)), steps, ""
    )
    return score
