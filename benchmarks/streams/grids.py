"""Grids in a stream: faults that one Darcy field cannot show, and ERA5's later days."""

import contextlib
import io
import tempfile
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from numpy.typing import NDArray

import fieldgate
from benchmarks.gate.outside_data import ERA5_TRAINING
from benchmarks.tables import row, table
from fieldgate import Gate, Verdict
from fieldgate_training.problems import darcy
from fieldgate_training.train import train

# The correlation of log a from frame to frame, by how much the mean pressure then moves.
MEMORIES = {"0.7%": 0.9999, "2%": 0.999}
RUNS, LENGTH, TRIALS = 300, 8, 200
HEAD = 'kind = "gate"\nname = "case"\n[data]\npath = "case.npz"\nfield = "u"\ntime = "t"\n'


def trained(keys: str, **arrays: NDArray) -> Gate:
    with tempfile.TemporaryDirectory() as name, contextlib.redirect_stdout(io.StringIO()):
        np.savez(Path(name, "case.npz"), **arrays)
        (problem := Path(name, "case.toml")).write_text(HEAD + keys)
        train(problem, Path(name, "bundle"))
        return fieldgate.load(Path(name, "bundle"))


def slow_darcy(count: int, memory: float, rng: np.random.Generator) -> NDArray:
    log_a, fields = np.log(darcy.permeability(rng)), []
    for _ in range(count):
        log_a = memory * log_a + (1 - memory**2) ** 0.5 * np.log(darcy.permeability(rng))
        fields.append(darcy.observe(np.exp(log_a), rng)[0])
    return np.array(fields)


def followed(gate: Gate, fields: NDArray, step: float = 1) -> list[Verdict]:
    return gate.run(None, step * np.arange(len(fields)), fields)[1]


def stopped(verdicts: list[Verdict]) -> float:
    return float(np.mean([verdict.decision != "accepted" for verdict in verdicts]))


def on_darcy(pace: str, memory: float, rng: np.random.Generator) -> None:
    fields, rows = (
        np.concatenate([slow_darcy(LENGTH, memory, rng) for _ in range(RUNS)]),
        np.arange(RUNS * LENGTH),
    )
    gate = trained('group = "run"\n', u=fields, t=rows.astype(float), run=rows // LENGTH)
    runs = [slow_darcy(8, memory, rng) for _ in range(TRIALS)]
    table(f"Darcy fields that move by {pace} a frame, stopped", "Alone", "In a stream")
    clean = [verdict for run in runs for verdict in followed(gate, run)]
    row("Clean", stopped(gate.classify(np.concatenate(runs))), stopped(clean))
    faults = {
        "Every gain steps to 1.1, first frame": lambda run: [*run[:-1], 1.1 * run[-1]],
        "Every gain steps to 0.5, first frame": lambda run: [*run[:-1], 0.5 * run[-1]],
        "Every gain steps to 0.5, seventh frame": lambda run: [run[0], *0.5 * run[1:]],
        "The feed freezes, fourth repeat": lambda run: [*run[:4], *[run[3]] * 4],
    }
    for title, fault in faults.items():
        faulty = np.array([fault(run) for run in runs])
        last = [followed(gate, run)[-1] for run in faulty]
        row(title, stopped(gate.classify(faulty[:, -1])), stopped(last))


def on_era5(data: Path, rng: np.random.Generator) -> None:
    frames = np.load(data / "streams" / "era5_uk_t2m.npz")["t2m"].astype(np.float64)
    gate = trained("", u=frames[:ERA5_TRAINING], t=np.arange(float(ERA5_TRAINING)))
    later, caught = frames[ERA5_TRAINING:], []
    for _ in range(20):
        start, cell = rng.integers(len(later) - 10), tuple(rng.integers(later.shape[1:]))
        run = later[start : start + 10].copy()
        run[(slice(5, None), *cell)] += 0.5
        caught += [
            bool(v.suspects) and (v.suspects[0].row, v.suspects[0].col) == cell
            for v in followed(gate, run)[5:]
        ]
    table(
        "ERA5's later days", "Stopped", "As violations", "A cell with a bias of 0.5 K named first"
    )
    verdicts = followed(gate, later)
    violations = float(np.mean([verdict.decision == "physics violation" for verdict in verdicts]))
    row("In a stream", stopped(verdicts), violations, float(np.mean(caught)))


def main(data: Annotated[Path | None, typer.Option(envvar="FIELDGATE_TEST_DATA")] = None) -> None:
    if data:
        on_era5(data, np.random.default_rng(31))
    for pace, memory in MEMORIES.items():
        on_darcy(pace, memory, np.random.default_rng(32))


if __name__ == "__main__":
    typer.run(main)
