"""The maximum principle: where a source is positive, no solution has an interior minimum.

Fields have one component. A missing reading might be the way down, so a ring may lack only one,
and the other tests none.
"""

import torch
from torch import Tensor
from torch.nn.functional import max_pool2d, pad

RING = 3  # the radius of the ring that finds a patch of dead sensors
FAR = 1e30  # stands in for a missing reading


def lowest(fields: Tensor, present: Tensor) -> Tensor:
    """Of each component, (n, components)."""
    return (fields + FAR * (1 - present)).amin((2, 3))


def deepest_pit(fields: Tensor, present: Tensor) -> Tensor:
    """How far a reading lies below its four neighbours, and below the whole edge: (n, 2)."""
    rows, cols = fields.shape[2:]
    inside = FAR * pad(fields.new_ones(rows - 2, cols - 2), (1, 1, 1, 1)).flatten()
    low = (fields - FAR * (1 - present)).flatten(1)
    high = (fields + FAR * (1 - present)).flatten(1)
    edge = (low + 2 * inside).amin(1, keepdim=True)
    # Along the flat field, whose edge is set out of reach.
    vertical = torch.minimum(low[:, : -2 * cols], low[:, 2 * cols :])
    horizontal = torch.minimum(low[:, cols - 1 : -cols - 1], low[:, cols + 1 : 1 - cols])
    rise = torch.minimum(vertical, horizontal) - (high + (FAR - inside))[:, cols:-cols]
    return torch.cat([rise.amax(1, keepdim=True), edge - lowest(fields, present)], 1)


def deepest_basin(fields: Tensor, present: Tensor) -> Tensor:
    """How far a reading lies below a whole ring around it: (n, 1)."""
    side = 2 * RING + 1
    negated = -(fields + FAR * (1 - present))
    across = max_pool2d(negated, (1, side), 1)
    down = max_pool2d(negated, (side, 1), 1)
    ring = torch.maximum(
        torch.maximum(across[..., : 1 - side, :], across[..., side - 1 :, :]),
        torch.maximum(down[..., : 1 - side], down[..., side - 1 :]),
    )
    rows, cols = (fields.new_ones(n + 1 - side, n).triu().tril(side - 1) for n in fields.shape[2:])
    nearly_whole = rows @ ((1 - present) @ cols.T) < 1.5
    return ((negated[..., RING:-RING, RING:-RING] - ring) * nearly_whole).amax((2, 3))


def is_flat(fields: Tensor, present: Tensor) -> Tensor:
    """(n, 1). Here a field may have several components."""
    highest = (fields - FAR * (1 - present)).amax((2, 3))
    return highest.amax(1, keepdim=True) <= lowest(fields, present).amin(1, keepdim=True)
