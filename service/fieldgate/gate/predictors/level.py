"""What each sensor should read, given the other sensors of its frame."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, NamedTuple, Self, TypeVar

import numpy as np

from fieldgate.gate.predictors.precision import Precision
from fieldgate.readers.numbers import Array

T = TypeVar("T")  # an array when serving, and a tensor in training


class Relations(NamedTuple, Generic[T]):
    """A small network for each of some channels, which estimates it from its neighbours."""

    neighbours: T  # (networks, 1, k)
    first_weight: T  # (networks, k, units)
    first_bias: T
    last_weight: T  # to the estimate, and to the logit of its precision
    last_bias: T
    owners: T  # (networks, channels): 1 at the channel that each estimates
    least_spread: T  # (1, channels)
    reach: T  # of an error that moves the network's baseline, so that it follows the median

    @classmethod
    def unused(cls, count: int) -> "Relations[Array]":
        layers = (np.zeros((1, 1, width), np.float32) for width in (1, 1, 2, 2))
        rows = np.ones((3, 1, count), np.float32)
        return Relations._make([np.zeros((1, 1, 1), np.int64), *layers, 0 * rows[0], *rows[1:]])


@dataclass(frozen=True)
class Level:
    precision: Precision
    spread: Array  # of each error on held-out frames
    relations: Relations[Array]

    @classmethod
    def linear(cls, precision: Precision, spread: Array) -> Self:
        return cls(precision, spread, Relations.unused(len(spread)))

    @cached_property
    def nonlinear(self) -> Array:
        """The channels whose network beat the linear estimate."""
        nonlinear: Array = np.any(self.relations.owners, axis=0)
        return nonlinear

    def usable(self, aside: Array) -> Array:
        """The channels whose network has all its inputs."""
        fed = ~aside[..., self.relations.neighbours[:, 0]].any(-1)
        usable: Array = fed @ self.relations.owners > 0
        return usable

    def constants(self) -> dict[str, Any]:
        """The inputs of the graph for lone frames, by name."""
        precision = self.precision
        rows = {"diagonal": precision.diagonal, "left": precision.left, "right": precision.right}
        return singles(rows) | self.relations._asdict()


def singles(arrays: dict[str, Array]) -> dict[str, Array]:
    return {name: np.ascontiguousarray(array, np.float32) for name, array in arrays.items()}
