"""The joint method, from random weights to a network with intervals of its own.

While the evidence is still constant, the paper's loss is one of least squares. Levenberg–Marquardt
minimises that first, or the evidence would learn to call the signal noise. The errors are those of
the Laplace approximation around the trained network, under the default fit's models of the noise.
"""

from copy import copy
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fieldgate.epinn.answers import Array
from fieldgate.errors import ProblemError
from fieldgate_training.epinn.errors.assessment import assess
from fieldgate_training.epinn.errors.evidential import Evidence, predictive_variance
from fieldgate_training.epinn.errors.head import tails
from fieldgate_training.epinn.errors.noise import Noise, rms
from fieldgate_training.epinn.export.predictor import Predictor
from fieldgate_training.epinn.fit.estimate import (
    Effects,
    Estimate,
    FitFailedError,
    Solution,
    Weights,
)
from fieldgate_training.epinn.fit.holds import choose_holds
from fieldgate_training.epinn.fit.search import first_weights
from fieldgate_training.epinn.fit.staged import Result
from fieldgate_training.epinn.fit.starts import Starts
from fieldgate_training.epinn.joint import adam
from fieldgate_training.epinn.joint.model import Imposed, Misfits, Model, least_squares
from fieldgate_training.epinn.joint.network import evidence_of
from fieldgate_training.epinn.problem.domain import Grid, points_of
from fieldgate_training.epinn.problem.task import Task

STEPS = 30  # of least squares, at each weight of the equations


class JointFit:
    """A `Fit` of the network. Its prior on each weight has unit variance."""

    precision = 1e-3

    def __init__(self, starts: Starts, device: str) -> None:
        self.task = task = starts.task
        self.model = model = Model(task, next(iter(starts)), device)
        ridge = model.unknowns.ridge(model.unknowns.start)
        self.prior = model.tensor(np.r_[np.ones(model.network.size), ridge])
        self.imposed: list[Imposed] = []
        weights = first_weights(task, starts)
        self.vector = least_squares(self.blocks(weights, 0), model.start, self.prior, STEPS)
        self._impose()
        for share in (0.01, 0.1):
            self.vector = least_squares(self.blocks(weights, share), self.vector, self.prior, STEPS)
        self._impose()
        self.run(weights)

    def run(self, weights: Weights) -> Estimate:
        self.vector = least_squares(self.blocks(weights), self.vector, self.prior, STEPS)
        return self.linearise(weights)

    def held(self, entry: int, value: float, weights: Weights) -> "JointFit":
        raise FitFailedError  # Adam ends near a minimum, and a profile would need the very one

    def for_task(self, task: Task) -> "JointFit":
        other = copy(self)
        other.model = copy(self.model)
        other.task = other.model.task = task
        other._impose()
        return other

    def blocks(self, weights: Weights, share: float = 1.0) -> list[Misfits]:
        """The rows whose squares add up to twice the loss, times the number of readings."""
        model = self.model
        count = len(weights.sigma)
        precisions = model.tensor(model.scales[self.task.which] / weights.sigma)
        blocks = [Misfits(lambda vector: model.errors(vector)[0] * precisions, count)]
        for each in self.imposed:
            factor = (
                2 * share * self.task.problem.joint.lambda_r * count / len(each.weights)
            ) ** 0.5
            blocks.append(Misfits(partial(_scaled, each, factor), len(each.weights)))
        return blocks

    def linearise(self, weights: Weights) -> Estimate:
        model = self.model
        blocks = self.blocks(weights)
        jacobian = torch.cat([each.jacobian(self.vector) for each in blocks]).cpu().numpy()
        rows = torch.cat([each.function(self.vector) for each in blocks]).cpu().numpy()
        triangle = np.linalg.qr(np.r_[jacobian, np.diag(self.prior.sqrt().cpu().numpy())], "r")
        self._modes = np.linalg.inv(triangle)
        slopes, self._equations = np.vsplit(jacobian @ self._modes, [len(weights.sigma)])
        moves = self._modes[model.network.size :]
        # What further training could still change.
        self._unfinished = np.abs(moves @ (rows @ jacobian @ self._modes))
        fitted = weights.values - rows[: len(slopes)] * weights.sigma
        entries = self.vector[model.network.size :].cpu().numpy()
        self.estimate = Estimate(
            model.unknowns, entries, weights, fitted, -slopes * weights.sigma[:, None], moves
        )
        return self.estimate

    def mean(self, grid: Grid) -> Array:
        model = self.model
        output = model.network(self.vector.cpu().numpy(), {(): points_of(grid)})[0][()]
        return np.reshape((model.offsets + model.scales * output).T, (-1, 1, *map(len, grid)))

    def term_effects(self) -> Effects:
        columns = []
        first = 0
        for each, block in zip(self.imposed, self.blocks(self.estimate.weights)[1:], strict=True):
            own = self._equations[first : first + block.size]
            factor = (
                2 * self.task.problem.joint.lambda_r * len(self.task.values) / block.size
            ) ** 0.5
            terms = each(self.vector, each.residual.formula(list(each.residual.terms.values())))
            columns += [-factor * term.cpu().numpy() @ own for term in terms]
            first += block.size
        steps = np.reshape(columns, (-1, len(self._modes))).T
        return Effects(self.estimate.slopes @ steps, self.estimate.moves @ steps)

    def solution(self) -> Solution:
        return Solution(self.mean, self._variance, bias=self._unfinished)

    def _variance(self, grid: Grid, root: Array) -> Array:
        model = self.model
        directions = model.tensor(self._modes @ root)
        parts = []
        for points in model.tensor(points_of(grid)[:, None]).split(4096):
            each = (partial(_output, model, points, j) for j in range(len(model.scales)))
            slopes = torch.stack([Misfits(own, len(points)).jacobian(self.vector) for own in each])
            parts.append((slopes @ directions).square().sum(dim=2).cpu().numpy())
        return np.reshape(model.scales[:, None] ** 2 * np.hstack(parts), (-1, 1, *map(len, grid)))

    def _impose(self) -> None:
        self.imposed = [
            Imposed(self.model, each, self.vector) for each in self.task.equations.residuals
        ]


class JointPredictor(Predictor):
    """Serves the network itself. Its evidence is calibrated on each reading's held-out error."""

    def __init__(self, fit: JointFit, trained: adam.Trained, bias: Array) -> None:
        self.task = task = fit.task
        self._model = fit.model
        self._trained = trained
        self._calibration = dict.fromkeys(task.by_solution, (2.0, 1.0))
        fit.vector = fit.model.tensor(trained.vector)
        sigma = np.empty(len(task.values))
        even = np.empty(len(task.values))
        for j, evidence in self._evidence(None, None, task.points, np)[1].items():
            own = task.by_solution[j]
            sigma[own] = task.spreads[j] * np.sqrt(predictive_variance(evidence))[own, 0]
        estimate = fit.linearise(Weights(task.values, sigma))
        for j, own in task.by_solution.items():
            errors = np.abs(
                estimate.held_out * np.sqrt(1 - estimate.leverage.clip(0, 0.95)) / sigma
            )[own]
            alpha, shift, _ = tails(errors)
            # The evidence was itself fitted to these readings, by a weight for each last unit.
            factor = np.exp(shift) * (1 + 2 * len(trained.head) / len(own))
            self._calibration[j] = alpha, factor
            sigma[own] *= np.sqrt(factor)
            even[own] = rms(estimate.misfits[own])
        weights = fit.linearise(Weights(task.values, np.maximum(sigma, task.stated))).weights
        pools = list(task.by_solution.values())
        noise = Noise(weights, weights.sigma, weights.sigma, even, 0 * sigma > 0, pools, {})
        solution = fit.solution()
        assessment = assess(fit, noise, np.hypot(bias, solution.bias))
        super().__init__(Result(fit, solution, noise, assessment, assessment.warnings))

    def _evidence(self, mean: Any, scaled: Any, within: Any, xp: Any) -> tuple[Any, dict[int, Any]]:
        output, hidden = self._model.network(self._trained.vector, {(): within}, xp)
        nu, own_alpha, beta = evidence_of(self._trained.head, hidden, xp)
        # The squared scale of each point's t. Its variance has no bound where α comes near 1.
        variances = beta * (1 + nu) / (nu * own_alpha)
        # With ν = 1, the variance is 2β/(α − 1).
        evidences = {
            j: Evidence(1.0, alpha, variances[:, j : j + 1] * (factor * (alpha - 1) / 2))
            for j, (alpha, factor) in self._calibration.items()
        }
        return self._model.offsets + self._model.scales * output[()], evidences


def train_jointly(task: Task, device: str) -> Predictor:
    if task.equations.interfaces or task.equations.moving_jumps:
        raise ProblemError("method: a smooth network cannot follow these jumps. Leave the key out")
    fit, bias = choose_holds(JointFit(Starts(task), device))
    assert isinstance(fit, JointFit)
    trained = adam.minimise_jointly(fit.model, fit.imposed, fit.vector)
    if not np.isfinite(trained.vector).all():
        raise ProblemError("method: the joint fit is not finite. Leave the key out")
    try:
        return JointPredictor(fit, trained, bias)
    except ProblemError as error:
        raise ProblemError(
            f"{error}. Or the joint fit collapsed: try it without `method`"
        ) from error


def _scaled(imposed: Imposed, factor: float, vector: Tensor) -> Tensor:
    return factor * imposed(vector, imposed.residual.value)[0]


def _output(model: Model, points: Tensor, solution: int, vector: Tensor) -> Tensor:
    output: Tensor = model.network(vector, {(): points}, torch)[0][()]
    return output[:, 0, solution]
