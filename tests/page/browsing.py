"""The page in a real Chromium."""

import json
import shutil
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from playwright.sync_api import expect, sync_playwright

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "chrome"])), None)
EXAMPLES = Path(__file__).parents[2] / "examples"
ZONE = "Asia/Kolkata"  # of the browser: it is at UTC+05:30 all year
KEY = "for-the-page-tests"
expect.set_options(timeout=30_000)


@contextmanager
def chromium():
    # Only loopback resolves, so the browser is offline wherever this runs.
    offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
    # In so short a life, optimising Plotly costs more than it saves.
    frugal = ["--disable-gpu", "--js-flags=--max-opt=1"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=[*offline, *frugal])


def settle(page):
    """Wait until the open view has drawn its answer to the last change."""
    expect(page.locator(".view:not([hidden]) > [aria-busy=false]")).to_be_attached()


def fill(page, **controls):
    """Set controls by their ids, one after another."""
    for name, value in controls.items():
        control = page.locator(f"#{name.replace('_', '-')}")
        if control.evaluate("control => control.tagName") == "SELECT":
            control.select_option(label=value)
        else:
            control.fill(str(value))
        settle(page)


def open_view(page, name):
    page.get_by_role("navigation").get_by_role("link", name=name).click()
    expect(page.get_by_role("region", name=name)).to_be_visible()
    settle(page)


def press(page, name):
    page.get_by_role("button", name=name).click()
    settle(page)


def choose(page, name, content):
    page.set_input_files("#file", {"name": name, "mimeType": "", "buffer": content})
    settle(page)


def example(name):
    return np.array(json.loads((EXAMPLES / f"{name}.json").read_text())["field"])


def rows(page, card):
    """The table in a card, as a dict by heading for each row."""
    headings = page.locator(f"#{card} th").all_inner_texts()
    cells = page.locator(f"#{card} td").all_inner_texts()
    return [
        dict(zip(headings, cells[start:], strict=False))
        for start in range(0, len(cells), len(headings))
    ]


def plot(page, caption):
    return page.locator(f'.plot[aria-label="{caption}"]')


def spot(page, caption, x, y):
    """Where on the screen a plot shows this point."""
    shown = plot(page, caption)
    shown.scroll_into_view_if_needed()
    box = shown.locator(".nsewdrag").bounding_box()
    ranges = shown.evaluate("({ layout }) => [layout.xaxis.range, layout.yaxis.range]")
    across, up = ((at - low) / (high - low) for at, (low, high) in zip((x, y), ranges, strict=True))
    return box["x"] + across * box["width"], box["y"] + (1 - up) * box["height"]


def drawn(page, caption, key="z", trace=0):
    """The numbers that the plot under a caption shows."""
    values = plot(page, caption).evaluate("(plot, [n, key]) => plot.data[n][key]", [trace, key])
    return np.array(values, float)
