"""What a call, a command or a request costs: CPU time, and a fresh process's peak memory."""

import subprocess
import sys
import time
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.sweep.child import peak_megabytes, seconds_a_call
from benchmarks.wire import Request
from tests.serving import serve


class Cost(NamedTuple):
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        duration = (
            f"{self.seconds:.3g} s" if self.seconds > 0.999 else f"{self.seconds * 1e3:.3g} ms"
        )
        return f"{duration}, {self.megabytes:.0f} MB"


def of_call(model: Path, feature: str, arguments: Path) -> Cost:
    """A call to a loaded model in Python, on the arrays of an .npz."""
    return _of_child("call", model, feature, arguments)


def of_command(*arguments: object) -> Cost:
    """A whole `fieldgate` process, start-up included."""
    return _of_child("command", *arguments)


def of_request(model: Path, request: Request) -> Cost:
    """To the server and its children, of one request after another."""
    with serve("--models", model.parent, "--threads", 1) as server:
        connection = HTTPConnection("127.0.0.1", server.port)

        def post() -> None:
            connection.request("POST", request.path, request.body, request.headers)
            answer = connection.getresponse()
            body = answer.read()
            assert answer.status == 200, body

        post()  # a parser's process may have to start
        root = psutil.Process(server.process.pid)
        family = [process.pid for process in (root, *root.children())]
        seconds = seconds_a_call(post, lambda: sum(map(_cpu_seconds, family)))
        return Cost(seconds, sum(map(peak_megabytes, family)))


def _of_child(*arguments: object) -> Cost:
    command = [sys.executable, "-m", "benchmarks.sweep.child", *map(str, arguments)]
    run = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    assert run.returncode == 0, run.stderr
    return Cost(*map(float, run.stderr.split()[-2:]))


def _cpu_seconds(pid: int) -> float:
    """From the process's own CPU clock, which is far finer than /proc's ticks."""
    return time.clock_gettime(~pid << 3 | 2)
