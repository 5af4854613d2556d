"""Load from wrk, and what it costs the server. The two are kept on cores of their own."""

import io
import json
import os
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import psutil

from tests.serving import FIELDGATE

CORES = sorted(os.sched_getaffinity(0))
ON_SERVER_CORE = ["taskset", "--cpu-list", str(CORES[0])]
ON_CLIENT_CORE = ["taskset", "--cpu-list", str(CORES[-1])]
ONE_CORE_FIELDGATE = [*ON_SERVER_CORE, *FIELDGATE]
CLASSIFY = "/v1/models/darcy/classify"


@dataclass
class Request:
    path: str
    body: bytes
    headers: dict[str, str] = field(default_factory=lambda: {"Content-Type": "application/json"})


@dataclass
class Load:
    requests: int = 0
    seconds: float = 0
    refused: int = 0  # any status from 400 up
    broken: int = 0
    p50: float = 0
    p99: float = 0
    cpu_seconds: float = 0

    @property
    def rate(self):
        return (self.requests - self.refused) / self.seconds

    @property
    def cpu(self):
        return self.cpu_seconds / self.requests


def clean_field():
    """A float32 field whose every digit is in use, as a sensor's would be."""
    from fieldgate_training.problems.darcy import sample

    return sample(1, np.random.default_rng(5)).pressure[0]


def npy_request(array, path=CLASSIFY):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return Request(path, buffer.getvalue(), {"Content-Type": "application/x-npy"})


def json_request(document, path=CLASSIFY):
    return Request(path, json.dumps(document).encode())


def over_family(pid, measure):
    """A measure, summed over a process and all its descendants."""
    root, total = psutil.Process(pid), 0
    for process in [root, *root.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            total += measure(process)
    return total


def cpu_seconds(pid):
    return over_family(pid, lambda process: sum(process.cpu_times()[:2]))


def megabytes(pid):
    return over_family(pid, lambda process: process.memory_info().rss) / 1e6


@contextmanager
def loading(url, pid, request, connections, seconds):
    """Load the server while the block runs. The Load is filled in when wrk has finished."""
    load = Load()
    with tempfile.NamedTemporaryFile() as body:
        body.write(request.body)
        body.flush()
        options = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "30s"]
        script = ["-s", Path(__file__).with_name("post.lua"), url + request.path, "--", body.name]
        headers = [text for header in request.headers.items() for text in header]
        before = cpu_seconds(pid)
        command = [*ON_CLIENT_CORE, "wrk", *options, *script, *headers]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as wrk:
            yield load
            output = wrk.communicate()[0]
    vars(load).update(json.loads(output.splitlines()[-1]), cpu_seconds=cpu_seconds(pid) - before)


def measure(url, pid, request, connections, seconds):
    with loading(url, pid, request, connections, seconds) as load:
        pass
    assert load.requests and not load.refused and not load.broken, load
    return load
