"""Reading a historian's large CSV, beside pandas: CPU time on one core, and peak memory."""

import multiprocessing
import resource
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import psutil
import typer

from benchmarks.tables import row, table
from fieldgate.readers.recordings import timed_frames
from fieldgate.readers.sensors.choice import Wanted, find_sensors
from tests.readers.columns import manifest_of

SENSORS = [f"FT-{number:02}" for number in range(50)]
STEP = 10  # seconds


class Style(NamedTuple):
    order: str = ""  # the column by which a long table is sorted; none for a wide one
    separator: str = ","
    mark: str = "."
    dates: str = "%Y-%m-%d %H:%M:%S"
    gap: str = ""  # what stands in one cell of 10,000


EUROPEAN = {"separator": ";", "mark": ",", "dates": "%d.%m.%Y %H:%M:%S"}
STYLES = {
    "Long, by time": Style("time"),
    "Long, by tag, with statuses": Style("tag", gap="Bad"),
    "Long, by time, day-first with decimal commas": Style("time", **EUROPEAN),
    "Wide, with statuses": Style(gap="Bad"),
    "Wide, day-first with decimal commas": Style(**EUROPEAN),
}


def write_table(path: Path, readings: int, style: Style) -> None:
    rng = np.random.default_rng(0)
    values = rng.normal(100, 30, (readings // len(SENSORS), len(SENSORS))).round(4)
    values[rng.random(values.shape) < 1e-4] = np.nan
    seconds = pd.date_range("2024-03-15", periods=STEP * len(values), freq="s")
    stamps = seconds.strftime(style.dates).to_numpy(object)
    rows = pd.DataFrame(values, columns=SENSORS)
    rows.insert(0, "time", STEP * np.arange(len(values)))
    if style.order:
        rows = rows.melt("time", var_name="tag")
        rows["time"] += rng.integers(0, 4, len(rows))  # the sensors' clocks jitter
        rows = rows.sort_values(style.order, kind="stable")
    rows["time"] = stamps[rows["time"]]
    rows.to_csv(path, sep=style.separator, decimal=style.mark, na_rep=style.gap, index=False)


def with_pandas(path: Path, style: Style) -> int:
    formats = {"decimal": style.mark, "date_format": style.dates, "na_values": style.gap}
    rows = pd.read_csv(path, sep=style.separator, parse_dates=["time"], **formats)
    if style.order:
        rows["time"] = rows["time"].dt.floor(f"{STEP}s")
        rows = rows.pivot(index="time", columns="tag", values="value")
    return len(rows)


def as_training_reads(path: Path, style: Style) -> int:
    return len(find_sensors(path, Wanted(["*"], "time"))[0])


def as_watch_reads(path: Path, style: Style) -> int:
    return sum(len(chunk.frames) for chunk in timed_frames(manifest_of(SENSORS, step=STEP), path))


def measure(read: Callable[[Path, Style], int], path: Path, style: Style) -> tuple[int, float, int]:
    """The frames, CPU seconds, and the MB by which the peak exceeds the memory at the start."""
    warnings.simplefilter("ignore")
    before = psutil.Process().memory_info().rss
    start = time.process_time()
    frames = read(path, style)
    peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return frames, time.process_time() - start, (peak - before) // 10**6


def main(readings: int = 10_000_000) -> None:
    """Needs 80 bytes a reading in the temporary folder."""
    table("File", "pandas", "For training", "For `watch`")
    fresh = multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1)
    with fresh, tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "log.csv"
        for name, style in STYLES.items():
            fresh.apply(write_table, (path, readings, style))
            readers = (with_pandas, as_training_reads, as_watch_reads)
            results = [fresh.apply(measure, (read, path, style)) for read in readers]
            assert {frames for frames, _, _ in results} == {readings // len(SENSORS)}
            row(name, *(f"{seconds:.1f} s, {peak} MB" for _, seconds, peak in results))


if __name__ == "__main__":
    typer.run(main)
