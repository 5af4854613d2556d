"""Fields with more detail than the principal components hold, as a Gaussian Markov random field.

Each sensor is regressed on the neighbours that come before it in reading order (Vecchia's
approximation). With L the matrix that gives the standardised errors, LᵀL is a precision matrix.
"""

from collections.abc import Iterable
from functools import reduce
from operator import add

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

REACH = 2  # rows and columns
SHRINKAGES = (0.001, 0.1, 1, 10, 100)  # towards the mean stencil, in fields; held-out fields choose
FITTED_SHARE = 0.75  # of the fields, while the rest make that choice and the choice of model
TRIAL_SENSORS = 400  # on which they are made
SIDE = 2 * REACH + 1
TAPS = SIDE * SIDE // 2 + 1  # the earlier neighbours, and last the sensor itself
CHUNK_VALUES = 2**19


class MarkovField(nn.Module):
    stencils: Tensor

    def __init__(self, stencils: Tensor) -> None:
        """`stencils` holds the rows of L: (components, TAPS, rows, cols), with 0 off the grid."""
        super().__init__()
        self.register_buffer("stencils", stencils.transpose(0, 1).flatten(1).contiguous())
        self.steps = (-_offsets(stencils.shape[-1])).tolist()  # back, along a flat field

    def forward(self, values: Tensor) -> Tensor:
        """The product with LᵀL."""
        size = self.stencils.shape[1]
        far = self.steps[0]
        padded = pad(values.flatten(1), (far, 0))
        taps = zip(self.stencils, self.steps, strict=True)
        errors = reduce(add, (tap * padded[:, far - k : far - k + size] for tap, k in taps))
        return self._gather(errors * tap for tap in self.stencils).view_as(values)

    def diagonal(self) -> Tensor:
        return self._gather(self.stencils.square())

    def band(self) -> Tensor:
        """The distances, along a flat field, between sensors that share an error."""
        steps = torch.tensor(self.steps)
        distances: Tensor = (steps[:, None] - steps).unique()
        return distances

    def _gather(self, shares: Iterable[Tensor]) -> Tensor:
        """For each sensor, the sum of its shares in its own error and in its later neighbours'."""
        pairs = zip(shares, self.steps, strict=True)
        total: Tensor = reduce(add, (pad(share, (-k, k)) if k else share for share, k in pairs))
        return total


def _offsets(width: int) -> Tensor:
    taps = torch.arange(TAPS)
    return (taps // SIDE - REACH) * width + taps % SIDE - REACH


def fit_markov_field(
    departures: Tensor, least_variance: float, to_beat: Tensor | None
) -> MarkovField | None:
    """None unless neighbours predict held-out readings better than each sensor's `to_beat`."""
    planes = [_Plane(plane, least_variance) for plane in departures.unbind(1)]
    shrinkages, errors = zip(*(plane.best_shrinkage() for plane in planes), strict=True)
    if to_beat is not None:
        pairs = zip(planes, (to_beat + least_variance).flatten(1), strict=True)
        if sum(errors) > sum(float(each[plane.tried].log().mean()) for plane, each in pairs):
            return None
    return MarkovField(torch.stack(list(map(_Plane.stencils, planes, shrinkages))))


class _Plane:
    """One component's departures."""

    def __init__(self, departures: Tensor, least_variance: float) -> None:
        self.count, *self.shape = departures.shape
        device = departures.device
        self.series = pad(departures, 4 * [REACH]).flatten(1).T.contiguous()
        self.inside = pad(torch.ones(self.shape, device=device), 4 * [REACH]).flatten().double()
        self.sensors = self.inside.nonzero()[:, 0]
        self.offsets = _offsets(self.shape[1] + 2 * REACH).to(device)
        self.ridge = least_variance * torch.eye(TAPS, device=device)
        self.tried = torch.randperm(len(self.sensors))[:TRIAL_SENSORS]
        self.trial = self.sensors[self.tried]
        whole = self.inside[self.trial[:, None] + self.offsets].all(1)
        self.mean = self._moments(self.trial[whole], slice(None)).mean(0)

    def best_shrinkage(self) -> tuple[float, float]:
        """The shrinkage of best held-out likelihood, and its errors' mean log variance."""
        cut = int(FITTED_SHARE * self.count)
        seen, unseen = (self._moments(self.trial, s) for s in (slice(cut), slice(cut, None)))
        unseen = unseen + self.ridge
        rows = [self._rows(self.trial, seen, shrinkage / cut) for shrinkage in SHRINKAGES]
        errors = torch.stack([torch.einsum("si,sij,sj->s", row, unseen, row) for row in rows])
        scales = torch.stack([row[:, -1].square().log() for row in rows])
        # A common factor on all the variances is left free: the score's scales take it up.
        best = int((errors.mean(1).log() - scales.mean(1)).argmin())
        return SHRINKAGES[best], float((errors[best].log() - scales[best]).mean())

    def stencils(self, shrinkage: float) -> Tensor:
        rows = [
            self._rows(part, self._moments(part, slice(None)), shrinkage / self.count).float()
            for part in self.sensors.split(CHUNK_VALUES // (TAPS * self.count) + 1)
        ]
        return torch.cat(rows).T.reshape(TAPS, *self.shape)

    def _moments(self, sensors: Tensor, fields: slice) -> Tensor:
        values = self.series[sensors[:, None] + self.offsets, fields].double()
        return values @ values.mT / values.shape[2]

    def _rows(self, sensors: Tensor, moments: Tensor, shrinkage: float) -> Tensor:
        inside = self.inside[sensors[:, None] + self.offsets]
        prior = self.mean * inside[:, :, None] * inside[:, None]
        moments = (moments + shrinkage * prior) / (1 + shrinkage) + self.ridge
        last = torch.eye(TAPS).to(moments)[-1].expand(len(moments), TAPS)
        rows: Tensor = torch.linalg.solve(moments, last)
        return rows / rows[:, -1:].sqrt()
