"""Stage 1 from examples to its three graphs."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fieldgate_training.export import export_graph
from fieldgate_training.gate.data.dataset import Array, Dataset
from fieldgate_training.gate.data.examples import Examples
from fieldgate_training.gate.data.preparation import Prepared
from fieldgate_training.gate.data.splits import blocks
from fieldgate_training.gate.optimise import in_chunks
from fieldgate_training.gate.physics.possibility import Possibility
from fieldgate_training.gate.stage1 import inspection
from fieldgate_training.gate.stage1.autoencoder import fit_autoencoder
from fieldgate_training.gate.stage1.gap_filler import GapFiller
from fieldgate_training.gate.stage1.score import LEAST_WIDTH, Score, Terms, tail

FILL, INSPECT, SCORE = "fill.onnx", "inspect.onnx", "score.onnx"
FEW_GROUPS, FEW_FIELDS = 100, 2000  # in training
FOLDS = 4
ODD_GROUP = 3  # times the distance from a usual group's median to its tail
SCALING_READINGS = 2**24


@dataclass(frozen=True)
class Stage1:
    score: Score
    files: dict[str, bytes]
    left_out: Array | None  # with little data, the scores of training fields when left out
    reference: Array


def make_stage_1(prepared: Prepared) -> Stage1:
    train = prepared.train
    terms = _fit_terms(train, prepared)
    parts = (part.at_most(SCALING_READINGS) for part in (train, prepared.validation))
    clean = [(_measure(terms, part, prepared), part.classes) for part in parts]
    groups = _groups_to_leave_out(prepared.splits.train)
    if groups is not None:
        clean.append(_leave_groups_out(prepared, groups, "detail" in terms.names))
    score = Score(terms, clean).to(train.fields.device)
    left_out = None if groups is None else in_chunks(score.combine, clean[-1][0]).cpu().numpy()
    return Stage1(score, _export(score, prepared), left_out, _synthetic_fields(score, train))


def _fit_terms(train: Examples, prepared: Prepared, detailed: bool | None = None) -> Terms:
    autoencoder = fit_autoencoder(train, prepared.validation, prepared.physics, detailed)
    return Terms(autoencoder, prepared.physics, train.fields[:2])


def _measure(terms: Terms, examples: Examples, prepared: Prepared) -> Tensor:
    present = None if prepared.fitted.all() else prepared.fitted
    return in_chunks(lambda fields: terms(fields, None, present), examples.fields)


def _groups_to_leave_out(train: Dataset) -> Array | None:
    """With few groups or fields, the held-out ones are too few to show the clean fields' tails."""
    units = blocks(len(train)) if train.groups is None else train.groups
    names, units = np.unique(units, return_inverse=True)
    if train.groups is not None and 1 < len(names) < FEW_GROUPS:
        return units
    return units % FOLDS if len(train) < FEW_FIELDS and len(names) > 1 else None


def _leave_groups_out(
    prepared: Prepared, group_of_each: Array, detailed: bool
) -> tuple[Tensor, Tensor | None]:
    """The terms and classes of the training fields, each from a network that never saw its group.

    A group that is a kind of its own is passed over: making room for more like it would blind
    the gate.
    """
    train, groups = prepared.train, torch.as_tensor(group_of_each)
    folds = groups % FOLDS
    parts = [
        _measure(_fit_terms(train[folds != k], prepared, detailed), train[folds == k], prepared)
        for k in folds.unique()
    ]
    order = folds.argsort(stable=True)
    values, groups = torch.cat(parts), groups[order]
    members = [values[groups == group] for group in groups.unique()]
    medians = torch.stack([rows.median(0).values for rows in members])
    width = (torch.stack([tail(rows) for rows in members]) - medians).median(0).values
    odd = (medians > medians.median(0).values + ODD_GROUP * width.clamp(min=LEAST_WIDTH)).any(1)
    usual = ~odd.cpu()[groups] | odd.all().cpu()
    return values[usual], train[order[usual]].classes


def _export(score: Score, prepared: Prepared) -> dict[str, bytes]:
    physics, noise = prepared.physics, prepared.noise
    fields = prepared.train.at_most(SCALING_READINGS).fields
    possibility = Possibility(physics, noise, fields, prepared.fitted) if physics else None
    inspector = inspection.Inspection(score, possibility, prepared.fitted)
    example = fields[:6].cpu() + 3 * noise.cpu()[:, None, None] * torch.randn(fields[:6].shape)
    present = torch.rand(example.shape) > 0.03
    gappy, stacked = example.where(present, torch.nan), torch.cat([example, present], 1)
    filler = GapFiller(score.terms.autoencoder.subspace)
    return {
        SCORE: export_graph(score, example, "field", ["score"], 5e-3),
        FILL: export_graph(filler, gappy, "field", ["filled"]),
        INSPECT: export_graph(inspector, stacked, "field_and_presence", inspection.OUTPUTS, 5e-3),
    }


@torch.no_grad()
def _synthetic_fields(score: Score, clean: Examples, count: int = 4) -> Array:
    """Fields like the clean ones, for the bundle's reference, which must hold no user's reading."""
    autoencoder = score.terms.autoencoder.cpu()
    kinds = clean.classes.unique() if clean.classes is not None else None
    pools = [clean] if kinds is None else [clean[(clean.classes == k).cpu()] for k in kinds]
    blends = torch.stack([pools[k % len(pools)].draw(4).fields.mean(0) for k in range(count)]).cpu()
    made = autoencoder(blends)
    spread = 1 / (autoencoder.subspace.scaling.gain * made.precision)
    fields: Array = (made.expected + spread * torch.randn_like(spread)).numpy()
    return fields
