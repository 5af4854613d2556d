"""Which kind of network suits a grid's labels, and for how long it is trained."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from fieldgate_training.gate.classifier.bayesian_cnn import (
    BayesianCnn,
    Ensemble,
    MonteCarlo,
)
from fieldgate_training.gate.classifier.training import Augment, fit_and_temper
from fieldgate_training.gate.classifier.views import (
    Contrast,
    PictureView,
    ShapeView,
    TextureView,
    View,
)
from fieldgate_training.gate.data.examples import Examples
from fieldgate_training.gate.data.preparation import Prepared
from fieldgate_training.gate.data.sampling import MANY_READINGS, in_chunks
from fieldgate_training.gate.optimise import batch_size
from fieldgate_training.gate.physics.grid_physics import GridPhysics

LONGEST_IMAGE = 64  # a longer side is averaged down to at most this, except for textures
TRIAL_STEPS = 800
EPOCHS = 60
MOST_STEPS = 25_000
SCARCE_GROUPS = 10  # with fewer in training, a second network also learns from validation
CLEARLY_BETTER = 0.02  # in validation log loss


def fit_classifier(
    prepared: Prepared, corrupted: bool, view: type[View] | None = None, brief: int | None = None
) -> MonteCarlo | Ensemble:
    """Try each kind of network briefly, unless `view` names one, and train the best in full.

    `brief` sets the steps of a trial, and makes the best trial the result.

    Fields with no equation may be pictures of things that move and vary in strength, such as
    people on a mat. A network that is taught to ignore that comes first, and gives way only to a
    clearly better one: validation on the training groups cannot show what new groups will do.
    """
    validation = prepared.validation
    physics = prepared.physics
    corrupt = prepared.corrupt if corrupted else None
    classes = len(prepared.splits.train.labels)
    side_targets = partial(_side_targets, prepared.train, physics)
    train = replace(prepared.train, codes=side_targets(prepared.train))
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
        seen = train.at_most(MANY_READINGS).fields if kind is TextureView else sample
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

    kinds: list[type[View]] = [ShapeView, TextureView]
    if corrupt or not physics:
        kinds.insert(0, PictureView)
    trials = {}
    losses = {}
    for kind in [view] if view else kinds:
        trials[kind], loss = fit(kind, brief or TRIAL_STEPS, batch_size(small.fields, 64))
        losses[kind] = loss - CLEARLY_BETTER * (kind is PictureView)
        if losses[kind] < 0:  # no other can do better
            break
    view = min(losses, key=losses.__getitem__)
    best = trials[view]
    batch = batch_size(small.fields, 256)
    steps = min(EPOCHS * len(train) // batch, MOST_STEPS)
    groups = prepared.splits.train.groups
    if brief is None and groups is not None and len(np.unique(groups)) < SCARCE_GROUPS:
        # No group can be spared, so once validation has made its choices it is trained on too.
        # Few groups also leave much to chance, which shows where the two networks disagree.
        final = fit(view, max(steps, TRIAL_STEPS), batch, more=True)[0]
        final.temperature = best.temperature
        return Ensemble(best, final)
    return best if brief or steps <= 1.5 * TRIAL_STEPS else fit(view, steps, batch)[0]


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
    count = len(fields)
    device = fields.device
    reach = fields.new_tensor([0.12, 0.12, 0.2])
    warp = torch.eye(2, 3, device=device) + reach * (2 * torch.rand(count, 2, 3, device=device) - 1)
    grid = functional.affine_grid(warp, list(fields.shape), align_corners=False)
    moved = functional.grid_sample(fields, grid, padding_mode="border", align_corners=False)
    coarse = 0.4 * torch.randn(count, 1, 4, 4, device=device)
    gain: Tensor = functional.interpolate(coarse, fields.shape[2:], mode="bilinear").exp()
    return background + (moved - background) * gain
