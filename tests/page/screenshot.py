"""Retake docs/page.png: `python -m tests.page.screenshot`."""

import csv
import io

from PIL import Image

from tests.page.browsing import EXAMPLES, chromium, settle
from tests.serving import serve

if __name__ == "__main__":
    with serve() as server, chromium() as browser, (EXAMPLES / "loop.csv").open() as file:
        for row in list(csv.DictReader(file))[100:340]:
            time = row.pop("timestamp")
            body = {"time": time, "readings": {name: float(cell) for name, cell in row.items()}}
            server.http.post("/v1/models/loop/streams/well-7", json=body).raise_for_status()
        page = browser.new_page(viewport={"width": 1360, "height": 1020}, device_scale_factor=1.5)
        page.goto(f"{server.url}/#rejections")
        settle(page)
        page.wait_for_timeout(1000)
        shot = Image.open(io.BytesIO(page.screenshot()))
    shot.save(EXAMPLES.with_name("docs") / "page.png", optimize=True)
