"""Fitting the Bayesian CNN and its temperature."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from scipy.optimize import minimize_scalar
from torch import Tensor
from torch.nn import functional

from fieldgate_training.gate.bayesian_cnn import (
    BayesianCnn,
    PictureView,
    ShapeView,
    mean_probabilities,
)
from fieldgate_training.gate.examples import Examples
from fieldgate_training.gate.optimise import batch_size, in_chunks, optimise
from fieldgate_training.gate.physics import Physics
from fieldgate_training.gate.subspace import symmetric_sample

Augment = Callable[[Tensor], Tensor]

EPOCHS, LEAST_STEPS, MOST_STEPS = 60, 800, 25_000
SIDE_WEIGHT = 5.0
CLEARLY_BETTER = 0.02  # in validation log loss
LEAST_ERRORS = 10  # on validation data, before the temperature may sharpen the probabilities


def fit_classifier(
    train: Examples,
    validation: Examples,
    classes: int,
    physics: Physics | None,
    corrupt: Augment | None,
) -> BayesianCnn:
    """A solution of an equation is classified from its exact shape.

    Other fields may be pictures of things that move and vary in strength, such as people on a mat.
    A network trained to ignore that is kept unless the exact one is clearly better, as validation
    on the training groups cannot show what new groups will do.
    """
    sample = symmetric_sample(train)
    if corrupt:
        validation = replace(validation, fields=corrupt(validation.fields))
    exact, loss = _fit(ShapeView(sample), train, validation, classes, physics, corrupt)
    if physics and not corrupt:
        return exact
    picture = PictureView(sample)
    augment = corrupt or (lambda fields: _jitter(fields, picture.background))
    tolerant, tolerant_loss = _fit(picture, train, validation, classes, physics, augment)
    return exact if loss < tolerant_loss - (0 if corrupt else CLEARLY_BETTER) else tolerant


def _fit(
    view: ShapeView | PictureView,
    train: Examples,
    validation: Examples,
    classes: int,
    physics: Physics | None,
    augment: Augment | None,
) -> tuple[BayesianCnn, float]:
    train = replace(train, codes=_side_targets(train, physics))
    network = BayesianCnn(view, train.fields.shape[1:], classes, len(train.codes))
    network.to(train.fields.device)
    network.convolutions.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    batch = batch_size(train.fields, 256)

    def batch_loss() -> Tensor:
        drawn = train.draw(batch)
        assert drawn.classes is not None
        features = network.features(augment(drawn.fields) if augment else drawn.fields)
        loss = functional.cross_entropy(network.one_pass(features), drawn.classes)
        if not drawn.codes:
            return loss
        targets = torch.cat(list(drawn.codes.values()), 1)[..., 0]
        return loss + SIDE_WEIGHT * functional.smooth_l1_loss(
            network.side(features), targets, beta=0.04
        )

    steps = int(np.clip(EPOCHS * len(train) // batch, LEAST_STEPS, MOST_STEPS))
    optimise(network, batch_loss, lambda: _fit_temperature(network, validation), steps, "Stage 2")
    loss = _fit_temperature(network, validation)
    network.convolutions.to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    return network, loss


def _fit_temperature(network: BayesianCnn, validation: Examples) -> float:
    """Set the temperature of least log loss, and return that loss."""
    passes, classes = in_chunks(network.all_passes, validation.fields), validation.classes
    assert classes is not None

    def log_loss(log_temperature: float) -> float:
        probabilities = mean_probabilities(passes, np.exp(log_temperature))
        return float(functional.nll_loss(probabilities.clamp(min=1e-6).log(), classes))

    errors = int((passes.mean(1).argmax(1) != classes).sum())
    lowest = -2.0 if errors >= LEAST_ERRORS else 0.0
    best = minimize_scalar(log_loss, bounds=(lowest, 3.0), options={"xatol": 0.01})
    network.temperature = float(np.exp(best.x))
    return float(best.fun)


def _side_targets(train: Examples, physics: Physics | None) -> dict[str, Tensor]:
    """Each observed coefficient's mean: a number teaches far more than a class does."""
    targets = {}
    for coefficient in physics.coefficients if physics else []:
        if coefficient.observed:
            values = coefficient.decode(train.codes[coefficient.name])
            mean = (
                values.logsumexp((1, 2), True)
                if coefficient.positive
                else values.mean((1, 2), True)
            )
            targets[coefficient.name] = (mean - mean.mean()) / mean.std().clamp(
                min=1e-3 * coefficient.spread
            )
    return targets


def _jitter(fields: Tensor, background: Tensor) -> Tensor:
    """A random small shift, turn and stretch, and a gain that varies smoothly over the grid."""
    count, device = len(fields), fields.device
    reach = fields.new_tensor([0.12, 0.12, 0.2])
    warp = torch.eye(2, 3, device=device) + reach * (2 * torch.rand(count, 2, 3, device=device) - 1)
    grid = functional.affine_grid(warp, list(fields.shape), align_corners=False)
    moved = functional.grid_sample(fields, grid, padding_mode="border", align_corners=False)
    coarse = 0.4 * torch.randn(count, 1, 4, 4, device=device)
    gain: Tensor = functional.interpolate(coarse, fields.shape[2:], mode="bilinear").exp()
    return background + (moved - background) * gain
