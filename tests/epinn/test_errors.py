"""Standard errors: classical where the noise is plain, and honest where it is not."""

import csv
import os
import tomllib
from pathlib import Path

import numpy as np
import onnx
import pytest
from scipy import linalg, optimize, stats

from benchmarks.epinn.coverage import one_draw, one_draw_with_offsets, one_proportional_draw
from fieldgate.errors import ProblemError
from fieldgate_training.epinn.errors.covariances import Autoregression
from fieldgate_training.epinn.export.summary import to_error
from fieldgate_training.epinn.problem.readings import load_readings
from fieldgate_training.epinn.schema import EpinnProblem
from fieldgate_training.epinn.train import fit_model
from tests.deploy.test_cuda_kernels import without_kernel
from tests.epinn.fitting import assert_found, fit, one_equation

X = np.linspace(0, 4, 60)


def decay(x, a, b):
    return a * np.exp(-b * x)


def decay_case(sigma, unknowns=None, **keys):
    values = decay(X, 5, 1) + sigma * np.random.default_rng(0).normal(size=len(X))
    unknowns = unknowns or {"a": {}, "b": {}}
    return one_equation("u = a*exp(-b*x)", {"x": (0, 4)}, unknowns, points=X, values=values, **keys)


def test_the_banded_algebra_is_that_of_the_dense_matrix():
    blocks = (linalg.toeplitz(0.8 ** np.arange(count)) for count in (4, 3))
    dense = 0.6 * linalg.block_diag(*blocks) + 0.4 * np.eye(7)
    matrix = Autoregression(~np.isin(range(7), (0, 4)), 0.8, 0.6)
    whitener = matrix.whiten(np.eye(7))
    np.testing.assert_allclose(matrix.quadratic(np.eye(7)), dense, atol=1e-12)
    np.testing.assert_allclose(whitener.T @ whitener, np.linalg.inv(dense), atol=1e-12)
    assert matrix.log_determinant == pytest.approx(np.linalg.slogdet(dense)[1])


@pytest.mark.parametrize(
    ("noise", "widest"), [("White", 1.3), ("Autocorrelation 0.9", 10), ("Two gross outliers", 1.5)]
)
def test_intervals_cover_and_are_no_wider_than_they_need_be(noise, widest):
    # Classical intervals cover about a third of the autocorrelated draws.
    covered, width = np.mean([one_draw(noise, 40, seed) for seed in range(10)], axis=(0, 1))
    assert covered >= 0.9 and width < widest


def test_wild_readings_at_both_ends_do_not_steer_the_fit():
    case = decay_case(0.02)
    case.readings.values[[0, -1]] += -30, 40
    manifest = fit(case).manifest
    assert_found(manifest, {"a": 5, "b": 1}, within=0.01)
    assert manifest.warnings == ["Readings that lie far from the fit counted for little: 2."]


def test_constant_noise_gives_scipys_errors_correlations_and_derived_quantities():
    case = decay_case(0.05, sensor={"noise_model": "constant"})
    case.document["physics"]["derived"] = {"area": "a/b"}
    manifest = fit(case).manifest
    (a, b), covariance = optimize.curve_fit(decay, X, case.readings.values)
    errors, gradient = np.sqrt(covariance.diagonal()), np.array([1 / b, -a / b**2])
    found = [*manifest.parameters.values(), manifest.derived["area"]]
    assert [each.mean for each in found] == pytest.approx([a, b, a / b], rel=1e-6)
    expected = [*errors, np.sqrt(gradient @ covariance @ gradient)]
    assert [each.classical_std for each in found] == pytest.approx(expected, rel=1e-3)
    assert manifest.correlations["a"]["b"] == pytest.approx(covariance[0, 1] / errors.prod(), 1e-3)


def test_stated_standard_deviations_weigh_the_readings():
    sigma = np.geomspace(0.3, 0.01, len(X))
    case = decay_case(sigma)
    case.document["data"]["sigma"] = "sd"
    case.readings.sigmas["u"] = sigma
    model = fit(case)
    best = optimize.curve_fit(decay, X, case.readings.values, sigma=sigma)[0]
    assert [each.mean for each in model.manifest.parameters.values()] == pytest.approx(best, 1e-5)
    np.testing.assert_allclose(model.predict(X).aleatoric, sigma, rtol=0.3)


def test_the_misfit_is_held_against_the_stated_noise():
    assert not fit(decay_case(0.1, sensor={"noise": 0.1})).manifest.warnings
    assert "their stated noise" in fit(decay_case(0.1, sensor={"noise": 0.05})).manifest.warnings[0]
    with pytest.raises(ProblemError, match="times their stated noise"):
        fit(decay_case(0.1, sensor={"noise": 0.01}))


def test_an_unknown_keeps_to_its_range_and_says_so():
    manifest = fit(decay_case(0.05, {"a": {}, "b": {"range": (0, 0.97)}})).manifest
    assert manifest.parameters["b"].mean == pytest.approx(0.97) == manifest.parameters["b"].upper
    assert any("b stopped at an end of its range" in each for each in manifest.warnings)


@pytest.mark.parametrize("name", ["BoxBOD", "Chwirut2", "DanWood", "Misra1a", "Rat42", "Thurber"])
def test_a_nist_set_gives_its_certified_values(name):
    if "FIELDGATE_TEST_DATA" not in os.environ:
        pytest.skip("FIELDGATE_TEST_DATA is not set")
    folder = Path(os.environ["FIELDGATE_TEST_DATA"]) / "fits" / "nist"
    stated = tomllib.loads((folder / f"{name}.toml").read_text())
    if name != "Thurber":  # whose misfits look uneven, but must not change the weights
        stated["sensor"] = {"noise_model": "constant"}
    problem = EpinnProblem.model_validate(stated, context=folder)
    found = fit_model(problem, load_readings(problem)).manifest.parameters
    rows = csv.DictReader((folder / "certified.csv").read_text().splitlines())
    for row in (row for row in rows if row["set"] == name):
        each, error = found[row["name"]], float(row["se"])
        assert each.mean == pytest.approx(float(row["certified"]), abs=0.1 * error)
        assert each.classical_std == pytest.approx(error, rel=0.01)
        assert each.std > 0.9 * error and (name == "Thurber" or each.std < 3 * error)


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [(0.701404, 0.00123, "0.7014"), (1677.3, 123, "1680"), (5.6177e-9, 6e-10, "5.62e-09")],
)
def test_a_value_is_rounded_to_its_error(value, error, text):
    assert to_error(value, error) == text


def test_intervals_allow_for_proportional_noise_that_is_not_yet_clear():
    # As if the noise were even, the intervals of the amplitude hold it in under half of the draws.
    covered, _ = np.mean([one_proportional_draw(8, seed) for seed in range(8)], axis=(0, 1))
    assert covered >= 0.85


@pytest.mark.parametrize("seed", [0, 3])
def test_proportional_noise_is_served_from_a_dozen_readings(seed):
    x = np.linspace(0, 8, 12)
    shares = np.random.default_rng(seed).normal(0, 0.05, 12)
    values = decay(x, 5, 1) * (1 + shares)
    unknowns = {"a": {}, "b": {}}
    model = fit(one_equation("u = a*exp(-b*x)", {"x": (0, 8)}, unknowns, points=x, values=values))
    assert_found(model.manifest, {"a": 5, "b": 1}, within=0.1)
    assert not model.manifest.warnings
    served = model.predict(x[:7]).aleatoric / decay(x[:7], 5, 1)
    np.testing.assert_allclose(served, shares.std(), rtol=0.4)
    assert not without_kernel(onnx.load_from_string(model.bundle.files["epinn.onnx"]))


@pytest.mark.parametrize(("sensors", "times"), [(2, 40), (4, 40), (30, 4)])
def test_intervals_allow_for_each_sensors_own_offset(sensors, times):
    covered, _ = np.mean(
        [one_draw_with_offsets(sensors, 5, s, times) for s in range(10)], axis=(0, 1)
    )
    assert covered >= 0.9


def saturating(count, top):
    x = np.linspace(0.1, top, count)
    values = 10 * x / (4 + x) + np.random.default_rng(0).normal(0, 0.15, count)
    unknowns = {"V": {"positive": True}, "K": {"positive": True}}
    keys = {"points": x, "values": values, "sensor": {"noise_model": "constant"}}
    return one_equation("u = V*x/(K + x)", {"x": (0, 20)}, unknowns, **keys)


def test_an_interval_ends_where_scipys_profile_does():
    case = saturating(15, 2)
    x, values = case.readings.points[:, 0], case.readings.values

    def squares(half):
        return np.linalg.lstsq((x / (half + x))[:, None], values)[1][0]

    found = fit(case).manifest.parameters["K"]
    limit = squares(found.mean) * stats.t(13).ppf(0.975) ** 2 / 13
    for end in (found.lower, found.upper):
        assert squares(end) - squares(found.mean) == pytest.approx(limit, rel=0.1)
    assert np.log(found.upper / found.mean) > 1.1 * np.log(found.mean / found.lower)


def test_one_weak_constant_leaves_the_others_and_widens_the_forecast():
    t = np.linspace(0, 5, 25)
    values = np.exp(0.5 * t) + np.random.default_rng(0).normal(0, 0.1, 25)
    unknowns = {"r": {"positive": True}, "K": {"positive": True}}
    start = {"t": 0}, "u = 1"
    equation = "diff(u, t) = r*u*(1 - u/K)"
    model = fit(one_equation(equation, {"t": (0, 16)}, unknowns, start, points=t, values=values))
    assert_found(model.manifest, {"r": 0.5}, within=0.02)
    assert model.manifest.parameters["K"].unbounded == ["above"]
    assert "cannot determine K: it is at least" in model.manifest.warnings[0]
    forecast = model.predict([16])
    assert forecast.lower < 1000 and np.exp(8) < forecast.upper


@pytest.mark.parametrize("sensor", [{}, {"noise_model": "lognormal"}], ids=["found", "stated"])
def test_lognormal_noise_gives_the_fit_of_the_logarithms_and_a_lopsided_band(sensor):
    rng = np.random.default_rng(0)
    t = np.linspace(0, 40, 120)
    values = 1e4 * np.exp(-0.2 * t + rng.normal(0, 0.5, len(t)))
    keys = {"points": t, "values": values, "sensor": sensor}
    model = fit(
        one_equation("diff(u, t) = -k*u", {"t": (0, 40)}, {"k": {"positive": True}}, **keys)
    )
    assert model.manifest.parameters["k"].mean == pytest.approx(
        -np.polyfit(t, np.log(values), 1)[0], 1e-3
    )
    t = rng.uniform(0, 40, 5000)
    fresh = 1e4 * np.exp(-0.2 * t + rng.normal(0, 0.5, len(t)))
    prediction = model.predict(t)
    assert 0.01 < np.mean(fresh < prediction.lower) < 0.05
    assert 0.01 < np.mean(fresh > prediction.upper) < 0.05
    assert np.mean([each.decision != "accepted" for each in model.check(t, fresh)]) < 0.025
    assert model.check([1], [-1])[0].decision == "physics violation"


def test_a_model_is_in_no_gap_at_its_own_readings():
    t = np.linspace(0, 5, 14)
    values = decay(t, 5, 0.5) + 0.15 * np.sin(2 * t)
    unknowns = {"a": {}, "b": {}}
    model = fit(one_equation("u = a*exp(-b*x)", {"x": (0, 5)}, unknowns, points=t, values=values))
    prediction = model.predict(t)
    assert (prediction.epistemic > prediction.aleatoric).any()
    assert not prediction.extrapolated.any()
