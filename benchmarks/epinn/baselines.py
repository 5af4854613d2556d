"""The methods of the paper's Tables 1 and 2, on the joint method's network and losses.

Each takes a case, a seed, what the equation weighs, and the share of its schedule to run. Each
starts from random weights, and so learns nothing from the default fit.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from pyro import set_rng_seed
from torch import Tensor

from benchmarks.epinn import hamiltonian
from benchmarks.epinn.cases import Case
from benchmarks.epinn.scores import Answer, Field, answer_of, boundary
from fieldgate.epinn.answers import Array
from fieldgate_training.epinn.errors import evidential
from fieldgate_training.epinn.fit.search import first_weights
from fieldgate_training.epinn.fit.starts import Starts
from fieldgate_training.epinn.joint.adam import minimise_jointly
from fieldgate_training.epinn.joint.model import least_squares
from fieldgate_training.epinn.joint.network import evidence_of
from fieldgate_training.epinn.joint.train import JointFit
from fieldgate_training.epinn.problem.readings import Readings
from fieldgate_training.epinn.problem.task import Task
from fieldgate_training.epinn.schema import Joint
from fieldgate_training.epinn.train import fit_model

ADAM_STEPS = 6_000  # the paper takes 100,000
MEMBERS, MEMBER_STEPS = 10, 30
CHAINS, SAMPLES = 4, 150  # a chain; the paper draws about 10,000 in all
MEMBER_PRIOR, BAYESIAN_PRIOR, UNKNOWN_PRIOR = 0.01, 1.0, 1e-4  # precisions


def default_fit(case: Case, seed: int, weight: float, effort: float) -> Answer:
    return answer_of(fit_model(case.problem, case.readings, seed=seed))


def evidential_pinn(
    case: Case, seed: int, weight: float, effort: float, penalty: Callable
) -> Answer:
    """The network's own σ_p and variance of κ, with nothing calibrated."""
    points = case.readings.points
    values = case.readings.values
    flat = points.shape[1] == 2
    if flat:  # the paper puts the boundary among the readings
        points = np.r_[points, boundary()]
        values = np.r_[values, np.zeros(len(boundary()))]
    steps = round(ADAM_STEPS * effort)
    task = task_of(
        case,
        Readings(points, values),
        seed,
        steps=steps,
        lambda_r=weight,
        lambda_kl=0.005 if flat else 0.01,
    )
    fit = JointFit(Starts(task), "cpu")
    model = fit.model
    trained = minimise_jointly(model, fit.imposed, fit.vector, penalty)

    def predict(points: Array) -> Field:
        output, hidden = model.network(trained.vector, {(): task.domain.inward(points)})
        evidence = evidence_of(trained.head, hidden)
        sigma = task.spreads[0] * np.sqrt(evidential.predictive_variance(evidence))[:, 0]
        epistemic = sigma / np.sqrt(1 + evidence.nu[:, 0])
        return task.means[0] + task.spreads[0] * output[()][:, 0], sigma, epistemic

    return Answer(predict, model.constants(torch.tensor(trained.vector))[0].item(), trained.std[0])


def joint_method(case: Case, seed: int, weight: float, effort: float) -> Answer:
    steps = max(round(Joint().steps * effort), 1)
    case.document |= {"method": "joint", "joint": {"steps": steps}}
    return default_fit(case, seed, weight, effort)


def task_of(case: Case, readings: Readings, seed: int, **settings: float) -> Task:
    case.document |= {"method": "joint", "joint": settings}
    return Task(case.problem, readings, seed)


def deep_ensemble(case: Case, seed: int, weight: float, effort: float) -> Answer:
    pinn = PlainPinn(case, seed, weight, MEMBER_PRIOR)
    return pinn.pooled(torch.stack([pinn.mode() for _ in range(max(round(MEMBERS * effort), 2))]))


def bayesian_pinn(case: Case, seed: int, weight: float, effort: float) -> Answer:
    """Yang et al.'s model: constant noise, a Gaussian residual and a unit prior on each weight."""
    set_rng_seed(seed)
    pinn = PlainPinn(case, seed, weight, BAYESIAN_PRIOR)
    # Each chain starts in a mode of its own. A search can end in one of next to no mass.
    count = CHAINS + round(CHAINS * effort)
    modes = sorted((pinn.mode() for _ in range(count)), key=pinn.potential)[:CHAINS]
    samples = max(round(SAMPLES * effort), 10)
    chains = torch.stack(
        [hamiltonian.chain(pinn.potential, mode, pinn.curvature(mode), samples) for mode in modes]
    )
    kappa, field = pinn.model.constants(chains)[..., 0], pinn.fields(chains, pinn.task.points)
    answer = pinn.pooled(chains.flatten(0, 1))
    return replace(answer, diagnostics=hamiltonian.diagnostics(kappa, torch.tensor(field)))


class PlainPinn:
    """Mean squared misfit + weight × mean squared residual, over the noise's variance."""

    def __init__(self, case: Case, seed: int, weight: float, prior: float) -> None:
        readings = case.readings
        self.starts = Starts(task_of(case, readings, seed))
        self.noise = first_weights(self.starts.task, self.starts).sigma[0]
        share = self.noise / self.starts.scales[0]
        self.task = task_of(case, readings, seed, lambda_r=weight / share**2 / 2)
        self.starts = Starts(self.task)
        fit = JointFit(self.starts, "cpu")
        self.model = fit.model
        self.blocks = fit.blocks(fit.estimate.weights)
        self.prior = torch.full_like(fit.vector, UNKNOWN_PRIOR)
        self.prior[: fit.model.network.size] = prior

    def mode(self) -> Tensor:
        """A minimum, from fresh random weights."""
        return least_squares(
            self.blocks, JointFit(self.starts, "cpu").vector, self.prior, MEMBER_STEPS
        )

    def potential(self, vector: Tensor) -> Tensor:
        misfits = torch.cat([block.function(vector) for block in self.blocks])
        return (misfits @ misfits + self.prior @ vector**2) / 2

    def curvature(self, vector: Tensor) -> Tensor:
        """With the least mass in place of the weights' prior."""
        jacobian = torch.cat([block.jacobian(vector) for block in self.blocks])
        masses = self.prior.clone()
        masses[: self.model.network.size] = hamiltonian.LEAST_MASS
        return jacobian.T @ jacobian + masses.diag()

    def fields(self, vectors: Tensor, scaled: Array) -> Array:
        rows = vectors.flatten(0, -2).numpy()
        each = [self.model.network(row, {(): scaled})[0][()] for row in rows]
        return self.task.means[0] + self.task.spreads[0] * np.reshape(
            each, (*vectors.shape[:-1], -1)
        )

    def pooled(self, vectors: Tensor) -> Answer:
        def predict(points: Array) -> Field:
            fields = self.fields(vectors, self.task.domain.inward(points))
            sigma = fields.std(axis=0, ddof=1)
            return fields.mean(axis=0), sigma, sigma

        kappa = self.model.constants(vectors)[:, 0]
        return Answer(predict, kappa.mean().item(), kappa.std().item(), sensor=self.noise)


METHODS = {
    "E-PINN": partial(evidential_pinn, penalty=evidential.kl_penalty),
    "E-PINN(V)": partial(evidential_pinn, penalty=evidential.evidence_penalty),
    "B-PINN": bayesian_pinn,
    "Deep Ensemble": deep_ensemble,
    "`joint`": joint_method,
    "Default fit": default_fit,
}
