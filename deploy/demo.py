"""Send a gate simulated sensors: Darcy fields from three wells, and streams from two pump loops.

After a minute, one cell of the last well dies, and a flow meter of the last pump freezes.
"""

import argparse
import io
import json
import sys
import time
from collections import Counter
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np

from fieldgate_training.problems import darcy, loop

WELLS = ("well-1", "well-2", "well-3")
PUMPS = ("pump-1", "pump-2")
DEAD_CELL = (12, 20)
FROZEN, SELDOM_MISSING = "q1", "power"
RUN_FRAMES = 20_000
REPORT_EVERY = 10  # seconds


def call(url: str, key: str | None, path: str, body: bytes = b"", method: str = "POST") -> dict:
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    request = Request(f"{url}/v1/models/{path}", body, headers, method=method)
    with build_opener(ProxyHandler({})).open(request, timeout=30) as answer:
        return json.load(answer)


def well(name: str, rate: int, fails_after: float, rng: np.random.Generator) -> Iterator[tuple]:
    """A path and a body for each second."""
    for second in count():
        fields, body = darcy.sample(rate, rng).pressure, io.BytesIO()
        if second >= fails_after:
            fields[:, *DEAD_CELL] = 0
        np.save(body, fields)
        yield f"darcy/classify?source={name}", body.getvalue()


def pump(name: str, rate: int, fails_after: float, rng: np.random.Generator) -> Iterator[tuple]:
    frames, frozen = pump_frames(rng), None
    for second in count():
        batch = list(islice(frames, rate))
        for frame in batch if second >= fails_after else ():
            frozen = frame["readings"][FROZEN] = frozen or frame["readings"][FROZEN]
        yield f"loop/streams/{name}", json.dumps({"frames": batch}).encode()


def pump_frames(rng: np.random.Generator) -> Iterator[dict]:
    """The pump's clock runs fast, and jumps a day between runs."""
    clock = float(round(time.time()))
    while True:
        for index, row in enumerate(loop.simulate(RUN_FRAMES, rng)[0].tolist()):
            readings = dict(zip(loop.NOISE, row, strict=True))
            if index % 25 == 24:
                del readings[SELDOM_MISSING]
            yield {"time": (clock := clock + loop.STEP), "readings": readings}
        clock += 86_400


def stream(options: argparse.Namespace) -> None:
    key = options.key_file and options.key_file.read_text().strip()
    rng = np.random.default_rng(options.seed)
    sources = {
        name: kind(name, options.rate, options.fail_after if name == names[-1] else np.inf, rng)
        for kind, names in ((well, WELLS), (pump, PUMPS))
        for name in names
    }
    tallies = {source: Counter() for source in sources}
    start = time.monotonic()
    for second in range(options.seconds) if options.seconds else count():
        if second == options.fail_after:
            print(f"{second} s: the cell at {DEAD_CELL} of {WELLS[-1]} now reads 0", flush=True)
            print(f"{second} s: {FROZEN} of {PUMPS[-1]} is now frozen", flush=True)
        for source, tally in tallies.items():
            try:
                if second == 0 and source in PUMPS:  # an earlier demo's clock is far ahead
                    call(options.url, key, f"loop/streams/{source}", method="DELETE")
                answer = call(options.url, key, *next(sources[source]))
                tally.update(verdict["decision"] for verdict in answer["results"])
            except OSError as error:
                if isinstance(error, HTTPError) and error.code in (400, 401, 404):
                    sys.exit(f"the gate answered {error.code}: {error.read().decode()}")
                tally["unanswered"] += options.rate  # it may be restarting
        if (second + 1) % REPORT_EVERY == 0 or second + 1 == options.seconds:
            for source, tally in tallies.items():
                counts = ", ".join(f"{n} {decision}" for decision, n in tally.most_common())
                print(f"{second + 1} s: {source}: {counts}", flush=True)
                tally.clear()
        time.sleep(max(0, start + second + 1 - time.monotonic()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--url", default="http://127.0.0.1:8000")
    parser.add_argument("--key-file", type=Path, help="a file that holds an API key")
    parser.add_argument("--rate", type=int, default=10, help="frames a second from each source")
    parser.add_argument("--fail-after", type=int, default=60, help="seconds until the fault")
    parser.add_argument("--seconds", type=int, help="stop after this long")
    parser.add_argument("--seed", type=int)
    try:
        stream(parser.parse_args())
    except KeyboardInterrupt:
        sys.exit(130)
