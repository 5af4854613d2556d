"""The CPU time of `fieldgate train` on grids, start-up included, on one thread."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import typer

from benchmarks.sweep import plate
from benchmarks.tables import row, table
from fieldgate_training.generate import generate

PROGRAM = "from fieldgate.cli import main; main()"


def main() -> None:
    table("Train", "CPU time, s")
    with tempfile.TemporaryDirectory() as scratch:
        problems = {
            "flow, 600 fields": generate("flow", Path(scratch, "flow"), 600),
            "plate, 3,000 fields of 96×160": plate.write_problem(Path(scratch, "plate"), 3000),
        }
        for name, path in problems.items():
            command = [sys.executable, "-c", PROGRAM, "train", path, "--out", path.parent / "out"]
            environment = os.environ | {"OMP_NUM_THREADS": "1"}
            child = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL)
            _, status, usage = os.wait4(child.pid, 0)
            assert status == 0
            row(name, f"{usage.ru_utime + usage.ru_stime:.1f}")


if __name__ == "__main__":
    typer.run(main)
