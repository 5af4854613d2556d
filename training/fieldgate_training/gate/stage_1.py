"""Stage 1 from examples to its three graphs."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fieldgate.gate.graphs import FILL, INSPECT, SCORE
from fieldgate_training.export import export_graph
from fieldgate_training.gate import inspection
from fieldgate_training.gate.autoencoder import fit_autoencoder
from fieldgate_training.gate.data import Array
from fieldgate_training.gate.examples import Examples
from fieldgate_training.gate.gap_filler import GapFiller
from fieldgate_training.gate.optimise import in_chunks
from fieldgate_training.gate.physics import Physics
from fieldgate_training.gate.possibility import Possibility
from fieldgate_training.gate.preparation import Prepared
from fieldgate_training.gate.score import Score, Terms

FEW_GROUPS = 100  # in training; calibration then has too few to show how much groups differ
FOLDS = 5
SCALING_READINGS = 2**24


@dataclass(frozen=True)
class Stage1:
    score: Score
    files: dict[str, bytes]
    left_out: Array | None  # where there are few groups, each one's scores when it was left out
    reference: Array


def make_stage_1(prepared: Prepared) -> Stage1:
    train = prepared.train
    score, left_out = _fit(
        train, prepared.validation, prepared.splits.train.groups, prepared.physics
    )
    files = _export(score, train, prepared.noise, prepared.absent)
    return Stage1(score, files, left_out, _synthetic_fields(score, train))


def _fit(
    train: Examples, validation: Examples, groups: Array | None, physics: Physics | None
) -> tuple[Score, Array | None]:
    terms = _fit_terms(train, validation, physics)
    clean = [
        in_chunks(terms, part.at_most(SCALING_READINGS).fields) for part in (train, validation)
    ]
    if groups is None or not 1 < len(np.unique(groups)) < FEW_GROUPS:
        return Score(terms, clean).to(train.fields.device), None
    fold = torch.as_tensor(np.unique(groups, return_inverse=True)[1] % FOLDS)
    left_out = torch.cat(
        [
            in_chunks(_fit_terms(train[fold != k], validation, physics), train.fields[fold == k])
            for k in fold.unique()
        ]
    )
    score = Score(terms, [*clean, left_out]).to(train.fields.device)
    return score, in_chunks(score.combine, left_out).cpu().numpy()


def _export(score: Score, clean: Examples, noise: Tensor, absent: Array) -> dict[str, bytes]:
    physics, fields = score.terms.physics, clean.at_most(SCALING_READINGS).fields
    possibility = Possibility(physics, noise, fields) if physics else None
    inspector = inspection.Inspection(score, possibility, torch.as_tensor(absent))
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


def _fit_terms(train: Examples, validation: Examples, physics: Physics | None) -> Terms:
    return Terms(fit_autoencoder(train, validation, physics), physics, train.fields[:2])
