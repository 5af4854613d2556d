"""The paper's own fit: its whole loss, minimised over everything at once with Adam."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from tqdm import trange

from fieldgate.epinn.answers import Array
from fieldgate_training.epinn.errors import evidential
from fieldgate_training.epinn.errors.evidential import Evidence
from fieldgate_training.epinn.joint.network import VALUE
from fieldgate_training.epinn.joint.rows import ResidualRows
from fieldgate_training.epinn.joint.solver import State, Unknowns
from fieldgate_training.epinn.joint.start import HIDDEN, estimate_unknowns, fit_readings, untrained
from fieldgate_training.epinn.joint.task import Fit, NetworkTask
from fieldgate_training.epinn.schema import Joint
from fieldgate_training.equations.in_torch import evaluate

LEARNING_RATE = 1e-3
COLLOCATION_POINTS = 500
EQUATION_CHI2 = 40  # for the error bars, the equation weighs so much that this is its χ²
FIRST_STD = 0.1  # of a raw unknown


@dataclass(frozen=True)
class OutputHead:
    """ν, α and β as three more outputs of the network's last layer."""

    weights: Any

    def __call__(self, points: Any, mean: Any, hidden: Any, xp: Any = np) -> Evidence:
        # A bare softplus can reach 0, and σ_p infinity.
        positive = xp.log(1 + xp.exp(hidden @ self.weights[:-1] + self.weights[-1])) + 1e-6
        return Evidence(positive[:, :1], 1 + positive[:, 1:2], positive[:, 2:])


class TorchModel:
    """A state with its readings and collocation points, as tensors that Adam can move."""

    def __init__(self, task: NetworkTask, state: State, device: str = "cpu") -> None:
        self.state, self.device = state, device
        self.vector = self.tensor(state.vector).requires_grad_()
        self.points, self.values = self.tensor(task.points)[None], self.tensor(task.values)[:, None]
        self.unknowns = Unknowns(**{k: self.tensor(v) for k, v in vars(state.unknowns).items()})
        self.rows = [
            rows.pick(slice(COLLOCATION_POINTS)) for rows in task.collocation.survey(state)
        ]
        self._inputs = [self._constants(rows) for rows in self.rows]

    def tensor(self, array: Any) -> Any:
        return torch.tensor(array, device=self.device)

    def errors(self, vector: Tensor) -> tuple[Tensor, Tensor]:
        """The readings less the mean γ, and the last hidden layer there."""
        mean, steps = self.state.network.forward(vector, self.points, VALUE, torch)
        return self.values - mean.T, steps[-1].signal[0]

    def residuals(self, vector: Tensor) -> list[tuple[Tensor, list[Tensor]]]:
        """Each constraint's residual, and its slope by each unknown."""
        values = self.unknowns.values(vector[self.state.network.size :], torch)
        results = []
        for rows, (seed, coordinates, weight) in zip(self.rows, self._inputs, strict=True):
            channels = self.state.network.forward(vector, seed, rows.jet, torch)[0]
            own = rows.residual
            symbols = [*own.coordinates, *own.quantities.values(), *own.constants]
            leaves = dict(zip(symbols, [*coordinates, *channels, *values], strict=True))
            exprs = [rows.residual.expr, *rows.residual.by_unknown]
            residual, *slopes = (weight * evaluate(expr, leaves.__getitem__) for expr in exprs)
            results.append((residual, slopes))
        return results

    def descend(self, loss: Callable[[], Tensor], others: list[Tensor], steps: int) -> State:
        optimiser = torch.optim.Adam([self.vector, *others], LEARNING_RATE)
        for _ in trange(steps, desc="Adam", leave=False, disable=None):
            optimiser.zero_grad()
            loss().backward()
            optimiser.step()
        return replace(self.state, vector=self.vector.detach().cpu().numpy())

    def _constants(self, rows: ResidualRows) -> tuple[Tensor, Tensor, Tensor]:
        weight = rows.relative(np.asarray(1 / rows.weight.max()), self.state.estimates)
        return self.tensor(rows.seed), self.tensor(rows.coordinates), self.tensor(weight)


def joint_loss(
    error: Tensor,
    evidence: Evidence,
    marginal: Tensor,
    lambda_kl: float,
    lambda_r: float,
    penalty: Callable[[Tensor, Evidence], Tensor] = evidential.kl_penalty,
) -> Tensor:
    """Eq. 9, with λ_d = 1."""
    data = evidential.negative_log_likelihood(error, evidence, torch.special)
    loss: Tensor = (data + lambda_kl * penalty(error, evidence)).mean()
    return loss + lambda_r * marginal.mean()


def minimise_jointly(
    model: TorchModel,
    settings: Joint,
    penalty: Callable[[Tensor, Evidence], Tensor] = evidential.kl_penalty,
) -> tuple[State, OutputHead, Array]:
    """The fitted state, its head, and the standard deviations that eq. 4 gives the unknowns."""
    state = model.state
    head = model.tensor(np.zeros((state.network.widths[-2] + 1, 3))).requires_grad_()
    log_std = model.tensor(np.log(FIRST_STD * state.unknowns.slopes(state.raw))).requires_grad_()

    def loss() -> Tensor:
        errors, hidden = model.errors(model.vector)
        evidence = OutputHead(head)(None, None, hidden, torch)
        marginal = torch.stack(
            [
                evidential.marginal_residual(residual, slopes, (2 * log_std).exp()).mean()
                for residual, slopes in model.residuals(model.vector)
            ]
        ).sum()
        weights = settings.lambda_kl, settings.lambda_r
        return joint_loss(errors, evidence, marginal, *weights, penalty)

    state = model.descend(loss, [head, log_std], settings.steps)
    return state, OutputHead(head.detach().cpu().numpy()), log_std.detach().exp().cpu().numpy()


def fit_joint(task: NetworkTask, device: str) -> Fit:
    # From random weights eq. 9 can explain the signal as noise, so it starts from the readings.
    state, noise = fit_readings(task, untrained(task, HIDDEN))
    model = TorchModel(task, estimate_unknowns(task, state), device)
    state, head, paper_std = minimise_jointly(model, task.problem.joint)

    # The error bars take the equation to hold only as tightly as Adam left it.
    surveys = task.collocation.survey(state)
    precision = EQUATION_CHI2 / sum(np.sum(state.misfits(rows) ** 2) for rows in surveys)
    physics = [task.collocation.choose(rows, state.misfits(rows), precision) for rows in surveys]
    fit = task.conclude(state, np.full(len(task.values), noise), physics)
    fit = task.conclude(state, fit.misfit.sigma, physics)
    note = "".join(
        f" Its loss left {name} a standard deviation of {std:.2g}, "
        "which only shrinks with training."
        for name, std in zip(task.problem.physics.unknowns, paper_std, strict=True)
    )
    warning = (
        f"The joint fit satisfies the equation to {fit.residuals[0]:.0%} of its terms.{note} "
        "The intervals are the staged fit's, widened by the distance between the two."
    )
    return replace(fit, head=head, warning=warning)
