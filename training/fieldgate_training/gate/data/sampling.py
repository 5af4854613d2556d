"""Parts of a large set of fields: a sample of it, or all of it a chunk at a time."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

CHUNK_READINGS = 2**17  # the copies that a chunk needs then stay in the cache


def sample_of(fields: Any, readings: int, least: int = 8) -> NDArray[np.intp]:
    """The positions of about that many readings' fields, the same each time.

    A stride could miss a class or a site that alternates with others.
    """
    count = max(least, readings // math.prod(fields.shape[1:]))
    return np.sort(np.random.default_rng(0).permutation(len(fields))[:count])


def chunk_length(fields: Any) -> int:
    return max(1, CHUNK_READINGS // math.prod(fields.shape[1:]))


def chunks_of(fields: Any, chosen: NDArray[np.bool_]) -> list[NDArray[np.intp]]:
    """The chosen fields' positions."""
    positions, step = np.flatnonzero(chosen), chunk_length(fields)
    return [positions[start : start + step] for start in range(0, len(positions), step)]
