import pytest

from tests.page.browsing import CHROMIUM, KEY, ZONE, chromium, fill, settle
from tests.page.bundles import write_bundles
from tests.serving import serve


@pytest.fixture(scope="package")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    write_bundles(folder)
    return folder


@pytest.fixture(scope="package")
def server(models):
    """With no audit folder, as the page must work under the default settings."""
    options = ("--models", models, "--reload-seconds", 0.2)
    with serve(*options, env={"FIELDGATE_API_KEYS": KEY}) as running:
        yield running
        assert "Traceback" not in running.log.read_text()


@pytest.fixture(scope="package")
def shared_tab():
    """Starting a tab and compiling Plotly take longer than most tests."""
    if not CHROMIUM:
        pytest.skip("Chromium is not on the PATH")
    with chromium() as browser:
        yield browser.new_page(viewport={"width": 1280, "height": 900}, timezone_id=ZONE)


@pytest.fixture
def watched_tab(shared_tab, server):
    """A script's error, or a request to another host, fails a test."""
    requests, faults, messages = [], [], []
    listeners = {
        "request": lambda request: requests.append(request.url),
        "pageerror": lambda error: faults.append(error),
        "console": lambda message: messages.append(message.text),
    }
    for event, listener in listeners.items():
        shared_tab.on(event, listener)
    yield shared_tab
    for event, listener in listeners.items():
        shared_tab.remove_listener(event, listener)
    shared_tab.unroute_all()
    assert not faults
    assert not [text for text in messages if "Content Security Policy" in text]
    own = (f"{server.url}/", f"blob:{server.url}/", "data:")
    assert not [url for url in requests if not url.startswith(own) or KEY in url]


@pytest.fixture
def tab(watched_tab, server):
    """A tab with neither the page nor the key. It keeps neither for the next test."""
    watched_tab.goto(f"{server.url}/static/icon.svg")
    watched_tab.evaluate("sessionStorage.clear()")
    yield watched_tab
    watched_tab.goto(f"{server.url}/static/icon.svg")


@pytest.fixture
def visit(watched_tab, server):
    """Goes to an address such as "rates?model=darcy".

    Loading the page is slow, so it stays open from the last test, unless it holds a file.
    """
    tab = watched_tab
    if tab.locator("#reading[hidden]").count() == 0:
        tab.goto(f"{server.url}/static/icon.svg")
    tab.evaluate("key => sessionStorage.setItem('fieldgate-key', key)", KEY)

    def visit(address):
        if tab.url.startswith(f"{server.url}/#"):
            go = """hash => new Promise((done) => {
                if (location.hash === hash) return done();
                addEventListener("hashchange", () => done(), { once: true });
                location.hash = hash;
            })"""
            tab.evaluate(go, f"#{address}")
        else:
            tab.goto(f"{server.url}/#{address}")
        settle(tab)
        return tab

    return visit


@pytest.fixture
def page(visit):
    """The shipped gate, with its clean sample."""
    page = visit("gate?model=darcy")
    if not page.inner_text("#decision").startswith("✓"):
        fill(page, sample="A clean field")
    return page
