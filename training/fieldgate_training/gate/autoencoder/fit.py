"""Stage 1, from examples to its score."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fieldgate_training.gate.autoencoder.decoder import fit_decoder
from fieldgate_training.gate.autoencoder.inversion import Inversion
from fieldgate_training.gate.autoencoder.network import fit_autoencoder
from fieldgate_training.gate.autoencoder.score import DUAL, Score, Terms
from fieldgate_training.gate.autoencoder.tails import LEAST_WIDTH, tail, unseen_tail
from fieldgate_training.gate.data.dataset import Array, Dataset
from fieldgate_training.gate.data.examples import Examples
from fieldgate_training.gate.data.preparation import Prepared
from fieldgate_training.gate.data.sampling import MANY_READINGS, in_chunks
from fieldgate_training.gate.data.splits import blocks, correlation_time
from fieldgate_training.gate.physics.possibility import Possibility

# With fewer groups or independent fields, each training field is also left out once.
FEW_GROUPS = 100
FEW_FIELDS = 2000
FOLDS = 4
ODD_GROUP = 3  # times the distance from a usual group's median to its tail


@dataclass(frozen=True)
class Stage1:
    score: Score
    inversion: Inversion | None
    coefficients: list[str]  # those that the inversion gives
    left_out: Array | None  # with little data, the scores of training fields when left out


def make_stage_1(prepared: Prepared) -> Stage1:
    physics = prepared.physics
    train = prepared.train
    known = train.at_most(MANY_READINGS)
    held = prepared.validation.at_most(MANY_READINGS)
    autoencoder = fit_autoencoder(train, held, prepared.exists)
    decoder = inversion = possibility = None
    if physics:
        possibility = Possibility(physics, prepared.noise, known.fields, prepared.exists)
    if physics and physics.equations:
        decoder = fit_decoder(autoencoder, physics, train, held)
        inversion = Inversion(autoencoder, decoder, train, held) if physics.inferred else None
    terms = Terms(autoencoder, decoder, possibility)
    score, left_out = _scaled(terms, prepared, known, held)
    names = [each.name for each in physics.inferred] if physics and inversion else []
    return Stage1(score, inversion, names, left_out)


def _scaled(
    terms: Terms, prepared: Prepared, known: Examples, held: Examples
) -> tuple[Score, Array | None]:
    data = prepared.splits.train
    clean = [(_measure(terms, each), each.classes) for each in (known, held)]
    # Detail belongs to the scene, and changes with it. White noise belongs to the sensors.
    drifts = data.groups is None and bool(data.times or terms.autoencoder.linear.detail)
    apart = correlation_time(data) if drifts else 1
    folds = _folds(data, drifts, apart)
    if folds is None:
        return Score(terms, clean, torch.ones(len(terms.names))), None
    unseen = _leave_out(prepared, terms, *folds)
    clean = [*clean, unseen] if data.groups is None else [clean[0], unseen]
    # The decoder has seen every fold, so its residual is larger on new fields than on these.
    least = torch.tensor([2.0 if name == DUAL else 1.0 for name in terms.names])
    # These set the least threshold. Scored after the widening, they would take it back.
    left_out = in_chunks(Score(terms, clean, least).combine, unseen[0]).cpu().numpy()
    # Among independent fields, the steps between the folds' models would pass for a drift.
    widening = least.maximum(unseen_tail(*unseen)) if apart > 1 else least
    return Score(terms, clean, widening), left_out


def _measure(terms: Terms, examples: Examples) -> Tensor:
    return in_chunks(lambda fields: terms(fields)[0], examples.fields)


def _folds(train: Dataset, drifts: bool, apart: int) -> tuple[Array, Array] | None:
    """Each field's group and fold, where too few are held out to show the clean fields' tails.

    Fields that are `apart` from one another count as independent.
    """
    units = blocks(len(train)) if train.groups is None else train.groups
    names, units = np.unique(units, return_inverse=True)
    if train.groups is not None and 1 < len(names) < FEW_GROUPS:
        return units, units % FOLDS
    if len(train) >= FEW_FIELDS * apart or len(names) == 1:
        return None
    # A whole stretch of a recording says more about the next one than scattered parts do.
    stretches = blocks(len(train), FOLDS)
    classes = np.zeros(len(train)) if train.classes is None else train.classes
    mixed = all(np.ptp(stretches[classes == kind]) for kind in np.unique(classes))
    folds = stretches if drifts and mixed else units % FOLDS
    return folds, folds


def _leave_out(
    prepared: Prepared, terms: Terms, group_of_each: Array, fold_of_each: Array
) -> tuple[Tensor, Tensor | None]:
    """The terms and classes of the training fields, each from a model that never saw its fold.

    A group that is far from all the others does not count: limits wide enough for another like
    it would let faults through.
    """
    train = prepared.train
    groups = torch.tensor(group_of_each)
    folds = torch.tensor(fold_of_each)
    detailed = terms.autoencoder.linear.detail is not None
    values = _measure(terms, train)  # the physics' terms come last, and are not fitted again
    for fold in folds.unique():
        network = fit_autoencoder(
            train[folds != fold], prepared.validation, prepared.exists, detailed
        )
        unseen = _measure(Terms(network), train[folds == fold])
        values[folds == fold, : unseen.shape[1]] = unseen
    classes = train.classes
    others = prepared.splits.validation.groups
    if others is not None:  # the groups of the validation data are unseen too
        held = prepared.validation
        values = torch.cat([values, _measure(terms, held)])
        groups = torch.cat([groups, groups.max() + 1 + torch.tensor(others)])
        classes = (
            None if classes is None or held.classes is None else torch.cat([classes, held.classes])
        )
    groups = groups.unique(return_inverse=True)[1]
    members = [values[groups == group] for group in groups.unique()]
    medians = torch.stack([rows.median(0).values for rows in members])
    width = (torch.stack([tail(rows) for rows in members]) - medians).median(0).values
    limit = medians.median(0).values + ODD_GROUP * width.clamp(min=LEAST_WIDTH)
    odd = (medians > limit).any(1).cpu()
    usual = ~odd[groups] | odd.all()
    return values[usual], None if classes is None else classes[usual]
