"""The physics score: the worst of several terms, each scaled by its spread on clean fields.

Eq. 17 alone scores the reconstruction, from which a good autoencoder has removed the fault. Most
terms here look at the observation.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import max_pool2d

from fieldgate.gate.calibration import gross_outliers
from fieldgate_training.gate.physics.grid_physics import Physics
from fieldgate_training.gate.stage1.autoencoder import Autoencoder, Reconstruction
from fieldgate_training.gate.steady import (
    column_totals,
    largest,
    log,
    mean,
    root_mean_square,
    total,
)

TAIL = 0.002  # the share of clean fields in which one term passes 1
LEAST_WIDTH = 0.1  # between a term's median and its tail, in natural logarithms
# Below these a term is rounding error, which would differ between devices.
FLOORS = {
    "misfit": 0.05,
    "worst sensor": 0.2,
    "worst sensor, against the rest": 0.5,
    "worst line": 0.2,
    "detail": 0.05,
    "worst detail": 0.2,
    "novelty": 0.5,
    "size": 1e-3,
    "spread": 1e-3,
    "equation, reconstructed": 1e-3,
    "equation, observed": 1e-3,
    "equation, worst point": 4e-3,
}
TWO_SIDED = ("size", "spread")


class Terms(nn.Module):
    """The terms' logarithms, (n, terms), in the order of `names`."""

    floors: Tensor

    def __init__(self, autoencoder: Autoencoder, physics: Physics | None, example: Tensor) -> None:
        super().__init__()
        self.autoencoder, self.physics = autoencoder, physics
        self.names = list(self._terms(example, autoencoder(example), None))
        self.register_buffer("floors", example.new_tensor([FLOORS[name] for name in self.names]))

    def forward(
        self, fields: Tensor, made: Reconstruction | None = None, present: Tensor | None = None
    ) -> Tensor:
        terms = self._terms(fields, made or self.autoencoder(fields), present)
        return log(torch.cat(list(terms.values()), 1) + self.floors)

    def _terms(
        self, fields: Tensor, made: Reconstruction, present: Tensor | None
    ) -> dict[str, Tensor]:
        misfit = made.misfit if present is None else made.misfit * present
        rows, cols = misfit.shape[2:]
        lines = torch.cat(
            [column_totals(misfit)[:, :, 0] / rows**0.5, total(misfit, 3)[..., 0] / cols**0.5], 2
        )
        planes = fields.flatten(2)
        spread = mean(
            (planes - mean(planes, 2)).abs() * self.autoencoder.subspace.scaling.gain[:, 0]
        )
        overall, worst = root_mean_square(misfit, present), largest(misfit)
        terms = {
            "misfit": overall,
            "worst sensor": worst,
            "worst sensor, against the rest": worst / (overall + 0.3),  # shows in a quiet field
            "worst line": largest(lines),
            "novelty": made.novelty,
            "size": made.size,
            "spread": spread,
        }
        if made.detail is not None:
            detail = made.detail if present is None else made.detail * present
            terms |= {"detail": root_mean_square(detail, present), "worst detail": largest(detail)}
        if physics := self.physics:
            residual = physics.residual(made.field, made.codes)
            terms["equation, reconstructed"] = physics.dual_norm(residual)  # eq. 17
            if physics.is_known(physics.equation):
                residual, whole = observed_residual(physics, fields, present)
                terms["equation, observed"] = root_mean_square(residual, whole)
                terms["equation, worst point"] = largest(residual)
        return terms


class Score(nn.Module):
    """0 where no term is above its clean median, and 1 where one reaches its clean tail."""

    def __init__(self, terms: Terms, clean: list[tuple[Tensor, Tensor | None]]) -> None:
        """`clean` holds the terms and classes of some sets of fields; the widest range counts."""
        super().__init__()
        self.terms = terms
        both_ways = torch.tensor([name in TWO_SIDED for name in terms.names])
        signs = torch.cat([torch.eye(len(both_ways)), -torch.eye(len(both_ways))[both_ways]])
        signed = [(values.cpu() @ signs.T, classes) for values, classes in clean]
        median = torch.stack([values.median(0).values for values, _ in signed]).amax(0)
        high = torch.stack([tail(*pair) for pair in signed]).amax(0)
        width = (high - median).clamp(min=LEAST_WIDTH)
        self.worst_sensor = float((median + width)[terms.names.index("worst sensor")].exp())
        self.scale = nn.Linear(len(both_ways), len(signs))
        self.scale.weight.data, self.scale.bias.data = signs / width[:, None], -median / width

    def forward(self, fields: Tensor) -> tuple[Tensor]:
        return (self.combine(self.terms(fields)),)

    def combine(self, terms: Tensor) -> Tensor:
        scaled: Tensor = self.scale(terms)
        # A maximum can swallow NaN in ONNX Runtime; a sum cannot.
        return scaled.amax(1).relu() + 0 * scaled.sum(1)


def observed_residual(
    physics: Physics, fields: Tensor, present: Tensor | None
) -> tuple[Tensor, Tensor | None]:
    """The residual of the readings themselves, left out beside a gap, and where it was kept."""
    residual = physics.residual(fields, {})
    if present is None:
        return residual, None
    whole = 1 - max_pool2d(1 - present, 3, 1).amax(1)
    return residual * whole, whole


def tail(values: Tensor, classes: Tensor | None = None) -> Tensor:
    """Each column's high quantile, or for few rows, the highest that they can show.

    Faults that passed the first screening are left out, or they would set the scale. Each
    class is screened on its own, so that a rare one is not taken for a fault.
    """
    rows, kinds = (
        values.cpu().numpy(),
        np.zeros(len(values)) if classes is None else classes.cpu().numpy(),
    )
    gross = np.zeros(rows.shape, bool)
    for kind in np.unique(kinds):
        gross[kinds == kind] = gross_outliers(rows[kinds == kind], LEAST_WIDTH)
    level = 1 - min(max(TAIL, 2 / len(values)), 0.25)
    return values.new_tensor(np.nanquantile(np.where(gross, np.nan, rows), level, axis=0))
