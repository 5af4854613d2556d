"""The paper's formulas for a normal-inverse-gamma output (γ, ν, α, β). Losses are a point each.

The first two functions take NumPy arrays too. Nothing here imports torch, which takes longer to
load than the default fit takes to run.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.special

Tensor = Any


class Evidence(NamedTuple):
    nu: Any
    alpha: Any
    beta: Any


def predictive_variance(evidence: Evidence) -> Any:
    """σ_p², the variance of a fresh reading."""
    nu, alpha, beta = evidence
    return beta / (alpha - 1) * (1 + 1 / nu)


def negative_log_likelihood(
    error: Tensor, evidence: Evidence, special: Any = scipy.special
) -> Tensor:
    """That of a Student's t of 2α degrees of freedom."""
    nu, alpha, beta = evidence
    omega = 2 * beta * (1 + nu)
    return (
        (alpha + 0.5) * special.log1p(error**2 * nu / omega)
        + special.xlogy(0.5, math.pi * omega / nu)
        + special.gammaln(alpha)
        - special.gammaln(alpha + 0.5)
    )


def evidence_penalty(error: Tensor, evidence: Evidence) -> Tensor:
    """The regulariser of Amini et al. (2020), which `kl_penalty` refines."""
    return error.abs() * (2 * evidence.nu + evidence.alpha)


def divergence(evidence: Evidence, beta_r: float = 1.0) -> Tensor:
    """Kullback–Leibler, from the reference inverse gamma (1, β_r) to the predicted one (α, β)."""
    _, alpha, beta = evidence
    value = alpha * (beta_r / beta).log() + alpha.lgamma() + beta / beta_r - 1
    return value + np.euler_gamma * (alpha - 1)


def kl_penalty(error: Tensor, evidence: Evidence) -> Tensor:
    """The paper's regulariser. β_r is 1, as the readings are scaled to unit variance."""
    return evidence_penalty(error, evidence) * divergence(evidence)


def marginal_residual(residual: Tensor, slopes: Sequence[Tensor], variances: Tensor) -> Tensor:
    """The squared residual, averaged over independent unknowns in which it is linear.

    `residual` is L₁ + κ̄L₂, and `slopes` holds each unknown's L₂.
    """
    spread = (variance * slope**2 for slope, variance in zip(slopes, variances, strict=True))
    return sum(spread, residual**2)
