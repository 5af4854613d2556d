"""Streams of 50 sensors, alone and as a fleet: the rate on one core, and the size of the state."""

import json
import statistics
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

import httpx
import orjson

from benchmarks.server.compare import CONNECTIONS, MOSEC_OPTIONS, accepts, peer
from benchmarks.server.load import (
    ONE_CORE_FIELDGATE,
    ROUNDS,
    Load,
    cpu_seconds,
    median_load,
    scripted,
)
from benchmarks.streams.cases import PROBLEM, plant
from benchmarks.tables import row, table
from benchmarks.wire import json_request
from fieldgate_training.train import train
from tests.deploy.programs import free_ports, redis_server
from tests.serving import serve, wait_for

SENSORS, TRAINED, SENT = 50, 10_000, 3000
SOURCES = 1000
FILLING_FRAMES = 18  # by when a source's state has stopped growing
STREAMS, CLASSIFY = "/v1/models/case/streams/", "/v1/models/case/classify?source="

_scratch = tempfile.TemporaryDirectory()


@cache
def prepared() -> Path:
    """A folder with a trained gate under models/, and later frames of its plant as JSON lines."""
    folder, frames = Path(_scratch.name), plant(TRAINED + SENT, SENSORS)
    frames["t"] /= frames.t[1]  # wrk counts the time in steps
    frames[:TRAINED].to_csv(folder / "case.csv", index=False, float_format="%.7g")
    (folder / "case.toml").write_text(PROBLEM)
    train(folder / "case.toml", folder / "models" / "case")
    records = frames[TRAINED:].drop(columns="t").to_dict("records")
    lines = (json.dumps({k: float(f"{v:.7g}") for k, v in each.items()}) for each in records)
    (folder / "frames.jsonl").write_text("\n".join(lines))
    return folder


@contextmanager
def own_server(*options: str) -> Iterator[tuple[str, int]]:
    with serve("--models", prepared() / "models", *options, command=ONE_CORE_FIELDGATE) as server:
        yield server.url, server.process.pid


def send(url: str, pid: int, path: str, kind: str, seconds: int) -> Load:
    script = ["streams.lua", prepared() / "frames.jsonl", path, SOURCES, kind]
    with scripted(url, pid, script, CONNECTIONS, seconds) as load:
        pass
    assert load.requests and not load.refused and not load.broken, load
    return load


def main(seconds: int) -> None:
    """The servers take turns, and each figure is the median of the rounds."""
    bundle, (port,) = prepared() / "models" / "case", free_ports(1)
    with ExitStack() as stack:
        redis = stack.enter_context(redis_server(port))
        embedded = stack.enter_context(own_server())
        shared = stack.enter_context(own_server("--state", f"redis://127.0.0.1:{port}"))
        command = f"python streams_with_mosec.py {MOSEC_OPTIONS}"
        mosec = stack.enter_context(peer(command, BUNDLE=str(bundle)))
        first = json.loads((prepared() / "frames.jsonl").read_text().partition("\n")[0])
        probe = json_request("/inference", {"source": "probe", "time": 0, "readings": first})
        wait_for(lambda: accepts(mosec[0], probe), 60)
        cases = {
            "`classify`, with no history": (*embedded, CLASSIFY, "alone"),
            "A stream, SQLite": (*embedded, STREAMS, "stream"),
            "A stream, Redis": (*shared, STREAMS, "stream"),
            "The same step behind mosec": (*mosec, "", "peer"),
        }
        loads: dict[str, list[Load]] = {name: [] for name in cases}
        for number in range(ROUNDS):
            for name, (url, pid, path, kind) in cases.items():
                loads[name].append(send(url, pid, f"{path}round{number}-", kind, seconds))
        in_redis = cpu_seconds(redis.pid) / sum(each.requests for each in loads["A stream, Redis"])
    table("Call", "CPU µs", "Frames a second of CPU", "vs `classify`", "vs mosec")
    times = [median_load(each).cpu for each in loads.values()]
    for name, cpu in zip(loads, times, strict=True):
        ratios = (f"{cpu / other:.2f}×" for other in (times[0], times[-1]))
        row(name, f"{cpu * 1e6:.0f}", f"{1 / cpu:,.0f}", *ratios)
    print(f"\nRedis itself took {in_redis * 1e6:.0f} µs a frame.")


def fleet(seconds: int) -> None:
    """A frame among 1,000 sources in one request, beside a request of its own, with each store."""
    (port,) = free_ports(1)
    table("Store", "CPU µs, one client", "With 64 clients", "In a fleet", "Ratios")
    with redis_server(port) as redis:
        for name, options in {
            "SQLite": [],
            "Redis": ["--state", f"redis://127.0.0.1:{port}"],
        }.items():
            with own_server(*options) as (url, pid), httpx.Client(trust_env=False) as http:
                send_fleet(http, url, range(FILLING_FRAMES))
                rounds = []
                for number in range(ROUNDS):
                    first = FILLING_FRAMES + 4 * number
                    pids = pid, redis.pid
                    with cpu_a_frame(pids) as alone:
                        alone.append(send_alone(http, url, first))
                    with cpu_a_frame(pids) as busy:
                        busy.append(
                            send(url, pid, f"{STREAMS}{number}-", "stream", seconds).requests
                        )
                    with cpu_a_frame(pids) as together:
                        together.append(send_fleet(http, url, range(first + 1, first + 4)))
                    rounds.append([*alone, *busy, *together])
            *lone, together = map(statistics.median, zip(*rounds, strict=True))
            ratios = ", ".join(f"{together / each:.2f}" for each in lone)
            row(name, *(f"{each * 1e6:.0f}" for each in (*lone, together)), ratios)


@contextmanager
def cpu_a_frame(pids: tuple[int, ...]) -> Iterator[list[float]]:
    """The block adds its number of frames to the list, where the time of each then replaces it."""
    before, frames = sum(map(cpu_seconds, pids)), []
    yield frames
    frames[0] = (sum(map(cpu_seconds, pids)) - before) / frames[0]


def fleet_frames(step: int) -> list[dict]:
    lines = (prepared() / "frames.jsonl").read_text().splitlines()[step : step + SOURCES]
    return [{"time": step, "readings": orjson.loads(line)} for line in lines]


def send_alone(http: httpx.Client, url: str, step: int) -> int:
    for number, frame in enumerate(fleet_frames(step)):
        http.post(f"{url}{STREAMS}well-{number}", content=orjson.dumps(frame)).raise_for_status()
    return SOURCES


def send_fleet(http: httpx.Client, url: str, steps: range) -> int:
    for step in steps:
        frames = [frame | {"source": f"well-{n}"} for n, frame in enumerate(fleet_frames(step))]
        body = orjson.dumps({"frames": frames})
        http.post(url + STREAMS.rstrip("/"), content=body, timeout=60).raise_for_status()
    return SOURCES * len(steps)


def many_sources(_: int) -> None:
    file = prepared() / "sized.sqlite"
    with own_server("--state", str(file)) as (url, _), httpx.Client(trust_env=False) as http:
        send_fleet(http, url, range(FILLING_FRAMES))
    print(f"A source takes {file.stat().st_size / SOURCES / 1000:.0f} KB of the state file.")
