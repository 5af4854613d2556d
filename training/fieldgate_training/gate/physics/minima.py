"""The maximum principle: where a source is positive, no solution has an interior minimum.

A missing reading might be the way down, so a ring may lack only one, and the other tests none.
"""

from functools import reduce

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, max_pool2d, pad

RING = 3  # the radius of the ring that finds a patch of dead sensors
FAR = 1e30  # stands in for a missing reading


def lowest(fields: Tensor, present: Tensor) -> Tensor:
    return (fields + FAR * (1 - present)).flatten(1).amin(1, keepdim=True)


def deepest_pit(fields: Tensor, present: Tensor) -> Tensor:
    """How far a reading lies below its four neighbours, and below the whole edge: (n, 2)."""
    gaps = FAR * (1 - present)
    inside = pad(fields.new_full([side - 2 for side in fields.shape[2:]], 2 * FAR), 4 * [1])
    edge = (fields + (inside - gaps)).flatten(1).amin(1, keepdim=True)
    low, high = fields - gaps, fields + gaps
    neighbours = low[..., :-2, 1:-1], low[..., 2:, 1:-1], low[..., 1:-1, :-2], low[..., 1:-1, 2:]
    rise = reduce(torch.minimum, neighbours) - high[..., 1:-1, 1:-1]
    return torch.cat([rise.flatten(1).amax(1, keepdim=True), edge - lowest(fields, present)], 1)


def deepest_basin(fields: Tensor, present: Tensor) -> Tensor:
    """How far a reading lies below a whole ring around it: (n, 1)."""
    gaps, side = 1 - present, 2 * RING + 1
    negated = -(fields + FAR * gaps)
    across, down = max_pool2d(negated, (1, side), 1), max_pool2d(negated, (side, 1), 1)
    ring = torch.maximum(
        torch.maximum(across[..., : 1 - side, :], across[..., side - 1 :, :]),
        torch.maximum(down[..., : 1 - side], down[..., side - 1 :]),
    )
    nearly_whole = avg_pool2d(avg_pool2d(gaps, (1, side), 1), (side, 1), 1) < 1.5 / side**2
    depth = (negated[..., RING:-RING, RING:-RING] - ring) * nearly_whole
    return depth.flatten(1).amax(1, keepdim=True)


def is_flat(fields: Tensor, present: Tensor) -> Tensor:
    """(n, 1)."""
    highest = (fields - FAR * (1 - present)).flatten(1).amax(1, keepdim=True)
    return highest <= lowest(fields, present)
