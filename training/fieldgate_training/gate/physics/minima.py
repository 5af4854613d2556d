"""The maximum principle: where a source is positive, no solution has an interior minimum."""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, max_pool2d

RINGS = (1, 3)  # the wider one finds a patch of dead sensors
FAR = 1e30  # stands in for a missing reading


def deepest_pit(fields: Tensor, present: Tensor) -> Tensor:
    """How far a reading lies below its four neighbours, a ring around it or the edge: (n, 1).

    A missing reading might be the way down, so a ring may lack only one, and the others none.
    """
    gaps = 1 - present
    low, high = fields - FAR * gaps, fields + FAR * gaps
    inner = high[..., 1:-1, 1:-1]
    neighbours = torch.minimum(
        torch.minimum(low[..., :-2, 1:-1], low[..., 2:, 1:-1]),
        torch.minimum(low[..., 1:-1, :-2], low[..., 1:-1, 2:]),
    )
    edge = torch.cat([low[..., 0, :], low[..., -1, :], low[..., 0], low[..., -1]], 2)
    depths = [neighbours - inner, edge.amin(2, True) - inner.flatten(2)]
    for radius in RINGS:
        side = 2 * radius + 1
        nearly_whole = avg_pool2d(gaps, side, 1) < 1.5 / side**2
        centres = high[..., radius:-radius, radius:-radius]
        depths.append((-_highest_of_ring(-high, radius) - centres) * nearly_whole)
    return torch.stack([depth.flatten(1).amax(1) for depth in depths], 1).amax(1, keepdim=True)


def is_flat(fields: Tensor) -> Tensor:
    """A flat field is all minima: (n, 1)."""
    return fields.flatten(1).amax(1, keepdim=True) <= fields.flatten(1).amin(1, keepdim=True)


def _highest_of_ring(fields: Tensor, radius: int) -> Tensor:
    gap = 2 * radius
    across, down = max_pool2d(fields, (1, gap + 1), 1), max_pool2d(fields, (gap + 1, 1), 1)
    return torch.maximum(
        torch.maximum(across[..., :-gap, :], across[..., gap:, :]),
        torch.maximum(down[..., :-gap], down[..., gap:]),
    )
