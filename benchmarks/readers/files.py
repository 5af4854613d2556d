"""Reading bodies and cameras' frames, and `classify` on a large .npy: CPU time on one core."""

import io
import json
import os
import subprocess
import tempfile
import time
import timeit
from contextlib import suppress
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import psutil
import tifffile
import typer
from numpy.lib import format as npy_format
from numpy.typing import NDArray

import fieldgate
from benchmarks.tables import row, table
from fieldgate.readers.fields import read_fields
from fieldgate.readers.grids import parse_grid
from fieldgate.readers.jsons import parse_json
from fieldgate.readers.npy import parse_npy
from fieldgate.readers.numbers import as_numbers
from fieldgate.server.requests import Frames
from fieldgate_training.problems import darcy
from tests.serving import FIELDGATE

DISTINCT = 2000  # fields, repeated to fill the file
CAMERAS = ((512, 640), (1024, 1024))


def time_bodies(field: NDArray) -> None:
    npy, csv = io.BytesIO(), io.BytesIO()
    np.save(npy, field)
    np.savetxt(csv, field, "%.9g", ",")
    readers = {
        ".npy": (parse_npy, npy.getvalue()),
        "JSON": (
            lambda body: as_numbers(Frames.read(parse_json(body)).field),
            json.dumps({"field": field.tolist()}).encode(),
        ),
        "CSV": (lambda body: parse_grid(body, field.shape), csv.getvalue()),
    }
    table("Body", "µs a field")
    for name, (read, body) in readers.items():
        timer = timeit.Timer(partial(read, body), timer=time.process_time)
        row(name, f"{np.median(timer.repeat(9, 100)) * 1e4:.1f}")


def write_hdf5(path: Path, frame: NDArray) -> None:
    with h5py.File(path, "w") as file:
        file["temperature"] = frame


def write_export(path: Path, frame: NDArray) -> None:
    """A title, an index on both edges, semicolons and decimal commas."""
    path.write_text("Camera;4\n\n" + pd.DataFrame(frame).to_csv(sep=";", decimal=","))


def time_frames(folder: Path) -> None:
    writers = {
        "frame.npy": np.save,
        "frame.tif": tifffile.imwrite,
        "frame.h5": write_hdf5,
        "frame.json": lambda path, frame: path.write_text(json.dumps(frame.tolist())),
        "plain.csv": partial(np.savetxt, fmt="%.2f", delimiter=","),
        "export.csv": write_export,
    }
    table("File", *(f"{rows}×{cols}, ms" for rows, cols in CAMERAS))
    for name, write in writers.items():
        figures = []
        for shape in CAMERAS:
            write(path := folder / name, np.random.default_rng(0).normal(25, 5, shape).round(2))
            timer = timeit.Timer(partial(read_frame, path, shape), timer=time.process_time)
            seconds = np.median(timer.repeat(5, 1))
            figures.append(f"{1e3 * seconds:.1f}")
        row(name, *figures)


def read_frame(path: Path, shape: tuple[int, int]) -> None:
    assert read_fields(path, shape)[:].shape == (1, *shape)


def write_file(path: Path, fields: NDArray, repeats: int) -> None:
    header = npy_format.header_data_from_array_1_0(fields)
    header["shape"] = (repeats * len(fields), *fields.shape[1:])
    with path.open("wb") as file:
        npy_format.write_array_header_1_0(file, header)
        for _ in range(repeats):
            fields.tofile(file)


def time_command(path: Path, options: list[str], fields: NDArray) -> tuple[float, float, int]:
    """The command's CPU seconds, the in-process seconds a field meanwhile, and its peak memory."""
    gate, before = fieldgate.load("darcy", threads=1), os.times()
    command = [*FIELDGATE, "classify", "darcy", path, *options]
    child = psutil.Popen(command, stdout=subprocess.DEVNULL)
    times, peak = [], 0
    while child.poll() is None:
        start = time.process_time()
        gate.classify(fields)
        times.append((time.process_time() - start) / len(fields))
        for _ in range(10):
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, child.memory_info().rss)
            time.sleep(0.1)
    assert child.returncode == 0
    after = os.times()
    seconds = after.children_user + after.children_system
    return seconds - before.children_user - before.children_system, np.median(times), peak


def main(count: int = 1_000_000) -> None:
    """Needs 4 KB a field in the temporary folder."""
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    fields = darcy.sample(DISTINCT, np.random.default_rng(1)).pressure
    time_bodies(fields[0])
    repeats = max(1, count // DISTINCT)
    count = repeats * DISTINCT
    with tempfile.TemporaryDirectory() as folder:
        time_frames(Path(folder))
        table("Output", "Fields", "Fields a second", "In process", "Share", "Peak memory, MB")
        path = Path(folder) / "fields.npy"
        write_file(path, fields, repeats)
        for name, options in {"JSON": ["--json"], "table": []}.items():
            seconds, in_process, peak = time_command(path, options, fields)
            rates = f"{count / seconds:,.0f}", f"{1 / in_process:,.0f}"
            row(name, f"{count:,}", *rates, f"{in_process * count / seconds:.0%}", peak // 10**6)


if __name__ == "__main__":
    typer.run(main)
