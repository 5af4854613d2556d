"""The rows of the least-squares problem: readings, and residuals at collocation points."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np

from fieldgate.epinn.answers import Array
from fieldgate_training.epinn.joint.constraints import Constraint
from fieldgate_training.epinn.joint.network import VALUE, Jet


class Rows(Protocol):
    """Weighted misfits at some points, as functions of the output's channels and the unknowns."""

    @property
    def jet(self) -> Jet: ...

    @property
    def seed(self) -> Array: ...

    def values(self, channels: Array, unknowns: Array) -> Array: ...

    def slopes(self, channels: Array, unknowns: Array) -> tuple[Array, Array]:
        """The rows' derivatives by each channel, and by each unknown."""


@dataclass(frozen=True)
class ReadingRows:
    points: Array
    observed: Array
    weight: Array
    jet = VALUE

    @property
    def seed(self) -> Array:
        return self.points[None]

    def values(self, channels: Array, unknowns: Array) -> Array:
        return np.asarray(self.weight * (channels[0] - self.observed))

    def slopes(self, channels: Array, unknowns: Array) -> tuple[Array, Array]:
        return self.weight[None], np.zeros((len(unknowns), len(self.weight)))


@dataclass(frozen=True)
class ResidualRows:
    """A residual relative to the size of its terms, which may span many decades.

    That size follows the unknowns. Otherwise shrinking them would be a way to shrink the residual.
    """

    residual: Constraint
    points: Array
    coordinates: Array  # (axis, point): the same points, in the user's units
    anchor: Array  # the channels at which the coefficients of a nonlinear equation are taken
    sizes: Array  # how large each channel is
    weight: Array

    @property
    def jet(self) -> Jet:
        return self.residual.jet

    @cached_property
    def seed(self) -> Array:
        return self.jet.seed(self.points)

    def relative(self, raw: Array, unknowns: Array) -> Array:
        return np.asarray(raw * (self.weight / self._size(unknowns)[1]))

    def values(self, channels: Array, unknowns: Array) -> Array:
        return self.relative(self.residual.value(self.coordinates, channels, unknowns)[0], unknowns)

    def slopes(self, channels: Array, unknowns: Array) -> tuple[Array, Array]:
        each, size = self._size(unknowns)
        slopes = self.residual.slopes(self.coordinates, channels, unknowns) * (self.weight / size)
        mixed = self.residual.coefficient_slopes(self.coordinates, self.anchor, unknowns)
        growth = np.einsum("kcn,cn->kn", mixed.reshape(-1, *each.shape), each * self.sizes)
        by_unknown = slopes[len(each) :] - self.values(channels, unknowns) * growth / size**2
        return slopes[: len(each)], by_unknown

    def _size(self, unknowns: Array) -> tuple[Array, Array]:
        """The size of each channel's term, and of them all."""
        each = self.residual.coefficients(self.coordinates, self.anchor, unknowns) * self.sizes
        return each, np.sqrt(np.einsum("cn,cn->n", each, each))

    def pick(self, chosen: Any, weight: Any = 1.0) -> Self:
        return replace(
            self,
            points=self.points[chosen],
            coordinates=self.coordinates[:, chosen],
            anchor=self.anchor[:, chosen],
            sizes=self.sizes[:, chosen],
            weight=self.weight[chosen] * weight,
        )
