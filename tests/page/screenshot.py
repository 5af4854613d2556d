"""Retake docs/page.png: `python -m tests.page.screenshot`."""

import io
import time

from PIL import Image

from tests.page.browsing import EXAMPLES, chromium, settle
from tests.server.streaming import act, loop_frames, send
from tests.serving import serve

if __name__ == "__main__":
    with serve() as server, chromium() as browser:
        now = int(time.time())
        for number in range(4, 8):
            frames = loop_frames(100, number, frozen_from=60 if number == 7 else None)
            for ago, frame in enumerate(reversed(frames)):
                frame["time"] = now - 30 * ago
            send(server, f"well-{number}", {"frames": frames})
        act(server, "well-7", "mute", "power", "The meter is away for calibration.")
        act(server, "well-5", "mute", "level")
        page = browser.new_page(viewport={"width": 1280, "height": 900}, device_scale_factor=1.5)
        page.goto(server.url)
        settle(page)
        shot = Image.open(io.BytesIO(page.screenshot(full_page=True)))
    shot.save(EXAMPLES.with_name("docs") / "page.png", optimize=True)
