"""The gate's view."""

import io

import numpy as np
import pytest
from playwright.sync_api import expect

import fieldgate
from fieldgate_training.problems import darcy
from tests.page.browsing import choose, drawn, example, fill, plot, rows, spot
from tests.page.bundles import MARKUP
from tests.server.wire import npy

DIFFERENCE = "Observed − reconstruction"


def test_each_sample_shows_the_servers_verdict(page, server):
    assert page.inner_text("#decision").startswith("✓ Accepted: permeability is ")
    for title, name in [
        ("A clean field", "accepted"),
        ("A faulty field", "physics-violation"),
        ("An uncertain field", "model-uncertainty"),
    ]:
        fill(page, sample=title)
        field = example(name)
        url = "/v1/models/darcy/classify?explain=true"
        verdict = server.http.post(url, json={"field": field.tolist()}).json()
        assert name.replace("-", " ") in page.inner_text("#decision").lower()
        assert (verdict["detail"] or verdict["label"]) in page.inner_text("#verdict")
        for card, key in ("physics", "score"), ("uncertainty", "entropy"):
            if stage := verdict[card]:
                value, side = page.inner_text(f"#{card} strong").split(", ")
                assert float(value) == pytest.approx(stage[key], 0.01)
                assert side.startswith("over") == (stage[key] > stage["threshold"])
                mark = page.locator(f"#{card} .scale span").nth(1).inner_text()
                assert float(mark.split()[1]) == pytest.approx(stage["threshold"], 0.01)
        np.testing.assert_array_equal(drawn(page, "Observed"), field)
        np.testing.assert_allclose(drawn(page, "Reconstruction"), verdict["reconstruction"])
        np.testing.assert_allclose(drawn(page, DIFFERENCE), field - verdict["reconstruction"])
        ringed = drawn(page, "Observed", "y")[[suspect["row"] for suspect in verdict["suspects"]]]
        assert drawn(page, "Observed", "y", 1).tolist() == ringed.tolist()

    top = max(verdict["uncertainty"]["probabilities"].values())
    words = page.inner_text("#uncertainty")
    assert f"{top:.2%} is not sure enough" in words and "entropy of these chances" in words
    needed = float(words.rpartition("A label needs ")[2].rstrip("%.")) / 100
    entropy = -needed * np.log(needed) - (1 - needed) * np.log(1 - needed)
    assert entropy == pytest.approx(verdict["uncertainty"]["threshold"], 0.02)


def test_faults_have_their_stated_size_and_place(page, server):
    (spread,) = server.http.get("/v1/models/darcy").json()["spread"]

    def records():
        return [server.http.get(f"/v1/{call}").json() for call in ("stats", "rejections")]

    before = records()

    def added(**controls):
        fill(page, **controls)
        return (drawn(page, "Observed") - example("accepted")) / spread

    dip = added(fault="Dip in one sensor", row=5, col=20, size=40)
    assert "1 × the usual spread" in page.inner_text("#size-text")
    assert dip[5, 20] == pytest.approx(-1) and np.count_nonzero(dip) == 1
    assert "Accepted" not in page.inner_text("#decision")
    assert page.locator("#suspects td").first.inner_text() == "row 5, col 20"

    x, y = (drawn(page, "Observed", side) for side in "xy")
    page.mouse.dblclick(*spot(page, "Observed", x[3], y[3]))
    page.wait_for_timeout(500)
    assert page.input_value("#row") == "5"
    page.mouse.click(*spot(page, "Observed", x[8], y[24]))
    expect(page.locator("#suspects td").first).to_have_text("row 24, col 8")

    assert added(fault="Spike in one sensor")[24, 8] == pytest.approx(1)
    assert added(fault="Biased patch")[22:27, 6:11] == pytest.approx(1)
    assert added(fault="Noise").std() == pytest.approx(1, 0.1)
    assert added(fault="Offset in all sensors") == pytest.approx(1)
    assert added(fault="Tilt across the columns")[7] == pytest.approx(np.linspace(-0.5, 0.5, 32))
    assert np.isnan(added(fault="Missing sensors", size=12)).mean() == pytest.approx(0.2, 0.2)
    gone = np.isnan(drawn(page, "Observed")).sum()
    assert f"{gone} readings are missing" in page.inner_text("#provenance")
    assert not added(size=0).any()
    assert "Accepted" in page.inner_text("#decision")

    fill(page, fault="Dip in one sensor", row=32)
    expect(page.get_by_role("alert")).to_have_text("The row must be a whole number from 0 to 31.")
    expect(page.locator("#verdict")).to_be_hidden()
    fill(page, row=31)
    assert records() == before


def test_the_permeability_is_drawn_with_gaps_and_after_repair(page, server):
    def compare():
        url = "/v1/models/darcy/classify?explain=true&record=false"
        verdict = server.http.post(url, content=npy(drawn(page, "Observed"))).json()
        value, error = (
            np.array(verdict[key]["a"]) for key in ("coefficients", "coefficient_errors")
        )
        np.testing.assert_allclose(drawn(page, "Inferred a"), value, 1e-5)
        shares = drawn(page, "Standard error of a, in % of its value")
        np.testing.assert_allclose(shares, 100 * error / value, 1e-5)
        strokes = [drawn(page, "Inferred a", side, 1).reshape(-1, 3) * 31 + 0.5 for side in "xy"]
        hatched = np.zeros((32, 32), bool)
        for (left, right, _), (low, high, _) in zip(*np.round(strokes), strict=True):
            hatched[np.arange(low, high, dtype=int), np.arange(left, right, dtype=int)] = True
        assert (hatched == (1.96 * shares > 25)).all()
        return hatched

    compare()
    fill(page, fault="Missing sensors", size=3)
    compare()
    assert "The gaps were filled first" in page.inner_text("#coefficients-key")
    fill(page, fault="Dip in one sensor", row=5, col=20, size=40)
    compare()
    assert "The suspects were repaired first" in page.inner_text("#coefficients-key")
    fill(page, fault="Missing sensors", size=60)
    assert "Too many sensors are missing" in page.inner_text("#detail")
    assert "too few to infer a from" in page.inner_text("#coefficients-key")
    expect(page.locator("#coefficients .plot")).to_have_count(0)

    gate = fieldgate.load("darcy")
    fields = darcy.sample(40, np.random.default_rng(0)).pressure
    verdicts = gate.classify(fields, explain=True)
    worst = [
        np.divide(v.coefficient_errors["a"], v.coefficients["a"]).max() if v.coefficients else 0
        for v in verdicts
    ]
    choose(page, "hard.npy", npy(fields[np.argmax(worst)]))
    assert 0 < compare().mean() < 1


def test_maps_follow_the_problems_coordinates(visit):
    """The rows of this gate run along x, which is twice as long as y."""
    page = visit("gate?model=pascals")
    fill(page, fault="Dip in one sensor", row=5, col=20, size=50)
    np.testing.assert_allclose(drawn(page, "Observed", "x"), np.linspace(0, 6.2, 32))
    np.testing.assert_allclose(drawn(page, "Observed", "y"), np.linspace(10, 13.1, 32))
    assert np.unravel_index(drawn(page, DIFFERENCE).argmin(), (32, 32)) == (20, 5)
    (left, low), (right, high) = spot(page, "Observed", 1, 11), spot(page, "Observed", 2, 12)
    assert right - left == pytest.approx(low - high, 0.02) and right > left
    assert plot(page, "Observed").locator(".xtitle").text_content() == "x (m)"
    page.mouse.move(*spot(page, "Observed", 1, 12))
    hover = plot(page, "Observed").locator(".hovertext")
    expect(hover).to_contain_text("row 5, col 20 (x = 1, y = 12)")


def test_a_gate_in_pascals_without_labels(visit):
    page = visit("gate?model=pascals")
    assert "no labels" in page.inner_text("#uncertainty")
    assert drawn(page, "Observed") == pytest.approx(101325, abs=1)
    ticks = page.locator("#maps .plot").first.locator(".cbaxis text").all_text_contents()
    assert len(set(ticks)) == len(ticks) > 1 and all(tick.startswith("101,32") for tick in ticks)
    fill(page, fault="Dip in one sensor", row=9, col=9, size=40)
    assert "Observed (Pa)" in page.inner_text("#suspects")
    shown = float(rows(page, "suspects")[0]["Observed (Pa)"])
    assert shown == pytest.approx(drawn(page, "Observed")[9, 9], abs=1e-3)


def test_a_gate_of_two_components_on_a_wide_grid(tab, visit, server):
    """Training one takes too long, so its answers are the shipped gate's, reshaped."""
    manifest = server.http.get("/v1/models/darcy").json()
    manifest |= {"grid": {"rows": 3, "cols": 5, "components": ["u", "v"]}, "spread": [1, 100]}
    manifest |= {"axes": [], "coefficients": [], "units": {"u": "m/s", "v": "K"}}
    field, sent = np.arange(30.0).reshape(2, 3, 5), []
    url = "/v1/models/darcy/classify?record=false"
    verdict = server.http.post(url, content=npy(example("accepted"))).json()
    suspect = {"component": "v", "row": 2, "col": 4, "observed": -71, "expected": 29}
    verdict |= {"reconstruction": field.tolist(), "suspects": [suspect]}

    def classify(route):
        sent.extend(np.load(io.BytesIO(route.request.post_data_buffer)))
        route.fulfill(json={"results": [verdict]})

    samples = {"samples": [{"name": "a", "field": field.tolist()}]}
    tab.route("**/v1/models", lambda route: route.fulfill(json={"models": [manifest]}))
    tab.route("**/samples", lambda route: route.fulfill(json=samples))
    tab.route("**/classify?*", classify)
    page = visit("gate")
    fill(page, component="v", row=2, col=4, size=40)
    field[1, 2, 4] -= 100
    np.testing.assert_allclose(sent[-1], field)
    np.testing.assert_allclose([drawn(page, f"Observed: {name}") for name in "uv"], field)
    assert [drawn(page, f"Observed: {name}", "x", 1).tolist() for name in "uv"] == [[], [4]]
    assert page.inner_text("#suspects h2") == "Sensors that fit worst"  # as the frame is accepted
    assert page.locator("#suspects td").all_inner_texts() == [
        "v at row 2, col 4 (K)",
        "-71",
        "29",
        "-100",
    ]
    assert page.locator("#maps .cbtitle").all_text_contents() == ["u (m/s)"] * 3 + ["v (K)"] * 3
    expect(page.get_by_role("link", name="E-PINN")).to_be_hidden()
    fill(page, fault="Missing sensors", size=30)
    gone = np.isnan(sent[-1])
    assert gone.any() and (gone[0] == gone[1]).all()


def test_samples_pass_their_gate_and_users_text_stays_text(visit):
    page = visit("gate?model=marked-up")
    samples = page.locator("#sample option").all_inner_texts()
    assert len(samples) > 1
    for sample in samples:
        fill(page, sample=sample)
        assert page.inner_text("#decision").startswith(f"✓ Accepted: {MARKUP} is {MARKUP}")
    choose(page, f"{MARKUP}.npy", npy(example("accepted")))
    assert page.locator("#sample option:checked").inner_text() == f"{MARKUP}.npy"
    for place in "#decision", "#uncertainty", "#gate-about":
        assert MARKUP in page.inner_text(place)
    assert page.locator(".cbtitle").first.text_content() == f"{MARKUP} ({MARKUP})"
    fill(page, size=50)
    assert MARKUP in page.inner_text("#suspects")
    expect(page.locator("main").locator("a[href='/x'], b, img")).to_have_count(0)
