"""The physics score: the worst of several terms, each scaled by its spread on clean fields.

The paper scores only the reconstruction, from which a good autoencoder has removed the fault.
Most of these terms look at the observation.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, max_pool2d, pad

from fieldgate.gate.grids.graphs import SURROUNDINGS
from fieldgate_training.gate.autoencoder.decoder import PhysicsDecoder
from fieldgate_training.gate.autoencoder.network import SATURATION, Autoencoder, Encoding
from fieldgate_training.gate.autoencoder.tails import LEAST_WIDTH, tail
from fieldgate_training.gate.physics.possibility import Possibility
from fieldgate_training.gate.repeatable import column_totals, largest, log, mean, root_mean_square

QUIET = 0.2  # added to the mean misfit, against which the worst one is measured
# Below these a term is rounding error, which would differ between devices.
FLOOR = 0.1  # in standard deviations
RELATIVE_FLOOR = 1e-3  # for terms that are shares of a field or of an equation
DUAL = "H⁻¹ residual"
RELATIVE = ("size", "spread", "equation", DUAL, "conditions")
TWO_SIDED = ("size", "spread")
PROMINENCE = "worst sensor, against its surroundings"
LIMITED = "conditions"  # already a multiple of its limit

Named = list[tuple[str, Tensor]]


class Terms(nn.Module):
    """Gives the terms' logarithms in the order of `names`, the residuals and their weights."""

    floors: Tensor

    def __init__(
        self,
        autoencoder: Autoencoder,
        decoder: PhysicsDecoder | None = None,
        possibility: Possibility | None = None,
    ) -> None:
        super().__init__()
        self.autoencoder = autoencoder
        self.decoder = decoder
        self.possibility = possibility
        field = autoencoder.subspace.scaling.origin[None]
        with torch.no_grad():
            self.names = [name for name, _ in self._terms(field)[0]]
        floors = [RELATIVE_FLOOR if name in RELATIVE else FLOOR for name in self.names]
        self.register_buffer("floors", field.new_tensor(floors))

    def forward(self, fields: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        terms, residual, weight = self._terms(fields)
        return log(torch.cat([value for _, value in terms], 1) + self.floors), residual, weight

    def _terms(self, fields: Tensor) -> tuple[Named, Tensor, Tensor]:
        made: Encoding = self.autoencoder(fields)
        residual = self.autoencoder.linear.residual(made.departures, made.smooth)
        weight = self.autoencoder.weight(made.features)
        misfit = residual * weight
        sizes = misfit.abs().flatten(1)
        overall = mean(sizes)
        worst = sizes.amax(1, keepdim=True)
        rows, cols = misfit.shape[2:]
        lines = [column_totals(misfit, rows**-0.5), column_totals(misfit.mT, cols**-0.5)]
        latent_only = misfit.new_full((made.shape.shape[1], 1), SATURATION**2)
        latent_only[-1] = 0
        terms = [
            ("misfit", overall),
            ("worst sensor", worst),
            ("worst sensor, against the rest", worst / (overall + QUIET)),
            ("worst line", largest(torch.cat(lines, 3))),
            ("novelty", (made.shape * made.shape @ latent_only).sqrt()),
            ("size", made.size),
        ]
        if self.autoencoder.linear.detail:
            terms += self._of_detail(fields, made, misfit)
        return terms + self._of_physics(fields, made), residual, weight

    def _of_detail(self, fields: Tensor, made: Encoding, misfit: Tensor) -> Named:
        """Neighbours predict a smooth fault well, and the sharp edges of a sound scene badly."""
        missed = (made.departures - made.smooth) * self.autoencoder.detail_weight
        planes = fields.flatten(2) * self.autoencoder.subspace.scaling.gain[:, 0]
        return [
            (PROMINENCE, _prominence(misfit.abs())),
            ("spread", mean((planes - mean(planes, 2)).abs())),
            ("outline", self.autoencoder.outline(fields)),
            ("detail", mean(missed.abs()) / made.size),
            ("worst detail", largest(missed) / made.size),
        ]

    def _of_physics(self, fields: Tensor, made: Encoding) -> Named:
        terms = []
        if self.decoder:
            physics = self.decoder.physics
            residuals = self.decoder.residuals(self.decoder(fields, made))
            terms += [(DUAL, each) for each in residuals]
            observed = (physics.residual(each, fields, {}) for each in physics.testable)
            terms += [("equation", root_mean_square(each)) for each in observed]
        if self.possibility and self.possibility.walls:
            terms.append((LIMITED, self.possibility.worst_condition(fields)))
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
        self.terms = terms
        names = terms.names
        both_ways = torch.tensor([name in TWO_SIDED for name in names])
        signs = torch.cat([torch.eye(len(names)), -torch.eye(len(names))[both_ways]])
        signed = [(values.cpu() @ signs.T, classes) for values, classes in clean]
        median = torch.stack([values.median(0).values for values, _ in signed]).amax(0)
        high = torch.stack([tail(*pair) for pair in signed]).amax(0)
        width = ((high - median) * (signs.abs() @ widening)).clamp(min=LEAST_WIDTH)
        if LIMITED in names:
            median[names.index(LIMITED)] = -LEAST_WIDTH
            width[names.index(LIMITED)] = LEAST_WIDTH
        limits = (median + width)[: len(names)].exp() - terms.floors.cpu()
        self.limits = dict(zip(names, limits.tolist(), strict=True))  # at which each term scores 1
        self.scale = nn.Linear(len(names), len(signs) + 1)  # the last is 0, the least score
        self.scale.weight.data = pad(signs / width[:, None], (0, 0, 0, 1))
        self.scale.bias.data = pad(-median / width, (0, 1))
        self.to(terms.floors.device)

    def forward(self, fields: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        terms, residual, weight = self.terms(fields)
        return self.combine(terms), residual, weight

    def combine(self, terms: Tensor) -> Tensor:
        scaled: Tensor = self.scale(terms)
        # A maximum can swallow NaN in ONNX Runtime; a sum cannot, even of 0 times each term.
        zeros = scaled.new_zeros((scaled.shape[1], 1))
        return torch.addmm(scaled.amax(1, keepdim=True), scaled, zeros).squeeze(1)
