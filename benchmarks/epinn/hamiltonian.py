"""B-PINN's sampler: Pyro's Hamiltonian Monte Carlo, on the product's closed-form gradient."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from pyro.infer import HMC, MCMC
from pyro.ops.stats import effective_sample_size, split_gelman_rubin
from torch import Tensor

from fieldgate.epinn.answers import Array
from fieldgate_training.epinn.joint.posterior import Posterior
from fieldgate_training.epinn.joint.rows import Rows
from fieldgate_training.epinn.joint.solver import State, loss_of

LEAPFROG_STEPS = 20
WARM_UP = 0.25  # of the samples
# The posterior is a thin, curved sheet. Long moves along it would force tiny steps, and then κ
# would not move at all, so every weight is given this much mass besides its curvature.
LEAST_MASS = 1e5


class FixedLength(HMC):
    num_steps = LEAPFROG_STEPS  # Pyro would hold the time fixed, at any cost


def chain(start: State, blocks: list[Rows], samples: int) -> list[State]:
    """The mass matrix is the curvature at `start`, a mode."""
    root = Posterior(replace(start, decay=LEAST_MASS), blocks[:1], blocks[1:]).root

    def state_at(position: Tensor) -> State:
        return replace(start, vector=start.vector + position.detach().numpy() @ root)

    class Potential(torch.autograd.Function):
        @staticmethod
        def forward(context: Any, position: Tensor) -> Tensor:
            state = state_at(position)
            misfits, loss = loss_of(state, blocks)
            pulls = (state.linearise(b).pull_back(m) for b, m in zip(blocks, misfits, strict=True))
            context.gradient = torch.from_numpy(root @ sum(pulls, state.prior * state.vector))
            return torch.tensor(loss / 2, dtype=torch.float64)

        @staticmethod
        def backward(context: Any, outer: Tensor) -> Tensor:
            return outer * context.gradient

    kernel = FixedLength(
        potential_fn=lambda values: Potential.apply(values["position"]),
        step_size=0.01,
        adapt_mass_matrix=False,
    )
    origin = {"position": torch.zeros(len(root), dtype=torch.float64)}
    warm_up = max(round(WARM_UP * samples), 10)
    sampler = MCMC(kernel, samples, warm_up, initial_params=origin, disable_progbar=True)
    sampler.run()
    return list(map(state_at, sampler.get_samples()["position"]))


def diagnostics(chains: list[list[State]], points: Array) -> dict[str, float]:
    """Of κ and of the field at the points. The weights differ between chains by symmetry alone."""
    kappa = torch.tensor([[state.estimates[0] for state in chain] for chain in chains])
    field = torch.tensor(np.array([[s.channels(points)[0] for s in chain] for chain in chains]))
    return {
        "R-hat of κ": float(split_gelman_rubin(kappa)),
        "effective samples of κ": float(effective_sample_size(kappa)),
        "median R-hat of the field": float(split_gelman_rubin(field).median()),
        "acceptance": float((kappa.diff() != 0).double().mean()),
    }
