"""The CPU time and peak memory of a call, a command or a server."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

LEAST_SECONDS = 0.3  # of repeats
# The command reports on itself: a parent's count of peak memory would include the parent's own.
REPORTING = """
import atexit, sys, time
from fieldgate.cli import main
peak = lambda: open("/proc/self/status").read().split("VmHWM:")[1].split()[0]
atexit.register(lambda: print("", time.process_time(), peak(), file=sys.stderr))
main()
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        duration = f"{self.seconds:.1f} s" if self.seconds >= 1 else f"{self.seconds * 1e3:.3g} ms"
        return f"{duration}, {self.megabytes:.0f} MB"


def of_process(pid: int, call: Callable[[], object]) -> Cost:
    """What one call costs a process and its children: CPU time, and memory beyond its idle size."""
    call()  # a parser's process may have to start
    family = [pid, *_children(pid)] if pid != os.getpid() else [pid]
    for member in family:
        Path(f"/proc/{member}/clear_refs").write_text("5")  # resets the peak
    idle, before = _peak_megabytes(family), _cpu_seconds(family)
    calls, deadline = 0, time.monotonic() + LEAST_SECONDS
    while time.monotonic() < deadline:
        call()
        calls += 1
    return Cost((_cpu_seconds(family) - before) / calls, _peak_megabytes(family) - idle)


def of_command(*arguments: object) -> Cost:
    """A whole `fieldgate` process, start-up included."""
    command = [sys.executable, "-c", REPORTING, *map(str, arguments)]
    run = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    assert run.returncode == 0, run.stderr
    seconds, kilobytes = map(float, run.stderr.split()[-2:])
    return Cost(seconds, kilobytes / 1024)


def _children(pid: int) -> list[int]:
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for listed in lists for child in listed.read_text().split()]


def _cpu_seconds(family: list[int]) -> float:
    """From each process's own CPU clock, which is far finer than /proc's ticks."""
    return sum(time.clock_gettime(~pid << 3 | 2) for pid in family)


def _peak_megabytes(family: list[int]) -> float:
    statuses = (Path(f"/proc/{pid}/status").read_text() for pid in family)
    return sum(int(status.split("VmHWM:")[1].split()[0]) for status in statuses) / 1024
