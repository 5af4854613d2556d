"""Clean fields as a Gaussian, of one of two kinds.

Where principal components U of variances Λ leave only white noise σ², the precision matrix is
Q = (I − U (I − σ²Λ⁻¹) Uᵀ)/σ². Fields with more detail are a Markov random field, Q = LᵀL.
"""

import numpy as np
import torch
from torch import Tensor, nn

from fieldgate.gate.gaussian import Gaussian
from fieldgate_training.gate.autoencoder.neighbours import FITTED_SHARE, fit_markov_field
from fieldgate_training.gate.autoencoder.subspace import Subspace
from fieldgate_training.gate.data.dataset import Array
from fieldgate_training.gate.data.sampling import mean_square


class LinearModel(nn.Module):
    """Takes departures, which are fields after the subspace's scaling."""

    deviation: Tensor  # of each departure, given all the others

    def __init__(self, fields: Tensor, detailed: bool | None = None) -> None:
        """`detailed` says whether to regress on neighbours; by default the fields decide."""
        super().__init__()
        self.subspace = subspace = Subspace(fields)
        few = subspace.few(fields)
        self.detail = None
        if detailed is not False:
            to_beat = None if detailed else _missed_when_held_out(few) * subspace.scaling.gain**2
            self.detail = fit_markov_field(subspace.scaling(few), subspace.resolution**2, to_beat)
        self.register_buffer("deviation", self._diagonal().rsqrt())

    def forward(self, scaled: Tensor) -> tuple[Tensor]:
        """The product of flat rows with Q, once that has a unit diagonal."""
        departures = scaled.unflatten(1, self.deviation.shape) * self.deviation
        return (self.residual(departures).flatten(1),)

    def residual(self, departures: Tensor, smooth: Tensor | None = None) -> Tensor:
        """(Qd)ᵢ/√Qᵢᵢ: each reading's error given all the others, in standard deviations.

        `smooth` is the subspace's reconstruction, where the caller has it already.
        """
        if self.detail:
            product: Tensor = self.detail(departures)
            return product * self.deviation
        if smooth is None:
            smooth = self.subspace.decode(self.subspace.encode(departures))
        white: float = self.subspace.noise**2
        return (departures - smooth) * (self.deviation / white)

    def statistics(self) -> dict[str, Array]:
        """The mean and the deviations, in the fields' units, and where Q is not 0."""
        scaling = self.subspace.scaling
        parts = {"mean": scaling.origin, "deviation": self.deviation / scaling.gain}
        band = {"band": self.detail.band()} if self.detail else {}
        return {name: part.cpu().numpy() for name, part in (parts | band).items()}

    def gaussian(self) -> Gaussian:
        def times(rows: Array) -> Array:
            return np.asarray(self(torch.from_numpy(rows).to(self.deviation))[0].cpu())

        return Gaussian(**self.statistics(), times=times)

    def _diagonal(self) -> Tensor:
        subspace = self.subspace
        if self.detail:
            return self.detail.diagonal().view_as(subspace.scaling.origin)
        white: float = subspace.noise**2
        return (1 - subspace.leverage()) / white


def _missed_when_held_out(fields: Tensor) -> Tensor:
    """Each sensor's mean square error in the last fields, by the components of the others."""
    cut = int(FITTED_SHARE * len(fields))
    subspace = Subspace(fields[:cut])
    scaling = subspace.scaling
    return mean_square(lambda part: subspace.outside(scaling(part)) / scaling.gain, fields[cut:])
