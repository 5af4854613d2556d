"""Stage 1, from examples to its score."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fieldgate_training.gate import tuning
from fieldgate_training.gate.autoencoder.network import fit_autoencoder
from fieldgate_training.gate.autoencoder.score import Score, Terms
from fieldgate_training.gate.autoencoder.tails import tail, unseen_tail
from fieldgate_training.gate.data.dataset import Array, Dataset
from fieldgate_training.gate.data.examples import Examples
from fieldgate_training.gate.data.preparation import Prepared
from fieldgate_training.gate.data.splits import blocks, correlation_time
from fieldgate_training.gate.optimise import in_chunks
from fieldgate_training.gate.physics.possibility import Possibility


@dataclass(frozen=True)
class Stage1:
    score: Score
    clean: list[tuple[Tensor, Tensor | None]]  # the terms and classes behind the score's scales
    widening: Tensor
    left_out: Array | None  # with little data, the scores of training fields when left out


def make_stage_1(prepared: Prepared) -> Stage1:
    train, possibility = prepared.train, None
    if prepared.physics:
        fields = train.at_most(tuning.MANY_READINGS).fields
        possibility = Possibility(prepared.physics, prepared.noise, fields, prepared.exists)
    terms = _fit_terms(train, prepared, possibility)
    known, held = (part.at_most(tuning.MANY_READINGS) for part in (train, prepared.validation))
    clean = [(_measure(terms, known), known.classes)]
    data = prepared.splits.train
    # Detail belongs to the scene, and changes with it. White noise belongs to the sensors.
    drifts = data.groups is None and bool(data.times or terms.autoencoder.linear.detail)
    apart = correlation_time(data) if drifts else 1
    folds = _folds(data, drifts, apart)
    widening, left_out = torch.ones(len(terms.names)), None
    if folds is None or data.groups is None:
        clean.append((_measure(terms, held), held.classes))
    if folds is not None:
        clean.append(_leave_out(prepared, terms, *folds))
        # These set the least threshold. Scored after the widening, they would take it back.
        unwidened = Score(terms, clean, widening).to(train.fields.device)
        left_out = in_chunks(unwidened.combine, clean[-1][0]).cpu().numpy()
        # Among independent fields, the steps between the folds' models would pass for a drift.
        if apart > 1:
            widening = unseen_tail(*clean[-1])
    score = Score(terms, clean, widening).to(train.fields.device)
    return Stage1(score, clean, widening, left_out)


def _fit_terms(
    train: Examples, prepared: Prepared, tests: Possibility | None, detailed: bool | None = None
) -> Terms:
    network = fit_autoencoder(train, prepared.validation, prepared.exists, detailed)
    return Terms(network, tests, prepared.exists)


def _measure(terms: Terms, examples: Examples) -> Tensor:
    return in_chunks(lambda fields: terms(fields)[0], examples.fields)


def _folds(train: Dataset, drifts: bool, apart: int) -> tuple[Array, Array] | None:
    """Each field's group and fold, where too few are held out to show the clean fields' tails.

    Fields that are `apart` from one another count as independent.
    """
    units = blocks(len(train)) if train.groups is None else train.groups
    names, units = np.unique(units, return_inverse=True)
    if train.groups is not None and 1 < len(names) < tuning.FEW_GROUPS:
        return units, units % tuning.FOLDS
    if len(train) >= tuning.FEW_FIELDS * apart or len(names) == 1:
        return None
    # A whole stretch of a recording says more about the next one than scattered parts do.
    stretches = blocks(len(train), tuning.FOLDS)
    classes = np.zeros(len(train)) if train.classes is None else train.classes
    mixed = all(np.ptp(stretches[classes == kind]) for kind in np.unique(classes))
    folds = stretches if drifts and mixed else units % tuning.FOLDS
    return folds, folds


def _leave_out(
    prepared: Prepared, terms: Terms, group_of_each: Array, fold_of_each: Array
) -> tuple[Tensor, Tensor | None]:
    """The terms and classes of the training fields, each from a model that never saw its fold.

    A group that is far from all the others does not count: limits wide enough for another like
    it would let faults through.
    """
    train, groups, folds = prepared.train, torch.tensor(group_of_each), torch.tensor(fold_of_each)
    detailed = terms.autoencoder.linear.detail is not None
    parts = [
        _measure(
            _fit_terms(train[folds != k], prepared, terms.possibility, detailed), train[folds == k]
        )
        for k in folds.unique()
    ]
    values = torch.cat(parts)[folds.argsort(stable=True).argsort()]
    classes, others = train.classes, prepared.splits.validation.groups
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
    limit = medians.median(0).values + tuning.ODD_GROUP * width.clamp(min=tuning.LEAST_WIDTH)
    odd = (medians > limit).any(1).cpu()
    usual = ~odd[groups] | odd.all()
    return values[usual], None if classes is None else classes[usual]
