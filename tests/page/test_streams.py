"""Named sensors and streams."""

import csv
import re

import numpy as np
import pytest
from playwright.sync_api import expect

import fieldgate
from tests.page.browsing import EXAMPLES, choose, drawn, fill, press, rows
from tests.serving import wait_for

FLOW = "q1 (l/s)"
BAND, EXPECTED, OBSERVED, SUSPECT, REPAIRED = range(5)
FROZEN = 270  # a frame of the example in which q1 has been frozen for ten minutes


@pytest.fixture(scope="module")
def recording():
    with (EXAMPLES / "loop.csv").open() as file:
        table = list(csv.DictReader(file))
    times = [row.pop("timestamp") for row in table]
    return times, [{name: float(cell) for name, cell in row.items()} for row in table]


def watched(times, frames):
    gate = fieldgate.load("loop")
    return gate.run(None, list(map(gate.seconds, times)), frames, explain=True, repair=True)[1]


def with_zone(detail):
    return re.sub(r"\d\d:\d\d:\d\d", r"\g<0> UTC", detail)


def counts(verdicts):
    decisions = ("accepted", "physics violation", "model uncertainty")
    return [sum(verdict.decision == each for verdict in verdicts) for each in decisions]


def shown_counts(page):
    return [int(text.split(": ")[1]) for text in page.locator("#counts span").all_inner_texts()]


def assert_drawn_as_judged(page, verdicts, frames):
    """The first plot is that of q1, over frames that follow one another."""
    assert page.locator("#series figcaption").first.inner_text() == f"{FLOW} is suspect: frozen"
    expected, band = (
        np.array([getattr(each, key)["q1"] for each in verdicts])
        for key in ("reconstruction", "band")
    )
    np.testing.assert_array_equal(drawn(page, FLOW, "y", OBSERVED)[:-1], [f["q1"] for f in frames])
    np.testing.assert_allclose(drawn(page, FLOW, "y", EXPECTED)[:-1], expected)
    outline = [*(expected - band), *(expected + band)[::-1]]
    np.testing.assert_allclose(drawn(page, FLOW, "y", BAND)[:-1], outline)
    suspect = [any(each.sensor == "q1" for each in verdict.suspects) for verdict in verdicts]
    assert np.isfinite(drawn(page, FLOW, "y", SUSPECT)).tolist() == suspect
    repaired = [
        verdict.repaired.readings["q1"] if named and verdict.repaired else np.nan
        for verdict, named in zip(verdicts, suspect, strict=True)
    ]
    assert np.isfinite(repaired).any()
    np.testing.assert_allclose(drawn(page, FLOW, "y", REPAIRED), repaired)


def test_the_sample_is_judged_as_a_stream_and_takes_a_fault(visit, server, recording):
    verdicts = watched(*recording)
    page = visit("gate?model=loop")
    assert shown_counts(page) == counts(verdicts)
    fill(page, position=FROZEN)
    assert page.inner_text("#detail") == with_zone(verdicts[FROZEN].detail)
    window = slice(FROZEN - 120, FROZEN + 61)
    assert_drawn_as_judged(page, verdicts[window], recording[1][window])
    assert "With the repaired readings" in page.inner_text("#suspects")

    fill(page, series_filter="POW")
    expect(page.locator("#series figcaption")).to_have_text(["power (kW)"])
    fill(page, series_filter="", position=80, fault="Frozen sensor", component="dp")
    expect(page.locator("#size")).to_be_hidden()
    worst = rows(page, "suspects")[0]
    assert (worst["Sensor"], worst["Fault"]) == ("dp (kPa)", "frozen")
    fill(page, position=81)
    assert "trying" not in page.inner_text("#provenance")
    fill(page, fault="Missing sensors", size=60)
    assert "9 of the 9 sensors have no reading" in page.inner_text("#detail")
    assert "loop" not in server.http.get("/v1/rejections?source=unnamed").text


def test_a_file_of_two_recordings_and_one_with_no_times(visit, recording):
    times, frames = recording
    names = list(frames[0])[::-1]

    def table(**columns):
        count = len(next(iter(columns.values())))
        order = [275 * (at % 2) + at // 2 for at in range(count)]
        cells = [
            [*(c[at] for c in columns.values()), *(frames[row][name] for name in names)]
            for at, row in enumerate(order)
        ]
        return "\n".join(";".join(map(str, row)) for row in [[*columns, *names], *cells]).encode()

    page = visit("gate?model=loop")
    stamps = [times[at // 2] for at in range(80)]
    choose(page, "two.csv", table(run=["sound", "stuck"] * 40, timestamp=stamps))
    verdicts = watched(times[:40], frames[:40]) + watched(times[:40], frames[275:315])
    assert shown_counts(page) == counts(verdicts)
    fill(page, position=43)
    assert "of stuck, at 2026-03-02 12:01:30 UTC," in page.inner_text("#provenance")
    assert "with 3 earlier frames" in page.inner_text("#provenance")

    choose(page, "untimed.csv", table(run=["a"] * 4))
    assert "each frame was judged alone" in page.inner_text("#file-notes")
    assert "alone, as it has no time" in page.inner_text("#provenance")

    choose(page, "doubtful.csv", table(timestamp=["02/03/2026 12:00", "02/03/2026 12:01"]))
    assert "could be either way round" in page.inner_text("#error")
    page.click("#reading summary")
    page.get_by_label("Dates").select_option("month-first")
    expect(page.locator("#provenance")).to_contain_text("at 2026-02-03 12:00:00")
    fill(page, gate_model="oslo")
    assert "at 2026-02-03 12:00:00 UTC+01:00," in page.inner_text("#provenance")
    first = page.locator("#series .plot").first.evaluate("plot => plot.data[2].x[0]")
    assert first == "2026-02-03T12:00:00.000"
    assert "timestamp, in UTC+01:00" in page.inner_text("#series-key")

    choose(page, "next.csv", table(timestamp=["04/05/2026 12:00", "04/05/2026 12:01"]))
    assert "could be either way round" in page.inner_text("#error")
    assert page.get_by_label("Dates").input_value() == ""
    fill(page, sample="doubtful.csv")
    assert page.get_by_label("Dates").input_value() == "month-first"
    assert "at 2026-02-03 12:00:00" in page.inner_text("#provenance")


def test_a_streams_episode_shows_the_sensor_against_the_band_that_it_had(visit, server, recording):
    times, frames = (each[:100] for each in recording)
    frames[60:] = [frame | {"q1": frames[60]["q1"]} for frame in frames[60:]]
    verdicts = watched(times, frames)
    sent = [{"time": time, "readings": frame} for time, frame in zip(times, frames, strict=True)]
    for part in ({"frames": sent[:-2]}, *sent[-2:]):
        server.http.post("/v1/models/loop/streams/well-7", json=part).raise_for_status()
    wait_for(lambda: str(verdicts[-1].time).encode() in latest(server))

    page = visit("rejections?model=loop&source=well-7&sensor=q1")
    assert "q1 (frozen)" in page.inner_text("#episodes")
    assert page.inner_text("#detail") == with_zone(verdicts[-1].detail)
    count = len(drawn(page, FLOW, "y", SUSPECT))
    assert count > 10
    assert_drawn_as_judged(page, verdicts[-count:], frames[-count:])
    press(page, "Previous rejection")
    expect(page.locator("#provenance")).to_contain_text(f"to the frame of {times[-2]}")


def latest(server):
    episodes = server.http.get("/v1/rejections?source=well-7").json()["episodes"]
    return server.http.get(f"/v1/rejections/{episodes[0]['id']}").content if episodes else b""


def test_of_many_sensors_the_table_lists_those_furthest_from_their_band(visit):
    page = visit("gate?model=loop")
    draw = """async (observed) => {
        const { drawReadings } = await import("./static/frame/readings.js");
        const names = observed.map((_, at) => `s${at}`);
        const all = (value) => Object.fromEntries(names.map((name) => [name, value]));
        const gate = { sensors: { names, units: [] }, spread: names.map(() => 1) };
        drawReadings(gate, { reconstruction: all(0), band: all(1) }, observed);
    }"""
    page.evaluate(draw, [(-1) ** at * at for at in range(2000)])
    listed = [row["Sensor"] for row in rows(page, "readings")]
    assert listed == [f"s{at}" for at in range(1999, 1899, -1)]
