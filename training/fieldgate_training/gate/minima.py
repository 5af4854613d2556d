"""The maximum principle: where a source is positive, no solution has an interior minimum."""

import torch
from torch import Tensor
from torch.nn.functional import max_pool2d

RINGS = (1, 3)  # the wider one finds a patch of dead sensors
FAR = 1e30  # stands in for a missing reading


def deepest_pit(fields: Tensor, present: Tensor) -> Tensor:
    """How far a reading lies below its four neighbours, a ring around it or the edge: (n, 1).

    A missing neighbour might be the way down, so only rings, which can spare one, count beside it.
    """
    absent = FAR * (1 - present)
    low, high = fields - absent, fields + absent
    inner = high[..., 1:-1, 1:-1]
    neighbours = torch.minimum(
        torch.minimum(low[..., :-2, 1:-1], low[..., 2:, 1:-1]),
        torch.minimum(low[..., 1:-1, :-2], low[..., 1:-1, 2:]),
    )
    edge = torch.cat([high[..., 0, :], high[..., -1, :], high[..., 0], high[..., -1]], 2)
    depths = [_depth(neighbours, inner), _depth(edge.amin(2, True), inner.flatten(2))]
    for radius in RINGS:
        centres = high[..., radius:-radius, radius:-radius]
        depths.append(_depth(-_highest_of_ring(-high, radius), centres))
    return torch.cat(depths, 1).amax(1, keepdim=True)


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


def _depth(rim: Tensor, centre: Tensor) -> Tensor:
    """A rim that is wholly missing shows nothing."""
    return ((rim - centre) * (rim < FAR / 2)).flatten(1).amax(1, keepdim=True)
