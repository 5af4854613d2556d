"""What `watch` and `clean` add to the step, on a simulated plant, and the memory of `clean`.

python -m benchmarks.operation.speed [--rows N] [--long N] [--gates FOLDER]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from benchmarks.operation.recordings import trained
from benchmarks.tables import row, table

# A child's peak memory counts that of its parent, so each command is started by a small one.
METER = """import resource, subprocess, sys
subprocess.run([sys.executable, "-c", "from fieldgate.cli import main; main()", *sys.argv[1:]],
               stdout=subprocess.DEVNULL, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)"""


def plant(rows: int, sensors: int, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    causes = lfilter([0.3], [1, -0.95], rng.standard_normal((rows, 3)), 0)
    mixing = np.random.default_rng(0).standard_normal((3, sensors))
    readings = 10 + causes @ mixing + 0.05 * rng.standard_normal((rows, sensors))
    frames = pd.DataFrame(readings.round(3)).add_prefix("s")
    frames.insert(0, "t", pd.date_range("2026-01-01", periods=rows, freq="min"))
    return frames


def used(*arguments: object, lines: Path = Path(os.devnull)) -> np.ndarray:
    """The command's CPU seconds and its peak megabytes."""
    with lines.open() as file:
        command = [sys.executable, "-c", METER, *map(str, arguments)]
        return np.array(subprocess.check_output(command, stdin=file).split(), float)


def speeds(rows: int, gates: Path, folder: Path) -> None:
    gate = trained(plant(3000, 50, 1), gates / "fifty")
    bundle = gates / "fifty" / "gate"
    frames = plant(rows, 50, 2)
    file = folder / "rows.csv"
    lines = folder / "rows.jsonl"
    frames.to_csv(file, index=False)
    frames.to_json(lines, orient="records", lines=True, date_format="iso")
    batch = gate.batch(frames)
    began = time.process_time()
    gate.run(None, 2e9 + 60.0 * np.arange(rows), batch)
    seconds = {"The step alone, `gate.run`": time.process_time() - began}
    began = time.process_time()
    gate.clean(frames)
    seconds["`gate.clean`"] = time.process_time() - began
    start = used("watch", bundle)[0]
    commands = {
        "`watch` of a file": used("watch", bundle, file),
        "`watch --json`": used("watch", bundle, file, "--json"),
        "`watch` of standard input": used("watch", bundle, lines=lines),
        "The same with `--state`": used("watch", bundle, "--state", folder, lines=lines),
        "`clean` to CSV": used("clean", bundle, file, "--out", folder / "out.csv"),
    }
    seconds |= {title: cost[0] - start for title, cost in commands.items()}
    table(f"50 sensors, after a start of {start:.1f} s", "Rows a second")
    for title, each in seconds.items():
        row(title, f"{rows / each:,.0f}")


def memory(long: int, gates: Path, folder: Path) -> None:
    trained(plant(3000, 8, 1), gates / "eight")
    table("Rows of 8 sensors", "`clean` to Parquet", "Peak memory")
    for rows in (10_000, long):
        plant(rows, 8, 2).to_csv(folder / "long.csv", index=False)
        out = folder / "out.parquet"
        seconds, megabytes = used("clean", gates / "eight/gate", folder / "long.csv", "--out", out)
        row(f"{rows:,}", f"{seconds:.1f} s", f"{megabytes:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000, help="for the speeds; 0 skips them")
    parser.add_argument("--long", type=int, default=1_000_000, help="for the memory; 0 skips it")
    parser.add_argument("--gates", help="a folder in which trained gates are kept between runs")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for measure, rows in ((speeds, given.rows), (memory, given.long)):
            if rows:
                measure(rows, Path(given.gates or folder), Path(folder))


if __name__ == "__main__":
    main()
