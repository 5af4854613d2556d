"""The filter of a live plant, on simulated plants and beside FilterPy's."""

from statistics import NormalDist

import numpy as np
import onnx
import pytest
from filterpy.common import van_loan_discretization
from filterpy.kalman import KalmanFilter
from scipy.integrate import solve_ivp

import fieldgate
from fieldgate.epinn.model import band_width
from fieldgate.errors import InputError
from fieldgate_training.epinn.live.step import Step
from fieldgate_training.epinn.problem.task import Task
from fieldgate_training.epinn.shooting.explicit import Explicit
from fieldgate_training.problems import tanks
from tests.deploy.test_cuda_kernels import without_kernel
from tests.epinn.fitting import case_of, fit, one_equation


def follow(model, times, inputs, readings, limits=10.0):
    """The mean and σ_p of each solution at each frame."""
    states, found = model.filter.fresh[None], []
    limits = np.broadcast_to(limits, readings.shape)
    for frame in zip(times, inputs, readings, limits, strict=True):
        states, *prediction = model.filter.step(states, *(np.array([each]) for each in frame))
        found.append(prediction)
    return np.transpose(found, (1, 0, 2, 3))[:, :, 0]


def limit_of(model):
    return band_width(NormalDist().inv_cdf(0.005), np.array(model.manifest.live.freedom))


@pytest.fixture(scope="module")
def shipped():
    return fieldgate.load("tanks", threads=1)


@pytest.fixture(scope="module")
def other_run():
    """Much later, from other levels, under another pump signal, with an outlet 5% wider."""
    times = 1e5 + np.arange(0, 1600, 2.0)
    volts = 4.5 + 2 * np.sin(times / 50)

    def slope(t, h):
        flow = 0.1 * np.sqrt(h[0])
        return [0.03 * np.interp(t, times, volts) - flow, flow - 0.084 * np.sqrt(h[1])]

    h1, h2 = solve_ivp(slope, times[[0, -1]], [1, 3], t_eval=times, max_step=2).y
    noise = np.random.default_rng(0).normal(0, list(tanks.NOISE.values()), (len(times), 2))
    return times, volts[:, None], np.c_[h2, 0.084 * np.sqrt(h2)] + noise, h1


def test_it_follows_another_run_and_its_hidden_state(shipped, other_run):
    times, volts, readings, hidden = other_run
    mean, sigma = follow(shipped, times, volts, readings)
    scores = (readings - mean[:, 1:]) / sigma[:, 1:]
    assert np.mean(np.abs(scores) > limit_of(shipped)) < 0.015
    assert 0.75 < scores[20:].std() < 1.1
    assert np.mean(np.abs(hidden - mean[:, 0]) < 2 * sigma[:, 0]) > 0.9
    assert sigma[-1, 0] < 0.25 * hidden[-1]
    assert not without_kernel(onnx.load_from_string(shipped.bundle.files["step.onnx"]))


def test_a_lasting_step_stays_outside_the_limit_and_is_not_learnt(shipped, other_run):
    times, volts, readings, _ = other_run
    stepped = readings + np.outer(np.arange(len(times)) >= 400, [0.3, 0])
    mean, sigma = follow(shipped, times, volts, stepped, limit_of(shipped))
    assert ((stepped - mean[:, 1:]) / sigma[:, 1:])[400:, 0].min() > limit_of(shipped)


def test_sources_in_one_batch_are_as_each_alone(shipped, other_run):
    times, volts, readings, _ = other_run
    step = shipped.filter.step
    states = step(np.tile(shipped.filter.fresh, (4, 1)), times[:4], volts[:4], readings[:4], 9.0)[0]
    later = times[:4] + np.array([0, 2, 900, 1e9])
    volts = np.array([[4], [np.nan], [5], [6]])
    readings = np.array([[3, 0.14], [np.nan, 0.14], [np.inf, np.nan], [3, 0.14]])
    together = step(states, later, volts, readings, 9.0)
    for k in range(4):
        alone = step(states[[k]], later[[k]], volts[[k]], readings[[k]], 9.0)
        for one, other in zip(together, alone, strict=True):
            np.testing.assert_allclose(one[k], other[0], rtol=1e-7, atol=1e-9)
    assert np.isfinite(together.states).all()
    # The long step was cut into parts, and came to the level at which the tanks settle.
    assert together.mean[2, 0] == pytest.approx((0.03 * 5 / 0.1) ** 2, rel=0.15)
    fresh = step(shipped.filter.fresh[None], later[3:], volts[3:], readings[3:], 9.0)
    np.testing.assert_allclose(together.states[3], fresh.states[0])


def test_a_step_on_linear_equations_is_filterpys():
    case = one_equation(
        "diff(u, t, 2) = -4*u - 0.3*diff(u, t)", {"t": (0, 9)}, {}, points=[0, 1], values=np.ones(2)
    )
    task = Task(case.problem, case.readings, 0)
    drift = np.diag([1e-4, 1e-3, 1e-5, 1e-2])
    form = Explicit(task.equations, 0, perturbed=False)
    step = Step(task, form, np.ones(2), [], np.ones(4), drift, np.array([[0.01]]), {}, 16)
    matrix = np.array([[0, 1, 1, 0], [-4, -0.3, 0, 1], [0, 0, 0, 0], [0, 0, 0, 0]])
    reference = KalmanFilter(4, 1)
    reference.H, reference.R = np.eye(1, 4), 0.01
    state = np.r_[np.zeros(4), np.eye(4).ravel()]
    rng = np.random.default_rng(0)
    for elapsed, reading, limit in zip(
        rng.uniform(0, 2, 30), rng.normal(size=30), [1e3, 1e3, 0] * 10, strict=True
    ):
        mean, sigma, *state = step(np.r_[state, 0, elapsed, 0, 1, reading, limit][None])[0, 0]
        reference.F, reference.Q = van_loan_discretization(matrix, np.sqrt(drift), elapsed)
        reference.predict()
        expected = reference.x[0, 0], np.sqrt(reference.P[0, 0] + 0.01)
        np.testing.assert_allclose([mean, sigma], expected, atol=1e-4)
        reference.update(reading if limit else None)
        np.testing.assert_allclose(state, np.r_[reference.x[:, 0], reference.P.ravel()], atol=1e-3)


def test_stiff_equations_need_no_short_steps():
    case = case_of("stiff")
    model = fit(case)
    times, readings = case.readings.points[:, 0], case.readings.values
    mean, sigma = follow(model, times, np.empty((len(times), 0)), readings)
    assert np.mean(np.abs(readings - mean[:, [0, 2]]) < 3 * sigma[:, [0, 2]]) > 0.9
    assert sigma[-5, 0] < 0.02


def test_a_model_in_space_has_no_filter(poisson):
    with pytest.raises(InputError, match="ordinary differential equations in time"):
        poisson.filter  # noqa: B018
