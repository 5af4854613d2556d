"""A cell, a quality code or a record means the same in a file and in a live message."""

import json
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from fieldgate.errors import InputError, InputNote, TooLargeError
from fieldgate.readers.messages import Message
from fieldgate.readers.sensors.records import Records
from fieldgate.stale import STALE
from tests.readers.columns import assert_same, learned, manifest_of, recording
from tests.readers.seeded import seeded

NAN = np.nan
TIMES = pd.date_range("2026-05-04", periods=4, freq="min")
MANIFEST = manifest_of(["supply", "flow", "burner"], {"switches": ["burner"]})
USUAL = {"supply": 55.5, "flow": 12, "burner": 1}
pytestmark = pytest.mark.filterwarnings("ignore::fieldgate.errors.InputNote")


def as_lines(log, records):
    timed = ({"time": str(time)} | each for time, each in zip(TIMES, records, strict=False))
    return log("\n".join(map(json.dumps, timed)), name="feed.jsonl")


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        ({"supply": "55.5", "flow": " 12 ", "burner": "1"}, [55.5, 12, 1]),
        ({"supply": "55,5", "burner": "OFF"}, [55.5, NAN, 0]),
        ({"Supply": "55.5 °C", "FLOW": "", "burner": True}, [55.5, NAN, 1]),
        ({"supply": None, "flow": "unavailable", "burner": "unknown"}, [STALE] * 3),
        ({"supply": "Off", "flow": False, "burner": "NaN"}, [STALE, STALE, NAN]),
        ({"supply": 1, "supply_quality": "Bad", "flow": 2, "flow_quality": 192}, [STALE, 2, NAN]),
        ({"supply": {"value": 1, "quality": 522}, "flow": {"value": "2"}}, [STALE, 2, NAN]),
        ({"plant": {"boiler": {"supply": 1}}, "flow": 2, "rssi": -70, "update": {}}, [1, 2, NAN]),
        ({"tag": "flow", "value": "2"}, [NAN, 2, NAN]),
        ({"tag": "flow", "value": 2, "quality": "Comm Failure"}, [NAN, STALE, NAN]),
    ],
)
def test_a_message_is_read_as_a_row_of_a_file_is(log, record, expected):
    assert_same(Records(MANIFEST)(record), expected)
    assert_same(recording(MANIFEST, as_lines(log, [record]))[0], [expected])
    listed = log(json.dumps([{"time": 0} | record]), name="a.json")
    assert_same(recording(MANIFEST, listed)[0], [expected])


def test_a_flag_that_comes_alone_withdraws_its_reading(log):
    records = [USUAL, {"supply_qc": "Bad", "flow_qc": "Good"}]
    expected = [[55.5, 12, 1], [STALE, NAN, NAN]]
    assert_same(Records(MANIFEST)(records), expected)
    assert_same(recording(MANIFEST, as_lines(log, records))[0], expected)


def test_nested_records_give_the_names_that_training_learned(log):
    records = [
        {"DS1": {"T": 50.5 - n * n}, "DS2": {"T": 7.5 % (n + 2)}, "Unit": "C"} for n in range(4)
    ]
    frames, manifest = learned(as_lines(log, records))
    assert frames.names == ["DS1/T", "DS2/T"]
    read = Records(manifest)
    assert_same(read(records), frames.values)
    assert not read.ignored


def test_an_extra_key_is_counted_and_a_misspelt_one_refused():
    read = Records(MANIFEST)
    with pytest.warns(InputNote, match="'linkquality' is no sensor") as notes:
        assert_same(read([USUAL | {"linkquality": 92, "time": 0}] * 3), [[55.5, 12, 1]] * 3)
    assert (read.ignored, len(notes)) == ({"linkquality": 3}, 1)
    assert_same(read(USUAL | {"suply": 3}), [55.5, 12, 1])
    for record in ({"suply": 3, "flow": 2}, {"pressure": 3}):
        with pytest.raises(InputError, match=r"no sensor named .*; the nearest is"):
            read(record)
    read([USUAL | {f"key {number}": 0} for number in range(500)])
    assert (read.ignored.total(), len(read.ignored)) == (504, 17)


KEYS = st.sampled_from(
    [*USUAL, "tag", "value", "quality", "flow_qc", "topic", "payload", "time", ""]
)
TEXTS = st.sampled_from(["flow", "on", "1,5", "1 bar", "0x118", "{", "1e999", "2026-05-04"])
LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | TEXTS | st.text(max_size=4)
JSON = st.recursive(
    LEAVES, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner), max_leaves=9
)


@seeded
@given(st.dictionaries(KEYS, JSON))
def test_any_message_gives_frames_or_an_input_error(record):
    with suppress(InputError):
        assert Records(MANIFEST)(record).shape[-1] == 3
    with suppress(InputError):
        message = Message({"time": 0} | record)
        message.source("topic", needed=False)
        assert np.isfinite(MANIFEST.time.seconds(message.time(["time"])))
        assert Records(MANIFEST)(message.readings()).shape[-1] == 3


def test_a_message_of_very_many_keys_is_refused():
    with pytest.raises(TooLargeError, match="10,000 keys"):
        Records(MANIFEST)(USUAL | {f"g{n}": dict.fromkeys(range(200), 0) for n in range(200)})


@pytest.mark.parametrize("cell", ["<0.1", "(2.5)", "1,234", "1,234 kPa", "1.234,5"])
def test_a_number_in_doubt_is_refused_in_both(log, cell):
    with pytest.raises(InputError, match="the reading of flow"):
        Records(MANIFEST)({"flow": cell})
    with pytest.raises(InputError, match="line 2, column 2"):
        recording(MANIFEST, log(f'time,flow\n0,"{cell}"'))


@pytest.mark.parametrize(
    "status",
    [
        *("{'Name': 'Bad Input', 'Value': 255}", "[-11059] No Good Data For Calculation"),
        *("503 Unavailable", "404 Not Found", "0 Bad", "1 Calibrating", "0x80000000", "-1.#IND"),
    ],
)
def test_a_status_with_digits_withdraws_one_reading(log, status):
    path = log(f'time,flow\n0,1.5\n60,"{status}"\n120,0.5')
    assert_same(learned(path)[0].values, [[1.5], [STALE], [0.5]])
    assert_same(Records(MANIFEST)({"flow": status}), [NAN, STALE, NAN])


@pytest.mark.parametrize("unit", [" °C", "%", " m3/h", "kPa", " deg C", " mbar"])
def test_a_unit_in_every_cell_is_kept(log, unit):
    path = log(f"time;a;b\n0;-1,5{unit};7\n60;No data;5\n120;12{unit};6")
    frames, manifest = learned(path)
    assert manifest.sensors.units == [unit.strip(), None]
    assert_same(frames.values, [[-1.5, 7], [STALE, 5], [12, 6]])
    assert_same(recording(manifest, path)[0], frames.values)
    with pytest.raises(InputError, match="a is in '°F', and the model was trained on"):
        recording(manifest, log("time,a,b\n0,1.5 °F,7"))
    with pytest.raises(InputError, match="a is in '°F', and the model was trained on"):
        Records(manifest)({"a": "1.5 °F"})


@pytest.mark.parametrize(
    ("usual", "odd"), [("950 W", "1.2 kW"), ("950", "1.2 K"), ("1.2 K", "950")]
)
def test_a_column_of_several_units_is_refused(long_log, usual, odd):
    rows = (f"{60 * row},{odd if row == 250 else usual}" for row in range(300))
    with pytest.raises(InputError, match=r"line 252, column 2 .* export them all in one unit"):
        learned(long_log("\n".join(["time,power", *rows])))


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        *(
            ("192", code)
            for code in ("0", "24", "522", "768", "780", "0x118", "280", "-2147483132")
        ),
        *(
            ("0x1C0", "0x100"),
            ("216", "0"),
            ("0", "0x80000000"),
            ("1025", "2150694912"),
            ("0", "2 150 694 912"),
        ),
        *(("Good", name) for name in ("Sensor Failure", "Not Connected", "Out of Service")),
        *(("Uncertain_LastKnownValue", "Error_Configuration"), ("No Error", "DeviceFailure")),
    ],
)
@pytest.mark.parametrize("kind", ["Quality", "status"])
def test_quality_codes_are_each_columns_own(log, good, bad, kind):
    if kind == "status" and good in ("0x1C0", "216"):
        good = "192"  # a status of other numbers is a sensor
    flags = [good, good, bad, good]
    rows = (f"{60 * n},{n % 3}.5,{flags[n]},{n % 2}.5,0,7.{n % 2},192" for n in range(4))
    path = log("\n".join([f"time,a,a {kind},ua,ua StatusCode,da,da Quality", *rows]))
    expected = [[0.5, 0.5, 7], [1.5, 1.5, 7.1], [STALE, 0.5, 7], [0.5, 1.5, 7.1]]
    frames, manifest = learned(path)
    assert_same(frames.values, expected)
    assert_same(recording(manifest_of(frames.names), path)[0], expected)
    assert_same(Records(manifest)(pd.read_csv(path).to_dict("records")), expected)


def test_a_sensor_that_starts_bad_is_known_by_its_later_codes(long_log):
    rows = (f"{60 * row},{row % 7}.5,{0 if row < 200 else 192}" for row in range(300))
    frames, manifest = learned(long_log("\n".join(["time,a,a_quality", *rows])))
    expected = np.where(np.arange(300) < 200, STALE, np.arange(300) % 7 + 0.5)
    assert_same(frames.values[:, 0], expected)
    assert_same(Records(manifest)({"a": 1, "a_quality": 0}), [STALE])


@pytest.mark.parametrize(
    ("name", "described", "meanings", "codes"),
    [
        ("qc", {"flag_values": [1, 2, 3, 4]}, "PASS NOT_EVALUATED SUSPECT FAIL", [1, 3, 4, 2]),
        ("checks", {"flag_values": [0, 1]}, "quality_good sensor_nonfunctional", [0, 0, 1, 0]),
        ("level_flag", {"flag_masks": [1, 2]}, "low_battery memory_fault", [0, 1, 3, 0]),
    ],
)
def test_flag_meanings_say_which_codes_are_bad(tmp_path, name, described, meanings, codes):
    attributes = described | {"flag_meanings": meanings}
    levels = np.array([[1.5, 7], [0.5, 6], [2.5, 9], [1.5, 8]])
    axes = ("time", "station")
    data = xr.Dataset(
        {
            "level": (axes, levels, {"ancillary_variables": name}),
            name: (axes, np.array([codes, [codes[0]] * 4], "i1").T, attributes),
        },
        {"time": TIMES, "station": ["A", "B"]},
    )
    data.to_netcdf(tmp_path / "a.nc")
    expected = np.where([[0, 0], [0, 0], [1, 0], [0, 0]], STALE, levels)
    for source in (data, tmp_path / "a.nc"):
        frames, manifest = learned(source)
        assert frames.names == ["level/A", "level/B"]
        assert_same(frames.values, expected)
        assert_same(recording(manifest, source)[0], expected)
