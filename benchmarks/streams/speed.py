"""CPU time of named sensors and streams through each interface, on one core, beside ioos_qc."""

import os
import tempfile
import time
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import typer

import fieldgate
from benchmarks.streams.baselines import Qartod
from benchmarks.streams.cases import PROBLEM, Run, plant
from benchmarks.sweep.meters import of_command
from benchmarks.tables import row, table

SIZES = {5: 2000, 50: 10_000, 2000: 2000}  # sensors, and the rows that are trained on
WATCHED = (10_000, 100_000)
WINDOW = 12  # frames that ioos_qc is given for each new one


def microseconds(work: Callable[[], object], frames: int) -> str:
    def once() -> float:
        start = time.process_time()
        work()
        return time.process_time() - start

    return f"{1e6 * min(once() for _ in range(5)) / frames:,.0f} µs"


def in_python(gate: fieldgate.Gate, train: pd.DataFrame, later: pd.DataFrame) -> dict[str, str]:
    times, readings = later.t.to_numpy(), later.drop(columns="t").to_numpy()
    few = later[: 10_000 // readings.shape[1] + 15][:300]
    records = list(zip(few.drop(columns="t").to_dict("records"), few.t.tolist(), strict=True))
    gappy, biased = readings[: len(few)].copy(), readings[: len(few)].copy()
    gappy[:, 1], biased[1:, 1] = np.nan, biased[1:, 1] + 10 * gate.manifest.spread[1]

    def push() -> None:
        stream = gate.stream()
        for record, moment in records:
            stream.push(record, moment)

    timed = {
        "push": microseconds(push, len(few)),
        "extend": microseconds(lambda: gate.run(None, times, readings), len(times)),
        "extend, a sensor missing": microseconds(lambda: gate.run(None, few.t, gappy), len(few)),
        "extend, a sensor biased": microseconds(lambda: gate.run(None, few.t, biased), len(few)),
        "classify, alone": microseconds(lambda: [gate.classify(r) for r, _ in records], len(few)),
        "classify, a DataFrame": microseconds(lambda: gate.classify(later), len(later)),
    }
    if find_spec("ioos_qc"):
        peer = Qartod(Run(train.t.to_numpy(), train.drop(columns="t").to_numpy(), times))
        window = Run(times[:WINDOW], readings[:WINDOW], times)
        timed["ioos_qc, each new frame"] = microseconds(lambda: peer.alarms(window, 1), 1)
    return timed


def main() -> None:
    os.environ["OMP_NUM_THREADS"] = "1"
    columns = {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "case.toml").write_text(PROBLEM)
        for sensors, count in SIZES.items():
            most = max(WATCHED) * 50 // max(sensors, 50)
            frames, bundle = plant(count + most, sensors), folder / str(sensors)
            frames[:count].to_csv(folder / "case.csv", index=False, float_format="%.9g")
            cells = {"train": str(of_command("train", folder / "case.toml", "--out", bundle))}
            gate = fieldgate.load(bundle, threads=1)
            cells |= in_python(gate, frames[:count], frames[count : count + most // 50])
            for rows in WATCHED:
                part = frames[count : count + most * rows // max(WATCHED)]
                part.to_csv(folder / "later.csv", index=False, float_format="%.9g")
                for options in ([], ["--json"]):
                    cost = of_command("watch", bundle, folder / "later.csv", *options)
                    title = " ".join(["watch", *options]) + (
                        ", a long file" * (rows == WATCHED[-1])
                    )
                    cells[title] = f"{len(part):,} rows: {cost}"
            columns[f"{sensors:,} sensors, trained on {count:,} rows"] = cells
    table("", *columns)
    for title in cells:
        row(title, *(each[title] for each in columns.values()))


if __name__ == "__main__":
    typer.run(main)
