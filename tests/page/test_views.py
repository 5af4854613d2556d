"""The E-PINN's view, the rates, the key, the keyboard and the API's docs."""

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.page.browsing import KEY, drawn, fill, open_view, settle
from tests.page.bundles import MARKUP

CURVE = "Mean of u, and the 95% band of a reading"


def test_a_curve_and_maps_are_the_servers_predictions(page, server):
    def predict(name, points):
        return server.http.post(f"/v1/models/{name}/predict", json={"points": points}).json()

    open_view(page, "E-PINN")
    x, y = (drawn(page, "Mean of u", side) for side in "xy")
    point = [x[10:12].mean(), y[30:32].mean()]
    expected = predict("diffusion-reaction-2d", [point])
    sigma = drawn(page, "σₚ, the standard deviation of a reading")
    assert drawn(page, "Mean of u")[30, 10] == pytest.approx(expected["mean"][0])
    assert sigma[30, 10] == pytest.approx(expected["sigma_p"][0])

    fill(page, epinn_model="poisson-1d")
    page.check("#beyond")
    settle(page)
    x = drawn(page, CURVE, "x")
    expected = predict("poisson-1d", x.tolist())
    for trace, name in enumerate(["lower", "upper", "mean"]):
        np.testing.assert_allclose(drawn(page, CURVE, "y", trace), expected[name], 1e-6, 1e-9)
    shapes = page.get_by_role("img", name=CURVE).evaluate("plot => plot.layout.shapes")
    shaded = np.any([(shape["x0"] < x) & (x < shape["x1"]) for shape in shapes], axis=0)
    assert shaded.tolist() == expected["extrapolated"]
    kappa = server.http.get("/v1/models/poisson-1d").json()["parameters"]["kappa"]
    name, mean, *_ = page.locator("#unknowns td").all_inner_texts()
    assert (name, float(mean)) == ("kappa", pytest.approx(kappa["mean"], abs=kappa["std"] / 10))


def test_three_coordinates_and_a_log_axis(page):
    open_view(page, "E-PINN")
    fill(page, epinn_model="plane")
    t, y = np.geomspace(0.01, 100, 113)[1::2], np.linspace(0, 1, 113)[1::2, None]
    np.testing.assert_allclose(drawn(page, "Mean of u"), t + 10 * y + 100)
    plot = page.get_by_role("img", name="Mean of u")
    assert plot.evaluate("({ layout: { xaxis } }) => [xaxis.type, ...xaxis.range]") == [
        "log",
        -2,
        2,
    ]
    assert np.nanmax(drawn(page, "Mean of u", "x", 1)) == pytest.approx(0.1)  # the hatching's end

    page.get_by_role("slider").fill("100")
    settle(page)
    np.testing.assert_allclose(drawn(page, "Mean of u"), t + 10 * y + 200)
    assert "100% of this view" in page.inner_text("#extrapolated")
    assert plot.locator(".ytitle").text_content() == MARKUP
    assert page.locator("#unknowns td").all_inner_texts()[:2] == [MARKUP, "101325.25"]
    assert f"Warning: {MARKUP}" in page.inner_text("#unknowns")

    fill(page, up="(a curve)", across="z")
    np.testing.assert_allclose(drawn(page, CURVE, "y", 2), 1 + 5 + 100 * drawn(page, CURVE, "x"))
    expect(page.locator("main").locator("a, b, img")).to_have_count(0)


def test_rates_follow_the_traffic(page, server):
    clean, faulty, _ = server.http.get("/v1/models/darcy/samples").json()["samples"]

    def send(source, *samples):
        body = {"fields": [sample["field"] for sample in samples]}
        server.http.post("/v1/models/darcy/classify", params={"source": source}, json=body)

    send(MARKUP, *[clean] * 6)
    open_view(page, "Rejection rates")
    send("fieldgate-page", clean)
    send(MARKUP, clean, faulty, faulty, faulty)
    worst = page.locator("#sources tbody tr").first.locator("td")
    expect(worst).to_have_text([MARKUP, "4", "75%", "0%", "10", "30%", "0%"])
    assert drawn(page, "Rejected in the preceding 30 seconds", "y")[-1] == 0.75

    restarted = [{"model": "darcy", "source": MARKUP, "decision": "accepted", "count": 1}]
    page.route("**/v1/stats", lambda route: route.fulfill(json={"counts": restarted}))
    expect(worst).to_have_text([MARKUP, "0", "–", "–", "1", "0%", "0%"])


def test_the_key_and_a_fault_by_keyboard_on_a_narrow_window(tab, server, request):
    wide = tab.viewport_size
    request.addfinalizer(lambda: tab.set_viewport_size(wide))
    tab.set_viewport_size({"width": 340, "height": 700})
    tab.goto(server.url)
    expect(tab.get_by_label("API key")).to_be_focused()
    tab.keyboard.type("wrong\n")
    expect(tab.get_by_role("alert")).to_have_text("The server refused that key.")
    tab.keyboard.type(f"{KEY}\n")
    expect(tab.locator("#decision")).to_contain_text("Accepted")

    for control in "gate-model", "sample", "file", "fault", "size":
        tab.keyboard.press("Tab")
        expect(tab.locator(f"#{control}")).to_be_focused()
    for key in ["PageUp"] * 8:  # faster than the answers come
        tab.keyboard.press(key)
    settle(tab)
    assert tab.input_value("#size") == "48"
    assert "Accepted" not in tab.inner_text("#decision")
    for view in "Gate", "E-PINN", "Rejection rates":
        open_view(tab, view)
        assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_no_verdict_outlives_the_server(page):
    page.route("**/classify?*", lambda route: route.abort())
    fill(page, size=50)
    expect(page.get_by_role("alert")).to_have_text("The server does not answer.")
    expect(page.locator("#verdict")).to_be_hidden()


def test_the_api_docs_work_offline(tab, server):
    tab.goto(f"{server.url}/docs")
    tab.get_by_text("/v2/health/ready").click()
    tab.get_by_role("button", name="Try it out").click()
    tab.get_by_role("button", name="Execute").click()
    expect(tab.locator(".live-responses-table")).to_contain_text('"ready": true')
