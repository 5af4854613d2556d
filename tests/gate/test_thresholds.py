import itertools

import numpy as np
import pytest
from scipy.stats import binomtest

from fieldgate.errors import InputError, ProblemError
from fieldgate.gate import rule
from fieldgate.gate.calibration import physics_threshold
from fieldgate.gate.manifest import Thresholds
from fieldgate.gate.rule import Reason
from fieldgate_training.gate.thresholds import (
    entropy_threshold,
    error_bound,
    least_risk_thresholds,
)

THRESHOLDS = Thresholds(physics=1, entropy=0.65, probability=0.7, missing=0.15, hole=0.7)


def test_only_a_finite_score_passes():
    scores = np.array([0, 1, 1.001, np.nan, np.inf, -np.inf])
    assert rule.passes_stage_1(scores, THRESHOLDS).tolist() == [True, True, *4 * [False]]


def test_the_reason_for_a_high_score():
    def reason(score, breach, otherwise=Reason.UNFAMILIAR):
        return rule.stage_1_reason(score, breach, Reason.HAS_MINIMUM, otherwise)

    assert reason(2, 1) == Reason.UNFAMILIAR
    assert reason(2, 3) == reason(2, np.nan) == Reason.HAS_MINIMUM
    assert reason(np.nan, 0) == Reason.NO_SCORE
    assert reason(2, 1, Reason.FAULTY_OR_UNFAMILIAR) == Reason.FAULTY_OR_UNFAMILIAR


def test_stage_2_needs_low_entropy_a_likely_label_and_numbers():
    probabilities = np.array(
        [[1, 0, 0], [0.8, 0.1, 0.1], [0.75, 0.125, 0.125], [0.68, 0.32, 0], 3 * [np.nan]]
    )
    entropy = rule.predictive_entropy(probabilities)
    assert entropy[:2] == pytest.approx([0, 0.639], abs=1e-3)
    assert rule.stage_2_reasons(probabilities, entropy, THRESHOLDS).tolist() == [
        *2 * [Reason.ACCEPTED],
        *2 * [Reason.UNSURE],
        Reason.NO_ANSWER,
    ]


@pytest.mark.parametrize("count", [99, 199, 999])
def test_the_false_alarm_rate_holds_on_average(rng, count):
    draws = rng.rayleigh(size=(1500, count))
    rates = [np.exp(-(physics_threshold(scores, 0.01)[0] ** 2) / 2) for scores in draws]
    assert np.mean(rates) == pytest.approx(0.01, rel=0.1)


def test_faults_in_a_clean_file_do_not_drag_the_threshold(rng):
    scores = rng.uniform(size=1000)
    scores[:30], scores[30] = 8, np.nan
    threshold, dropped = physics_threshold(scores, 0.01)
    assert threshold == pytest.approx(0.99, abs=0.01)
    assert np.flatnonzero(dropped).tolist() == list(range(31))


def test_too_few_fields_are_told_how_many_are_needed(rng):
    with pytest.raises(InputError, match="at least 999 clean fields; there are 998"):
        physics_threshold(rng.uniform(size=998), 0.001)


def test_the_error_bound_is_clopper_and_pearsons():
    exact = binomtest(3, 500, alternative="less").proportion_ci(0.95).high
    assert error_bound(3, 500) == pytest.approx(exact)


def broken_promises(rng, risk_below, chance, count, copies=1, trials=600):
    """The share of trials whose bound is wrong, and the mean share of fields admitted."""
    broken, admitted = [], []
    recordings = np.arange(count) // copies
    for _ in range(trials):
        entropy = rng.uniform(size=count // copies)
        wrong = (rng.random(len(entropy)) < chance(entropy))[recordings]
        entropy = entropy[recordings] + 1e-6 * rng.random(count)
        try:
            threshold, bound = entropy_threshold(entropy, wrong, 0.02, 1, recordings)
        except ProblemError:  # the surest answer was wrong, and nothing was promised
            threshold, bound = 0, 1
        broken.append(risk_below(threshold) > bound)
        admitted.append(threshold)
    return np.mean(broken), np.mean(admitted)


def test_a_faultless_calibration_does_not_vouch_for_more_doubt_than_it_saw(rng):
    entropy = rng.uniform(0, 0.01, 500)
    threshold, _ = entropy_threshold(entropy, np.zeros(500, bool), 0.001, np.log(2))
    assert entropy.max() < threshold < rule.entropy_of([0.98, 0.02])


def test_the_entropy_threshold_keeps_its_promise(rng):
    """With errors as likely as entropy², those below τ have the rate τ²/3."""
    rates = []
    for _ in range(100):
        entropy = rng.uniform(size=15_000)
        threshold, bound = entropy_threshold(entropy, rng.random(15_000) < entropy**2, 0.02, 1)
        assert bound <= 0.02
        rates.append(threshold**2 / 3)
    assert np.mean(np.array(rates) > 0.02) <= 0.05
    assert np.mean(rates) > 0.01


@pytest.mark.parametrize(("count", "copies"), [(3000, 1), (1000, 20), (2500, 10)])
def test_a_flat_error_just_over_the_limit_is_not_certified(rng, count, copies):
    rate = 0.021 if copies == 1 else 0.05
    assert broken_promises(rng, lambda _: rate, lambda _: rate, count, copies)[0] <= 0.05


def test_a_flat_error_well_under_the_limit_admits_nearly_everything(rng):
    assert broken_promises(rng, lambda _: 0.005, lambda _: 0.005, 5000, trials=50)[1] > 0.95


def test_with_little_data_the_threshold_admits_no_error_even_among_ties():
    entropy, wrong = np.array([0, 0.1, 0.2, 0.2, 0.3]), np.array([0, 0, 0, 1, 0], bool)
    threshold, bound = entropy_threshold(entropy, wrong, 0.001, 0.69)
    assert 0.1 < threshold < 0.2
    assert bound == pytest.approx(1 - 0.05**0.5)


def test_the_search_for_least_risk_is_exact(rng):
    for _ in range(20):
        score, entropy = rng.integers(12, size=(2, 60)) / 12
        wrong = rng.random(60) < (score + entropy) / 3

        def risk(physics, unsure, score=score, entropy=entropy, wrong=wrong):
            return np.where((score <= physics) & (entropy <= unsure), wrong, 0.3).mean()

        best = min(itertools.starmap(risk, itertools.product(set(score), set(entropy))))
        assert risk(*least_risk_thresholds(score, entropy, wrong, 0.3, 1)) == pytest.approx(best)
