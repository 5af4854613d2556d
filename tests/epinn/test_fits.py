"""The default fit, with no tuning, against exact solutions, other solvers and published fits."""

import numpy as np
import onnx
import pytest

from benchmarks.epinn.cases import paper
from benchmarks.epinn.quality import one_draw
from fieldgate_training.epinn.problem.readings import Readings
from fieldgate_training.problems import diffusion_reaction_2d, poisson_1d
from tests.deploy.test_cuda_kernels import without_kernel
from tests.epinn.fitting import assert_found, case_of, fit


@pytest.mark.parametrize(
    "name", ["logistic", "tank", "duffing", "spring", "fin", "sphere", "plume", "theis", "plate"]
)
def test_a_simulated_problem_gives_its_unknowns(name):
    case = case_of(name)
    model = fit(case)
    assert_found(model.manifest, case.truth, within=0.04)
    assert not model.manifest.warnings
    assert not without_kernel(onnx.load_from_string(model.bundle.files["epinn.onnx"]))


@pytest.mark.parametrize(
    ("name", "limits"),
    [
        ("oude-korendijk", {"T": 0.05, "S": 0.2}),
        ("dalem", {"T": 0.05, "S": 0.2}),
        ("pendulum", {"w": 0.01, "c": 0.19}),
        ("burgers", {"nu": 0.05}),
    ],
)
def test_other_peoples_data_gives_the_published_values(name, limits):
    case = case_of(name)
    found = fit(case).manifest.parameters
    for unknown, limit in limits.items():
        assert found[unknown].mean == pytest.approx(case.truth[unknown], rel=limit)
        assert name == "pendulum" or found[unknown].std < 3 * found[unknown].classical_std


@pytest.mark.parametrize(
    ("problem", "draws", "rmse", "error"),
    [(poisson_1d, 12, 0.0025, 0.004), (diffusion_reaction_2d, 4, 0.007, 0.002)],
)
def test_the_papers_problems_are_calibrated(problem, draws, rmse, error):
    scores = [one_draw(problem, seed) for seed in range(500, 500 + draws)]
    mean = {key: np.mean([each[key] for each in scores]) for key in scores[0]}
    assert np.sqrt(np.mean([(each["kappa"] - problem.KAPPA) ** 2 for each in scores])) < rmse
    assert mean["kappa std"] < rmse
    assert mean["kappa covered"] >= 0.75
    assert mean["mean error"] < error
    assert 0.92 < mean["readings covered"] < 0.975
    assert 0.003 < mean["false alarms"] < 0.025
    assert mean.get("noisy readings covered", 1) > 0.89
    assert mean.get("boundary error", 0) < 2e-4


def test_the_standard_error_follows_the_noise_and_the_number_of_readings():
    def std(noise, count):
        rng = np.random.default_rng(0)
        case = paper(poisson_1d, rng, count)
        points = case.readings.points
        case.readings = Readings(points, poisson_1d.solution(points) + rng.normal(0, noise, count))
        return fit(case).manifest.parameters["kappa"].std

    usual = std(0.02, 300)
    assert std(0.06, 300) / usual == pytest.approx(3, rel=0.2)
    assert std(0.02, 4800) / usual == pytest.approx(1 / 4, rel=0.3)


def test_millimetres_give_the_same_answer_as_metres():
    metres, millimetres = case_of("fin"), case_of("fin", coordinates={"x": {"range": (0, 200)}})
    millimetres.readings = Readings(1000 * metres.readings.points, metres.readings.values)
    millimetres.document["physics"]["conditions"][1]["at"] = {"x": 200}
    ours, theirs = (fit(case).manifest.parameters for case in (metres, millimetres))
    for name, found in ours.items():
        assert 1000 * theirs[name].mean == pytest.approx(found.mean, abs=0.1 * found.std)
        assert 1000 * theirs[name].std == pytest.approx(found.std, rel=0.05)


def test_unix_times_and_a_large_offset_keep_their_digits():
    start, plain = 1.7e9, case_of("decay")
    shifted = case_of("decay", coordinates={"t": {"range": (start, start + 5)}})
    shifted.readings = Readings(plain.readings.points + start, plain.readings.values / 12 + 101325)
    times = np.linspace(0, 5, 50)
    ours, theirs = fit(plain).predict(times), fit(shifted).predict(times + start)
    np.testing.assert_allclose(12 * (theirs.mean - 101325), ours.mean, atol=0.02)
    np.testing.assert_allclose(12 * theirs.sigma_p, ours.sigma_p, rtol=0.1)


@pytest.mark.parametrize("guesses", [{}, {"T": 1e-5, "S": 1e-2}], ids=["none", "far off"])
def test_a_well_needs_no_good_guess(guesses):
    case = case_of("theis")
    for name, unknown in case.document["physics"]["unknowns"].items():
        unknown["guess"] = guesses.get(name)
    assert_found(fit(case).manifest, case.truth, within=0.04)


def test_an_equation_may_have_no_unknowns():
    model = fit(case_of("poisson-1d", ("kappa", "0.7"), unknowns={}))
    x = np.linspace(-0.8, 0.7, 100)[:, None]
    assert model.manifest.parameters == {}
    assert np.abs(model.predict(x).mean - poisson_1d.solution(x)).max() < 0.02


def test_readings_without_noise_fit_without_complaint():
    case = case_of("poisson-1d")
    case.readings = Readings(case.readings.points, poisson_1d.solution(case.readings.points))
    manifest = fit(case).manifest
    assert_found(manifest, case.truth, within=1e-3)
    assert not manifest.warnings


def test_outliers_are_counted_and_do_not_move_the_fit():
    case = case_of("duffing")
    case.readings.values[10::50] += 2
    manifest = fit(case).manifest
    assert_found(manifest, case.truth, within=0.05)
    assert manifest.warnings == ["Readings that lie far from the fit counted for little: 6."]


def test_a_gap_that_the_equation_cannot_bridge_is_extrapolated():
    # Readings on the diagonal alone say nothing of what was carried past on either side.
    case = case_of("plume")
    (x, t), values = case.readings.points.T, case.readings.values
    kept = (np.abs(x - 2 - 1.5 * t) < 1.5) | (x + t < 1) | (x + t > 13)
    case.readings = Readings(case.readings.points[kept], values[kept])
    prediction = fit(case).predict([[5, 2], [8, 0.5]])
    assert prediction.extrapolated.tolist() == [False, True]
    assert prediction.sigma_p[1] > 2 * prediction.sigma_p[0]


def test_a_fit_repeats_exactly():
    assert fit(case_of("decay")).manifest.version == fit(case_of("decay")).manifest.version


def test_the_joint_method_is_calibrated_at_its_defaults_and_owes_the_default_fit_nothing(
    monkeypatch,
):
    monkeypatch.delattr("fieldgate_training.epinn.train.fit_staged")
    case = case_of("poisson-1d", seed=600)
    case.document["method"] = "joint"
    model = fit(case)
    assert_found(model.manifest, case.truth, within=0.02)
    assert not model.manifest.warnings
    assert not without_kernel(onnx.load_from_string(model.bundle.files["epinn.onnx"]))
    points, values = poisson_1d.sample(20_000, np.random.default_rng(1))
    prediction = model.predict(points)
    assert np.abs(prediction.mean - poisson_1d.solution(points)).mean() < 0.01
    assert 0.9 < np.mean((prediction.lower < values) & (values < prediction.upper)) < 0.98
    decisions = [each.decision for each in model.check(points, values)]
    assert decisions.count("physics violation") < 0.03 * len(points)
    own = model.check(case.readings.points, case.readings.values)
    assert all(each.decision != "model uncertainty" for each in own)
