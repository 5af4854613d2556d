"""The thresholds that need labels: τ_unc under the strict policy, and both under min-risk."""

import numpy as np
from scipy.special import betainc, betaincinv

from fieldgate.errors import ProblemError
from fieldgate.readers.numbers import Array

RISK = 0.05  # that the bound is wrong
# The sequences of tests: the least share of the fields that each starts at, and its part of RISK.
SEQUENCES = ((0.5, 0.03), (0.1, 0.01))
FALLBACK_RISK = 0.01  # the rest, for data that cannot show the rate that was asked for
UNSEEN_ENTROPY = 0.056  # admitted above the largest in calibration: that of a 99% sure answer


def error_bound(errors: Array | float, count: Array | float, risk: float = RISK) -> Array:
    """The Clopper–Pearson upper bound on an error rate."""
    bound: Array = np.where(errors < count, betaincinv(errors + 1, count - errors, 1 - risk), 1.0)
    return bound


def effective_counts(recordings: Array) -> Array:
    """How many independent fields the first 1, 2, ... are worth, if a recording's are copies.

    This is Kish's (Σm)²/Σm², where m is the number of fields from each recording.
    """
    order = np.argsort(recordings, kind="stable")
    earlier = np.empty(len(order))
    earlier[order] = np.arange(len(order)) - np.searchsorted(recordings[order], recordings[order])
    counts: Array = np.arange(1, len(order) + 1) ** 2 / (2 * earlier + 1).cumsum()
    return counts


def entropy_threshold(
    entropy: Array, wrong: Array, max_error: float, ceiling: float, recordings: Array | None = None
) -> tuple[float, float]:
    """A threshold on the entropy, and a bound on the error among the fields that it admits.

    Thresholds are tested against `max_error` from strict to loose, and testing stops at the first
    failure (fixed-sequence testing), so that trying many costs no confidence. Where none passes,
    the threshold is the loosest that admits no error. `recordings` numbers each field's.
    """
    order = np.argsort(entropy)
    ranked, fields = entropy[order], np.arange(1, len(order) + 1)
    # Calibration says nothing about frames that the classifier doubts more than any of its own.
    ceiling = min(ceiling, float(ranked.max(initial=0)) + UNSEEN_ENTROPY)
    worth = fields if recordings is None else effective_counts(recordings[order])
    ends = np.flatnonzero(np.diff(ranked, append=np.inf) > 0)  # of each run of ties
    fields, worth, rates = fields[ends], worth[ends], (wrong[order].cumsum() / fields)[ends]

    # Where recordings are too few to show the rate, the fields choose and the bound is wider.
    testable = [n for n in (worth, fields) if _passes(0, n, max_error, SEQUENCES[0][1]).any()]
    passed = []
    for start, risk in SEQUENCES if testable else ():
        # The first test is chosen without a look at the errors: it must be able to pass.
        counts = testable[0]
        able = _passes(0, counts, max_error, risk) & (fields >= start * fields[-1])
        tests = _passes(rates * counts, counts, max_error, risk)[able]
        if run := int(np.argmin([*tests, False])):
            passed.append((np.flatnonzero(able)[run - 1], risk))
    if passed:
        last, risk = max(passed)
        bound = error_bound(rates[last] * worth[last], worth[last], risk)
        return _just_above(ranked, ends[last], ceiling), max(float(bound), max_error)
    if not len(faultless := np.flatnonzero(rates == 0)):
        raise ProblemError(
            "data.label: no threshold keeps wrong labels out, since even the classifier's surest "
            "answers on held-out fields are wrong. Check the labels, or add fields"
        )
    bound = error_bound(0, worth[faultless[-1]], FALLBACK_RISK if testable else RISK)
    return _just_above(ranked, ends[faultless[-1]], ceiling), float(bound)


def _passes(errors: Array | int, counts: Array, max_error: float, risk: float) -> Array:
    """Whether so few errors would be unlikely at the rate `max_error`: a binomial test."""
    passes: Array = betainc(errors + 1, counts - errors, max_error) >= 1 - risk
    return passes & (counts > errors)


def least_risk_thresholds(
    score: Array, entropy: Array, wrong: Array, reject_cost: float, ceiling: float
) -> tuple[float, float]:
    """The (τ_phy, τ_unc) of least P(wrong label) + reject_cost · P(rejection), by exact search.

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
