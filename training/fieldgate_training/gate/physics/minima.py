"""The maximum principle: where a source is positive, no solution has an interior minimum.

A missing reading might be the way down, so a ring may lack only one, and the other tests none.
"""

from functools import reduce

import torch
from torch import Tensor
from torch.nn.functional import max_pool2d, pad

RING = 3  # its radius, which finds a patch of dead sensors
FAR = 1e30  # stands in for a missing reading


def lowest(fields: Tensor, present: Tensor) -> Tensor:
    return (fields + FAR * (1 - present)).flatten(1).amin(1, keepdim=True)


def deepest_pit(fields: Tensor, present: Tensor) -> Tensor:
    """How far a reading lies below its four neighbours, and below the whole edge: (n, 2)."""
    gaps, cols = FAR * (1 - present), fields.shape[3]
    inside = pad(fields.new_full([side - 2 for side in fields.shape[2:]], 2 * FAR), 4 * [1])
    edge = (fields + (inside - gaps)).flatten(1).amin(1, keepdim=True)
    # On a flat field the neighbours are contiguous slices. The edge columns are then left out.
    low, high = (fields - gaps).flatten(1), (fields + gaps).flatten(1)
    end = low.shape[1] - cols
    around = reduce(torch.minimum, (low[:, cols + k : end + k] for k in (-cols, -1, 1, cols)))
    rise = around - high[:, cols:end] + (inside - 2 * FAR).flatten()[cols:end]
    return torch.cat([rise.amax(1, keepdim=True), edge - lowest(fields, present)], 1)


def deepest_basin(fields: Tensor, present: Tensor) -> Tensor:
    """How far a reading lies below a whole ring around it: (n, 1)."""
    gaps, side = 1 - present, 2 * RING + 1
    negated = -FAR * gaps - fields
    across, down = max_pool2d(negated, (1, side), 1), max_pool2d(negated, (side, 1), 1)
    ring = torch.maximum(
        torch.maximum(across[..., : 1 - side, :], across[..., side - 1 :, :]),
        torch.maximum(down[..., : 1 - side], down[..., side - 1 :]),
    )
    rows, cols = (_windows(length, side).to(fields) for length in fields.shape[2:])
    nearly_whole = rows @ gaps @ cols.T < 1.5
    depth = (negated[..., RING:-RING, RING:-RING] - ring) * nearly_whole
    return depth.flatten(1).amax(1, keepdim=True)


def is_flat(fields: Tensor, present: Tensor) -> Tensor:
    """(n, 1)."""
    return lowest(-fields, present) + lowest(fields, present) >= 0


def _windows(length: int, width: int) -> Tensor:
    return torch.ones(length - width + 1, length).triu().tril(width - 1)
