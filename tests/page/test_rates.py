"""The rates."""

from collections import Counter
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

import fieldgate
from fieldgate.server.page import rates
from tests.page.browsing import drawn, example, rows, settle
from tests.page.bundles import MARKUP
from tests.server.wire import npy

CHART = "Rejected in the preceding 30 seconds"
GOOD, BAD, UNSURE = "accepted", "physics violation", "model uncertainty"
FAILING = f"{MARKUP}!"  # other tests post to this server as MARKUP


def test_the_view_opens_on_the_present_of_every_model(visit, server):
    clean, faulty = example("accepted"), example("physics-violation")

    def send(source, fields, model="darcy"):
        url = f"/v1/models/{model}/classify"
        server.http.post(url, params={"source": source}, content=npy(fields))

    page = visit("gate?model=darcy")
    send("mended", [faulty] * 60)
    send("broken", [clean] * 200)
    server.http.get("/v1/rates")  # takes a sample, as the server does every few seconds
    send("mended", [clean] * 5)
    send("broken", [faulty] * 6)
    send("unlucky", [faulty])
    send(FAILING, [clean, faulty] * 15, "marked-up")
    for count in range(120):
        body = {"points": [0.5] if count % 60 else "none"}
        server.http.post("/v1/models/poisson-1d/predict?source=asker", json=body)
    for _ in range(12):
        send("garbled", [[1, 2]])

    visit("rates?model=marked-up")
    shown = {row["Source"]: row for row in rows(page, "rates-table")}
    states = {"garbled": "✕ Refused", FAILING: "✕ Faulty", "broken": "✕ Faulty", "unlucky": ""}
    assert [source for source in shown if source in states] == list(states)
    states |= {"mended": "", "asker": ""}
    assert {source: shown[source]["State"] for source in states} == states
    assert (shown["asker"]["Refused"], shown[FAILING]["Violations"]) == ("1.67%", "50%")

    send(FAILING, [faulty] * 10, "marked-up")
    expect(page.get_by_role("row", name=FAILING)).to_contain_text("40 in")
    settle(page)
    assert drawn(page, CHART, "y")[-1] == 25 / 40

    page.route("**/v1/rates", lambda route: route.abort())
    expect(page.get_by_role("alert")).to_have_text("The server does not answer.")
    expect(page.locator("#rates-table")).to_be_hidden()
    page.unroute_all()
    page.get_by_role("link", name=FAILING).click()
    expect(page.locator("#episode-title")).to_have_text(f"{FAILING}, judged by marked-up")


@pytest.fixture
def after(monkeypatch):
    """One source's row, after it has added some outcomes over some seconds."""
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(rates, "time", SimpleNamespace(monotonic=lambda: clock.now))
    manifest = fieldgate.load("darcy").manifest
    totals = Counter()

    def measure():
        return {
            "decisions": {("darcy", k, "s"): [n] for k, n in totals.items() if not k.isdigit()},
            "source_errors": {("darcy", "s", k): [n] for k, n in totals.items() if k.isdigit()},
            "predictions": {},
        }

    kept = rates.Rates(measure)

    def after(seconds, outcomes, unsure=0.02):
        totals.update(outcomes)
        clock.now += seconds
        calibration = manifest.calibration.model_copy(update={"uncertainty_rate": unsure})
        gate = manifest.model_copy(update={"calibration": calibration})
        (row,) = rates.ranked(kept.read()["sources"], [gate])
        return row

    return after


def test_a_slow_source_is_marked_and_cleared_within_five_frames(after):
    failing = [
        after(600, [outcome])["failing"] for outcome in [GOOD] * 50 + [BAD] * 50 + [GOOD] * 50
    ]
    assert failing[:52] == [None] * 52 and failing[54:100] == [BAD] * 46
    assert failing[104:] == [None] * 46
    assert after(600, [GOOD])["counts"] == {GOOD: 20}


def test_a_source_of_a_gate_that_is_often_unsure_can_be_marked(after):
    assert after(60, {GOOD: 400, UNSURE: 600}, unsure=0.6)["failing"] is None
    assert after(60, {GOOD: 300, UNSURE: 500, BAD: 200}, unsure=0.6)["failing"] == BAD
    assert after(60, {UNSURE: 100}, unsure=0.6)["failing"] == UNSURE


def test_a_source_is_not_blamed_for_the_servers_load(after):
    row = after(60, {GOOD: 30, "429": 500, "503": 50})
    assert (row["failing"], row["counts"]["turned away"]) == (None, 550)
    assert after(60, {BAD: 10, "429": 500})["failing"] == BAD
    assert after(60, {"413": 30})["failing"] == "refused"
