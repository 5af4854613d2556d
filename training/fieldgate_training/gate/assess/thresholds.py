"""The thresholds that need labels: τ_unc under the strict policy, and both under min-risk."""

import numpy as np
from scipy.stats import beta

from fieldgate.errors import ProblemError
from fieldgate_training.gate.data.dataset import Array

CONFIDENCE = 0.95


def error_bound(errors: Array | int, count: Array | int) -> Array:
    """The Clopper–Pearson upper bound on an error rate."""
    bound: Array = np.where(errors < count, beta.ppf(CONFIDENCE, errors + 1, count - errors), 1.0)
    return bound


def entropy_threshold(
    entropy: Array, wrong: Array, max_error: float, ceiling: float
) -> tuple[float, float]:
    """The loosest τ_unc whose error bound is under `max_error`, and that bound.

    Where the data cannot show so low a rate, it is the loosest with no error.
    """
    order = np.argsort(entropy)
    ranked, errors = entropy[order], wrong[order].cumsum()
    bounds = error_bound(errors, np.arange(1, len(ranked) + 1))
    ends_a_tie = np.diff(ranked, append=np.inf) > 0
    allowed = np.flatnonzero(ends_a_tie & ((bounds <= max_error) | (errors == 0)))
    if not len(allowed):
        raise ProblemError(
            "data.label: no threshold keeps wrong labels out, since even the classifier's surest "
            "answers on held-out fields are wrong. Check the labels, or add fields"
        )
    last = allowed[-1]
    return _just_above(ranked, last, ceiling), float(bounds[last])


def least_risk_thresholds(
    score: Array, entropy: Array, wrong: Array, reject_cost: float, ceiling: float
) -> tuple[float, float]:
    """The (τ_phy, τ_unc) of least empirical risk (eq. 3), by exact search (Theorem 6).

    Fields are admitted in order of score, while `risk` follows every entropy threshold at once.
    """
    scores, score_rank = np.unique(score, return_inverse=True)
    entropies, entropy_rank = np.unique(entropy, return_inverse=True)
    risk = np.zeros(len(entropies))  # against rejecting everything
    best, chosen = 0.0, None
    order = np.argsort(score_rank)
    for field, ends_a_tie in zip(order, np.diff(score_rank[order], append=-1) != 0, strict=True):
        risk[entropy_rank[field] :] += wrong[field] - reject_cost
        if ends_a_tie and risk[column := risk.argmin()] < best:
            best, chosen = risk[column], (score_rank[field], column)
    if chosen is None:
        raise ProblemError("decision.reject_cost: rejecting every field has the least risk")
    return _just_above(scores, chosen[0], scores[-1]), _just_above(entropies, chosen[1], ceiling)


def _just_above(ranked: Array, index: int | np.intp, ceiling: float) -> float:
    """Halfway to the next value, so that rounding on another device moves no calibration field."""
    return float(ranked[index : index + 2].mean() if index + 1 < len(ranked) else ceiling)
