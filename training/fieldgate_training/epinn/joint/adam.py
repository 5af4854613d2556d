"""The paper's own fit: its whole loss, minimised over everything at once with Adam."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from tqdm import trange

from fieldgate.epinn.answers import Array
from fieldgate_training.epinn.errors import evidential
from fieldgate_training.epinn.errors.evidential import Evidence
from fieldgate_training.epinn.joint.model import Imposed, Model
from fieldgate_training.epinn.joint.network import evidence_of

Penalty = Callable[[Tensor, Evidence], Tensor]

HEAD_SPEED = 20  # times the learning rate, as the evidence starts further from its goal than γ


class Trained(NamedTuple):
    vector: Array
    head: Array
    std: Array  # of each unknown, as the loss left it


def joint_loss(
    error: Tensor,
    evidence: Evidence,
    marginal: Tensor,
    lambda_kl: float,
    lambda_r: float,
    penalty: Penalty = evidential.kl_penalty,
) -> Tensor:
    """The readings' likelihood, the regulariser and the residual, as the paper weighs them."""
    data = evidential.negative_log_likelihood(error, evidence, torch.special)
    loss: Tensor = (data + lambda_kl * penalty(error, evidence)).mean()
    return loss + lambda_r * marginal.mean()


def minimise_jointly(
    model: Model, imposed: list[Imposed], start: Tensor, penalty: Penalty = evidential.kl_penalty
) -> Trained:
    settings = model.task.problem.joint
    vector = start.clone().requires_grad_()
    first = np.zeros((model.network.widths[-2] + 1, 3, len(model.scales)))
    first[-1, :2] = 3
    first[-1, 2] = float((2 * model.errors(start)[0].square().mean()).log())
    head = model.tensor(first.reshape(len(first), -1)).requires_grad_()
    slopes = model.unknowns.slopes(start[model.network.size :].cpu().numpy())
    log_std = model.tensor(np.log(0.1 * slopes)).requires_grad_()
    fast: dict[str, Any] = {"params": [head, log_std], "lr": HEAD_SPEED * settings.learning_rate}
    optimiser = torch.optim.Adam([{"params": [vector]}, fast], settings.learning_rate)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, settings.steps)
    for _ in trange(settings.steps, desc="Adam", leave=False, disable=None):
        errors, hidden = model.errors(vector)
        evidence = Evidence(*(e.gather(1, model.which) for e in evidence_of(head, hidden, torch)))
        each = (own(vector) for own in imposed)
        squares = [evidential.marginal_residual(r, by, (2 * log_std).exp()) for r, *by in each]
        marginal = torch.stack([own.nanmean() for own in squares]).sum()
        weights = settings.lambda_kl, settings.lambda_r
        optimiser.zero_grad()
        joint_loss(errors[:, None], evidence, marginal, *weights, penalty).backward()
        if all(each.grad is not None and each.grad.isfinite().all() for each in (vector, head)):
            optimiser.step()
            schedule.step()
    return Trained(*(each.detach().cpu().numpy() for each in (vector, head, log_std.exp())))
