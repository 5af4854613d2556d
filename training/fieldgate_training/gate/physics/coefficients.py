"""The coefficients that differ between fields, and so are not sent with them."""

from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor, nn

from fieldgate.errors import ProblemError
from fieldgate_training.gate import schema
from fieldgate_training.gate.cosines import SmoothPlanes
from fieldgate_training.gate.data.dataset import Array, Dataset

MODES = 12  # cosines along each axis


@dataclass(frozen=True)
class Coefficient:
    """A coefficient that differs between fields. Its code is (value or log − centre)/spread."""

    name: str
    varies: bool
    positive: bool
    observed: bool  # in the training data
    centre: float
    spread: float

    def decode(self, code: Tensor) -> Tensor:
        return code * self.spread + self.centre

    def encode(self, values: Array) -> Array:
        return ((np.log(values) if self.positive else values) - self.centre) / self.spread

    def guessed(self, guess: float) -> "Coefficient":
        """The same, with a code of 0 standing for this value."""
        if self.positive:
            return replace(self, centre=float(np.log(guess)), spread=1.0)
        return replace(self, centre=guess, spread=abs(guess) or 1.0)


def coefficient_planes(
    coefficients: list[Coefficient], features: int, like: Tensor
) -> nn.ModuleList:
    """For each coefficient, a layer from features to its code: smooth on the grid, or a number."""
    layers = nn.ModuleList()
    for each in coefficients:
        shape = like.shape[2:] if each.varies else (1, 1)
        # An equation's differences cannot see a coefficient that alternates from point to point.
        modes = MODES if each.observed else min(MODES, (max(shape) + 1) // 2)
        layers.append(SmoothPlanes(features, shape, modes))
    return layers.to(like.device)


def list_coefficients(spec: schema.Physics, data: Dataset) -> list[Coefficient]:
    coefficients = []
    for name in {**spec.unknowns, **data.coefficients}:
        declared = spec.unknowns.get(name)
        if name in data.fixed:
            continue
        if (values := data.coefficients.get(name)) is None:
            assert declared is not None
            guess = declared.guess if declared.guess is not None else float(declared.positive)
            blank = Coefficient(name, declared.varies, declared.positive, False, 0, 1)
            coefficients.append(blank.guessed(guess))
            continue
        positive = bool(values.min() > 0)
        if declared and declared.positive and not positive:
            raise ProblemError(f"physics.unknowns.{name} is positive, but its data is not")
        sample = values[:: max(1, len(values) // 2000)].astype(np.float64)
        sample = np.log(sample) if positive else sample
        spread = sample.std() or 1e-3 * (abs(sample.mean()) or 1)
        coefficients.append(
            Coefficient(
                name, values[0].size > 1, positive, True, float(sample.mean()), float(spread)
            )
        )
    return coefficients
