"""From an alert to a sensor's present state, and an operator's answer."""

import re
from datetime import datetime, timedelta
from pathlib import Path
from urllib.parse import parse_qsl, quote, urlencode

import numpy as np
from playwright.sync_api import expect

from fieldgate_training.problems import tanks
from tests.page.browsing import KEY, drawn, example, fill, rows, settle
from tests.page.bundles import MARKUP
from tests.server.streaming import START, STREAMS, changed, loop_frames, send
from tests.serving import wait_for

RENDERED = Path(__file__).parents[2] / "deploy" / "prometheus" / "alerts.test.yml"


def alerts_link(**labels):
    """SensorFault's link, as promtool checks that Prometheus renders it, with other labels."""
    view, query = re.search(r'page: "\S+/#(\w+)\?(\S+&sensor=\S+)"', RENDERED.read_text()).groups()
    return f"{view}?{urlencode({key: labels[key] for key, _ in parse_qsl(query)})}"


def at(frame):
    return f"{datetime(1970, 1, 1) + timedelta(seconds=START + 30 * frame)} UTC"


def frozen(frames, start, end, sensor="q1"):
    stuck = frames[start]["readings"][sensor]
    return changed(frames[:end], start, **{sensor: lambda _: stuck}) + frames[end:]


def push(server, source, frames, model="loop"):
    """Waits until the page can list the last rejection among them."""
    url = f"/v1/models/{model}/streams/{quote(source, '')}"
    verdicts = server.http.post(url, json={"frames": frames}).raise_for_status().json()["results"]
    last = [each["time"] for each in verdicts if each["decision"] != "accepted"][-1:]

    def listed():
        episodes = server.http.get("/v1/rejections", params={"source": source}).json()["episodes"]
        return set(last) <= {time for each in episodes for time in each["frame_times"] or ()}

    wait_for(listed)


def sensors(page):
    return {row["Sensor"]: row for row in rows(page, "sensors")}


def test_an_alerts_link_for_a_fault_that_stands_has_ended_and_comes_again(visit, server):
    source = "well 7/b"
    frames = frozen(frozen(loop_frames(260), 60, 140), 220, 260)
    labels = {"model": "loop", "source": source, "sensor": "q1"}
    push(server, source, frames[:140])
    page = visit(alerts_link(**labels))
    now = page.locator("#source-now h2")
    episodes = page.locator("#source-episodes a", has_text="q1 (frozen)")
    expect(now).to_have_text(f"✕ q1 at {source} has been frozen since {at(60)}")
    expect(episodes).to_contain_text(["Going on now"])
    assert re.search(r"came at [\d :-]+ UTC\+05:30", page.inner_text("#source-now"))

    push(server, source, frames[140:220])
    expect(now).to_have_text(f"✓ q1 at {source} is sound now")
    expect(episodes).to_contain_text(["Ended"])

    push(server, source, frames[220:])
    expect(now).to_have_text(f"✕ q1 at {source} has been frozen since {at(220)}")
    expect(episodes).to_contain_text(["Going on now", "Ended"])

    for keys in labels, {"source": source}:  # the shorter freeze, since it is the one that stands
        visit(f"rejections?{urlencode(keys)}")
        assert f"frozen since {at(220)}" in page.inner_text("#detail")
        assert page.inner_text("#episode-now strong").strip() == "Going on now."
    page.locator("#episodes a", has_text="q1 (frozen)").last.click()
    expect(page.locator("#episode-now strong")).to_have_text("Ended.")


def test_each_sensors_link_has_its_own_headline_and_actions_take_a_note(visit, server):
    frames = changed(frozen(loop_frames(130), 60, 130), 80, power=lambda reading: reading + 3)
    push(server, MARKUP, frames[:120])
    for sensor, fault in ("q1", "frozen"), ("power", "bias"):
        labels = {"model": "loop", "source": MARKUP, "sensor": sensor}
        page = visit(f"rejections?{urlencode(labels)}")
        assert page.inner_text("#detail").startswith(f"{sensor} ")
        assert page.locator("#series figcaption").first.inner_text().startswith(f"{sensor} (")
        assert f"{sensor} ({fault})" in page.inner_text("#episodes [aria-current=true]")
        visit(alerts_link(**labels))
        assert page.inner_text("#source-now h2").startswith(
            f"✕ {sensor} at {MARKUP} has been {fault}"
        )

    def act(name, note):
        page.get_by_role("button", name=name, exact=True).click()
        page.get_by_label("Note").fill(note)
        page.keyboard.press("Enter")

    page.get_by_role("button", name="Mute power").click()
    page.get_by_role("button", name="Cancel").click()
    act("Mute q1", MARKUP)
    expect(page.get_by_role("button", name="Unmute q1")).to_be_visible()

    def lose_the_answer(route):
        route.fetch()
        route.abort()

    page.route("**/actions", lose_the_answer, times=1)
    act("Accept power", "Recalibrated")
    expect(page.locator("#action-error")).to_have_text("The server does not answer.")
    page.get_by_role("button", name="Confirm").click()
    expect(page.get_by_role("dialog")).to_be_hidden()
    expect(page.get_by_role("button", name="Undo power")).to_be_visible()
    actions = server.http.get(f"{STREAMS}/{quote(MARKUP, '')}").json()["actions"]
    done = [(f"{each['action']} {each['sensor']}", each["note"]) for each in actions]
    assert done == [("accept power", "Recalibrated"), ("mute q1", MARKUP)]
    assert [(row["Action"], row["Note"]) for row in rows(page, "source-actions")] == done

    del frames[120]["readings"]["level"]
    push(server, MARKUP, frames[120:121])
    expect(page.get_by_role("row", name="level")).to_contain_text("Silent")
    shown = sensors(page)
    assert [shown[name]["State"] for name in ("power", "q1")] == ["✓ Sound", "⊘ Muted"]
    assert 2.5 < abs(float(shown["power"]["Accepted offset"].removesuffix(" kW"))) < 3.5
    assert shown["q1"]["Since"].endswith("UTC+05:30")
    expect(page.locator("main").locator("a[href='/x'], b, img")).to_have_count(0)


def test_a_live_epinn_has_sources_and_rejections_like_a_gates(visit, server):
    times = np.arange(0.0, 120, 2)
    truth = tanks.solution(times)
    levels = truth["h2"] + np.random.default_rng(0).normal(0, 0.02, len(times)) + (times >= 60)
    frames = [
        {"time": time, "readings": {"level": level, "volts": volts}}
        for time, level, volts in zip(times, levels, tanks.volts(times), strict=True)
    ]
    push(server, "rig", frames, "tanks")
    page = visit(alerts_link(model="tanks", source="rig", sensor="h2"))
    expect(page.locator("#source-now h2")).to_have_text("✕ h2 at rig has been biased since 60")
    page.get_by_role("button", name="Accept h2").click()
    page.get_by_role("button", name="Confirm").click()
    expect(page.locator("#source-now h2")).to_have_text("✓ h2 at rig is sound now")

    page.locator("#source-episodes a").first.click()
    expect(page.locator("#episode-title")).to_have_text("h2 at rig, judged by tanks")
    settle(page)
    expected, observed = (drawn(page, "h2 (m)", "y", trace)[-21:-1] for trace in (1, 2))
    np.testing.assert_allclose(observed, levels[-20:])
    np.testing.assert_allclose(expected, truth["h2"][-20:], atol=0.2)
    assert "No sensor measures h1. The model predicted" in page.inner_text("#readings")


def test_the_page_opens_on_the_worst_source_of_any_model(tab, server):
    send(server, "a-sound", {"frames": loop_frames(5)})
    fields = example("accepted") + np.random.default_rng(0).normal(0, 1e-5, (45, 32, 32))
    fields[5:, 5, 20] -= 0.05
    frames = [{"time": time, "field": field.tolist()} for time, field in enumerate(fields)]
    server.http.post("/v1/models/darcy/streams/slab", json={"frames": frames}).raise_for_status()

    tab.evaluate("key => sessionStorage.setItem('fieldgate-key', key)", KEY)
    tab.goto(server.url)
    expect(tab.locator("#source-now h2")).to_contain_text("✕ row 5, col 20 at slab has been")
    assert list(sensors(tab)) == ["row 5, col 20"]
    assert "1,023 sensors that are sound" in tab.inner_text("#sensors")
    fill(tab, sensor_filter="row 31, col 31")
    expect(tab.get_by_role("button", name="Mute row 31, col 31")).to_be_visible()
    fill(tab, sensor_filter="", source_filter="A-SOU")
    expect(tab.locator("#source-counts")).to_have_text("1 sound")
    tab.get_by_role("link", name="a-sound").click()
    expect(tab.locator("#source-now h2")).to_have_text("✓ a-sound is sound now")

    def fallen_silent(route):
        route.fulfill(json=route.fetch().json() | {"silent": True})

    tab.route("**/streams/a-sound", fallen_silent)
    expect(tab.locator("#source-now h2")).to_contain_text("a-sound has sent nothing since")
    settle(tab)
    assert {row["State"] for row in sensors(tab).values()} == {"… Silent"}

    tab.route("**/v1/**", lambda route: route.abort())
    expect(tab.get_by_role("alert")).to_have_text("The server does not answer.")
    expect(tab.locator("#source-now")).to_be_hidden()
    expect(tab.locator("#source-list a")).to_have_count(0)
    tab.unroute_all()
    expect(tab.locator("#source-now h2")).to_have_text("✓ a-sound is sound now")
