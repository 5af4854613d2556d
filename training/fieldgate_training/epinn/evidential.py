"""The paper's formulas for a normal-inverse-gamma output (γ, ν, α, β). Losses are a point each."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor


class Evidence(NamedTuple):
    nu: Any
    alpha: Any
    beta: Any


def predictive_variance(evidence: Evidence) -> Any:
    """Eq. 6."""
    nu, alpha, beta = evidence
    return beta / (alpha - 1) * (1 + 1 / nu)


def negative_log_likelihood(error: Tensor, evidence: Evidence) -> Tensor:
    """Eq. 7: a Student's t of 2α degrees of freedom."""
    nu, alpha, beta = evidence
    omega = 2 * beta * (1 + nu)
    loss: Tensor = (
        (alpha + 0.5) * torch.log1p(error**2 * nu / omega)
        + 0.5 * torch.log(math.pi * omega / nu)
        + torch.lgamma(alpha)
        - torch.lgamma(alpha + 0.5)
    )
    return loss


def evidence_penalty(error: Tensor, evidence: Evidence) -> Tensor:
    """The regulariser of Amini et al. (2020), which eq. 8 refines."""
    penalty: Tensor = error.abs() * (2 * evidence.nu + evidence.alpha)
    return penalty


def divergence(evidence: Evidence, beta_r: float = 1.0) -> Tensor:
    """Eq. 13: from the reference inverse gamma (1, β_r) to the predicted one (α, β)."""
    _, alpha, beta = evidence
    value: Tensor = alpha * torch.log(beta_r / beta) + torch.lgamma(alpha) + beta / beta_r - 1
    value += np.euler_gamma * (alpha - 1)
    return value


def kl_penalty(error: Tensor, evidence: Evidence) -> Tensor:
    """Eq. 8. β_r is 1, as the readings are scaled to unit variance."""
    return evidence_penalty(error, evidence) * divergence(evidence)


def marginal_residual(residual: Tensor, slopes: Sequence[Tensor], variances: Tensor) -> Tensor:
    """Eq. 4: the squared residual, averaged over independent unknowns in which it is linear.

    `residual` is L₁ + κ̄L₂, and `slopes` holds each unknown's L₂.
    """
    spread = (variance * slope**2 for slope, variance in zip(slopes, variances, strict=True))
    return sum(spread, residual**2)


def joint_loss(
    error: Tensor,
    evidence: Evidence,
    marginal: Tensor,
    lambda_kl: float,
    lambda_r: float,
    penalty: Callable[[Tensor, Evidence], Tensor] = kl_penalty,
) -> Tensor:
    """Eq. 9, with λ_d = 1."""
    data = negative_log_likelihood(error, evidence) + lambda_kl * penalty(error, evidence)
    return data.mean() + lambda_r * marginal.mean()
