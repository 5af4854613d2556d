"""Retake docs/page.png: `python -m tests.page.screenshot`."""

import io
from pathlib import Path

from PIL import Image

from tests.page.browsing import chromium, fill, settle
from tests.serving import serve

if __name__ == "__main__":
    with serve() as server, chromium() as browser:
        page = browser.new_page(viewport={"width": 1360, "height": 720}, device_scale_factor=1.5)
        page.goto(server.url)
        settle(page)
        fill(page, size=40)
        page.locator("#size").blur()
        shot = Image.open(io.BytesIO(page.screenshot(full_page=True)))
    shot.save(Path(__file__).parents[2] / "docs" / "page.png", optimize=True)
