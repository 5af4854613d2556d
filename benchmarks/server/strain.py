"""The server at start-up, past its capacity, over a million requests and with more workers."""

import time

import httpx
import numpy as np

from benchmarks.server.load import (
    CLASSIFY,
    CORES,
    ONE_CORE_FIELDGATE,
    clean_field,
    cpu_seconds,
    loading,
    measure,
    megabytes,
)
from benchmarks.tables import row, table
from benchmarks.wire import json_request, npy_request
from tests.serving import FIELDGATE, serve

SOAK_REQUESTS = 1_000_000
SETTLING_SECONDS = 2  # the rate under overload is that after the queue has filled


def start_up(_: int) -> None:
    start = time.perf_counter()
    with serve() as server:
        ready = time.perf_counter() - start
        print(f"Ready after {ready:.2f} s, in {megabytes(server.process.pid):.0f} MB.")


def overload(seconds: int) -> None:
    """Enough clients to offer ten times the capacity, none of which heeds Retry-After."""
    field = clean_field()
    batch = np.stack([field] * 256)
    floods = {
        ".npy": npy_request(CLASSIFY, batch),
        "JSON": json_request(CLASSIFY, {"fields": batch}),
    }
    table(
        "256 fields as",
        "Offered",
        "Rate kept",
        "For each CPU second",
        "Peak MB",
        "Probe p99 / max ms",
        "One field p99 ms",
    )
    lone = npy_request(CLASSIFY, field)
    for name, request in floods.items():
        with serve() as server:
            target = (server.url, server.process.pid, request)
            measure(*target, 2, 2)
            unstrained = measure(*target, 4, 2)
            capacity = unstrained.rate
            probes, small, memory, done = [], [], [], []
            with loading(*target, round(10 * capacity), SETTLING_SECONDS + seconds) as flood:
                start = time.monotonic()
                for until in (SETTLING_SECONDS, SETTLING_SECONDS + seconds - 0.2):
                    while time.monotonic() < start + until:
                        probes.append(_seconds(server.http.get("/v2/health/ready")))
                        small.append(_seconds(server.http.post(lone.path, content=lone.body)))
                        memory.append(megabytes(server.process.pid))
                        time.sleep(0.03)
                    judged = server.metric("fieldgate_decisions_total")
                    done.append((judged, time.monotonic(), cpu_seconds(server.process.pid)))
            fields, elapsed, cpu = np.diff(done, axis=0)[0]
            row(
                name,
                f"{flood.requests / flood.seconds / capacity:.0f}×",
                f"{fields / elapsed / len(batch) / capacity:.0%}",
                f"{fields / cpu / len(batch) * unstrained.cpu:.0%}",
                f"{max(memory):.0f}",
                f"{np.quantile(probes, 0.99) * 1e3:.0f} / {max(probes) * 1e3:.0f}",
                f"{np.quantile(small, 0.99) * 1e3:.0f}",
            )


def _seconds(answer: httpx.Response) -> float:
    return answer.raise_for_status().elapsed.total_seconds()


def soak(_: int) -> None:
    request, sent, memory = npy_request(CLASSIFY, clean_field()), 0, []
    with serve(command=ONE_CORE_FIELDGATE) as server:
        while sent < SOAK_REQUESTS:
            sent += measure(server.url, server.process.pid, request, 64, 8).requests
            memory.append(megabytes(server.process.pid))
    print(f"Over {sent:,} requests, memory was {min(memory):.1f} to {max(memory):.1f} MB.")


def workers(seconds: int) -> None:
    """wrk shares the cores here, which is why the requests are large and few."""
    request = npy_request(CLASSIFY, np.stack([clean_field()] * 16))
    for count in sorted({1, len(CORES)}):
        with serve(
            "--workers", count, command=ONE_CORE_FIELDGATE if count == 1 else FIELDGATE
        ) as server:
            target = (server.url, server.process.pid, request, 32)
            measure(*target, 2)  # until every worker is up
            print(f"{count} worker(s): {16 * measure(*target, seconds).rate:,.0f} fields a second")
