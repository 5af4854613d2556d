"""The physics score: the worst of several terms, each scaled by its spread on clean fields.

The paper scores the reconstruction, from which a good autoencoder has removed the fault. These
terms look at the observation.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, max_pool2d, pad

from fieldgate.gate.tuning import SURROUNDINGS
from fieldgate_training.gate.autoencoder.network import Autoencoder, Encoding
from fieldgate_training.gate.autoencoder.tails import tail
from fieldgate_training.gate.physics.grid_physics import GridPhysics
from fieldgate_training.gate.physics.possibility import Possibility, observed_residual
from fieldgate_training.gate.repeatable import (
    column_totals,
    largest,
    log,
    mean,
    root_mean_square,
)
from fieldgate_training.gate.tuning import FLOORS, LEAST_WIDTH, QUIET, SATURATION

TWO_SIDED = ("size", "spread")
PROMINENCE = "worst sensor, against its surroundings"
LIMITED = "conditions and minima"  # already a multiple of its limit


class Terms(nn.Module):
    """Gives the terms' logarithms in the order of `names`, the residuals and their weights."""

    exists: Tensor
    floors: Tensor

    def __init__(
        self, autoencoder: Autoencoder, possibility: Possibility | None, exists: Tensor
    ) -> None:
        super().__init__()
        self.autoencoder, self.possibility = autoencoder, possibility
        self.register_buffer("exists", exists)
        with torch.no_grad():
            self.names = [name for name, _ in self._terms(torch.ones_like(exists))[0]]
        self.register_buffer("floors", exists.new_tensor([FLOORS[name] for name in self.names]))

    def forward(self, fields: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        terms, residual, weight = self._terms(fields)
        return log(torch.cat([value for _, value in terms], 1) + self.floors), residual, weight

    def _terms(self, fields: Tensor) -> tuple[list[tuple[str, Tensor]], Tensor, Tensor]:
        made: Encoding = self.autoencoder(fields)
        residual = self.autoencoder.linear.residual(made.departures, made.latent)
        weight = self.autoencoder.weight(made.features)
        misfit = residual * weight
        sizes = misfit.abs().flatten(1)
        overall, worst = mean(sizes), sizes.amax(1, keepdim=True)
        rows, cols = misfit.shape[2:]
        down = column_totals(misfit, rows**-0.5)
        across = column_totals(misfit.mT, cols**-0.5)
        latent_only = misfit.new_full((made.shape.shape[1], 1), SATURATION**2)
        latent_only[-1] = 0
        terms = [
            ("misfit", overall),
            ("worst sensor", worst),
            ("worst sensor, against the rest", worst / (overall + QUIET)),
            ("worst line", largest(torch.cat([down, across], 3))),
            ("novelty", (made.shape.square() @ latent_only).sqrt()),
            ("size", made.size),
        ]
        if self.autoencoder.linear.detail:
            # Neighbours predict a smooth fault well, but the principal components do not.
            missed = made.departures - self.autoencoder.subspace.decode(made.latent)
            detail = (missed * self.autoencoder.detail_weight).abs().flatten(1)
            terms.append((PROMINENCE, _prominence(misfit.abs())))
            planes = fields.flatten(2) * self.autoencoder.subspace.scaling.gain[:, 0]
            terms.append(("spread", mean((planes - mean(planes, 2)).abs())))
            terms.append(("outline", self.autoencoder.outline(fields)))
            terms.append(("detail", mean(detail) / made.size))
            terms.append(("worst detail", detail.amax(1, keepdim=True) / made.size))
        if self.possibility:
            terms += self._equations(self.possibility.physics, fields)
            if (broken := self.possibility.conditions_and_minima(fields, self.exists)) is not None:
                terms.append((LIMITED, broken))
        return terms, residual, weight

    def _equations(self, physics: GridPhysics, fields: Tensor) -> list[tuple[str, Tensor]]:
        terms = []
        for equation in physics.testable:
            residual, whole = observed_residual(physics, equation, fields, self.exists)
            terms.append(("equation", root_mean_square(residual, whole)))
            terms.append(("equation, worst point", largest(residual)))
        return terms


def _prominence(sizes: Tensor) -> Tensor:
    """A faulty pixel stands out from those around it, where a sharp edge in the scene does not."""
    tile = SURROUNDINGS // 3
    sizes = pad(sizes, (0, -sizes.shape[3] % tile, 0, -sizes.shape[2] % tile))
    inside = avg_pool2d(torch.ones(1, 1, *(side // tile for side in sizes.shape[2:])), 3, 1, 1)
    around = avg_pool2d(avg_pool2d(sizes, tile), 3, 1, 1) / inside.to(sizes.device)
    return (max_pool2d(sizes, tile) / (around + QUIET)).flatten(1).amax(1, keepdim=True)


class Score(nn.Module):
    """0 where no term is above its clean median, and 1 where one reaches its clean tail."""

    def __init__(
        self, terms: Terms, clean: list[tuple[Tensor, Tensor | None]], widening: Tensor
    ) -> None:
        """`clean` holds the terms and classes of some sets of fields; the widest range counts."""
        super().__init__()
        self.terms, names = terms, terms.names
        both_ways = torch.tensor([name in TWO_SIDED for name in names])
        signs = torch.cat([torch.eye(len(names)), -torch.eye(len(names))[both_ways]])
        signed = [(values.cpu() @ signs.T, classes) for values, classes in clean]
        median = torch.stack([values.median(0).values for values, _ in signed]).amax(0)
        high = torch.stack([tail(*pair) for pair in signed]).amax(0)
        high = median + (high - median) * (signs.abs() @ widening)
        if LIMITED in names:
            median[names.index(LIMITED)], high[names.index(LIMITED)] = -LEAST_WIDTH, 0
        width = (high - median).clamp(min=LEAST_WIDTH)
        self._median, self._width = median, width
        self.scale = nn.Linear(len(names), len(signs) + 1)  # the last is 0, the least score
        self.scale.weight.data = pad(signs / width[:, None], (0, 0, 0, 1))
        self.scale.bias.data = pad(-median / width, (0, 1))

    def forward(self, fields: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        terms, residual, weight = self.terms(fields)
        return self.combine(terms), residual, weight

    def combine(self, terms: Tensor) -> Tensor:
        scaled: Tensor = self.scale(terms)
        # A maximum can swallow NaN in ONNX Runtime; a sum cannot, even of 0 times each term.
        zeros = scaled.new_zeros((scaled.shape[1], 1))
        return torch.addmm(scaled.amax(1, keepdim=True), scaled, zeros)[:, 0]

    def limit(self, name: str) -> float:
        """The value at which a term scores 1."""
        index = self.terms.names.index(name)
        return float((self._median + self._width)[index].exp()) - FLOORS[name]
