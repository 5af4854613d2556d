"""The streams of a live plant, on simulated plants, and their filter beside FilterPy's."""

import io

import numpy as np
import onnx
import pandas as pd
import pytest
from filterpy.common import van_loan_discretization
from filterpy.kalman import KalmanFilter
from scipy.integrate import solve_ivp

import fieldgate
from fieldgate.epinn.model import Epinn
from fieldgate.errors import InputError
from fieldgate_training.epinn.live.step import Step
from fieldgate_training.epinn.problem.task import Task
from fieldgate_training.epinn.shooting.explicit import Explicit
from fieldgate_training.epinn.train import train
from fieldgate_training.problems import tanks
from tests.deploy.test_cuda_kernels import without_kernel
from tests.epinn.fitting import case_of, fit, one_equation

COOLING = """
kind = "epinn"
name = "cooling"
data = { path = "cooling.csv", field = "celsius", variables = { t = "when" }, inputs = {} }
[physics]
solution = "T"
equation = "diff(T, t) = -k*(T - 20 - 5*sin(t/10))"
coordinates = { t = { range = [0, 60], unit = "minutes" } }
unknowns = { k = { positive = true } }
"""


def stopped(verdicts):
    return np.array([each.decision != "accepted" for each in verdicts])


def predicted(verdicts, name):
    return np.transpose([tuple(vars(each.solutions[name]).values()) for each in verdicts])


def with_fault(frames, rows, size):
    faulty = frames.copy()
    faulty[rows, 0] += size
    return faulty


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
    return times, np.c_[np.c_[h2, 0.084 * np.sqrt(h2)] + noise, volts], h1


def test_it_follows_another_run_and_its_hidden_state(shipped, other_run):
    times, frames, hidden = other_run
    verdicts = shipped.stream().extend(frames, times)
    assert stopped(verdicts).mean() < 0.015
    mean, sigma = predicted(verdicts, "h2")
    assert 0.75 < ((frames[:, 0] - mean) / sigma)[20:].std() < 1.1
    mean, sigma = predicted(verdicts, "h1")
    assert np.mean(np.abs(hidden - mean) < 2 * sigma) > 0.9
    assert sigma[-1] < 0.25 * hidden[-1]
    assert not without_kernel(onnx.load_from_string(shipped.bundle.files["step.onnx"]))


def test_it_follows_tanks_that_run_empty(shipped):
    times = np.arange(0, 600, 2.0)
    root = np.maximum(1 - 0.04 * times, 0)
    noise = np.random.default_rng(0).normal(0, list(tanks.NOISE.values()), (len(times), 2))
    frames = np.c_[np.c_[root**2, 0.08 * root] + noise, 0 * times]
    assert stopped(shipped.stream().extend(frames, times)).mean() < 0.02


def test_a_lasting_step_is_rejected_from_its_first_frame_to_its_last(shipped, other_run):
    times, frames, _ = other_run
    verdicts = shipped.stream().extend(with_fault(frames, slice(300, 600), 0.3), times)
    assert {each.decision for each in verdicts[300:600]} == {"physics violation"}
    first, last = verdicts[300].suspects[0], verdicts[599].suspects[0]
    assert (first.sensor, first.fault, last.fault, last.since) == ("h2", "jump", "bias", times[300])
    assert stopped(verdicts[600:]).mean() < 0.02


def test_a_spike_stops_one_frame_and_is_repaired(shipped, other_run):
    times, frames, _ = other_run
    faulty = with_fault(frames, 100, 50)
    verdicts = shipped.stream().extend(faulty[:104], times[:104], explain=True, repair=True)
    assert stopped(verdicts[99:]).tolist() == [False, True, False, False, False]
    assert verdicts[100].repaired.readings["h2"] == pytest.approx(frames[100, 0], abs=0.08)
    assert verdicts[100].band["h2"] < 0.1


def test_a_fault_that_fades_ends_even_with_no_other_sensor(shipped, other_run):
    times, frames, _ = other_run
    faulty = with_fault(frames, slice(100, None), 2 * np.exp(-np.arange(700) / 150))
    faulty[:, 1] = np.nan
    found = stopped(shipped.stream().extend(faulty, times))
    assert found[100:200].all()
    assert found[550:].mean() < 0.02


def test_a_frozen_sensor_is_named_until_it_moves(shipped, other_run):
    times, frames, _ = other_run
    frozen = frames.copy()
    frozen[200:400, 0] = frames[200, 0]
    verdicts = shipped.stream().extend(frozen, times)
    assert {each.suspects[0].fault for each in verdicts[230:400]} == {"frozen"}
    assert verdicts[399].suspects[0].since == times[200]
    assert stopped(verdicts[400:]).mean() < 0.02


def test_an_operator_accepts_undoes_and_mutes(shipped, other_run):
    times, frames, _ = other_run
    faulty = with_fault(frames, slice(100, None), 0.5)
    stream = shipped.stream()
    stream.extend(faulty[:150], times[:150])
    assert (stream.status()[0].state, stream.status()[0].held) == ("faulty", True)
    stream.accept("level")
    assert stream.status()[0].offset == pytest.approx(0.5, abs=0.05)
    verdicts = stream.extend(faulty[150:300], times[150:300])
    assert stopped(verdicts).mean() < 0.03
    assert verdicts[-1].solutions["h2"].mean == pytest.approx(faulty[299, 0], abs=0.08)
    stream.undo("h2")
    assert stopped(stream.extend(faulty[300:350], times[300:350])).all()
    stream.mute("h2")
    resumed = shipped.stream(stream.history)
    assert stopped(resumed.extend(faulty[350:], times[350:])).mean() < 0.02
    assert resumed.status()[0].state == "muted"


def test_a_frame_goes_by_symbol_or_column_and_may_come_in_parts(shipped):
    whole = shipped.stream().push({"h2": 3.0, "q": 0.14, "u": 4}, 7)
    assert shipped.stream().push({"level": "3.0", "Outflow": 0.14, "volts": 4}, 7) == whole
    stream = shipped.stream()
    assert "input u has no value" in stream.push({"h2": 3.0, "q": 0.14}, 7).detail
    assert stream.push({"u": 4}, 7) == whole
    assert stream.push({"h2": 3.0}, 9).decision == "accepted"
    assert [each.state for each in stream.status()] == ["sound", "silent", "sound"]
    assert "out of order" in stream.push({"h2": 3.0}, 5).detail
    assert stream.push({"u": 5}, 11).detail == "The frame has no reading to judge."
    assert stream.push({"h2": 3.0, "u": None}, 13).decision == "model uncertainty"
    assert stream.push({"h2": np.inf, "u": 4}, 15).suspects[0].fault == "range"
    with pytest.raises(InputError, match="no sensor named 'h1'"):
        stream.push({"h1": 3.0}, 17)


def test_no_wild_start_and_no_outage_locks_a_stream_up(shipped, other_run):
    times, frames, _ = other_run
    kept = np.r_[:200, 270:800]
    wild = with_fault(frames, 0, 9999)
    verdicts = shipped.stream().extend(wild[kept], times[kept])
    assert verdicts[0].decision == "model uncertainty"
    assert stopped(verdicts).mean() < 0.025


def test_sources_in_one_batch_are_as_each_alone(shipped, other_run):
    times, frames, _ = other_run
    history = shipped.run(None, times[:9], frames[:9])[0]
    later = times[8] + np.array([2, 2, 900, 1e9])
    batch = np.array([frames[9], [9, 0.14, np.nan], [np.nan, np.nan, 5], [3, 0.14, 6]])
    _, together = shipped.steps([history] * 4, later, batch)
    for verdict, time, frame in zip(together, later, batch, strict=True):
        _, alone = shipped.step(history, time, frame)
        assert (verdict.decision, verdict.detail) == (alone.decision, alone.detail)
        np.testing.assert_allclose(predicted([verdict], "h1"), predicted([alone], "h1"), 1e-7)
    # The long step was cut into parts, and came to the level at which the tanks settle.
    assert together[2].solutions["h1"].mean == pytest.approx((0.03 * 5 / 0.1) ** 2, rel=0.15)


def test_dates_are_counted_in_the_unit_and_from_the_origin_of_training(tmp_path):
    minutes = np.arange(0, 300, 0.5)
    slope = lambda t, value: -0.2 * (value - 20 - 5 * np.sin(t / 10))  # noqa: E731
    (exact,) = solve_ivp(slope, (0, 300), [60], t_eval=minutes, rtol=1e-8).y
    when = pd.Timestamp("2026-03-02 14:00") + pd.to_timedelta(minutes, "min")
    noise = np.random.default_rng(0).normal(0, 0.05, len(exact))
    table = pd.DataFrame({"when": when, "celsius": exact + noise})
    table[:120].to_csv(tmp_path / "cooling.csv", index=False)
    (tmp_path / "cooling.toml").write_text(COOLING)
    bundle, _ = train(tmp_path / "cooling.toml", "cpu", 0)
    model = Epinn(bundle, "cpu", 1)
    verdicts = model.stream().extend(table[250:], table["when"][250:])
    assert verdicts[0].time == "2026-03-02T16:05:00"
    assert stopped(verdicts).mean() < 0.02
    assert verdicts[-1].solutions["T"].sigma_p < 0.08
    stored = np.load(io.BytesIO(bundle.files["places.npy"]))
    np.testing.assert_allclose(stored, np.c_[minutes, exact + noise][:120])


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
    verdicts = model.stream().extend(case.readings.values, case.readings.points[:, 0])
    assert stopped(verdicts).mean() < 0.1
    assert predicted(verdicts, model.manifest.solution)[1, -5] < 0.02


def test_a_model_in_space_has_no_streams(poisson):
    with pytest.raises(InputError, match="ordinary differential equations in time"):
        poisson.stream()
