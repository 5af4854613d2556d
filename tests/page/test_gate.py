"""The gate's view."""

import io
import json
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

from fieldgate.engine.limits import MAX_EXPLAINED_READINGS
from tests.page.browsing import drawn, fill, settle
from tests.page.bundles import MARKUP

EXAMPLES = Path(__file__).parents[2] / "examples"
DIFFERENCE = "Observed − reconstruction"


def example(name):
    return np.array(json.loads((EXAMPLES / f"{name}.json").read_text())["field"])


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def choose(page, name, content):
    page.set_input_files("#file", {"name": name, "mimeType": "", "buffer": content})
    settle(page)


def test_each_sample_shows_the_servers_verdict(page, server):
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
        assert drawn(page, "Observed", "y", 1).tolist() == [s["row"] for s in verdict["suspects"]]


def test_faults_have_their_stated_size_and_place(page, server):
    (spread,) = server.http.get("/v1/models/darcy").json()["spread"]

    def added(**controls):
        fill(page, **controls)
        return (drawn(page, "Observed") - example("accepted")) / spread

    dip = added(size=40, row=5, col=20)
    assert "1 × the field's spread" in page.inner_text("#size-text")
    assert dip[5, 20] == pytest.approx(-1) and np.count_nonzero(dip) == 1
    assert "Accepted" not in page.inner_text("#decision")
    assert page.locator("#suspects td").first.inner_text() == "row 5, col 20"

    box = page.locator("#maps .nsewdrag").first.bounding_box()
    page.mouse.click(box["x"] + box["width"] * 8.5 / 32, box["y"] + box["height"] * 24.5 / 32)
    expect(page.locator("#suspects td").first).to_have_text("row 24, col 8")

    assert added(fault="Spike in one sensor")[24, 8] == pytest.approx(1)
    assert added(fault="Biased patch")[22:27, 6:11] == pytest.approx(1)
    assert added(fault="Noise").std() == pytest.approx(1, 0.1)
    assert added(fault="Offset in all sensors") == pytest.approx(1)
    assert added(fault="Tilt from left to right")[7] == pytest.approx(np.linspace(-0.5, 0.5, 32))
    assert np.isnan(added(fault="Missing sensors")).mean() == pytest.approx(0.2, 0.2)
    assert not added(size=0).any()
    assert "Accepted" in page.inner_text("#decision")


def test_files_of_each_format(page):
    clean, faulty = example("accepted"), example("physics-violation")
    fill(page, size=50)
    choose(page, "a.CSV", "\n".join(",".join(map(str, row)) for row in clean).encode())
    np.testing.assert_array_equal(drawn(page, "Observed"), clean)

    choose(page, "b.npy", npy(np.asfortranarray([clean, faulty], ">f4")))
    fill(page, position=1)
    np.testing.assert_array_equal(drawn(page, "Observed"), faulty.astype(np.float32))

    choose(page, "bad.json", b'{"field": [[1, 2]]}')
    assert "bad.json: the field has shape (1, 2)" in page.inner_text("#error")
    expect(page.locator("#verdict")).to_be_hidden()

    choose(page, "dead.npy", npy(clean * np.nan))
    assert "Too many sensors are missing" in page.inner_text("#detail")
    expect(page.locator("#error")).to_be_hidden()

    clean[3, 4] = np.inf  # which must not come back as a missing sensor, and so be accepted
    drop = """text => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([text], "c.json"));
        document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
    }"""
    page.evaluate(drop, json.dumps({"field": clean.tolist()}))
    settle(page)
    assert "Physics violation" in page.inner_text("#decision")
    assert page.locator("#suspects td").all_inner_texts()[:2] == ["row 3, col 4", "Infinity"]


def test_a_gate_in_pascals_without_labels(page):
    fill(page, gate_model="pascals")
    assert "no labels" in page.inner_text("#uncertainty")
    assert drawn(page, "Observed") == pytest.approx(101325, abs=1)
    ticks = page.locator("#maps .plot").first.locator(".cbaxis text").all_text_contents()
    assert len(set(ticks)) == len(ticks) > 1 and all(tick.startswith("101,32") for tick in ticks)
    fill(page, size=40, row=9, col=9)
    assert "Observed (Pa)" in page.inner_text("#suspects")
    shown = float(page.locator("#suspects td").nth(1).inner_text())
    assert shown == pytest.approx(drawn(page, "Observed")[9, 9], abs=1e-3)


def test_a_gate_of_two_components_on_a_wide_grid(page, server):
    """Training one takes too long, so its answers are the shipped gate's, reshaped."""
    manifest = server.http.get("/v1/models/darcy").json()
    manifest |= {"grid": {"rows": 3, "cols": 5, "components": ["u", "v"]}, "spread": [1, 100]}
    field, sent = np.arange(30.0).reshape(2, 3, 5), []
    verdict = server.http.post("/v1/models/darcy/classify", content=npy(example("accepted"))).json()
    suspect = {"component": "v", "row": 2, "col": 4, "observed": -71, "expected": 29}
    verdict |= {"reconstruction": field.tolist(), "suspects": [suspect]}

    def classify(route):
        sent.append(np.load(io.BytesIO(route.request.post_data_buffer)))
        route.fulfill(json=verdict)

    samples = {"samples": [{"name": "a", "field": field.tolist()}]}
    page.route("**/v1/models", lambda route: route.fulfill(json={"models": [manifest]}))
    page.route("**/samples", lambda route: route.fulfill(json=samples))
    page.route("**/classify?*", classify)
    page.reload()
    settle(page)
    fill(page, component="v", row=2, col=4, size=40)
    field[1, 2, 4] -= 100
    np.testing.assert_allclose(sent[-1], field)
    np.testing.assert_allclose([drawn(page, f"Observed: {name}") for name in "uv"], field)
    assert [drawn(page, f"Observed: {name}", "x", 1).tolist() for name in "uv"] == [[], [4]]
    assert page.locator("#suspects td").all_inner_texts() == [
        "v, row 2, col 4",
        "-71",
        "29",
        "-100",
    ]
    expect(page.get_by_role("link", name="E-PINN")).to_be_hidden()


def test_users_text_stays_text(page):
    fill(page, gate_model="marked-up")
    choose(page, f"{MARKUP}.npy", npy(example("accepted")))
    assert page.input_value("#sample") == f"{MARKUP}.npy"
    for place in "#decision", "#uncertainty", "#gate-about":
        assert MARKUP in page.inner_text(place)
    assert page.locator(".cbtitle").first.text_content() == f"{MARKUP} ({MARKUP})"
    fill(page, size=50)
    assert MARKUP in page.inner_text("#suspects")
    expect(page.locator("main").locator("a, b, img")).to_have_count(0)


def test_the_pages_own_calls_refuse_what_they_cannot_do(server):
    too_many = np.zeros((MAX_EXPLAINED_READINGS // 1024 + 1, 32, 32), np.int8)
    assert server.http.post("/v1/models/darcy/read", content=npy(too_many)).status_code == 413
    assert server.http.post("/v1/models/darcy/read", content=npy(too_many[:0])).status_code == 400
    for method, call in ("GET", "samples"), ("POST", "read"):
        assert server.http.request(method, f"/v1/models/poisson-1d/{call}").status_code == 400
        assert server.http.request(method, f"/v1/models/absent/{call}").status_code == 404
        keyless = {"Authorization": ""}
        answer = server.http.request(method, f"/v1/models/darcy/{call}", headers=keyless)
        assert answer.status_code == 401
