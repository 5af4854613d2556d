"""Tables as loggers and historians write them: no row vanishes, and no word becomes a number."""

import tracemalloc
import warnings
from datetime import UTC, date, datetime, time, timedelta

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xarray as xr

from fieldgate.errors import InputError, InputNote
from fieldgate.readers.recordings import timed_frames
from fieldgate.readers.sensors.choice import Wanted, find_sensors
from fieldgate.readers.stored import Options
from fieldgate.readers.tables.table import open_table
from fieldgate.readers.times import parse_time
from tests.readers.columns import manifest_of, parse_columns, read_columns, read_sensors, recording

NAN = np.nan
NOON = datetime(2024, 3, 25, 12, tzinfo=UTC).timestamp()
pytestmark = pytest.mark.filterwarnings("ignore::fieldgate.errors.InputNote")


@pytest.mark.parametrize(
    "text",
    [
        '"Logger","Bench",7,12\n"t","n","u"\n"s","","K"\n"","","Avg"\n1,0,10\n2,1,20\n3,2,30',
        "".join(f"setting {n},{n}\n" for n in range(6000)) + "t,u\n1,10\n2,20\n3,30",
        "Started,10:00\nt,u\ns,K\n1,10\n2,20\nStarted,11:30\nt,u\ns,K\n3,30",
        "t,u\n1,10\nLogger restarted\n2,20\n3,30\nEnd of file",
        "t,u,note\n1,10\n2,20,wet\n3,30",
        'note,t,u\n"two\nlines",1,10\n12" pipe,2,20\n,3,30',
        "t,u\n1,10\n2,20\n3,30\nTotal,60\nAverage:,20",
        "well,t,u\nA,1,10\nB,2,20\nSubtotal,3,30\nC,3,30\nMean,2,20",
        "id,t,u\n1,1,10\n2,2,20\n3,3,30\nTotaal,6,60",
        "id,t,u\na,1,10\nb,2,20\nc,3,30\nGrand Total,6,60",
        'on,t,u\n"2024-03-05",1,10\n"2024-03-06",2,20\n"2024-03-07",3,30\n"2024-0',
        "t    u\n---  ---\n1 10\n2 20\n3 30",
        "on,t,u\nMin,0,0\nMax,9,99\n2024-03-05,1,10\n2024-03-06,2,20\n2024-03-07,3,30",
        ",t,u\n,1,10\n,2,20\n,3,30\nSum,6,60",
        "when t u\n2024-03-05 10:00 1 10\n2024-03-05 10:01 2 20\n2024-03-05 10:02 3 30",
    ],
    ids=lambda text: text[:20],
)
def test_only_the_readings_are_read(log, text):
    np.testing.assert_equal(
        read_columns(log(text), ["t", "u"]), {"t": [1, 2, 3], "u": [10, 20, 30]}
    )


def test_what_is_left_out_is_noted(log):
    with pytest.warns(InputNote) as notes:
        read_columns(log("t,u\ns,K\n1,10\nt,u\n2\nTotal,10"), ["t", "u"])
    assert [str(each.message).rpartition(": ")[2] for each in notes] == [
        f"line {line}" for line in (2, 4, 5, 6)
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        *(
            (f"x\n{word}\n0.1\n0.3", "line 2, column 1")
            for word in ("#DIV/0!", "ERR", "oops", "####", "?")
        ),
        ("x,u\n#REF!,#REF!\n1,2", "line 2, column 1"),
        ("x\nlow\n0.1\nlow\n2\n3", "line 2, column 1"),
        ("x\n0.1\n0.2\nlow", "line 4, column 1"),
        ('x,note\n1,"open\n2,b\n3,c"\n4,d', "line 2 has an unclosed quote"),
        ('x,note\n1,a\n2,"open\n3\n', "line 3 has an unclosed quote"),
        ("x\n1\n\0\0\0002", "line 3 holds NUL bytes"),
        ("x u v\n1 2 3\n4 5\n6 7 8", "line 3 has 2 cells"),
    ],
)
def test_a_bad_row_is_named_and_not_skipped(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_columns(text.encode(), ["x"])


@pytest.mark.parametrize("gap", ['""', "NaN", "#N/A", "NA"])
def test_a_missing_first_reading_keeps_its_row(gap):
    np.testing.assert_equal(parse_columns(f"x\n{gap}\n1\n2".encode(), ["x"])["x"], [NAN, 1, 2])


def test_an_encoding_is_taken_from_its_mark_or_from_the_user(log):
    text, names = "t\tTemp (°C)\r\n1\t2\r\n", ["Temp (°C)"]
    assert read_columns(log(text, "utf-16"), names)[names[0]] == 2
    assert read_columns(log(text, "cp1252"), names, Options("cp1252"))[names[0]] == 2
    for read in (read_columns, lambda path, _: read_sensors(path, ["*"])):
        with pytest.raises(InputError, match=r"line 1 is not UTF-8.*--encoding"):
            read(log(text, "cp1252"), names)


def test_a_historians_export(log):
    path = log(
        "Exported by,someone\n\nTimestamp;Record;FT-201;Pump;Quality;4711;mode\n"
        "25.03.2024 12:00;7;Off;ON;Good;1;max\n25.03.2024 12:01;8;2,5;off;Bad;I/O Timeout;01\n"
        "25.03.2024 12:02;9;Error 502;Bad;Good;3;none"
    )
    found, layout = find_sensors(path, Wanted(["*"], "timestamp", "mode"))
    assert (found.names, layout.switches) == (["FT-201", "Pump", "4711"], ["Pump"])
    np.testing.assert_equal(found.values, [[NAN, 1, 1], [2.5, 0, NAN], [NAN, NAN, 3]])
    assert found.text["mode"].tolist() == ["max", "01", "none"]
    assert (found.time.values - NOON).tolist() == [0, 60, 120]
    assert found.place(1) == "line 5"


@pytest.mark.parametrize("cell", ["(2.5)", "2.5-", "1 537.72", "<0.1", "<0.1 ppm", "1.234,5 kPa"])
def test_a_column_of_numbers_in_a_refused_form_is_not_dropped_as_text(log, cell):
    with pytest.raises(InputError, match="line 2, column 2"):
        read_sensors(log("a;b\n" + f"5;{cell}\n" * 3), ["*"])


def test_the_export_of_one_tag_is_one_sensor(log):
    path = log("tag,time,value,quality\nFT-1,0,2.5,Good\nFT-1,60,0,Bad\nFT-1,120,1.5,Good")
    np.testing.assert_equal(read_sensors(path, ["*"], time="time").values, [[2.5], [NAN], [1.5]])


@pytest.mark.parametrize(
    ("header", "good", "bad"),
    [
        ("a,a Quality,b,b Quality", "Good", "Bad"),
        ("a,Status,b,Status", "", "Comm Fail"),
        ("a,Quality,b,Quality.1", "Uncertain", "BadNotConnected"),
        ("a.Value,a.Quality,b.Value,b.Quality", 192, 24),
        ("a,a_status,b,b_status", 192, "Bad"),
    ],
)
def test_a_reading_that_is_flagged_bad_is_a_gap(long_log, header, good, bad):
    values = np.random.default_rng(0).normal(0, 9, (200, 2)).round(2)
    flags = np.full(values.shape, good, object)
    flags[3, 0] = flags[150, 1] = bad
    rows = (f"{t},{values[t, 0]},{flags[t, 0]},{values[t, 1]},{flags[t, 1]}" for t in range(200))
    path, names = long_log("\n".join([f"time,{header}", *rows])), header.split(",")[::2]
    values[3, 0] = values[150, 1] = NAN
    with pytest.warns(InputNote, match="flagged bad count as gaps: 'a.*' at line 5, .* line 152"):
        found = read_sensors(path, ["*"], time="time")
    assert found.names == names
    np.testing.assert_array_equal(found.values, values)
    for source in (path, pd.read_csv(path)):
        np.testing.assert_array_equal(recording(manifest_of(names), source)[0], values)


def test_what_only_looks_like_a_flag_is_not_applied(log):
    path = log("pump,pump status,a,a_qc,Quality\n2.5,on,1.5,1,Bad\n0.5,Failed,0.5,4,Good")
    with pytest.warns(InputNote, match="codes are not known were not applied: 'a_qc'"):
        found = read_sensors(path, ["*"])
    assert found.names == ["pump", "pump status", "a"]
    np.testing.assert_equal(found.values, [[2.5, 1, 1.5], [0.5, NAN, 0.5]])
    assert read_sensors(path, ["a", "a_qc"]).values.tolist() == [[1.5, 1], [0.5, 4]]


def test_sensors_with_times_of_their_own_are_not_paired_by_row(log):
    def export(step):
        rows = (f"2024-03-05 10:{t:02},{t % 3},2024-03-05 10:{t * step:02}:01,7" for t in range(9))
        return log("\n".join(["a Time,a,b Time,b", *rows]))

    assert read_sensors(export(1), ["*"], time="a Time").names == ["a", "b"]
    with pytest.raises(InputError, match="times of their own, since 'b Time'"):
        read_sensors(export(2), ["a", "b"], time="a Time")


def test_labels_that_look_the_same_are_the_same(log):
    path = log("a,mode\n2.5,très bas\n1.5,tre\u0300s\u00a0bas\n3.5,très  bas")
    assert set(read_sensors(path, ["a"], "mode").text["mode"]) == {"très bas"}


def test_every_sensor_needs_a_name_of_its_own(log):
    with pytest.raises(InputError, match="two columns are named 'flow'"):
        read_sensors(log("flow,p,flow\n1.5,2,3\n0.5,1,7"), ["*"])
    with pytest.warns(InputNote, match="column 3 is not taken for a sensor"):
        read_sensors(log("a,b,,c\n1.5,2,3,4\n0.5,1,7,4"), ["*"])


def test_a_counter_that_restarts_and_the_parts_of_a_date_are_no_sensors(log):
    text = "Month,record,a\n" + "".join(f"3,{row % 20},{row % 3}\n" for row in range(30))
    assert read_sensors(log(text), ["*"]).names == ["a"]


def test_a_second_clock_is_no_sensor_and_a_cut_line_no_reading(log):
    text = "time,unix,a\n" + "".join(f"{t * t},{60 * t * t + 7},{t % 3}\n" for t in range(12))
    found = read_sensors(log(text + "14"), ["*"], time="time")
    assert (found.names, len(found)) == (["a"], 12)
    with pytest.raises(InputError, match="line 14 has no time"):
        read_sensors(log(text + ",1,2"), ["*"], time="time")


@pytest.mark.parametrize("header", ["time,101,102\n", ",a,b\ntime,K,K\n", "time,a,b\n,K,K\n"])
def test_which_row_names_the_sensors(log, header):
    found = read_sensors(log(header + "2024-03-05,1,2\n2024-03-06,3,5"), ["*"], time="time")
    assert found.names == header.split()[0].split(",")[1:]
    assert found.values.tolist() == [[1, 2], [3, 5]]


@pytest.mark.parametrize(("separator", "mark"), [(",", "."), (";", ",")])
def test_a_long_file_read_in_parts_agrees_with_it_read_whole(long_log, separator, mark):
    values = np.random.default_rng(0).normal(0, 9, (400, 2)).round(2)
    cells = np.char.replace(values.astype(str), ".", mark).astype(object)
    cells[180, 0], values[180, 0] = "Off", NAN
    cells[:150, 0], cells[333, 1], cells[250, 1] = "Off", "Bad", ""
    values[:150, 0] = values[333, 1] = values[250, 1] = NAN
    start = datetime(2024, 3, 1)
    table = [[f"{start + timedelta(hours=h):%d/%m/%Y %H:%M}", *cells[h]] for h in range(400)]
    table[300:300] = [["Total", "1", "2"], [""] * 3, ["time", "a", "b", "memo"], ["# 1", "2", "3"]]
    path = long_log("\n".join(map(separator.join, [["time", "a", "b"], *table])), separator, "\r\n")
    whole = read_sensors(path, ["*"], time="time")
    np.testing.assert_array_equal(whole.values, values)
    assert (np.diff(whole.time.values) == 3600).all()
    assert whole.place(399) == "line 405"
    chunks = [frames for frames, _, _ in timed_frames(manifest_of(["b", "absent", "a"]), path)]
    assert len(chunks) > 2
    np.testing.assert_array_equal(np.vstack(chunks)[:, [2, 0]], values)
    assert np.isnan(chunks[0][:, 1]).all()


@pytest.mark.parametrize(
    ("row", "cell", "value"), [("{},{}", "NA", NAN), ("{},{}", "−5", -5), ('"{}", "{}"', "7", 7)]
)
def test_a_cell_far_down_means_what_it_does_at_the_top(long_log, row, cell, value):
    text = "t,u\n" + "\n".join(row.format(t, cell if t == 300 else 1.5) for t in range(400))
    np.testing.assert_equal(read_columns(long_log(text), ["u"])["u"][299:302], [1.5, value, 1.5])


def test_a_thousands_separator_far_down_is_no_decimal_mark(long_log):
    with pytest.raises(InputError, match="line 402, column 2 has a comma"):
        read_columns(long_log("t,u\n" + "1,999\n" * 200 + "1,999.5\n" * 200 + '2,"1,001"'), ["u"])


def test_chunks_do_not_grow_with_the_file(log):
    manifest = manifest_of(["a", "b"], dated=False)
    peaks = []
    for count in (10, 300_000, 1_200_000):
        path = log("time,a,b\n" + "".join(f"{60 * t},2.2500001,3.2500001\n" for t in range(count)))
        if peaks:  # the first pass imports
            tracemalloc.start()
        assert sum(len(frames) for frames, _, _ in timed_frames(manifest, path)) == count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]


@pytest.mark.parametrize(
    "cells",
    [
        *("2024-03-25 12:00:00", "2024-03-25T12:00Z", "2024-03-25T13:00:00.000+01:00"),
        *("2024/3/25 12:00", "25/03/2024 12:00", "3/25/24 12:00:00 PM", "25-Mar-24 12:00:00"),
        *('"March 25, 2024 7:00 am -0500"', "2024-03-25 12:00:00 UTC", "20240325T1200"),
        *("20240325120000", "25.03.2024,12:00:00", "12:00,2024-03-25"),
    ],
)
def test_dates_however_they_are_spelled(log, cells):
    header = "time,clock" if "," in cells and '"' not in cells else "time"
    times = open_table(log(f"{header},u\n{cells},1"), ["time"]).times("time")
    assert (times.values.tolist(), times.dated) == ([NOON], True)


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["05/03/2024", "06/03/2024"], "line 2: .* either way round.*--dates day-first"),
        (["13/03/2024", "03/14/2024"], "line 3 holds '03/14/2024'"),
        (["2024-03-05T10:00Z", "2024-03-05T11:00"], "line 3 has no time zone"),
        (["2024-02-28", "2024-02-29", "2024-02-30"], "line 4 holds"),
        (["23:59:00", "00:01:00"], "line 3 passes midnight"),
    ],
)
def test_doubtful_dates_are_refused(log, cells, cause):
    with pytest.raises(InputError, match=cause):
        open_table(log("time,u\n" + "".join(f"{cell},1\n" for cell in cells))).times("time")


@pytest.mark.parametrize(
    ("cell", "dates", "day"),
    [("05/03/2024", "day-first", 5), ("03/05/2024", "month-first", 5), ("45356", "excel", 5)],
)
def test_the_user_settles_doubtful_dates(log, cell, dates, day):
    times = open_table(log(f"time,u\n{cell},1"), options=Options(dates=dates)).times("time")
    assert times.values == datetime(2024, 3, day, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    "style", ["%d.%m.%Y %H:%M", "%m/%d/%Y %I:%M:%S %p", "%Y-%m-%dT%H:%M:%S.%f+00:00"]
)
def test_a_column_of_dates_agrees_with_each_date_alone(log, style):
    steps = np.random.default_rng(0).exponential(500, 2000).cumsum()
    cells = [(datetime(2024, 3, 25) + timedelta(seconds=s)).strftime(style) for s in steps]
    expected = [datetime.strptime(cell, style).replace(tzinfo=UTC).timestamp() for cell in cells]
    found = open_table(log("time,u\n" + "".join(f"{cell},1\n" for cell in cells))).times("time")
    np.testing.assert_allclose(found.values, expected, rtol=0, atol=1e-6)


def test_one_time():
    noon = datetime(2024, 3, 25, 12)
    berlin = pd.Timestamp("2024-03-25 13:00", tz="Europe/Berlin")
    for value in (noon, noon.isoformat(), np.datetime64(noon, "ns"), berlin):
        assert parse_time(value) == (NOON, True)
    assert parse_time(np.float32(2.5)) == parse_time("2.5") == (2.5, False)
    for value in (True, None, "soon", NAN, 10**400, pd.NaT, np.datetime64("NaT"), [1]):
        with pytest.raises(InputError, match="neither a finite number nor a date"):
            parse_time(value)


FRAME = pd.DataFrame(
    {"q": [1.5, NAN, 3], "pump": [True, False, True], "mode": ["a", "b", "a"]},
    pd.date_range("2024-03-25 12:00", periods=3, freq="min", name="time"),
)
ZONED = FRAME.tz_localize("UTC").tz_convert("Asia/Tokyo")
SAVES = {
    "a.csv": ZONED.to_csv,
    "a.xlsx": FRAME.to_excel,
    "a.parquet": FRAME.to_parquet,
    "zoned.parquet": ZONED.to_parquet,
    "a.nc": lambda path: xr.Dataset(FRAME.astype({"mode": object})).to_netcdf(path),
    "a.json": lambda path: FRAME.reset_index().to_json(path, orient="records", date_format="iso"),
    "a.jsonl": lambda path: FRAME.reset_index().to_json(
        path, orient="records", lines=True, date_format="iso"
    ),
}
OBJECTS = {
    "frame": FRAME,
    "nullable": ZONED.convert_dtypes(),
    "frames": [FRAME[:1], FRAME[1:].iloc[:, ::-1]],
    "dict": FRAME.reset_index().to_dict("list"),
    "records": FRAME.reset_index().to_dict("records"),
    "rows": [row for _, row in FRAME.reset_index().iterrows()],
    "dataset": xr.Dataset(FRAME.astype({"mode": object})),
}


@pytest.mark.parametrize("kind", [*SAVES, *OBJECTS])
def test_every_kind_of_table_gives_the_same(tmp_path, kind):
    with warnings.catch_warnings(action="ignore"):
        SAVES.get(kind, id)(tmp_path / kind)
    found = read_sensors(OBJECTS.get(kind, tmp_path / kind), ["*"], "mode", "time")
    assert found.names == ["q", "pump"]
    np.testing.assert_equal(found.values, [[1.5, 1], [NAN, 0], [3, 1]])
    assert found.text["mode"].tolist() == ["a", "b", "a"]
    assert (found.time.values - NOON).tolist() == [0, 60, 120]


def test_a_workbook_with_notes_dates_and_several_sheets(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "a.xlsx"
    book.active.append(["Notes on the run"])
    sheet = book.create_sheet("Run 1")
    for row in (["Rig 4"], [], ["Date", "Time", "u"], [date(2024, 3, 25), time(12), 1.5]):
        sheet.append(row)
    sheet.append([date(2024, 3, 25), time(12, 0, 30), "#DIV/0!"])
    book.save(path)
    with pytest.warns(InputNote, match="count as gaps: '#DIV/0!' at line 5"):
        found = read_sensors(path, ["u"], time="Time")
    with pytest.raises(InputError, match="line 5, column 3 is not a number: '#DIV/0!'"):
        read_columns(path, ["u"])
    np.testing.assert_equal([found.values[:, 0], found.time.values - NOON], [[1.5, NAN], [0, 30]])
    book.copy_worksheet(sheet).title = "Run 2"
    book.save(path)
    with pytest.raises(InputError, match="'Run 1', 'Run 2'; name one with --sheet"):
        read_sensors(path, ["u"])
    assert read_sensors(path, ["u"], options=Options(sheet="run 2")).place(0) == "line 4"


def test_a_log_in_a_file_for_each_day(tmp_path):
    (tmp_path / "day 9.csv").write_text("time,a,b\n10,1,2\n20,4,3\n")
    (tmp_path / "day 10.csv").write_text("Rig 4\nb,a,time\n8,7,70\n")
    for source in (tmp_path, tmp_path / "day*.csv"):
        found = read_sensors(source, ["*"], time="time")
        assert (found.names, found.values.tolist()) == (["a", "b"], [[1, 2], [4, 3], [7, 8]])
        assert found.place(2) == "day 10.csv line 3"


def test_an_array_of_stations_is_a_column_for_each(tmp_path):
    level = xr.DataArray([[1.0, 5, 2], [4, 3, 6]], {"station": ["A", "B"], "time": FRAME.index})
    data = xr.Dataset({"level": level, "height": ("station", [100, 200])})
    data.to_netcdf(tmp_path / "a.nc")
    for source in (data, tmp_path / "a.nc"):
        found = read_sensors(source, ["*"], time="time")
        assert found.names == ["level/A", "level/B"]
        np.testing.assert_array_equal(found.values, level.T)
