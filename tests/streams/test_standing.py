"""A gross fault stands until the readings or an operator end it, and the seasons raise none."""

import numpy as np
import pandas as pd
import pytest

from fieldgate import FieldgateError
from fieldgate_training.problems import loop as pump
from tests.streams.plants import NOISE, accused, followed, historian, stopped

FLOWS = [f"FT-{201 + k}" for k in range(11)]


def states(stream):
    return {each.sensor: each.state for each in stream.status() if each.state != "sound"}


def extend(stream, table):
    return stream.extend(table, table["time"])


@pytest.fixture
def month(rng):
    table = historian(1500, rng)
    return table.assign(**{"spare": "OFF", "spare flow": 0.0})


@pytest.fixture
def biased(month):
    month.loc[100:, "FT-204"] += 5 * month["FT-204"].std()
    return month


def test_a_gross_fault_is_never_learned_as_normal(gate, biased):
    verdicts = followed(gate, biased)[100:]
    assert all(verdict.suspects[0].sensor == "FT-204" for verdict in verdicts)
    assert {verdict.suspects[0].since for verdict in verdicts} == {"2026-03-02T09:40:00"}


@pytest.mark.parametrize("lost", [range(80, 110), range(150, 400)], ids=["at its start", "later"])
def test_an_outage_neither_hides_nor_ends_a_fault(gate, biased, lost):
    verdicts = followed(gate, biased[:600].drop(lost))
    assert all("FT-204" in accused([verdict]) for verdict in verdicts[-200:])


def test_a_fault_that_begins_as_its_sensor_comes_back_is_held(gate, biased):
    biased.loc[70:99, "FT-204"] = np.nan
    assert stopped(followed(gate, biased[:700])[100:]).all()


def test_a_new_source_does_not_adopt_a_fault(gate, biased):
    assert stopped(followed(gate, biased[100:800])).all()


@pytest.mark.parametrize("sensor", FLOWS)
def test_a_fault_from_the_first_frame_is_put_down_to_its_own_sensor(gate, later, sensor):
    later[sensor] += 3
    stream = gate.stream()
    assert all(verdict.suspects[0].sensor == sensor for verdict in extend(stream, later[:30]))
    assert [each.sensor for each in stream.status() if each.held] == [sensor]


def test_no_resent_frame_clock_reset_or_missing_neighbour_ends_a_fault(gate, biased):
    stream = gate.stream()
    extend(stream, biased[:150])
    extend(stream, biased[20:30])
    assert states(stream) == {"FT-204": "faulty"}
    later = biased[150:450].assign(time=biased["time"][150:450] - pd.Timedelta(days=400))
    later.loc[300:350, FLOWS[4:9]] = np.nan
    assert all(verdict.decision != "accepted" for verdict in extend(stream, later))
    assert states(stream) == {"FT-204": "faulty"}


def test_a_fault_ends_when_its_sensor_is_mended(gate, month):
    month.loc[100:699, "FT-204"] += 20
    verdicts = followed(gate, month[:900])
    assert stopped(verdicts[100:700]).all()
    assert stopped(verdicts[700:]).mean() < 0.03


def test_a_season_that_moves_all_sensors_in_step_is_followed(gate, month):
    mixing = np.random.default_rng(0).standard_normal((3, 12))
    season = np.outer(np.linspace(0, 6, len(month)), mixing[0])
    month[FLOWS] += season[:, :11]
    month["FT-212"] += 100 * season[:, 11]
    assert stopped(followed(gate, month)).mean() < 0.05


def test_a_drift_too_slow_for_the_baseline_to_show_is_reported_and_then_stopped(gate, rng):
    table = historian(6000, rng)
    table["FT-207"] += np.linspace(0, 60 * NOISE, len(table))
    verdicts = followed(gate, table)
    assert {name for verdict in verdicts for name in verdict.drifting or ()} == {"FT-207"}
    assert all("FT-207" in accused([verdict]) for verdict in verdicts[-500:])


def test_accept_ends_a_fault_and_a_further_one_is_caught(gate, biased):
    stream = gate.stream()
    extend(stream, biased[:200])
    stream.accept("FT-204")
    assert stopped(extend(stream, biased[200:600])).mean() < 0.03
    biased.loc[600:, "FT-204"] += 15 * NOISE
    assert stopped(extend(stream, biased[600:640])).all()


def test_undo_takes_back_one_accept_and_nothing_else(gate, biased):
    biased.loc[120:, "FT-209"] -= 8
    stream = gate.stream()
    extend(stream, biased[:200])
    with pytest.raises(FieldgateError, match="no accept of any sensor to undo"):
        stream.undo()
    stream.accept("FT-209")
    stream.accept("FT-204")
    extend(stream, biased[200:250])
    stream.undo()
    verdicts = extend(stream, biased[250:300])
    assert all(verdict.suspects[0].sensor == "FT-204" for verdict in verdicts)
    assert "FT-209" not in accused(verdicts)
    assert states(stream) == {"FT-204": "faulty"}
    # Any other suspect must be a false alarm that a stream without that accept raises too.
    control = gate.stream()
    extend(control, biased[:200])
    control.accept("FT-209")
    assert accused(verdicts) == accused(extend(control, biased[200:300])[50:])


def test_a_muted_sensor_stops_no_frame_and_its_fault_waits(gate, biased):
    stream = gate.stream()
    extend(stream, biased[:200])
    stream.mute("FT-204")
    assert stopped(extend(stream, biased[200:500])).mean() < 0.03
    assert states(stream) == {"FT-204": "muted"}
    stream.unmute("FT-204")
    assert stopped(extend(stream, biased[500:520])).all()
    with pytest.raises(FieldgateError, match="the nearest is 'FT-204'"):
        stream.mute("FT204")


def judged(stream, readings, start=0, **options):
    return stream.extend(readings, pump.STEP * (start + np.arange(len(readings))), **options)


def test_a_missing_neighbour_lets_no_wrong_label_through(loop, rng):
    readings = pump.simulate(340, rng)[0]
    readings[40:, 2] += 5
    readings[80:, 3] = np.nan
    assert not any(verdict.label for verdict in judged(loop.stream(), readings)[40:])


@pytest.mark.parametrize("sensor", range(9), ids=list(pump.NOISE))
def test_a_muted_sensor_casts_no_doubt_on_the_others(loop, rng, sensor):
    stream = loop.stream()
    stream.mute(list(pump.NOISE)[sensor])
    assert stopped(judged(stream, pump.simulate(400, rng)[0])).mean() < 0.05


def test_a_label_that_depends_on_an_accepted_offset_is_withheld(loop, rng):
    readings, modes = pump.simulate(500, rng)
    readings[40:, 2] += 15
    stream = loop.stream()
    judged(stream, readings[:60])
    stream.accept("q1")
    verdicts = judged(stream, readings[60:], 60)
    assert all(v.label in (None, mode) for v, mode in zip(verdicts, modes[60:], strict=True))
    assert any("depends on an offset" in (verdict.detail or "") for verdict in verdicts)


def test_a_repair_that_is_accepted_holds_no_faulty_reading(loop, rng):
    sound = pump.simulate(200, rng)[0]
    noise = np.array(list(pump.NOISE.values()))
    readings = sound.copy()
    readings[30:, 7] += 60 * noise[7]
    readings[90:, 4] += 30 * noise[4]
    verdicts = judged(loop.stream(), readings, repair=True)
    mended = [k for k, v in enumerate(verdicts) if v.repaired and v.repaired.decision == "accepted"]
    assert len(mended) > 50
    for row in mended:
        repaired = np.array(list(verdicts[row].repaired.readings.values()))
        assert not (repaired == readings[row])[readings[row] != sound[row]].any()
    errors = [list(verdicts[row].repaired.readings.values()) - sound[row] for row in mended]
    assert (np.abs(errors).mean(0) < 5 * noise).all()
