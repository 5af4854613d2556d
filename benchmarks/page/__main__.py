"""The server's CPU time for each of the page's calls: `python -m benchmarks.page`."""

import csv
import io
import tempfile
from collections.abc import Callable
from functools import partial

import numpy as np
import psutil

from benchmarks.tables import row, table
from fieldgate_training.problems import darcy
from tests.page.browsing import EXAMPLES
from tests.serving import Server, serve

SOURCES = 10
REJECTIONS = 2000  # of each source
FILE_FIELDS = 2000
FLEET = 1000


def cpu_milliseconds(server: Server, call: Callable[[], object], repeats: int = 1) -> str:
    process = psutil.Process(server.process.pid)
    before = sum(process.cpu_times()[:4])  # its children's too
    for _ in range(repeats):
        call()
    return f"{1000 * (sum(process.cpu_times()[:4]) - before) / repeats:.0f}"


def main() -> None:
    with (EXAMPLES / "loop.csv").open() as file:
        first_row = next(csv.DictReader(file))
    stuck = {name: float(cell) for name, cell in first_row.items() if name != "timestamp"}
    frames = [{"time": 30 * step, "readings": stuck} for step in range(REJECTIONS)]
    fields = io.BytesIO()
    np.savez(fields, pressure=darcy.sample(FILE_FIELDS, np.random.default_rng(0)).pressure)

    with tempfile.TemporaryDirectory() as audit, serve("--audit", audit) as server:

        def get(path: str) -> object:
            return server.http.get(path).raise_for_status()

        def read() -> object:
            url = "/v1/models/darcy/read?file=a.npz"
            return server.http.post(url, content=fields.getvalue()).raise_for_status()

        for source in range(SOURCES):
            url = f"/v1/models/loop/streams/{source}"
            server.http.post(url, json={"frames": frames}).raise_for_status()
        first = cpu_milliseconds(server, lambda: get("/v1/rejections"))
        later = cpu_milliseconds(server, lambda: get("/v1/rejections"), 20)
        episodes = server.http.get("/v1/rejections").json()["episodes"]
        one = cpu_milliseconds(server, lambda: get(f"/v1/rejections/{episodes[0]['id']}"), 3)
        rows = [
            [f"List {sum(each['count'] for each in episodes)} rejections, the first time", first],
            ["List them again", later],
            ["Open one, with the frames around it", one],
            [f"Read a file of {FILE_FIELDS} Darcy fields", cpu_milliseconds(server, read)],
        ]
        for step in range(20):
            fleet = [frames[step] | {"source": f"well-{number}"} for number in range(FLEET)]
            server.http.post("/v1/models/loop/streams", json={"frames": fleet}).raise_for_status()
            get("/v1/rates")
        for title, path in [
            (
                f"The present state of {FLEET} sources",
                "/v1/models/loop/streams?order=trouble&limit=200",
            ),
            ("Their rates", "/v1/rates"),
        ]:
            rows.append([title, cpu_milliseconds(server, partial(get, path), 10)])
    table("Call", "CPU time (ms)")
    for cells in rows:
        row(*cells)


if __name__ == "__main__":
    main()
