"""Equations among named sensors, on the shipped loop and on a user's own tank."""

import numpy as np
import pandas as pd
import pytest

from fieldgate.errors import ProblemError
from fieldgate_training.problems import loop as pump
from tests.streams.plants import TIMED, accused, slow, trained

UNSEEN = (50, 58)


def judged(gate, readings):
    return gate.run(None, pump.STEP * np.arange(len(readings)), readings)[1]


def violations(verdicts):
    return np.mean([verdict.decision == "physics violation" for verdict in verdicts])


def test_the_loop_found_its_constants(loop):
    true = {"a": pump.A, "b": pump.B, "c": pump.C, "d": pump.D, "efficiency": pump.EFFICIENCY}
    assert loop.manifest.unknowns == pytest.approx(true, rel=0.03)


def test_the_loop_labels_fresh_runs_within_its_error_bound(loop, rng):
    runs = [pump.simulate(500, rng) for _ in range(10)]
    labels = np.array([v.label for readings, _ in runs for v in judged(loop, readings)], object)
    given, modes = labels.astype(bool), np.concatenate([modes for _, modes in runs])
    assert given.mean() > 0.95
    assert (labels != modes)[given].mean() <= min(loop.manifest.calibration.error_bound, 0.002)


def test_a_label_that_hangs_on_missing_sensors_is_withheld(loop, rng):
    readings = pump.simulate(40, rng)[0]
    readings[:, 2:4] = np.nan  # both lines' flows
    assert [verdict.label for verdict in loop.classify(readings)] == [None] * 40


@pytest.mark.parametrize("speeds", [(20, 26), UNSEEN])
def test_an_unseen_speed_is_unfamiliar_and_no_violation(loop, rng, speeds):
    readings = pump.simulate(200, rng, speeds)[0]
    for verdicts in (judged(loop, readings), loop.classify(readings)):
        assert violations(verdicts) <= 0.02
        assert not any(verdict.label for verdict in verdicts)
        assert verdicts[0].physics.possible


@pytest.mark.parametrize("sensor", range(9), ids=list(pump.NOISE))
def test_a_gain_error_at_an_unseen_speed_breaks_an_equation(loop, rng, sensor):
    readings = pump.simulate(70, rng, UNSEEN)[0]
    readings[10:, sensor] *= 1.04
    verdicts, name = judged(loop, readings)[10:], list(pump.NOISE)[sensor]
    assert violations(verdicts) >= 0.95
    equation = verdicts[-1].detail.partition("The readings break ")[2].partition(". Check")[0]
    assert equation in loop.manifest.equation.split("\n")
    assert name in equation


def test_a_gross_error_in_a_nonlinear_equation_blames_one_sensor(loop, rng):
    readings = pump.simulate(20, rng)[0]
    sound, readings[10:, 0] = readings[-1, 0], readings[10:, 0] + 20
    verdicts = judged(loop, readings)
    assert accused(verdicts[10:]) == {"n"}
    assert verdicts[-1].suspects[0].expected == pytest.approx(sound, abs=0.2)


def tank(count, rng):
    """With uneven steps, in minutes."""
    time = np.cumsum(rng.choice([1, 1, 1, 2], count))
    level = 3 + 0.4 * np.sin(time / 25) + 0.3 * np.sin(time / 9)
    outflow = 2 * np.sqrt(level) * (1 + 0.1 * slow(count, rng))
    inflow = outflow + 5 * (0.4 / 25 * np.cos(time / 25) + 0.3 / 9 * np.cos(time / 9))
    true = pd.DataFrame({"h": level, "Inflow (m³/min)": inflow, "out": outflow})
    return (true + rng.normal(0, 0.002, true.shape)).assign(time=time)


TANK = TIMED + 'variables = { q = "Inflow (m³/min)" }\n[physics]\n'


def test_an_equation_with_a_rate_finds_its_constant_and_a_leak(tmp_path, rng):
    text = TANK + 'equation = "area*diff(h, t) = q - out"\nunknowns = { area = {} }\n'
    gate = trained(tmp_path, tank(500, rng), text)
    assert gate.manifest.unknowns["area"] == pytest.approx(5, rel=0.03)
    later = tank(80, rng)
    later.loc[40:, "Inflow (m³/min)"] += 0.1
    verdicts = gate.stream().extend(later, later["time"])
    assert violations(verdicts[:40]) <= 0.05
    assert all("break area*diff(h, t) = q - out" in v.detail for v in verdicts[43:])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TANK + 'equation = "q = 2*out"', "do not satisfy q = 2\\*out"),
        (
            TANK + 'equation = ["q = q + h - h + out - q", "q = flow"]',
            "equation.1.*'flow' is not declared.*data.variables",
        ),
        (TANK + 'equation = "diff(h, t, 2) = q"', "first order"),
        (TANK + 'equation = "h = t"', "only in diff"),
        (TANK + 'equation = "q = out"\nunknowns = { k = {} }', "unknowns.k: no equation"),
        (TANK.replace('time = "time"\n', "") + 'equation = "diff(h, t) = q"', "needs data.time"),
    ],
)
def test_a_wrong_equation_is_refused(tmp_path, rng, text, message):
    with pytest.raises(ProblemError, match=message):
        trained(tmp_path, tank(200, rng), text)
