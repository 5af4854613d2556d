"""From an alert's link to the faulty sensor."""

import shutil
from pathlib import Path

import numpy as np
from playwright.sync_api import expect

import fieldgate
from fieldgate.engine.models import Models
from fieldgate.server.page import recent
from fieldgate.server.page.episodes import Rejection, episodes, summary
from fieldgate.server.page.rejections import Rejections
from tests.page.browsing import drawn, example, press, rows
from tests.page.bundles import MARKUP, write_variant
from tests.server.wire import npy
from tests.serving import wait_for

RELEASED_AUDIT = Path(__file__).parents[1] / "released" / "written" / "audit"


def listed(server, **keys):
    return server.http.get("/v1/rejections", params=keys).json()["episodes"]


def test_a_link_shows_the_verdict_of_the_model_that_gave_it(visit, server, models):
    def version():
        return server.http.get("/v1/models/retuned").json().get("version")

    write_variant(models, "darcy", "retuned")
    old = wait_for(version)
    fields = np.repeat([example("accepted")], 7, 0)
    fields[:4, 5, 20] -= [0.02, 0.03, 0.04, 0.05]
    fields[5, 9, 9] = np.inf
    url, keys = "/v1/models/retuned/classify", {"source": "well 7/a"}
    verdicts = server.http.post(url, params=keys, content=npy(fields)).json()["results"]
    server.http.post(url, params={"source": MARKUP}, content=npy(fields[0]))
    wait_for(lambda: len(listed(server, model="retuned")) == 3)

    lax = fieldgate.load("darcy").manifest.thresholds.model_dump() | {"physics": 1e6}
    write_variant(models, "darcy", "retuned", thresholds=lax)
    wait_for(lambda: version() != old)
    now = server.http.post(url, content=npy(fields[3])).json()
    assert now["physics"]["score"] < now["physics"]["threshold"]

    page = visit("rejections?model=retuned&source=well+7%2Fa&sensor=row+5%2C+col+20")
    (episode,) = page.locator("#episodes a").all_inner_texts()
    assert all(part in episode for part in ("well 7/a", "row 5, col 20", "4 rejections"))
    assert page.inner_text("#detail") == verdicts[3]["detail"]
    assert "over the threshold" in page.inner_text("#physics")
    assert f"retuned {old} gave" in page.inner_text("#provenance")
    assert f"replaced by {version()}" in page.inner_text("#provenance")
    assert rows(page, "suspects")[0]["Sensor"] == "row 5, col 20"
    np.testing.assert_array_equal(drawn(page, "Observed"), fields[3])

    press(page, "Previous rejection")
    expect(page.locator("#episode-place")).to_have_text("Rejection 3 of 4 in this episode")
    address = page.url.partition("#")[2]
    visit("rejections?model=retuned")
    page.get_by_role("link", name="row 9, col 9").click()
    expect(page.locator("#suspects")).to_contain_text("Infinity")
    expect(page.locator("#episodes")).to_contain_text(MARKUP)
    expect(page.locator("main").locator("b, img")).to_have_count(0)

    visit(address)
    np.testing.assert_array_equal(drawn(page, "Observed"), fields[2])

    visit("rejections?id=20200101T000000-abcdef-0")
    expect(page.get_by_role("alert")).to_contain_text("no longer holds that rejection")


def test_a_reading_that_an_epinn_rejected_shows_while_the_view_is_open(visit, server):
    page = visit("rejections?source=probe")
    assert "no recent rejection" in page.inner_text("#episodes-note")
    body = {"points": [[0.25]], "values": [9.5]}
    answer = server.http.post("/v1/models/poisson-1d/check?source=probe", json=body).json()
    expect(page.locator("#detail")).to_have_text(answer["results"][0]["detail"])
    assert "At x = 0.25" in page.inner_text("#readings")
    assert float(rows(page, "readings")[0]["Observed"]) == 9.5

    server.http.post("/v1/models/poisson-1d/check?source=probe", json=body | {"values": [7.5]})
    expect(page.locator("#episode-place")).to_have_text("Rejection 1 of 2 in this episode")
    press(page, "Next rejection")
    expect(page.locator("#readings")).to_contain_text("7.5")


def rejection(second, sensor, history=None):
    words = ("m", "s", "physics violation", "why")
    return Rejection(str(second), second, *words, (sensor,), ("bias",), history, None, 2)


def test_a_lasting_fault_is_one_episode_apart_from_false_alarms():
    busy = [rejection(second, "a" if second % 3 else f"b{second}") for second in range(30)]
    hourly = [rejection(3600 * hour, "c", history=hour) for hour in range(1, 5)]
    found = [summary(each) for each in episodes([*busy, *hourly, rejection(14_401, "c", 50)])]
    assert [(each["sensors"][0], each["count"]) for each in found] == [
        ("b27", 10),
        ("a", 20),
        ("c", 4),
        ("c", 1),
    ]
    assert found[0]["sensors"][-1] == "7 more"


def test_an_audit_of_the_first_release_opens_and_is_followed_as_it_changes(tmp_path, monkeypatch):
    shutil.copytree(RELEASED_AUDIT, tmp_path, dirs_exist_ok=True)
    kept = Rejections(tmp_path, Models("cpu", 1))

    def count(model=None):
        return sum(each["count"] for each in kept.listing(model, None, None)["episodes"])

    lines = [line for file in tmp_path.rglob("*.jsonl") for line in file.read_text().splitlines()]
    assert count() == sum('"decision":"accepted"' not in line for line in lines) > 0
    for episode in kept.listing(None, None, None)["episodes"]:
        assert episode["detail"].encode() in kept.one(episode["id"])

    (file,) = tmp_path.glob("plate-*/*/verdicts.jsonl")
    before, line = count("plate"), next(x for x in file.read_text().splitlines() if "kept" in x)
    with file.open("a", buffering=1) as records:
        print(line[:50], end="", file=records, flush=True)
        assert count("plate") == before
        print(line[50:], file=records)
    assert count("plate") == before + 1

    others = count() - count("plate")
    shutil.rmtree(file.parent)
    assert count() == others
    monkeypatch.setattr(recent, "MOST_IN_ALL", 3)
    assert 0 < count("cooling") < count() <= 3
