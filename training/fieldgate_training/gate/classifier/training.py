"""Fitting the Bayesian CNN and its temperature."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from scipy.optimize import minimize_scalar
from torch import Tensor, nn
from torch.nn import functional

from fieldgate_training.gate.classifier.bayesian_cnn import (
    BayesianCnn,
    Ensemble,
    MonteCarlo,
    mean_probabilities,
)
from fieldgate_training.gate.classifier.views import (
    Contrast,
    PictureView,
    ShapeView,
    TextureView,
    View,
)
from fieldgate_training.gate.data.examples import Examples
from fieldgate_training.gate.data.preparation import Prepared
from fieldgate_training.gate.optimise import batch_size, in_chunks, optimise
from fieldgate_training.gate.physics.grid_physics import GridPhysics
from fieldgate_training.gate.tuning import (
    CLEARLY_BETTER,
    DUEL_EPOCHS,
    DUEL_STEPS,
    EASY,
    EASY_STEPS,
    GAIN_JITTER,
    JITTER,
    LEAST_ERRORS,
    LOG_TEMPERATURES,
    LONGEST_IMAGE,
    MOST_STEPS,
    SAMPLE_READINGS,
    SCARCE_GROUPS,
    SIDE_KNEE,
    SIDE_WEIGHT,
    STAGE_2_BATCHES,
    STAGE_2_EPOCHS,
    STAGE_2_RATE,
    TRIAL_STEPS,
    WORTH_MORE,
)

Augment = Callable[[Tensor], Tensor]


def fit_classifier(
    prepared: Prepared, corrupted: bool, view: type[View] | None = None, brief: int | None = None
) -> MonteCarlo | Ensemble:
    """Try each kind of network briefly, unless `view` names one, and train the best in full.

    `brief` sets the steps of a trial, and makes the best trial the result.

    Fields with no equation may be pictures of things that move and vary in strength, such as
    people on a mat. A network that is taught to ignore that comes first, and gives way only to a
    clearly better one: validation on the training groups cannot show what new groups will do.
    """
    train, validation, physics = prepared.train, prepared.validation, prepared.physics
    corrupt = prepared.corrupt if corrupted else None
    classes = len(prepared.splits.train.labels)
    side_targets = partial(_side_targets, prepared.train, physics)
    train = replace(train, codes=side_targets(train))
    if corrupt:
        validation = replace(validation, fields=corrupt(validation.fields))
    factors = [math.ceil(side / LONGEST_IMAGE) for side in train.fields.shape[2:]]
    pool = nn.AvgPool2d((factors[0], factors[1])) if max(factors) > 1 else nn.Identity()
    small = replace(train, fields=in_chunks(pool, train.fields)) if max(factors) > 1 else train
    sample = small.symmetric_sample()

    def fit(
        kind: type[View], steps: int, batch: int, more: bool = False
    ) -> tuple[MonteCarlo, float]:
        # A texture is in the finest detail, so it is not averaged away.
        shrink = nn.Identity() if kind is TextureView else pool
        taught = train if corrupt or kind is TextureView else small
        seen = train.at_most(SAMPLE_READINGS).fields if kind is TextureView else sample
        augment: Augment | None = None
        if corrupt:
            augment = lambda fields: shrink(corrupt(fields))  # noqa: E731
        elif kind is PictureView:
            augment = partial(_jitter, background=Contrast(sample).background)
        network = BayesianCnn(kind(seen), seen[:1], classes, len(train.codes)).to(seen.device)
        held = replace(validation, fields=in_chunks(shrink, validation.fields))
        if more:
            extra = replace(prepared.validation, codes=side_targets(prepared.validation))
            if taught is not train:
                extra = replace(extra, fields=in_chunks(shrink, extra.fields))
            taught = taught + extra
        tempered, loss = fit_and_temper(network, taught, held, augment, steps, batch)
        tempered.shrink = shrink
        return tempered, loss

    recipes: list[type[View]] = [ShapeView, TextureView]
    if corrupt or not physics:
        recipes.insert(0, PictureView)
    batch, trial_batch = (batch_size(small.fields, most) for most in STAGE_2_BATCHES)
    steps = min(STAGE_2_EPOCHS * len(train) // batch, MOST_STEPS)
    trial_steps = brief or TRIAL_STEPS
    duel = max(DUEL_STEPS, DUEL_EPOCHS * len(train) // trial_batch)
    if not view and duel < trial_steps / 2:
        # After a full trial both may be faultless on few validation fields, though one is worse.
        losses = {kind: fit(kind, duel, trial_batch)[1] for kind in recipes[-2:]}
        recipes[-2:] = [min(losses, key=losses.__getitem__)]
        if len(recipes) == 1 and min(losses.values()) < EASY:
            trial_steps = steps = min(trial_steps, EASY_STEPS)
    view, *others = [view] if view else recipes
    best, least = fit(view, trial_steps, trial_batch)
    for other in others:
        if least > CLEARLY_BETTER:
            network, loss = fit(other, trial_steps, trial_batch)
            if loss < least - CLEARLY_BETTER:
                view, best, least = other, network, loss
    groups = prepared.splits.train.groups
    if brief is None and groups is not None and len(np.unique(groups)) < SCARCE_GROUPS:
        # No group can be spared, so once validation has made its choices it is trained on too.
        # Few groups also leave much to chance, which shows where the two networks disagree.
        final = fit(view, max(steps, trial_steps), batch, more=True)[0]
        final.temperature = best.temperature
        return Ensemble(best, final)
    return best if brief or steps <= WORTH_MORE * TRIAL_STEPS else fit(view, steps, batch)[0]


def fit_and_temper(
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
        side_loss = functional.smooth_l1_loss(network.side(features), targets, beta=SIDE_KNEE)
        return loss + SIDE_WEIGHT * side_loss

    network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimise(
        network,
        batch_loss,
        lambda: _temper(network, validation)[1],
        steps,
        "Stage 2",
        STAGE_2_RATE,
    )
    network.to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    return _temper(network, validation)


def _temper(network: BayesianCnn, validation: Examples) -> tuple[MonteCarlo, float]:
    """The network's passes at the temperature of least log loss, and that loss."""
    tempered = MonteCarlo(network)
    passes, classes = in_chunks(tempered.passes, validation.fields), validation.classes
    assert classes is not None

    def log_loss(log_temperature: float) -> float:
        probabilities = mean_probabilities(passes / np.exp(log_temperature))
        return float(functional.nll_loss(probabilities.clamp(min=1e-6).log(), classes))

    errors = int((passes.mean(2).argmax(1) != classes).sum())
    lowest, highest = LOG_TEMPERATURES
    lowest = lowest if errors >= LEAST_ERRORS else 0.0
    best = minimize_scalar(log_loss, bounds=(lowest, highest), options={"xatol": 0.01})
    tempered.temperature = float(np.exp(best.x))
    return tempered, float(best.fun)


def _side_targets(train: Examples, physics: GridPhysics | None, of: Examples) -> dict[str, Tensor]:
    """Each observed coefficient's mean, standardised: a number teaches more than a class does."""
    targets = {}
    for coefficient in physics.coefficients if physics else []:
        if coefficient.observed:
            average = torch.logsumexp if coefficient.positive else torch.mean
            usual, means = (
                average(coefficient.decode(each.codes[coefficient.name]), (1, 2), True)
                for each in (train, of)
            )
            spread = usual.std().clamp(min=1e-3 * coefficient.spread)
            targets[coefficient.name] = (means - usual.mean()) / spread
    return targets


def _jitter(fields: Tensor, background: Tensor) -> Tensor:
    """A random small shift, turn and stretch, and a gain that varies smoothly over the grid."""
    count, device = len(fields), fields.device
    reach = fields.new_tensor(JITTER)
    warp = torch.eye(2, 3, device=device) + reach * (2 * torch.rand(count, 2, 3, device=device) - 1)
    grid = functional.affine_grid(warp, list(fields.shape), align_corners=False)
    moved = functional.grid_sample(fields, grid, padding_mode="border", align_corners=False)
    coarse = GAIN_JITTER * torch.randn(count, 1, 4, 4, device=device)
    gain: Tensor = functional.interpolate(coarse, fields.shape[2:], mode="bilinear").exp()
    return background + (moved - background) * gain
