"""Clean fields as a Gaussian, of one of two kinds.

Where principal components U of variances Λ leave only white noise σ², the precision matrix is
Q = (I − U (I − σ²Λ⁻¹) Uᵀ)/σ². Fields with more detail are a Markov random field, Q = LᵀL.
"""

import numpy as np
import torch
from torch import Tensor, nn

from fieldgate.gate.gaussian import Gaussian
from fieldgate_training.gate.autoencoder.neighbours import fit_markov_field
from fieldgate_training.gate.autoencoder.subspace import Subspace
from fieldgate_training.gate.data.dataset import Array
from fieldgate_training.gate.optimise import mean_square
from fieldgate_training.gate.tuning import FITTED_SHARE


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
        return (self.residual(departures, self.subspace.encode(departures)).flatten(1),)

    def residual(self, departures: Tensor, latent: Tensor) -> Tensor:
        """(Qd)ᵢ/√Qᵢᵢ: each reading's error given all the others, in standard deviations."""
        subspace = self.subspace
        if self.detail is None:
            white = subspace.noise**2
            rest = departures - subspace.decode(latent, 1 - white / subspace.variances)
            residual: Tensor = rest * (self.deviation / white)
        else:
            residual = self.detail(departures) * self.deviation
        return residual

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
        modes = subspace.decode(torch.eye(len(subspace.variances)).to(subspace.variances))
        white: float = subspace.noise**-2
        inside: Tensor = torch.tensordot(white - 1 / subspace.variances, modes.square(), 1)
        return white - inside


def _missed_when_held_out(fields: Tensor) -> Tensor:
    """Each sensor's mean square error in the last fields, by the components of the others."""
    cut = int(FITTED_SHARE * len(fields))
    subspace = Subspace(fields[:cut])
    scaling = subspace.scaling
    return mean_square(lambda part: subspace.outside(scaling(part)) / scaling.gain, fields[cut:])
