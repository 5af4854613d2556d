"""The key, the keyboard, a phone, a server that is gone, and the API's docs."""

from types import SimpleNamespace

import pytest
from fastapi.testclient import TestClient
from playwright.sync_api import expect

from fieldgate.server.app import create_app
from fieldgate.server.settings import Settings
from tests.page.browsing import KEY, fill, open_view, settle
from tests.page.bundles import write_variant
from tests.server.wire import execute_every_example


def test_the_key_and_a_fault_by_keyboard_on_a_narrow_window(tab, server, request):
    wide = tab.viewport_size
    request.addfinalizer(lambda: tab.set_viewport_size(wide))
    tab.set_viewport_size({"width": 340, "height": 700})
    tab.goto(f"{server.url}/#gate")
    expect(tab.get_by_label("API key")).to_be_focused()
    tab.keyboard.type("wrong\n")
    expect(tab.get_by_role("alert")).to_have_text("The server refused that key.")
    tab.keyboard.type(f"{KEY}\n")
    expect(tab.locator("#decision")).to_contain_text("Accepted")

    for control in "gate-model", "gate-report", "sample", "file", "fault", "size":
        tab.keyboard.press("Tab")
        expect(tab.locator(f"#{control}")).to_be_focused()
    for key in ["PageUp"] * 8:  # faster than the answers come
        tab.keyboard.press(key)
    settle(tab)
    assert tab.input_value("#size") == "48"
    assert "Accepted" not in tab.inner_text("#decision")
    expect(tab.locator("#size")).to_be_in_viewport()
    expect(tab.locator("#brief")).to_be_in_viewport(ratio=1)
    assert tab.inner_text("#brief") == tab.inner_text("#decision")
    for view in "Gate", "E-PINN", "Rejections", "Rates", "Sources":
        open_view(tab, view)
        assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_no_verdict_outlives_the_server(page):
    page.route("**/classify?*", lambda route: route.abort())
    fill(page, size=50)
    expect(page.get_by_role("alert")).to_have_text("The server does not answer.")
    expect(page.locator("#verdict")).to_be_hidden()
    page.unroute_all()
    expect(page.locator("#verdict")).to_be_visible()
    fill(page, size=0)


def test_the_pages_own_calls_need_the_key_and_the_right_model(server):
    calls = ["GET {}/samples", "POST {}/read?file=a.npy", "POST {}/replay?frames=1"]
    for method, call in (each.split() for each in calls):
        for name, status in ("poisson-1d", 400), ("absent", 404):
            assert (
                server.http.request(method, f"/v1/models/{call.format(name)}").status_code == status
            )
    for method, call in [
        *(each.format("/v1/models/loop").split() for each in calls),
        ("GET", "/v1/models/wells/readings"),
        ("GET", "/v1/models/loop/report"),
        ("GET", "/v1/rates"),
        ("GET", "/v1/rejections"),
        ("GET", "/v1/rejections/20270102T080347-1f2e3d-0"),
    ]:
        assert server.http.request(method, call, headers={"Authorization": ""}).status_code == 401
    for frames, status in (0, 400), (2, 400), ("many", 400), (10**6, 413):
        answer = server.http.post(f"/v1/models/loop/replay?frames={frames}", content=bytes(80))
        assert (answer.status_code, list(answer.json())) == (status, ["error"])


def test_a_models_report_opens_with_the_key_and_runs_no_script(visit, server, models):
    page = visit("epinn?model=poisson-1d")
    page.get_by_role("link", name="Its report").click()
    report = page.frame_locator("#report-result")
    expect(report.locator("h1")).to_contain_text("poisson-1d")
    assert report.locator("img").first.evaluate("image => image.naturalWidth") > 100
    assert page.get_attribute("#report-result", "sandbox") == ""
    answer = server.http.get("/v1/models/loop/report")
    assert answer.content == (models / "loop" / "report.html").read_bytes()
    assert answer.headers["content-security-policy"].startswith("sandbox;")
    fill(page, report_model="wells")
    expect(page.get_by_role("alert")).to_contain_text("holds no report.html")


def test_the_api_docs_have_working_examples_once_they_have_the_key(tab, server):
    stranger = server.http.get("/openapi.json", headers={"Authorization": ""}).text
    assert "Press Authorize" in stranger and '"examples"' not in stranger
    tab.goto(f"{server.url}/docs")
    tab.get_by_role("button", name="Authorize", exact=True).click()
    tab.get_by_label("auth-bearer-value").fill(KEY)
    with tab.expect_navigation():
        tab.get_by_role("button", name="Apply credentials").click()
    operation = tab.locator(".opblock-post:has([data-path='/v1/models/{name}/streams/{source}'])")
    operation.locator(".opblock-summary-control").click()
    operation.get_by_role("button", name="Try it out").click()
    operation.get_by_role("button", name="Execute").click()
    expect(operation.locator(".live-responses-table")).to_contain_text('"decision": "accepted"')
    server.http.delete("/v1/models/loop/streams/example").raise_for_status()

    call = server.http.get("/openapi.json").json()["paths"]["/v1/models/{name}/classify"]["post"]
    url = f"/v1/models/{call['parameters'][0]['example']}/classify?record=false"
    grid = call["requestBody"]["content"]["text/csv"]["example"]
    answer = server.http.post(url, content=grid, headers={"Content-Type": "text/csv"})
    assert answer.json()["decision"] == "accepted"


@pytest.mark.parametrize(
    ("original", "lacks"), [("loop", ("predict", "check")), ("tanks", ("classify",))]
)
def test_every_example_suits_a_users_own_model(tmp_path, original, lacks):
    write_variant(tmp_path, original, "mine")
    app = create_app(Settings(models=tmp_path, state=str(tmp_path / "state")))
    with TestClient(app, base_url="http://localhost") as http:
        made = execute_every_example(SimpleNamespace(http=http), but=lacks)
        paths = http.get("/openapi.json").json()["paths"]
        (source, *_) = http.get("/v1/models/mine/streams").json()["streams"]
    assert sum("/mine" in url for _, url in made) > 12
    assert source["decision"] == "accepted"
    assert "no model that takes" in paths[f"/v1/models/{{name}}/{lacks[0]}"]["post"]["description"]
    bodies = paths["/v1/models/{name}/classify"]["post"]["requestBody"]["content"]
    assert "classify" in lacks or "text/csv" not in bodies  # which only a grid takes
