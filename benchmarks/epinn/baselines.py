"""The methods of the paper's Tables 1 and 2, on the product's own network, residuals and losses.

Each takes a case, a seed, what the equation weighs, and the share of its schedule to run. Each
starts, as the default fit does, from a fit to the readings alone.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import torch
from pyro import set_rng_seed
from pyro.infer import HMC, MCMC
from pyro.ops.stats import effective_sample_size, split_gelman_rubin

from benchmarks.epinn.scores import Answer, answer_of, boundary
from fieldgate_training.epinn import evidential
from fieldgate_training.epinn.joint import COLLOCATION_POINTS, TorchModel, minimise_jointly
from fieldgate_training.epinn.network import VALUE
from fieldgate_training.epinn.posterior import Posterior
from fieldgate_training.epinn.problem import Joint, Readings
from fieldgate_training.epinn.solver import minimise
from fieldgate_training.epinn.staged import HIDDEN
from fieldgate_training.epinn.start import estimate_unknowns, fit_readings, untrained
from fieldgate_training.epinn.task import Task
from fieldgate_training.epinn.train import fit_model

ADAM_STEPS = 6000  # the paper takes 100,000
MEMBERS = 20
CHAINS, WARM_UP, SAMPLES, LEAPFROG_STEPS = 2, 50, 150, 40  # the paper draws about 10,000


def default_fit(case, seed, weight, effort):
    return answer_of(fit_model(case.problem, case.readings, seed=seed))


def evidential_pinn(case, seed, weight, effort, penalty):
    points, values = case.readings.points, case.readings.values
    flat = points.shape[1] == 2
    if flat:  # the paper puts the boundary among the readings
        points, values = np.r_[points, boundary()], np.r_[values, np.zeros(len(boundary()))]
    task = Task(case.problem, Readings(points, values), seed)
    model = TorchModel(task, estimate_unknowns(task, _from_readings(task)[0]))
    steps, lambda_kl = round(ADAM_STEPS * effort), 0.005 if flat else 0.01
    settings = Joint(steps=steps, lambda_kl=lambda_kl, lambda_r=weight)
    state, head, std = minimise_jointly(model, settings, penalty)

    def predict(points):
        mean, layers = state.network.forward(state.vector, task.scales.inward(points)[None], VALUE)
        evidence = head(None, None, layers[-1].signal[0])
        sigma = task.scales.spread * np.sqrt(evidential.predictive_variance(evidence))[:, 0]
        epistemic = sigma / np.sqrt(1 + evidence.nu[:, 0])
        return task.scales.offset + task.scales.spread * mean[0], sigma, epistemic

    return Answer(predict, state.estimates[0], std[0])


def deep_ensemble(case, seed, weight, effort):
    task = Task(case.problem, case.readings, seed)
    members = [_plain_pinn(task, weight) for _ in range(max(round(MEMBERS * effort), 2))]
    return _pooled(task, [state for state, _, _ in members], members[0][2])


def bayesian_pinn(case, seed, weight, effort):
    """Yang et al.'s model: constant noise, a Gaussian residual and a unit prior on each weight."""
    set_rng_seed(seed)
    task = Task(case.problem, case.readings, seed)
    first, blocks, noise = _plain_pinn(task, weight, decay=1.0)
    starts = [first]
    while len(starts) < CHAINS:  # other weights, and so another mode of the same posterior
        other = replace(first, vector=_from_readings(task)[0].vector, damping=1.0)
        starts.append(minimise(other, blocks, steps=60, tolerance=0.1))
    chains, accepted = zip(*(_chain(start, blocks, effort) for start in starts), strict=True)
    kappa = torch.tensor([[state.estimates[0] for state in chain] for chain in chains])
    diagnostics = {
        "R-hat": split_gelman_rubin(kappa),
        "effective samples": effective_sample_size(kappa),
        "acceptance": np.mean(accepted),
    }
    answer = _pooled(task, [state for chain in chains for state in chain], noise)
    return replace(answer, diagnostics=diagnostics)


def _from_readings(task):
    return fit_readings(task, untrained(task, HIDDEN))


def _plain_pinn(task, weight, decay=0.01):
    """Mean squared misfit + weight × mean squared residual, minimised to convergence."""
    state, noise = _from_readings(task)
    state = replace(estimate_unknowns(task, state), decay=decay)
    blocks = task.reading_rows(np.full(len(task.values), noise))
    precision = weight * len(task.values) / noise**2
    surveys = task.collocation.survey(state)
    for rows, count in zip(surveys, (COLLOCATION_POINTS, len(boundary())), strict=False):
        share = np.linalg.norm(rows.weight[:count])
        blocks.append(rows.pick(slice(count), np.sqrt(precision) / share))
    return minimise(state, blocks, steps=60, tolerance=0.1), blocks, noise


def _chain(start, blocks, effort):
    """HMC, with the curvature at the mode as its mass matrix."""
    root = Posterior(start, blocks[:1], blocks[1:]).root

    def state_at(position):
        return replace(start, vector=start.vector + position.detach().numpy() @ root)

    class Potential(torch.autograd.Function):
        @staticmethod
        def forward(context, position):
            state = state_at(position)
            gradient = state.prior * state.vector
            energy = gradient @ state.vector
            for rows in blocks:
                misfits = state.misfits(rows)
                energy += misfits @ misfits
                gradient += state.linearise(rows).pull_back(misfits)
            context.gradient = torch.from_numpy(root @ gradient)
            return torch.tensor(energy / 2)

        @staticmethod
        def backward(context, outer):
            return outer * context.gradient

    class FixedLength(HMC):
        num_steps = LEAPFROG_STEPS  # Pyro would hold the time fixed, at any cost

    kernel = FixedLength(
        potential_fn=lambda values: Potential.apply(values["position"]),
        step_size=0.01,
        adapt_mass_matrix=False,
    )
    counts = (max(round(count * effort), 10) for count in (SAMPLES, WARM_UP))
    origin = {"position": torch.zeros(len(root), dtype=torch.float64)}
    sampler = MCMC(kernel, *counts, initial_params=origin, disable_progbar=True)
    sampler.run()
    positions = sampler.get_samples()["position"]
    return list(map(state_at, positions)), positions.diff(dim=0).any(dim=1).double().mean()


def _pooled(task, states, noise):
    scales = task.scales

    def predict(points):
        fields = np.array([state.channels(scales.inward(points))[0] for state in states])
        sigma = scales.spread * fields.std(axis=0, ddof=1)
        return scales.offset + scales.spread * fields.mean(axis=0), sigma, sigma

    kappa = np.array([state.estimates[0] for state in states])
    return Answer(predict, kappa.mean(), kappa.std(ddof=1), sensor=scales.spread * noise)


METHODS = {
    "E-PINN": partial(evidential_pinn, penalty=evidential.kl_penalty),
    "E-PINN(V)": partial(evidential_pinn, penalty=evidential.evidence_penalty),
    "B-PINN": bayesian_pinn,
    "Deep Ensemble": deep_ensemble,
    "Default fit": default_fit,
}
