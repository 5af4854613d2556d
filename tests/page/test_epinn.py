"""The E-PINN's view."""

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.page.browsing import drawn, fill, plot, press, rows, settle, spot
from tests.page.bundles import MARKUP, TIMES, write_variant

CURVE = "Mean of u, and the 95% band of a reading"


def test_a_curve_and_maps_are_the_servers_predictions(visit, server):
    def predict(name, points):
        return server.http.post(f"/v1/models/{name}/predict", json={"points": points}).json()

    page = visit("epinn?model=diffusion-reaction-2d")
    x, y = (drawn(page, "Mean of u", side) for side in "xy")
    point = [x[10:12].mean(), y[30:32].mean()]
    expected = predict("diffusion-reaction-2d", [point])
    sigma = drawn(page, "Standard deviation of a reading of u")
    assert drawn(page, "Mean of u")[30, 10] == pytest.approx(expected["mean"][0])
    assert sigma[30, 10] == pytest.approx(expected["sigma_p"][0])

    fill(page, epinn_model="poisson-1d")
    fill(page, region="Beyond the domain")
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


def test_three_coordinates_and_a_log_axis(visit):
    page = visit("epinn?model=plane")
    assert drawn(page, "Mean of u", "x")[[0, -1]] == pytest.approx([0.1, 100])  # the readings'
    fill(page, region="The whole domain")
    page.get_by_label("z", exact=True).fill("1")
    settle(page)
    t, y = np.geomspace(0.01, 100, 113)[1::2], np.linspace(0, 1, 113)[1::2, None]
    np.testing.assert_allclose(drawn(page, "Mean of u"), t + 10 * y + 100)
    shown = plot(page, "Mean of u")
    assert shown.evaluate("({ layout: { xaxis } }) => [xaxis.type, ...xaxis.range]") == [
        "log",
        -2,
        2,
    ]
    assert np.nanmax(drawn(page, "Mean of u", "x", 1)) == pytest.approx(0.1)  # the hatching's end
    page.mouse.move(*spot(page, "Mean of u", np.log10(t[40]), y[20, 0]))
    hover = shown.locator(".hovertext")
    expect(hover).to_contain_text(f"t = {t[40]:.6g}, {MARKUP} = {y[20, 0]:.6g}: ")

    page.get_by_role("slider").fill("100")
    settle(page)
    np.testing.assert_allclose(drawn(page, "Mean of u"), t + 10 * y + 200)
    assert "100% of this view" in page.inner_text("#extrapolated")
    assert shown.locator(".ytitle").text_content() == MARKUP
    assert page.locator("#unknowns td").all_inner_texts()[:2] == [MARKUP, "101325.25"]
    assert f"Warning: {MARKUP}" in page.inner_text("#unknowns")

    fill(page, up="(a curve)", across="z")
    page.get_by_role("slider").first.fill("33")
    settle(page)
    t = float(page.get_by_label("t", exact=True).input_value())
    assert t == pytest.approx(10 ** (-2 + 4 * 0.33), 0.01)
    np.testing.assert_allclose(drawn(page, CURVE, "y", 2), t + 5 + 100 * drawn(page, CURVE, "x"))
    expect(page.locator("main").locator("a[href='/x'], b, img")).to_have_count(0)


def test_it_opens_on_the_readings_and_reaches_each_well(visit):
    page = visit("epinn?model=wells")
    t = drawn(page, CURVE, "x")

    def radius():
        settle(page)
        (value,) = np.unique((drawn(page, CURVE, "y", 2) - 10 * t - 100).round(6))
        return value

    assert radius() == 30 and "No point in this view" in page.inner_text("#extrapolated")
    np.testing.assert_allclose(drawn(page, CURVE, "x", 3), TIMES)
    np.testing.assert_allclose(drawn(page, CURVE, "y", 3), 130.5 + 10 * TIMES)
    page.get_by_label("Slide r").fill("75")
    assert radius() == 90
    np.testing.assert_allclose(drawn(page, CURVE, "y", 3), 190.5 + 10 * TIMES)
    page.get_by_label("r (m)").fill("52.25")
    assert radius() == 52.25 and plot(page, CURVE).evaluate("plot => plot.data.length") == 3
    press(page, "30")
    assert radius() == 30

    page.mouse.move(*spot(page, CURVE, -1, 131))
    hover = plot(page, CURVE).locator(".hoverlayer")
    expect(hover).to_contain_text("upper end")
    assert "band" not in hover.text_content()


def test_each_experiment_is_drawn_with_its_own_readings_and_constants(visit):
    page = visit("epinn?model=runs")
    fill(page, run="warm")
    np.testing.assert_allclose(drawn(page, CURVE, "y", 2), 101 + 10 * drawn(page, CURVE, "x"))
    np.testing.assert_allclose(drawn(page, CURVE, "y", 3), 100 + TIMES)
    own = rows(page, "unknowns")[-1]
    assert (own["Estimate"], own["95% interval"]) == ("3.0", "0.0 to no limit")


def test_unsure_is_told_from_far_and_the_view_outlasts_its_server(visit):
    page = visit("epinn?model=system")
    page.route("**/v1/**", lambda route: route.abort())
    fill(page, region="The whole domain")
    expect(page.get_by_role("alert")).to_have_text("The server does not answer.")
    page.unroute_all()
    expect(page.get_by_role("alert")).to_be_hidden()
    settle(page)

    def shaded(caption):
        shapes = plot(page, caption).evaluate("plot => plot.layout.shapes")
        return [(each["name"], round(each["x0"], 2), round(each["x1"], 2)) for each in shapes]

    assert shaded(CURVE) == [("far", 0.6, 1)]
    assert shaded("k, an unknown field, and its 95% band") == [
        ("unsure", 0, 0.2),
        ("far", 0.2, 0.5),
        ("unsure", 0.5, 0.6),
        ("far", 0.6, 1),
    ]
    assert "the model is unsure here (30% of this view)" in page.inner_text("#extrapolated")
    assert drawn(page, CURVE, "x", 3).tolist() == [0, 0.1, 0.6]


def test_a_replaced_model_and_a_new_one_show_without_a_reload(visit, models):
    def write(name, mean):
        parameters = {"k": {"mean": mean, "std": 1, "lower": mean - 2, "upper": mean + 2}}
        write_variant(models, "poisson-1d", name, parameters=parameters)

    page = visit("epinn")
    write("refitted", 5)
    fill(page, epinn_model="refitted")
    assert rows(page, "unknowns")[0]["Estimate"] == "5.0"
    write("refitted", 8)
    expect(page.locator("#unknowns td").nth(1)).to_have_text("8.0")


def test_every_solution_of_a_system_is_drawn_with_its_own_band(visit, server):
    page = visit("epinn?model=system")
    manifest = server.http.get("/v1/models/system").json()
    captions = {
        "u": CURVE,
        "v": "v, which no sensor measures, and its 95% band",
        "k": "k, an unknown field, and its 95% band",
    }
    assert list(manifest["solutions"]) == list(captions)
    points = drawn(page, CURVE, "x").tolist()
    answer = server.http.post("/v1/models/system/predict", json={"points": points}).json()
    for name, caption in captions.items():
        for trace, key in enumerate(["lower", "upper", "mean"]):
            expected = answer["solutions"][name][key]
            np.testing.assert_allclose(drawn(page, caption, "y", trace), expected)
    assert plot(page, captions["v"]).locator(".ytitle").text_content() == "v (m)"
    assert [row["Unknown"] for row in rows(page, "unknowns")] == ["kappa", "twice (derived)"]

    body = {"points": [[0.5]], "values": {"u": [99]}}
    server.http.post("/v1/models/system/check?source=gauge", json=body).raise_for_status()
    visit("rejections?source=gauge")
    expect(page.locator("#readings td").nth(1)).to_have_text("99.0")
