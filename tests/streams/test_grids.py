"""A grid in a stream: what one field alone cannot show."""

import numpy as np
import pytest
import torch

import fieldgate
from fieldgate.errors import ProblemError
from fieldgate_training.gate import train as grid_training
from fieldgate_training.gate.autoencoder import fit as stage_1
from fieldgate_training.gate.sensors import grid as over_time
from fieldgate_training.problems import darcy
from tests.gate.problems import trained
from tests.streams.plants import accused, slow, stopped

Y, X = np.meshgrid(np.linspace(0, 1, 10), np.linspace(0, 1.5, 16), indexing="ij")
NOISE, STEP, KAPPA = 0.002, 0.02, 0.3
HEAT = """field = "T"
time = "t"
[physics]
solution = "T"
equation = "diff(T, t) = {}*laplacian(T)"
coordinates = {{ y = {{ range = [0, 1] }}, x = {{ range = [0, 1.5] }} }}
layout = "nodes"
"""


def waves(count, rng, kappa=KAPPA):
    """Thermal waves that enter a plate through its edges: exact solutions of the heat equation."""
    times, fields = STEP * np.arange(count), 5.0
    for rate, depth in ((0.9, X), (1.7, 1.5 - X), (1.3, Y), (2.3, 1 - Y)):
        phase = np.sqrt(rate / (2 * kappa)) * depth
        fields = fields + np.exp(-phase) * np.cos(
            rate * times[:, None, None] - phase + rng.uniform(0, 6)
        )
    return fields + rng.normal(0, NOISE, fields.shape), times


def scene(count, rng, shape=(10, 16)):
    """A slowly changing scene, in which any gain gives another plausible field."""
    patterns = np.random.default_rng(0).uniform(0.5, 1.5, (3, *shape))
    fields = np.tensordot(np.exp(0.4 * np.sin(slow(count, rng, 3, 0.998))), patterns, 1)
    return fields + rng.normal(0, NOISE, fields.shape), np.arange(float(count))


def followed(gate, fields, times, **options):
    return gate.stream().extend(fields, times, **options)


@pytest.fixture(scope="module")
def camera(tmp_path_factory):
    rng = np.random.default_rng(3)
    runs = [scene(20, rng) for _ in range(60)]
    fields, times = map(np.concatenate, zip(*runs, strict=True))
    text = 'field = "T"\ntime = "t"\ngroup = "run"\n'
    return trained(
        tmp_path_factory.mktemp("camera"), text, T=fields, t=times, run=np.arange(1200) // 20
    )


def test_all_tests_together_keep_to_the_false_alarm_rate(camera, rng):
    verdicts = [v for _ in range(30) for v in followed(camera, *scene(50, rng))]
    assert stopped(verdicts).mean() < 0.025


def test_a_step_in_every_gain_shows_only_in_a_stream(camera, rng):
    alone, in_stream = [], []
    for _ in range(40):
        fields, times = scene(6, rng)
        fields[-1] *= 1.1
        alone.append(camera.classify(fields[-1]))
        in_stream.append(followed(camera, fields, times)[-1])
    assert stopped(alone).mean() < 0.2
    assert np.mean([any(s.fault == "gain" for s in v.suspects) for v in in_stream]) > 0.5
    assert stopped(in_stream).mean() >= 0.95


@pytest.mark.parametrize("gain", [0.01, 0.25, 4])
def test_a_faint_field_is_no_sign_that_its_gain_is_back(gain, rng):
    gate = fieldgate.load("darcy")
    for _ in range(4):
        fields = darcy.slow_run(16, rng).pressure
        fields[3:15] *= gain
        verdicts = gate.stream().extend(fields, np.arange(16))
        assert all(
            "by a factor of" in v.detail and v.suspects[0].since == 3 for v in verdicts[3:15]
        )
        assert "by a factor of" not in (verdicts[15].detail or "")


def test_a_lasting_gain_is_stopped_until_it_steps_back(camera, rng):
    fields, times = scene(40, rng)
    fields[5:25] *= 1.15
    assert stopped(camera.classify(fields[5:25])).mean() < 0.5
    verdicts = followed(camera, fields, times)
    assert {(v.suspects[0].fault, v.suspects[0].since) for v in verdicts[5:25]} == {("gain", 5)}
    assert all(v.physics.score > v.physics.threshold for v in verdicts[5:25])
    assert not stopped(verdicts[30:]).any()


@pytest.mark.parametrize(
    "mishap", ["outage", "resent", "gaps", "zeros", "noise", "spike", "halves"]
)
def test_no_mishap_ends_the_alarm_on_a_halved_gain(camera, rng, mishap):
    fields, times = scene(60, rng)
    fields[10:50] /= 2
    if mishap == "outage":
        fields, times = (np.delete(each, np.s_[20:30], 0) for each in (fields, times))
    elif mishap == "resent":
        fields, times = (np.insert(each, 20, each[2:8], 0) for each in (fields, times))
    else:
        damage = {"gaps": np.nan, "zeros": 0, "noise": rng.random((10, 10, 16)), "halves": 0.5}
        fields[20:30] *= damage.get(mishap, 1 + 99 * np.outer(np.eye(10)[4], np.eye(16)[5]))
    verdicts = followed(camera, fields, times)
    assert all(verdict.decision != "accepted" for verdict in verdicts[10:-10])
    assert verdicts[-11].suspects[0].fault == "gain"
    assert stopped(verdicts[-10:]).mean() <= 0.2


def test_saturation_that_begins_in_a_stream_is_stopped_while_it_lasts(camera, rng):
    fields, times = scene(30, rng)
    fields[5:20] = 5 * np.tanh(fields[5:20] / 5)
    verdicts = followed(camera, fields, times)
    assert {(v.suspects[0].fault, v.suspects[0].since) for v in verdicts[5:8]} == {("gain", 5)}
    assert stopped(verdicts[5:20]).all()
    assert not stopped(verdicts[27:]).any()


def test_a_frozen_feed_that_moves_again_is_cleared_at_once(camera, rng):
    fields, times = scene(30, rng)
    fields[5:15], fields[15:] = fields[5], 1.15 * fields[15:]  # the scene changed meanwhile
    assert stopped(followed(camera, fields, times)[16:]).mean() < 0.5


def test_frozen_sensors_and_frames_are_named(camera, rng):
    fields, times = scene(40, rng)
    fields[10:, 4, 7] = fields[10, 4, 7]
    fields[30:] = fields[30]
    verdicts = followed(camera, fields, times, repair=True)
    (suspect,) = verdicts[20].suspects
    assert (suspect.row, suspect.col, suspect.fault, suspect.since) == (4, 7, "frozen", 10)
    assert verdicts[20].repaired.decision == "accepted"
    assert verdicts[-1].detail.startswith("Every reading has been frozen since 30")


def test_a_small_bias_and_a_dead_sensor_beside_it(camera, rng):
    fields, times = scene(70, rng)
    fields[5:55, 2, 3] += 2.5 * NOISE
    assert stopped(camera.classify(fields)).mean() < 0.3
    fields[35:40, 6, 9] = 0
    verdicts = followed(camera, fields, times)
    assert stopped(verdicts[25:55]).mean() > 0.9
    assert accused(verdicts[25:35]) == accused(verdicts[48:55]) == {"row 2, col 3"}
    assert (verdicts[39].suspects[0].sensor, verdicts[39].suspects[0].since) == ("row 6, col 9", 35)
    assert not stopped(verdicts[63:]).any()
    stream = camera.stream()
    assert [stream.push(*each) for each in zip(fields, times, strict=True)] == verdicts


def test_a_large_camera_that_sends_each_frame_twice(tmp_path, rng, monkeypatch):
    monkeypatch.setattr(over_time, "MOST_CELLS", 50)
    fields = np.concatenate([scene(20, rng)[0] for _ in range(20)]).repeat(2, 0)
    text = 'field = "T"\ntime = "t"\ngroup = "run"\n'
    with pytest.warns(match="exact copies"):
        gate = trained(tmp_path, text, T=fields, t=np.arange(800.0), run=np.arange(800) // 40)
    assert gate.timing.stride == 2
    later = scene(30, rng)[0].repeat(2, 0)
    later[40:, 3, 5] = later[40, 3, 5]
    verdicts = followed(gate, later, np.arange(60.0))
    assert not any(s.fault == "frozen" for verdict in verdicts[:42] for s in verdict.suspects)
    assert (verdicts[-1].suspects[0].sensor, verdicts[-1].suspects[0].fault) == (
        "row 3, col 5",
        "frozen",
    )


def test_an_equation_in_time_finds_its_constant_and_rejects_by_itself(tmp_path, rng, capsys):
    fields, times = waves(800, rng)
    text = HEAT.format("kappa") + "unknowns = { kappa = { positive = true } }\n"
    gate = trained(tmp_path, text, T=fields, t=times)
    assert float(capsys.readouterr().out.partition("kappa = ")[2].split()[0]) == pytest.approx(
        KAPPA, rel=0.05
    )
    later, times = waves(120, rng)
    assert np.mean([v.decision == "physics violation" for v in followed(gate, later, times)]) < 0.05
    verdicts = followed(gate, later[::-1], times)[5:]  # every field is sound, but heat flows uphill
    assert (
        np.mean(["break diff(T, t) = kappa*laplacian(T)" in (v.detail or "") for v in verdicts])
        > 0.95
    )


def test_a_wrong_equation_in_time_is_refused(tmp_path, rng):
    fields, times = waves(400, rng)
    with pytest.raises(ProblemError, match="do not satisfy"):
        trained(tmp_path, HEAT.format(2 * KAPPA), T=fields, t=times)


def test_calibration_keeps_the_allowance_for_a_recording_that_drifts(tmp_path, rng, monkeypatch):
    """The score's scales are widened for what a short recording cannot show of its tail."""
    monkeypatch.setattr(stage_1, "unseen_tail", lambda terms, _: torch.full(terms.shape[1:], 2.5))
    monkeypatch.setattr(grid_training, "add_time", lambda _, __, *alone: alone)
    fields, times = scene(300, rng, (8, 8))
    gate = trained(tmp_path, 'field = "T"\ntime = "t"\n', T=fields, t=times)
    assert gate.manifest.thresholds.physics > 0.9
