"""Angles, counters and readings on change, from training to `watch` and `clean`."""

import json

import numpy as np
import pandas as pd
import pytest

from fieldgate import FieldgateError, InputNote
from fieldgate_training.gate.data.recording import Recording
from fieldgate_training.gate.sensors.kinds import kind_of
from tests.streams.plants import START, TIMED, accused, historian, slow, stopped, trained
from tests.streams.test_watch import as_json, watch

DAY = 240  # frames


def mast(count, rng):
    """Three vanes, a daily total in kWh, and a pulse counter of 16 bits."""
    wind = 50 * slow(count, rng, memory=0.98)
    vanes = wind[:, None] + rng.normal(0, 2, (count, 3))
    power = 10 + 2 * slow(count, rng)
    days = np.arange(count) // DAY
    return pd.DataFrame(
        {
            "time": START + pd.to_timedelta(6 * np.arange(count), "min"),
            "vane": (vanes[:, 0] % 360).round(1),
            "yaw": ((vanes[:, 1] + 360) % 360 - 180).round(1),
            "sonic": (np.radians(vanes[:, 2]) % (2 * np.pi)).round(3),
            "power": (power + rng.normal(0, 0.05, count)).round(2),
            "today": pd.Series(power / 10).groupby(days).cumsum().round(2),
            "pulses": (20 * power).cumsum().round() % 2**16,
        }
    )


@pytest.fixture(scope="module")
def wind_gate(tmp_path_factory):
    table = mast(2000, np.random.default_rng(0))
    table.loc[700, "pulses"] = 0  # the logger started again
    return trained(tmp_path_factory.mktemp("mast"), table)


def test_north_resets_and_rollovers_are_sound(wind_gate, rng):
    table = mast(1000, rng)
    alarms = stopped(wind_gate.stream().extend(table))
    assert alarms.mean() < 0.03
    for name in ("vane", "yaw", "sonic", "today", "pulses"):
        leaps = (table[name].diff().abs() > np.ptp(table[name]) / 2).to_numpy()
        assert leaps.sum() >= 3
        assert alarms[leaps | np.roll(leaps, 1)].mean() < 0.15


@pytest.mark.parametrize(("name", "turn"), [("vane", 360), ("sonic", 2 * np.pi)])
def test_a_vane_that_is_a_quarter_turn_off_is_named_and_estimated(wind_gate, rng, name, turn):
    sound = mast(300, rng)
    table = sound.copy()
    table.loc[100:, name] = (table.loc[100:, name] + turn / 4) % turn
    verdicts = wind_gate.stream().extend(table)[100:]
    assert {each.suspects[0].sensor if each.suspects else None for each in verdicts} == {name}
    cleaned = wind_gate.clean(table)[100:]
    assert (cleaned[f"{name}_flag"] == 4).all()
    errors = (cleaned[f"{name}_estimate"] - sound[name][100:]) / turn
    assert (errors - errors.round()).abs().mean(skipna=False) < 10 / 360


@pytest.mark.parametrize(
    "fault",
    [lambda x: x.iloc[0] + 2 * (x - x.iloc[0]), lambda x: 0 * x + x.iloc[0], lambda x: x - 30],
    ids=["twice as fast", "stalled", "set back"],
)
def test_a_counter_is_judged_by_its_rate(wind_gate, rng, fault):
    table = mast(130, rng)
    table.loc[100:, "today"] = fault(table.loc[100:, "today"])
    assert accused(wind_gate.stream().extend(table)[100:110]) >= {"today"}


def on_change(table):
    """As a broker keeps it: a row for each reading that has moved by a tenth of its spread."""
    rows = []
    for name, deadband in {"FT-201": 0.1, "FT-202": 0.15, "FT-203": 0.15, "FT-204": 0}.items():
        last = np.inf
        for time, value in zip(table["time"], table[name], strict=True):
            if abs(value - last) > deadband:
                rows.append((time + pd.Timedelta(seconds=len(rows) % 7), name, value))
                last = value
    slower = table[::4]
    rows += [(time, "FT-205", value) for time, value in slower[["time", "FT-205"]].to_numpy()]
    long = pd.DataFrame(rows, columns=["time", "tag", "value"])
    return long.sort_values("time", kind="stable", ignore_index=True)


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    folder = tmp_path_factory.mktemp("broker")
    with pytest.warns(InputNote, match="a frame every 60 s"):
        return trained(folder, on_change(historian(2000, np.random.default_rng(0)))), folder


def test_a_held_value_is_neither_missing_nor_frozen(broker, rng):
    gate, _ = broker
    sound = historian(600, rng)
    verdicts = gate.stream().extend(on_change(sound))
    assert len(verdicts) == 600
    assert np.mean([each.decision != "accepted" for each in verdicts]) < 0.03
    assert not any(each.missing for each in verdicts)
    cleaned = gate.clean(on_change(sound)).reset_index(drop=True)
    held = cleaned[cleaned["FT-201"].isna() & (cleaned["FT-201_flag"] == 1)]
    assert len(held) > 0.9 * cleaned["FT-201"].isna().sum() > 30
    assert (held["FT-201_estimate"] - sound["FT-201"][held.index]).abs().max(skipna=False) < 0.11


def test_a_silent_sensor_and_a_biased_one_are_named(broker, rng):
    gate, _ = broker
    table = historian(300, rng)
    table.loc[50:99, "FT-203"] += 5
    table.loc[200:, "FT-202"] = np.nan
    verdicts = gate.stream().extend(on_change(table))
    assert {each.suspects[0].sensor for each in verdicts[50:100]} == {"FT-203"}
    silent = verdicts[-1].suspects[0]
    assert (silent.sensor, silent.fault) == ("FT-202", "silent")
    assert (gate.clean(on_change(table))["FT-202_flag"].iloc[200:] == 9).all()


def test_messages_of_one_sensor_end_in_the_verdicts_of_their_file(broker, rng):
    gate, folder = broker
    table = historian(150, rng)
    table.loc[100:, "FT-203"] += 5
    long = on_change(table.round({"FT-203": 4}))
    lines = long.to_json(orient="records", lines=True, date_format="iso")
    answers = list(map(json.loads, watch(folder / "bundle", lines=lines).splitlines()))
    last = ~long["time"].dt.floor("min").duplicated(keep="last")
    assert [answers[row] for row in np.flatnonzero(last)] == as_json(gate.stream().extend(long))
    early = answers[5 : np.flatnonzero(last)[99]]
    assert np.mean([each["decision"] != "accepted" for each in early]) < 0.1


def test_extend_needs_times_that_the_frames_do_not_hold(gate, later):
    with pytest.raises(FieldgateError, match="give the times too"):
        gate.stream().extend(gate.batch(later))
    with pytest.raises(FieldgateError, match="no column is named 'time'"):
        gate.stream().extend(later.drop(columns="time"))


@pytest.mark.parametrize(
    ("series", "period", "counter", "holds"),
    [
        (lambda x, rng: np.round(3 * x) % 8 * 45, 360, False, False),
        (lambda x, rng: (320 + 20 * x) % 360, 360, False, False),
        (lambda x, rng: (x > 0) * rng.normal(350, 3, len(x)), 0, False, False),
        (lambda x, rng: np.clip(180 + 120 * x, 0, 360), 0, False, False),
        (lambda x, rng: (rng.random((10, 200)) < 0.05).cumsum(1).ravel() / 5, 0, True, False),
        (lambda x, rng: np.where(rng.random(len(x)) < 0.3, np.nan, x), 0, False, False),
        (lambda x, rng: np.where(np.arange(len(x)) % 900, np.nan, x > 0), 0, False, True),
    ],
    ids=["eight sectors", "seldom north", "on or off", "valve", "rain", "dropouts", "switch"],
)
def test_kinds_that_could_be_mistaken(rng, series, period, counter, holds):
    readings = series(slow(2000, rng), rng)[:, None]
    kind = kind_of(Recording.ordered(readings, np.arange(2000.0), None, None), 0, None)
    assert (kind.period, kind.counter, kind.deadband is not None) == (period, counter, holds)


def test_an_untidy_export_is_cleaned_like_its_tidy_table(gate, later, tmp_path):
    """It has a status with digits, and two rows for each time."""
    untidy = later.astype({"FT-202": object})
    untidy.loc[9, "FT-202"] = "{'Name': 'Bad Input', 'Value': 255}"
    halves = [untidy.iloc[:, :6], untidy.drop(columns=untidy.columns[1:6])]
    pd.concat(halves).sort_values("time", kind="stable").to_csv(tmp_path / "t.csv", index=False)
    later.loc[9, "FT-202"] = np.nan
    with pytest.warns(InputNote, match="words in place of readings"):
        cleaned = gate.clean(tmp_path / "t.csv")
    pd.testing.assert_frame_equal(cleaned, gate.clean(later))
    assert cleaned.loc[9, "FT-202_flag"] == 9


def test_nested_records_with_units_are_cleaned_across_daylight_saving(rng, tmp_path):
    table = historian(400, rng).iloc[:, :4]
    times = pd.date_range("2026-10-24 22:00Z", periods=400, freq="min").tz_convert("Europe/Oslo")
    records = [
        {"time": str(time.tz_localize(None)), "pump": {"in": f"{a} °C", "out": b}, "flow": c}
        for time, (a, b, c) in zip(times, table.iloc[:, 1:].to_numpy().tolist(), strict=True)
    ]
    (tmp_path / "plant.jsonl").write_text("\n".join(map(json.dumps, records)))
    gate = trained(tmp_path, table, TIMED.replace("csv", "jsonl") + 'zone = "Europe/Oslo"\n')
    assert gate.manifest.sensors.units[0] == "°C"
    cleaned = gate.clean(tmp_path / "plant.jsonl")
    assert cleaned["time"].tolist() == times.tolist()
    assert cleaned["pump/in"].equals(table["FT-201"])
    assert (cleaned["decision"] == "accepted").mean() > 0.95
    lines = watch(tmp_path / "bundle", lines=(tmp_path / "plant.jsonl").read_text()).splitlines()
    assert [json.loads(line)["decision"] for line in lines] == cleaned["decision"].tolist()
