"""The page in a real Chromium."""

import shutil
from contextlib import contextmanager

import numpy as np
from playwright.sync_api import expect, sync_playwright

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "chrome"])), None)
KEY = "for-the-page-tests"
expect.set_options(timeout=30_000)


@contextmanager
def chromium():
    # Only loopback resolves, so the browser is offline wherever this runs.
    offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=[*offline, "--disable-gpu"])


def settle(page):
    """Wait until the open view has drawn its answer to the last change."""
    expect(page.locator(".view:not([hidden]) > [aria-busy=false]")).to_be_attached()


def fill(page, **controls):
    """Set controls by their ids, one after another."""
    for name, value in controls.items():
        control = page.locator(f"#{name.replace('_', '-')}")
        if control.evaluate("control => control.tagName") == "SELECT":
            control.select_option(value)
        else:
            control.fill(str(value))
        settle(page)


def open_view(page, name):
    page.get_by_role("link", name=name).click()
    expect(page.get_by_role("region", name=name)).to_be_visible()
    settle(page)


def drawn(page, caption, key="z", trace=0):
    """The numbers that the plot under a caption shows."""
    plot = page.get_by_role("img", name=caption, exact=True)
    values = plot.evaluate("(plot, [trace, key]) => plot.data[trace][key]", [trace, key])
    return np.array(values, float)
