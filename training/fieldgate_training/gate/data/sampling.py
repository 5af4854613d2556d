"""Parts of a large set of fields: a sample of it, or all of it a chunk at a time."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

# The sizes of samples, so that the time of training grows slowly with the file
FEW_READINGS = 2**22
MANY_READINGS = 2**25
FITTED_FIELDS = 256  # at least, in a sample to which a model of each sensor is fitted
CHUNK_READINGS = 2**17  # the copies that a chunk needs then stay in the cache


def sample_of(fields: Any, readings: int, least: int = 32) -> NDArray[np.intp]:
    """The positions of about that many readings' fields, the same each time.

    A stride could miss a class or a site that alternates with others.
    """
    count = max(least, readings // math.prod(fields.shape[1:]))
    return np.sort(np.random.default_rng(0).permutation(len(fields))[:count])


def chunks_of(fields: Any, chosen: NDArray[np.bool_]) -> list[NDArray[np.intp]]:
    """The chosen fields' positions."""
    positions = np.flatnonzero(chosen)
    step = _chunk_length(fields)
    return [positions[start : start + step] for start in range(0, len(positions), step)]


@torch.no_grad()
def in_chunks(function: Callable[..., Tensor], fields: Tensor, *beside: Tensor) -> Tensor:
    """Any tensors `beside` the fields have a row for each of them, and are passed on with it."""
    chunks = [each.split(_chunk_length(fields)) for each in (fields, *beside)]
    return torch.cat(list(map(function, *chunks)))


@torch.no_grad()
def mean_square(function: Callable[[Tensor], Tensor], fields: Tensor) -> Tensor:
    """Of a function's results, over the fields."""
    parts = (function(chunk).square().sum(0) for chunk in fields.split(_chunk_length(fields)))
    return sum(parts, next(parts)) / len(fields)


def _chunk_length(fields: Any) -> int:
    return max(1, CHUNK_READINGS // math.prod(fields.shape[1:]))
