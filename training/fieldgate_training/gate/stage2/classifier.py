"""Fitting the Bayesian CNN and its temperature."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from scipy.optimize import minimize_scalar
from torch import Tensor
from torch.nn import functional

from fieldgate_training.gate.data.examples import Examples
from fieldgate_training.gate.data.preparation import Prepared
from fieldgate_training.gate.optimise import batch_size, in_chunks, optimise
from fieldgate_training.gate.physics.grid_physics import Physics
from fieldgate_training.gate.stage2.bayesian_cnn import (
    BayesianCnn,
    MonteCarlo,
    mean_probabilities,
)
from fieldgate_training.gate.stage2.views import Contrast, PictureView, ShapeView, TextureView, View

Augment = Callable[[Tensor], Tensor]

EPOCHS, TRIAL_STEPS, MOST_STEPS = 60, 800, 25_000
LEARNING_RATE = 0.01
SIDE_WEIGHT = 10.0
CLEARLY_BETTER = 0.02  # in validation log loss
LEAST_ERRORS = 10  # on validation data, before the temperature may sharpen the probabilities


def fit_classifier(
    prepared: Prepared, corrupted: bool, view: type[View] | None = None, brief: int | None = None
) -> MonteCarlo:
    """Try each kind of network briefly, unless `view` names one, and train the best in full.

    `brief` sets the steps of a trial, and makes the best trial the result.

    Fields with no equation may be pictures of things that move and vary in strength, such as
    people on a mat. A network that is taught to ignore that comes first, and gives way only to a
    clearly better one: validation on the training groups cannot show what new groups will do.
    """
    train, validation, physics = prepared.train, prepared.validation, prepared.physics
    corrupt = prepared.corrupt if corrupted else None
    classes, sample = len(prepared.splits.train.labels), train.symmetric_sample()
    train = replace(train, codes=_side_targets(train, physics))
    recipes: dict[type[View], Augment | None] = {ShapeView: corrupt, TextureView: corrupt}
    if corrupt:
        validation = replace(validation, fields=corrupt(validation.fields))
    if corrupt or not physics:
        jitter = partial(_jitter, background=Contrast(sample).background)
        recipes = {PictureView: corrupt or jitter, **recipes}

    def fit(kind: type[View], steps: int, batch: int) -> tuple[MonteCarlo, float]:
        network = BayesianCnn(kind(sample), sample[:1], classes, len(train.codes))
        return _fit(network.to(sample.device), train, validation, recipes[kind], steps, batch)

    batch, trial_batch = batch_size(train.fields, 256), batch_size(train.fields, 64)
    steps = min(EPOCHS * len(train) // batch, MOST_STEPS)
    trial_steps = brief or TRIAL_STEPS
    view, *others = [view] if view else recipes
    best, least = fit(view, trial_steps, trial_batch)
    for other in others:
        if least > CLEARLY_BETTER:
            network, loss = fit(other, trial_steps, trial_batch)
            if loss < least - CLEARLY_BETTER:
                view, best, least = other, network, loss
    return best if brief or steps <= 1.5 * TRIAL_STEPS else fit(view, steps, batch)[0]


def _fit(
    network: BayesianCnn,
    train: Examples,
    validation: Examples,
    augment: Augment | None,
    steps: int,
    batch: int,
) -> tuple[MonteCarlo, float]:
    def batch_loss() -> Tensor:
        drawn = train.draw(batch)
        assert drawn.classes is not None
        features = network.features(augment(drawn.fields) if augment else drawn.fields)
        loss = functional.cross_entropy(network(features), drawn.classes)
        if not drawn.codes:
            return loss
        targets = torch.cat(list(drawn.codes.values()), 1)[..., 0]
        side_loss = functional.smooth_l1_loss(network.side(features), targets, beta=0.04)
        return loss + SIDE_WEIGHT * side_loss

    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimise(
        network,
        batch_loss,
        lambda: _temper(network, validation)[1],
        steps,
        "Stage 2",
        LEARNING_RATE,
    )
    network.to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    return _temper(network, validation)


def _temper(network: BayesianCnn, validation: Examples) -> tuple[MonteCarlo, float]:
    """The network's passes at the temperature of least log loss, and that loss."""
    tempered = MonteCarlo(network)
    passes, classes = in_chunks(tempered.passes, validation.fields), validation.classes
    assert classes is not None

    def log_loss(log_temperature: float) -> float:
        probabilities = mean_probabilities(passes, np.exp(log_temperature))
        return float(functional.nll_loss(probabilities.clamp(min=1e-6).log(), classes))

    errors = int((passes.mean(2).argmax(1) != classes).sum())
    lowest = -2.0 if errors >= LEAST_ERRORS else 0.0
    best = minimize_scalar(log_loss, bounds=(lowest, 3.0), options={"xatol": 0.01})
    tempered.temperature = float(np.exp(best.x))
    return tempered, float(best.fun)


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
