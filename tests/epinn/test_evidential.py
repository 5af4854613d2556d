"""The paper's equations, each against quadrature or a closed form."""

import numpy as np
import pytest
import torch
from scipy import integrate, stats

from fieldgate.epinn.model import band_width
from fieldgate_training.epinn.errors import evidential
from fieldgate_training.epinn.errors.evidential import Evidence
from fieldgate_training.epinn.errors.head import fit_noise
from fieldgate_training.epinn.joint.adam import joint_loss

TRIPLES = [(0.7, 2.5, 0.3), (12.0, 6.0, 2.0), (3.0, 1.6, 0.05)]


def tensor(value):
    return torch.tensor(value, dtype=torch.float64)


def average(function, alpha, beta):
    """Over the inverse-gamma distribution of the variance."""
    density = stats.invgamma(alpha, scale=beta).pdf
    return integrate.quad(lambda s: function(np.exp(s)) * density(np.exp(s)) * np.exp(s), -15, 40)[
        0
    ]


@pytest.mark.parametrize(("nu", "alpha", "beta"), TRIPLES)
def test_eq_6_is_the_variance_of_a_reading(nu, alpha, beta):
    expected = average(lambda variance: variance + variance / nu, alpha, beta)
    assert evidential.predictive_variance(Evidence(nu, alpha, beta)) == pytest.approx(expected)


@pytest.mark.parametrize(("nu", "alpha", "beta"), TRIPLES)
def test_eq_7_is_the_marginal_likelihood(nu, alpha, beta):
    likelihood = average(lambda v: stats.norm.pdf(0.4, scale=np.sqrt(v + v / nu)), alpha, beta)
    loss = evidential.negative_log_likelihood(0.4, Evidence(nu, alpha, beta))
    assert loss.item() == pytest.approx(-np.log(likelihood))


@pytest.mark.parametrize(("nu", "alpha", "beta"), TRIPLES)
def test_eq_8_weighs_the_divergence_from_the_reference(nu, alpha, beta):
    reference, predicted = stats.invgamma(1), stats.invgamma(alpha, scale=beta)
    divergence = average(lambda v: reference.logpdf(v) - predicted.logpdf(v), 1, 1)
    penalty = evidential.kl_penalty(tensor(-0.4), Evidence(*tensor([nu, alpha, beta])))
    assert penalty.item() == pytest.approx(0.4 * (2 * nu + alpha) * divergence)


@pytest.mark.parametrize("kappa", [stats.norm(0.7, 0.2), stats.uniform(-1, 3)])
def test_eq_4_averages_the_squared_residual_over_any_distribution(kappa):
    first, second = 0.3, -1.1
    marginal = evidential.marginal_residual(
        tensor(first + kappa.mean() * second), [tensor(second)], tensor([kappa.var()])
    )
    assert marginal.item() == pytest.approx(kappa.expect(lambda k: (first + k * second) ** 2))


def test_eq_9_in_a_case_that_can_be_done_by_hand():
    # The likelihood is a t of 4 degrees of freedom and scale 1; the divergence is Euler's constant.
    errors = np.array([0.5, -2.0])
    loss = joint_loss(tensor(errors), Evidence(*tensor([1, 2, 1])), tensor(3), 0.01, 0.1)
    expected = -stats.t(4).logpdf(errors).mean() + 0.01 * 1.25 * 4 * np.euler_gamma + 0.1 * 3
    assert loss.item() == pytest.approx(expected)


@pytest.mark.parametrize("false_alarm", [0.2, 0.05, 0.01, 0.001])
@pytest.mark.parametrize("freedom", [5.0, 14.0, 50.0])
def test_the_band_of_check_holds_its_share_of_a_t(false_alarm, freedom):
    t = stats.t(freedom)
    outside = 2 * t.sf(band_width(stats.norm.ppf(false_alarm / 2), np.array(freedom)) * t.std())
    assert outside == pytest.approx(false_alarm, rel=0.1)


@pytest.mark.parametrize(
    "size",
    [
        lambda x, mean: np.full(len(x), 0.1),
        lambda x, mean: np.where(x > 0.3, 0.2, 0.02),
        lambda x, mean: 0.05 * np.exp(2 * x),
        lambda x, mean: 0.05 * np.hypot(mean, 0.03),
    ],
    ids=["constant", "jumping", "growing", "proportional"],
)
def test_the_head_finds_the_size_of_the_noise(size):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 1000)
    mean = np.sin(20 * x)
    head = fit_noise(x[:, None], mean, size(x, mean) * rng.normal(size=1000), zero=0, floor=1e-4)
    assert np.quantile(np.abs(np.log(head.sigma(x[:, None], mean) / size(x, mean))), 0.9) < 0.2
