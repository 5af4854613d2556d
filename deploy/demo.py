"""Stream simulated Darcy sensors to a gate. After a minute, one cell of the last source dies."""

import argparse
import io
import json
import sys
import time
from collections import Counter
from itertools import count
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np

from fieldgate_training.problems import darcy

SOURCES = ("well-1", "well-2", "well-3")
DEAD_CELL = (12, 20)
REPORT_EVERY = 10  # seconds


def classify(url: str, key: str | None, source: str, fields: np.ndarray) -> list[str]:
    body = io.BytesIO()
    np.save(body, fields)
    headers = {"Content-Type": "application/x-npy"}
    if key:
        headers["Authorization"] = f"Bearer {key}"
    request = Request(f"{url}/v1/models/darcy/classify?source={source}", body.getvalue(), headers)
    with build_opener(ProxyHandler({})).open(request, timeout=30) as answer:
        return [verdict["decision"] for verdict in json.load(answer)["results"]]


def stream(options: argparse.Namespace) -> None:
    key = options.key_file and options.key_file.read_text().strip()
    rng = np.random.default_rng(options.seed)
    tallies = {source: Counter() for source in SOURCES}
    start = time.monotonic()
    for second in range(options.seconds) if options.seconds else count():
        if second == options.fail_after:
            print(f"{second} s: the cell at {DEAD_CELL} of {SOURCES[-1]} now reads 0", flush=True)
        for source, tally in tallies.items():
            fields = darcy.sample(options.rate, rng).pressure
            if source == SOURCES[-1] and second >= options.fail_after:
                fields[:, *DEAD_CELL] = 0
            try:
                tally.update(classify(options.url, key, source, fields))
            except OSError as error:
                if isinstance(error, HTTPError) and error.code in (400, 401, 404):
                    sys.exit(f"the gate answered {error.code}: {error.read().decode()}")
                tally["unanswered"] += len(fields)  # it may be restarting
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
    parser.add_argument("--rate", type=int, default=10, help="fields a second from each source")
    parser.add_argument("--fail-after", type=int, default=60, help="seconds until the fault")
    parser.add_argument("--seconds", type=int, help="stop after this long")
    parser.add_argument("--seed", type=int)
    try:
        stream(parser.parse_args())
    except KeyboardInterrupt:
        sys.exit(130)
