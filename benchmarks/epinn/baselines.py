"""The methods of the paper's Tables 1 and 2, on the joint method's network and losses.

Each takes a case, a seed, what the equation weighs, and the share of its schedule to run. Each
starts, as the joint method does, from a fit to the readings alone.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from pyro import set_rng_seed

from benchmarks.epinn import hamiltonian
from benchmarks.epinn.cases import Case
from benchmarks.epinn.scores import Answer, Field, answer_of, boundary
from fieldgate.epinn.answers import Array
from fieldgate_training.epinn.errors import evidential
from fieldgate_training.epinn.joint.adam import COLLOCATION_POINTS, TorchModel, minimise_jointly
from fieldgate_training.epinn.joint.network import VALUE
from fieldgate_training.epinn.joint.rows import Rows
from fieldgate_training.epinn.joint.solver import WEIGHT_PRIOR, State, loss_of, minimise
from fieldgate_training.epinn.joint.start import HIDDEN, estimate_unknowns, fit_readings, untrained
from fieldgate_training.epinn.joint.task import NetworkTask
from fieldgate_training.epinn.problem.readings import Readings
from fieldgate_training.epinn.schema import Joint
from fieldgate_training.epinn.train import fit_model

ADAM_STEPS = 12_000  # the paper takes 100,000
MEMBERS = 20
CHAINS, SAMPLES = 4, 400  # a chain; the paper draws about 10,000 in all


def default_fit(case: Case, seed: int, weight: float, effort: float) -> Answer:
    return answer_of(fit_model(case.problem, case.readings, seed=seed))


def evidential_pinn(
    case: Case, seed: int, weight: float, effort: float, penalty: Callable
) -> Answer:
    points, values = case.readings.points, case.readings.values
    flat = points.shape[1] == 2
    if flat:  # the paper puts the boundary among the readings
        points, values = np.r_[points, boundary()], np.r_[values, np.zeros(len(boundary()))]
    task = NetworkTask(case.problem, Readings(points, values), seed)
    model = TorchModel(task, estimate_unknowns(task, _from_readings(task)[0]))
    steps, lambda_kl = round(ADAM_STEPS * effort), 0.005 if flat else 0.01
    settings = Joint(steps=steps, lambda_kl=lambda_kl, lambda_r=weight)
    state, head, std = minimise_jointly(model, settings, penalty)

    def predict(points: Array) -> Field:
        mean, layers = state.network.forward(state.vector, task.scales.inward(points)[None], VALUE)
        evidence = head(None, None, layers[-1].signal[0])
        sigma = task.scales.spread * np.sqrt(evidential.predictive_variance(evidence))[:, 0]
        epistemic = sigma / np.sqrt(1 + evidence.nu[:, 0])
        return task.scales.offset + task.scales.spread * mean[0], sigma, epistemic

    return Answer(predict, state.estimates[0], std[0])


def deep_ensemble(case: Case, seed: int, weight: float, effort: float) -> Answer:
    task = NetworkTask(case.problem, case.readings, seed)
    members = [_plain_pinn(task, weight) for _ in range(max(round(MEMBERS * effort), 2))]
    return _pooled(task, [state for state, _, _ in members], members[0][2])


def bayesian_pinn(case: Case, seed: int, weight: float, effort: float) -> Answer:
    """Yang et al.'s model: constant noise, a Gaussian residual and a unit prior on each weight."""
    set_rng_seed(seed)
    task = NetworkTask(case.problem, case.readings, seed)
    first, blocks, noise = _plain_pinn(task, weight, decay=1.0)
    # Each chain starts in a mode of its own. A search can end in one of next to no mass.
    others = (replace(first, vector=_from_readings(task)[0].vector) for _ in range(2 * CHAINS - 1))
    modes = [first, *(_converged(other, blocks) for other in others)]
    starts = sorted(modes, key=lambda mode: loss_of(mode, blocks)[1])[:CHAINS]
    chains = [
        hamiltonian.chain(start, blocks, max(round(SAMPLES * effort), 10)) for start in starts
    ]
    answer = _pooled(task, [state for chain in chains for state in chain], noise)
    return replace(answer, diagnostics=hamiltonian.diagnostics(chains, task.points))


def _from_readings(task: NetworkTask) -> tuple[State, float]:
    return fit_readings(task, untrained(task, HIDDEN))


def _plain_pinn(
    task: NetworkTask, weight: float, decay: float = WEIGHT_PRIOR
) -> tuple[State, list[Rows], float]:
    """Mean squared misfit + weight × mean squared residual, minimised to convergence."""
    state, noise = _from_readings(task)
    state = replace(estimate_unknowns(task, state), decay=decay)
    blocks = task.reading_rows(np.full(len(task.values), noise))
    precision = weight * len(task.values) / noise**2
    surveys = task.collocation.survey(state)
    for rows, count in zip(surveys, (COLLOCATION_POINTS, len(boundary())), strict=False):
        share = np.linalg.norm(rows.weight[:count])
        blocks.append(rows.pick(slice(count), np.sqrt(precision) / share))
    return _converged(state, blocks), blocks, noise


def _converged(state: State, blocks: list[Rows]) -> State:
    return minimise(replace(state, damping=1.0), blocks, steps=60, tolerance=0.1)


def _pooled(task: NetworkTask, states: list[State], noise: float) -> Answer:
    scales = task.scales

    def predict(points: Array) -> Field:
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
