"""The shipped bundles, through the Python API."""

import io
import subprocess
import sys
import tracemalloc
from dataclasses import asdict

import numpy as np
import orjson
import pytest

from fieldgate.bundle import seal
from fieldgate.epinn.model import REFERENCE, points_a_run
from fieldgate.errors import DeviceError, InputError
from fieldgate.loading import start
from fieldgate_training.problems import diffusion_reaction_2d, poisson_1d
from tests.deploy.test_cuda_runtime import cuda  # noqa: F401


@pytest.fixture(params=[poisson_1d, diffusion_reaction_2d], ids=["1d", "2d"])
def shipped(request, poisson, reaction):
    return request.param, poisson if request.param is poisson_1d else reaction


def test_a_shipped_model_is_accurate_and_calibrated(shipped):
    problem, model = shipped
    points, values = problem.sample(20_000, np.random.default_rng(7))
    prediction, kappa = model.predict(points), model.manifest.parameters["kappa"]
    joint = model.manifest.method == "joint"
    assert joint == (problem is diffusion_reaction_2d)
    assert kappa.lower < problem.KAPPA < kappa.upper
    assert abs(kappa.mean - problem.KAPPA) < 3 * kappa.std < (0.04 if joint else 0.01)
    assert np.abs(prediction.mean - problem.solution(points)).mean() < 0.004
    assert 0.93 < np.mean((prediction.lower < values) & (values < prediction.upper)) < 0.97
    decisions = np.array([reading.decision for reading in model.check(points, values)])
    assert 0.004 < np.mean(decisions == "physics violation") < 0.02
    assert np.array_equal(decisions == "model uncertainty", prediction.extrapolated)
    stricter = [reading.decision for reading in model.check(points, values, false_alarm=0.1)]
    assert 0.07 < stricter.count("physics violation") / len(points) < 0.13


def test_sigma_grows_outside_the_readings_and_covers_the_solution(poisson):
    x = np.linspace(0.71, 1.2, 50)[:, None]
    outside = poisson.predict(x)
    assert outside.extrapolated.all()
    assert (np.diff(outside.sigma_p) > 0).all()
    assert outside.sigma_p[-1] > 10 * poisson.predict([0.6]).sigma_p[0]
    assert (np.abs(outside.mean - poisson_1d.solution(x)) < 1.96 * outside.sigma_p).all()


def test_any_finite_point_gets_a_finite_answer(reaction):
    prediction = reaction.predict([[1e308, -1e308], [0, 1e39], [5e-324, 0]])
    assert np.isfinite(list(asdict(prediction).values())).all()
    assert prediction.extrapolated.tolist() == [True, True, False]
    assert b"null" not in orjson.dumps(prediction, option=orjson.OPT_SERIALIZE_NUMPY)


def test_an_answer_does_not_depend_on_its_batch(reaction):
    points = np.random.default_rng(0).uniform(-1, 1, (1500, 2))
    together, alone = reaction.predict(points), reaction.predict(points[1234])
    assert alone.mean == pytest.approx(together.mean[1234], abs=1e-12)
    assert alone.sigma_p == pytest.approx(together.sigma_p[1234], rel=1e-9)
    assert len(reaction.predict([]).mean) == 0


def test_memory_is_that_of_the_answer(poisson):
    points = np.zeros((100_000, 1))
    tracemalloc.start()
    poisson.predict(points)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12 * points.nbytes


@pytest.mark.parametrize(
    ("x", "value", "decision", "detail"),
    [
        (0.0, 0.01, "accepted", None),
        (0.3, 0.65, "accepted", None),  # as far off as the next, but the sensor is noisy here
        (0.0, -0.3, "physics violation", "below the expected value"),
        (0.0, np.inf, "physics violation", "outside what the sensor can give"),
        (0.0, 1e308, "physics violation", "outside what the sensor can give"),
        (0.0, None, "model uncertainty", "missing"),
        (1.0, 0.0, "model uncertainty", "outside the range"),
        (1.0, 50.0, "model uncertainty", "outside the range"),
    ],
)
def test_check_gives_each_decision_with_its_reason(poisson, x, value, decision, detail):
    reading, neighbour = poisson.check([x, 0.0], [value, 0.0])
    assert (reading.decision, neighbour.decision) == (decision, "accepted")
    assert reading.detail is None if detail is None else detail in reading.detail


def test_a_gpu_gets_many_points_a_run_unless_the_network_is_wide(poisson, cuda):  # noqa: F811
    on_gpu, x = start(poisson.bundle, "cuda"), np.linspace(-0.8, 0.7, 70_000)
    cuda.rows.clear()
    np.testing.assert_allclose(on_gpu.predict(x).mean, poisson.predict(x).mean, atol=1e-9)
    assert list(cuda.rows.values()) == [[32_768, 32_768, 8192]]
    widest = 8000  # units, each with a centre, a sharpness and three weights
    assert 512 < points_a_run(5 * 8 * widest, "cuda") <= 2**28 / (8 * widest)
    assert points_a_run(2**31, "cuda") == points_a_run(1000, "cpu") == 512


def test_a_stated_sensor_range_applies_everywhere(poisson):
    manifest = poisson.manifest.model_copy(update={"sensor_range": (-2, 2)})
    model = start(seal(manifest, poisson.bundle.files))
    assert model.check([1.0], [50])[0].decision == "physics violation"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (([[0, 0, 0]], [0]), r"expected \(n, 2\), a row of x, y"),
        (([0, 0, 0, 0], [0, 0]), r"expected \(n, 2\)"),
        (([[0, 0], [0, None]], [0, 0]), "point 1 .* no finite y"),
        (([[0, "0"]], [0]), "text"),
        (([[0, 0]], [0, 1]), "one for each of the 1 points"),
        (([[0, 0]], [True]), "boolean"),
        (([[0, 0]], [0], 0), "false_alarm"),
        (([[0, 0]], [0], float("nan")), "false_alarm"),
    ],
)
def test_bad_input_is_named(reaction, arguments, cause):
    with pytest.raises(InputError, match=cause):
        reaction.check(*arguments)


def test_a_device_that_gives_other_numbers_is_refused(poisson):
    reference, stored = np.load(io.BytesIO(poisson.bundle.files[REFERENCE])), io.BytesIO()
    reference[5, 1] += 1e-3
    np.save(stored, reference)
    with pytest.raises(DeviceError, match="reference outputs"):
        start(seal(poisson.manifest, {**poisson.bundle.files, REFERENCE: stored.getvalue()}))


def test_serving_needs_no_training_library():
    script = (
        "import sys, fieldgate; fieldgate.load('poisson-1d').check([0.0], [0.0]);"
        "assert not {'torch', 'scipy', 'sympy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
