"""A row for each sensor and time gives the frames that pandas pivots, however it is exported."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

from fieldgate.errors import InputError, InputNote
from fieldgate.readers.recordings import timed_frames
from fieldgate.readers.sensors.records import Records
from fieldgate.stale import STALE
from tests.readers.columns import assert_same, learned, manifest_of, recording

NAN = np.nan
TAGS = ["FT-1", "FT-2", "PT-3", "TT-4"]
START = pd.Timestamp("2026-05-04")
pytestmark = pytest.mark.filterwarnings("ignore::fieldgate.errors.InputNote")


def scans(count=300, jitter=(0, 8), step=60, sent=1.0, tags=TAGS, seed=0):
    """In order of time. The column `scan` is the truth, and is not exported."""
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"scan": np.arange(count).repeat(len(tags)), "tag": tags * count})
    seconds = step * rows["scan"] + rng.uniform(*jitter, len(rows))
    rows["time"] = START + pd.to_timedelta((1000 * seconds).round(), "ms")
    rows["value"] = rng.normal(50, 9, len(rows)).round(2)
    return rows[rng.random(len(rows)) < sent].sort_values("time", kind="stable")


def exported(rows):
    return rows.drop(columns="scan")


def pivoted(rows, by="scan"):
    frames = rows.pivot_table("value", by, "tag", "last")
    return frames.to_numpy(), (rows.groupby(by)["time"].max() - pd.Timestamp(0)).dt.total_seconds()


ORDERS = {
    "by time": lambda rows: rows,
    "by tag": lambda rows: rows.sort_values("tag", kind="stable"),
    "newest first": lambda rows: rows[::-1],
    "shuffled": lambda rows: rows.sample(frac=1, random_state=0),
}


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("ending", ["csv", "parquet", "frame"])
def test_training_and_watching_agree_with_a_pivot(tmp_path, order, ending):
    rows = scans(50_000, sent=0.8)
    source = exported(ORDERS[order](rows))
    if ending != "frame":
        getattr(source, f"to_{ending}")(path := tmp_path / f"a.{ending}", index=False)
        source = path
    values, times = pivoted(rows)
    with pytest.warns(InputNote, match="a frame every 60 s"):
        frames, manifest = learned(source)
    assert (frames.names, manifest.time.aligned, manifest.time.step) == (TAGS, True, 60)
    for found, when in ((frames.values, frames.seconds), recording(manifest, source)[:2]):
        assert_same(found, values)
        np.testing.assert_allclose(when, times, rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    ("step", "jitter", "sent"),
    [
        (60, (-3, 3), 1),
        (60, (-10, 10), 0.3),
        (60, (0, 0), 0.25),
        (0.1, (0, 0), 1),
        (0.25, (0, 0.02), 1),
        (604800, (0, 99), 1),
        (900, (9, 70), 1),
    ],
)
def test_the_bins_keep_each_scan_whole(step, jitter, sent):
    rows = scans(1000, jitter, step, sent)
    frames, manifest = learned(exported(rows))
    assert manifest.time.step == step
    assert (manifest.time.offset != 0) == (jitter[0] < 0)
    assert_same(frames.values, pivoted(rows)[0])
    assert_same(recording(manifest, exported(rows))[0], frames.values)


def test_the_quicker_sensors_set_the_step_unless_it_is_given():
    rows = scans()
    rows = rows[(rows["tag"] == "FT-1") | (rows["scan"] % 4 == 0)]
    assert_same(learned(exported(rows))[0].values, pivoted(rows)[0])
    frames, manifest = learned(exported(rows), step="5min")
    assert manifest.time.step == 300
    assert_same(frames.values, pivoted(rows, rows["scan"] // 5)[0])


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("entity_id,state,time", "{tag},{value},{time}"),
        ("time;Messpunkt;Wert", "{time};{tag};{value}"),
        ("id,TagName,time,Value,Unit", "{scan}{number},{tag},{time},{value},unit of {tag}"),
        (",result,table,time,_value,_field,_measurement", ",,{number},{time},{value},{tag},plant"),
        ("sensor_id,time,celsius", "{number},{time},{value}"),
    ],
)
def test_the_columns_are_found_unaided(log, header, row):
    rows = scans(40)
    records = rows.assign(number=rows["tag"].str[-1]).to_dict("records")
    path = log("\n".join([header, *(row.format(**record) for record in records)]))
    frames, manifest = learned(path)
    assert_same(frames.values, pivoted(rows)[0])
    assert_same(recording(manifest, path)[0], frames.values)


def test_what_is_in_doubt_is_asked_for():
    rows = exported(scans(40))
    twice = rows.assign(name=rows["tag"].str.lower())
    with pytest.raises(InputError, match=r"could be 'tag', 'name'; name it as data\.tag"):
        learned(twice)
    assert learned(twice, tag="name")[0].names == [tag.lower() for tag in TAGS]
    ranges = rows.rename(columns={"value": "low"}).assign(high=lambda table: table["low"] + 1)
    with pytest.raises(InputError, match=r"could be 'low', 'high'; name it as data\.value"):
        learned(ranges, tag="tag")
    assert_same(learned(ranges, value="high")[0].values, learned(rows)[0].values + 1)
    modes = pd.DataFrame({"time": rows["time"], "level": rows["value"], "mode": ["a", "b"] * 80})
    modes["mode"] = modes["mode"].sort_values().to_numpy()
    with pytest.raises(InputError, match=r"if 'mode' names the sensor of each row.*data\.group"):
        learned(modes)
    assert learned(modes, ["level"])[0].names == ["level"]


def test_patterns_and_names_choose_among_the_tags():
    rows = exported(scans(40))
    frames, manifest = learned(rows, ["tt-4", "FT-*"])
    assert frames.names == ["TT-4", "FT-1", "FT-2"]
    with pytest.warns(InputNote, match="other tags were left out: 'PT-3'"):
        assert_same(recording(manifest, rows)[0], frames.values)
    with pytest.raises(InputError, match="no tag is named 'FT-9'"):
        learned(rows, ["FT-1", "FT-9"])
    with pytest.raises(InputError, match="no tag is one of the sensors; found 'PT-3'"):
        recording(manifest, rows[rows["tag"] == "PT-3"])


def test_each_tag_has_its_own_words_units_and_quality_codes(log):
    scanned = [
        ["da,1.5 bar,192", "ua,7,0", "pump,on,", "sky,sunny,", "Total,1,"],
        ["da,2.5 bar,0", "ua,Off,0", "pump,off,", "sky,1.2.3,", "Total,,"],
        ["da,3.5 bar,216", "ua,9,2150694912", "pump,unavailable,", "sky,fog,", "Total,-9999,"],
    ]
    rows = (f"2026-05-04 00:0{minute},{row}" for minute in range(3) for row in scanned[minute])
    path = log("\n".join(["time,tag,value,quality", *rows]))
    with pytest.warns(InputNote, match="as they hold text: 'sky'"):
        frames, manifest = learned(path, missing=[-9999])
    assert frames.names == ["Total", "da", "pump", "ua"]
    assert (manifest.sensors.switches, frames.units) == (["pump"], {"da": "bar"})
    expected = [[1, 1.5, 1, 7], [NAN, STALE, 0, STALE], [STALE, 3.5, STALE, STALE]]
    assert_same(frames.values, expected)
    assert_same(recording(manifest, path)[0], expected)


def test_a_tag_whose_numbers_are_refused_is_not_dropped_as_text(log):
    rows = (f"{60 * n};a;{n % 3},5\n{60 * n};b;1.{n}00,5" for n in range(5))
    with pytest.raises(InputError, match="line 3, column 3 has a thousands separator"):
        learned(log("\n".join(["time;tag;value", *rows])))


def test_each_source_is_aligned_by_itself():
    wells = {"north": scans(seed=1), "south": scans(seed=2, sent=0.7)}
    rows = pd.concat(exported(each).assign(well=name) for name, each in wells.items())
    frames, manifest = learned(rows, group="well")
    values, _, sources = recording(manifest, rows.sort_values("time"))
    for name, each in wells.items():
        assert_same(frames.values[frames.text["well"] == name], pivoted(each)[0])
        assert_same(values[sources == name], pivoted(each)[0])
    with pytest.raises(InputError, match=r"time of another, with other readings.*data\.group"):
        learned(rows.assign(time=rows["time"].dt.floor("min")))


def test_a_gate_that_was_trained_on_columns_takes_rows_too(log):
    rows = scans(60, (-3, 3))
    table = exported(rows).rename(columns={"tag": "Messpunkt", "time": "Zeit", "value": "Wert"})
    expected = pivoted(rows)[0].copy()
    assert_same(Records(manifest_of(TAGS))(table), expected)
    table.loc[7, "Wert"] = NAN
    expected[1, 3] = STALE
    path = log(table.to_csv(index=False, na_rep="unavailable"))
    assert_same(recording(manifest_of(TAGS), path)[0], expected)


def test_a_table_sorted_by_tag_is_read_in_bounded_memory():
    manifest = learned(exported(scans()))[1]
    peaks = []
    for count in (100_000, 400_000):
        rows = exported(ORDERS["by tag"](scans(count)))
        tracemalloc.start()
        assert sum(len(chunk.frames) for chunk in timed_frames(manifest, rows)) == count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]
