"""Local time, repeated times, and times in another unit or from another origin."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from fieldgate.errors import InputError, InputNote
from fieldgate.readers.stored import Options
from fieldgate.stale import STALE
from fieldgate.timing import shown_time
from tests.readers.columns import assert_same, learned, manifest_of, recording

NAN = np.nan
OSLO = Options(zone="Europe/Oslo")
pytestmark = pytest.mark.filterwarnings("ignore::fieldgate.errors.InputNote")


def autumn(step):
    """The true seconds of the night when the clocks go back, and a table in local time."""
    times = pd.date_range("2026-10-24 22:00Z", "2026-10-25 04:00Z", freq=step)
    local = times.tz_convert("Europe/Oslo").tz_localize(None)
    readings = np.random.default_rng(0).normal(0, 9, (2, len(times))).round(2)
    table = pd.DataFrame({"time": local, "a": readings[0], "b": readings[1]})
    return [time.timestamp() for time in times], table


SHAPES = {
    "wide": lambda table: table,
    "newest first": lambda table: table[::-1],
    "by tag": lambda table: table.melt("time", var_name="tag"),
    "by time": lambda table: table.melt("time", var_name="tag", ignore_index=False).sort_index(),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("step", ["1min", "30min", "1h"])
def test_a_zone_tells_the_repeated_hours_apart(long_log, shape, step):
    seconds, table = autumn(step)
    shaped = SHAPES[shape](table)
    for source in (shaped, long_log(shaped.to_csv(index=False).strip())):
        frames, manifest = learned(source, options=OSLO)
        for values, times in ((frames.values, frames.seconds), recording(manifest, source)[:2]):
            assert times.tolist() == seconds
            assert_same(values, table[["a", "b"]])
    shown = [shown_time(seconds[at], manifest.time) for at in (0, -1)]
    assert shown == ["2026-10-25T00:00:00+02:00", "2026-10-25T05:00:00+01:00"]


def test_a_live_local_time_follows_on_from_the_last():
    seconds, table = autumn("10min")
    timing = learned(table, options=OSLO)[1].time
    found = [timing.seconds(table["time"][0])]
    for time in table["time"][1:]:
        found.append(timing.unfolded(timing.seconds(str(time)), found[-1]))
    assert found == seconds
    with pytest.raises(InputError, match=r"skip 2026-03-29 02:30 .* correct data\.zone"):
        timing.seconds("2026-03-29 02:30")


@pytest.mark.parametrize("shape", ["wide", "by tag", "by time"])
def test_without_a_zone_daylight_saving_is_named(shape):
    with pytest.warns(InputNote, match=r"goes back by an hour.*daylight saving.*data\.zone"):
        recording(manifest_of(["a", "b"]), SHAPES[shape](autumn("1min")[1]))


def test_rows_of_one_time_are_one_frame_wherever_a_part_ends(long_log):
    rows = [f"{60 * n},{n % 7}.5,{n % 5}.5,\n{60 * n},,Bad,{n % 3}.5" for n in range(200)]
    rows[9] += "\n540,9.5,8.5,"
    path = long_log("\n".join(["time,a,b,c", *rows]))
    expected = [[n % 7 + 0.5, STALE, n % 3 + 0.5] for n in range(200)]
    expected[9] = [9.5, 8.5, 0.5]
    frames, manifest = learned(path, ["a", "b", "c"])
    assert not manifest.time.aligned
    for values, times in ((frames.values, frames.seconds), recording(manifest, path)[:2]):
        assert_same(values, expected)
        assert times.tolist() == list(range(0, 12_000, 60))


def test_two_sources_are_not_merged_into_one():
    _, table = autumn("1min")
    both = pd.concat([table[:90].assign(site="x"), table[:90].assign(site="y", a=1, b=2)])
    both = both.sort_index(kind="stable")
    with pytest.raises(InputError, match=r"have the time of another.*data\.group"):
        learned(both)
    with pytest.raises(InputError, match=r"from row 0 on.*--source"):
        recording(manifest_of(["a", "b"]), both)
    assert recording(manifest_of(["a", "b"]), both, source="site")[2].tolist() == ["x", "y"] * 90


def test_a_step_gathers_the_rows_of_a_wide_table():
    table = pd.DataFrame({"time": 1.8e12 + 20_000 * np.arange(6), "a": [1, 5, NAN, NAN, NAN, 2]})
    frames, manifest = learned(table, step="1min")
    assert (manifest.time.aligned, manifest.time.step) == (True, 60_000)
    assert_same(frames.values, [[5], [2]])
    assert_same(recording(manifest, table)[0], [[5], [2]])
    with pytest.raises(InputError, match="plain numbers, so give a number"):
        learned(table.assign(time=range(6)), step="1min")


@pytest.mark.parametrize(
    ("trained", "later", "remedy"),
    [(1, 1e3, "divide milliseconds by 1000"), (1e3, 1, "multiply seconds by 1000")],
)
def test_another_unit_of_time_is_named(trained, later, remedy):
    seconds = 1.8e9 + 60 * np.arange(4)
    manifest = learned({"time": trained * seconds, "a": [1, 5, 2, 3]})[1]
    with pytest.raises(InputError, match=remedy):
        recording(manifest, {"time": later * seconds, "a": [1, 5, 2, 3]})
    with pytest.raises(InputError, match=remedy):
        manifest.time.seconds(later * seconds[0])


def test_rows_that_are_far_further_apart_than_in_training_are_noted():
    with pytest.warns(InputNote, match="times in another unit"):
        recording(manifest_of(["a"], dated=False, step=1), {"time": [0, 60, 120], "a": [1, 5, 2]})


@pytest.mark.parametrize(
    ("cell", "meant"),
    [
        ("20240305T140500+0100", "2024-03-05 13:05Z"),
        ("20240305T1405-05", "2024-03-05 19:05Z"),
        ("2024-03-05 14:05.5", "2024-03-05 14:05:30Z"),
        ("2024-03-05T14:05.25+01:00", "2024-03-05 13:05:15Z"),
        ("2024-03-05T14:05:00.123456789Z", "2024-03-05 14:05:00.123456Z"),
        ("20240305140500", "2024-03-05 14:05Z"),
    ],
)
def test_a_date_is_the_same_in_a_file_and_live(log, cell, meant):
    manifest = manifest_of(["a"])
    assert recording(manifest, log(f"time,a\n{cell},1"))[1] == pd.Timestamp(meant).timestamp()
    assert manifest.time.seconds(cell) == pd.Timestamp(meant).timestamp()


def test_minutes_and_seconds_are_not_taken_for_a_time_of_day(log):
    with pytest.raises(InputError, match=r"'14:05\.5', which is not a time"):
        learned(log("time,a\n14:05.5,1\n14:06.5,2"))


def test_each_netcdf_file_of_a_folder_has_its_own_origin(tmp_path):
    times = pd.date_range("2026-05-04", periods=6, freq="8h")
    data = xr.Dataset({"a": ("time", [1.5, 0.5, 3, 2, 7, 4])}, {"time": times})
    for name, part in {"1.nc": [0, 1, 2], "2.nc": [3], "3.nc": [4, 5]}.items():
        data.isel(time=part).to_netcdf(tmp_path / name)
    frames, manifest = learned(tmp_path)
    for found in (frames.seconds, recording(manifest, tmp_path)[1]):
        assert found.tolist() == [time.timestamp() for time in times]


def test_zoned_nanoseconds_in_parquet_need_no_pandas(tmp_path):
    times = pd.date_range("2026-05-04 02:00:00.000000123", periods=3, freq="min", tz="Europe/Oslo")
    pd.DataFrame({"time": times, "a": [1, 5, 2]}).to_parquet(tmp_path / "a.parquet")
    code = (
        "import sys\n"
        "class Absent:\n"
        "    def find_spec(name, *_):\n"
        "        if name == 'pandas': raise ModuleNotFoundError(name)\n"
        "sys.meta_path.insert(0, Absent)\n"
        "from fieldgate.readers.tables.table import open_table\n"
        "times = open_table(sys.argv[1]).times('time'); print(times.values[1], times.zone)"
    )
    printed = subprocess.check_output([sys.executable, "-c", code, tmp_path / "a.parquet"])
    assert printed.split() == [b"1777852860.0", b"7200.0"]
